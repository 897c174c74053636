package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// Recorder follows a cluster, and writes nothing to it. One etcd must hold all
// the kinds, so that resource versions put their changes in one order.
type Recorder struct {
	start   []metav1.Object
	streams []*stream
	cancel  context.CancelFunc
	done    chan error
}

// Start reads the cluster as it is now, and records every change until Stop is
// called or ctx ends.
func Start(ctx context.Context, client kubernetes.Interface) (*Recorder, error) {
	return start(ctx, client, false)
}

// StartAcrossRestarts is Start for a cluster whose API server is restarted, and then has no history to give. It takes in what
// has changed meanwhile as it finds it. Only a deletion could hide a breach, so one of those still makes the record incomplete.
func StartAcrossRestarts(ctx context.Context, client kubernetes.Interface) (*Recorder, error) {
	return start(ctx, client, true)
}

func start(ctx context.Context, client kubernetes.Interface, restarts bool) (*Recorder, error) {
	r := &Recorder{done: make(chan error, 1), streams: []*stream{
		newStream("nodes", client.CoreV1().Nodes()),
		newStream("pods", client.CoreV1().Pods(metav1.NamespaceAll)),
		newStream("budgets", client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll)),
		newStream("volumes", client.CoreV1().PersistentVolumes()),
		newStream("replica sets", client.AppsV1().ReplicaSets(metav1.NamespaceAll)),
		newStream("stateful sets", client.AppsV1().StatefulSets(metav1.NamespaceAll)),
		newStream("daemon sets", client.AppsV1().DaemonSets(metav1.NamespaceAll)),
		newStream("replication controllers", client.CoreV1().ReplicationControllers(metav1.NamespaceAll)),
	}}
	now, err := r.now(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range r.streams {
		objects, err := s.listAt(ctx, now)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", s.kind, err)
		}
		r.start, s.seen = append(r.start, objects...), now
		s.first = objects
	}
	ctx, r.cancel = context.WithCancel(ctx)
	go func() {
		r.done <- r.each(func(s *stream) error {
			var err error
			for err == nil {
				err = s.watch(ctx, math.MaxUint64, nil)
				if err != nil && restarts {
					err = s.bridge(ctx)
				}
			}
			if ctx.Err() != nil {
				return nil // Stop carries on from s.seen.
			}
			return err
		})
	}()
	return r, nil
}

// Stop returns the record up to now, once every watch has caught up. It fails
// if a change may be missing. Call it once.
func (r *Recorder) Stop(ctx context.Context) (Record, error) {
	r.cancel()
	if err := <-r.done; err != nil {
		return Record{}, err
	}
	end, err := r.now(ctx)
	if err != nil {
		return Record{}, err
	}
	// Only a bookmark proves that a quiet kind has nothing more to tell, and the
	// server sends one two seconds before a watch times out.
	err = r.each(func(s *stream) (err error) {
		for err == nil && s.seen < end {
			err = s.watch(ctx, end, new(int64(3)))
		}
		return err
	})
	if err != nil {
		return Record{}, err
	}
	var writes []write
	for _, s := range r.streams {
		writes = append(writes, s.writes...)
	}
	slices.SortFunc(writes, func(a, b write) int { return cmp.Compare(a.revision, b.revision) })
	record := Record{Start: r.start}
	for _, w := range writes {
		if w.revision <= end {
			record.Changes = append(record.Changes, w.Change)
		}
	}
	return record, nil
}

// now returns etcd's revision. Reading every kind also brings the server's watch
// cache of each up to that revision.
func (r *Recorder) now(ctx context.Context) (uint64, error) {
	earliest := uint64(math.MaxUint64)
	for _, s := range r.streams {
		list, err := s.list(ctx, metav1.ListOptions{})
		if err != nil {
			return 0, fmt.Errorf("list %s: %w", s.kind, err)
		}
		revision, err := revisionOf(list)
		if err != nil {
			return 0, err
		}
		earliest = min(earliest, revision)
	}
	return earliest, nil
}

func (r *Recorder) each(do func(*stream) error) error {
	errs := make([]error, len(r.streams))
	var group sync.WaitGroup
	for i, s := range r.streams {
		group.Go(func() {
			if err := do(s); err != nil {
				errs[i] = fmt.Errorf("the record of %s is incomplete: %w", s.kind, err)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// stream is the history of one kind. An informer would not do: after a gap it
// lists again, and so hides what it missed.
type stream struct {
	kind string
	list func(context.Context, metav1.ListOptions) (runtime.Object, error)
	open func(context.Context, metav1.ListOptions) (watch.Interface, error)
	// seen is the revision up to which writes is complete.
	seen   uint64
	first  []metav1.Object
	writes []write
}

type write struct {
	Change
	revision uint64
}

type resource[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func newStream[List runtime.Object](kind string, client resource[List]) *stream {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	return &stream{kind: kind, list: list, open: client.Watch}
}

func (s *stream) listAt(ctx context.Context, revision uint64) ([]metav1.Object, error) {
	list, err := s.list(ctx, metav1.ListOptions{
		ResourceVersion:      strconv.FormatUint(revision, 10),
		ResourceVersionMatch: metav1.ResourceVersionMatchExact,
	})
	if err != nil {
		return nil, err
	}
	var objects []metav1.Object
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object, err := meta.Accessor(item)
		objects = append(objects, object)
		return err
	})
	return objects, err
}

// watch records from s.seen until the server ends the watch, or it reaches end.
func (s *stream) watch(ctx context.Context, end uint64, timeoutSeconds *int64) error {
	watcher, err := s.open(ctx, metav1.ListOptions{
		ResourceVersion:     strconv.FormatUint(s.seen, 10),
		AllowWatchBookmarks: true,
		TimeoutSeconds:      timeoutSeconds,
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if err := s.take(event); err != nil || s.seen >= end {
			return err
		}
	}
	return ctx.Err()
}

func (s *stream) take(event watch.Event) error {
	if event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	object, err := meta.Accessor(event.Object)
	if err != nil {
		return err
	}
	revision, err := revisionOf(event.Object)
	if err != nil {
		return err
	}
	s.seen = max(s.seen, revision)
	if event.Type != watch.Bookmark {
		object.SetManagedFields(nil) // the bulk of an object, and of no use here
		s.writes = append(s.writes, write{Change{Object: object, Deleted: event.Type == watch.Deleted, Seen: time.Now()}, revision})
	}
	return nil
}

func revisionOf(object runtime.Object) (uint64, error) {
	version, err := meta.NewAccessor().ResourceVersion(object)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(version, 10, 64)
}
