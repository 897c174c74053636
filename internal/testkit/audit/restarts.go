package audit

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// bridge waits for the API server, and takes the stream to the present from a new list.
func (s *stream) bridge(ctx context.Context) error {
	var list runtime.Object
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var err error
		list, err = s.list(ctx, metav1.ListOptions{})
		return err == nil, nil
	})
	if err != nil {
		return err
	}
	unlisted, before := s.existing(), s.seen
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object, err := meta.Accessor(item)
		if err != nil {
			return err
		}
		delete(unlisted, object.GetUID())
		if revision, err := revisionOf(item); err != nil || revision <= before {
			return err
		}
		return s.take(watch.Event{Type: watch.Modified, Object: item})
	})
	if err != nil {
		return err
	}
	for _, name := range unlisted {
		return fmt.Errorf("%s was deleted while the API server was away", name)
	}
	s.seen, err = revisionOf(list)
	return err
}

func (s *stream) existing() map[types.UID]string {
	names := map[types.UID]string{}
	for _, object := range s.first {
		names[object.GetUID()] = object.GetName()
	}
	for _, w := range s.writes {
		names[w.Object.GetUID()] = w.Object.GetName()
		if w.Deleted {
			delete(names, w.Object.GetUID())
		}
	}
	return names
}
