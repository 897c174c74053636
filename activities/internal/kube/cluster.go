// Package kube is the activities' way into a cluster: a watched copy of it to
// decide on, and the few calls that change it.
package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// Cluster is an API with a watched copy of its cluster, shared by every activity on it.
type Cluster struct {
	API
	factory informers.SharedInformerFactory
	stop    context.CancelFunc
	stopped <-chan struct{}
	watches []cache.SharedIndexInformer
	quotas  quotaWatch
	failed  chan error

	mu       sync.Mutex
	snapshot *clusterstate.Snapshot // nil once outdated
	changed  chan struct{}          // closed when the snapshot is outdated
	stops    stopwatch

	autoscaler lastAutoscaler
	// eventsDenied is set once the API server has refused an Event.
	eventsDenied atomic.Bool
}

// Connect checks access to a cluster and starts watching it.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	api, err := Dial(ctx, config)
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(api.client, 0, informers.WithTransform(trim))
	c := &Cluster{API: api, factory: factory, failed: make(chan error, 1), changed: make(chan struct{})}
	c.stops = stopwatch{stopping: map[types.UID]stop{}, took: map[types.UID]time.Duration{}}
	c.watches = []cache.SharedIndexInformer{
		factory.Core().V1().Nodes().Informer(),
		factory.Core().V1().Pods().Informer(),
		factory.Core().V1().PersistentVolumes().Informer(),
		factory.Policy().V1().PodDisruptionBudgets().Informer(),
		factory.Apps().V1().DaemonSets().Informer(),
		factory.Apps().V1().Deployments().Informer(),
		factory.Apps().V1().ReplicaSets().Informer(),
		factory.Apps().V1().StatefulSets().Informer(),
		factory.Storage().V1().VolumeAttachments().Informer(),
	}
	for _, watch := range c.watches {
		if err := c.follow(watch, c.fail); err != nil {
			return nil, err
		}
	}
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.stop = stop
	c.stopped = watching.Done()
	if err := c.watchQuotas(watching); err != nil {
		c.Close()
		return nil, err
	}
	factory.Start(c.stopped)
	if err := c.awaitFirstLists(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("read the cluster at %s: %w", config.Host, err)
	}
	return c, nil
}

// Close stops watching.
func (c *Cluster) Close() {
	c.stop()
	c.factory.Shutdown()
	c.quotas.factory.Shutdown()
}

func (c *Cluster) follow(watch cache.SharedIndexInformer, failed func(error)) error {
	_, err := watch.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { c.invalidate(item, false) },
		UpdateFunc: func(_, item any) { c.invalidate(item, false) },
		DeleteFunc: func(item any) { c.invalidate(item, true) },
	})
	if err != nil {
		return err
	}
	return watch.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		// After these an informer lists again at once.
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || errors.Is(err, io.EOF) {
			return
		}
		failed(err)
	})
}

func (c *Cluster) fail(err error) {
	select {
	case c.failed <- err:
	default:
	}
}

// WatchFailed reports whether a list or a watch has failed since the first lists.
func (c *Cluster) WatchFailed() bool { return len(c.failed) > 0 }

// awaitFirstLists gives up at the first error, which an informer would retry
// in silence for ever.
func (c *Cluster) awaitFirstLists(ctx context.Context) error {
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	listing := func(watch cache.SharedIndexInformer) bool { return !watch.HasSynced() }
	for slices.ContainsFunc(c.watches, listing) || !c.quotas.settled() {
		select {
		case err := <-c.failed:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
	}
	return nil
}

func (c *Cluster) invalidate(item any, gone bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops.see(item, gone)
	if c.snapshot != nil {
		c.snapshot = nil
		close(c.changed)
		c.changed = make(chan struct{})
	}
}

// Snapshot returns the watched copy, and a channel that closes when it is
// outdated. It can trail the API server, so whatever destroys asks again.
func (c *Cluster) Snapshot() (*clusterstate.Snapshot, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.snapshot == nil {
		f := c.factory
		c.snapshot = clusterstate.NewSnapshot(c.quotas.addTo(clusterstate.Objects{
			Nodes:        stored[corev1.Node](f.Core().V1().Nodes().Informer()),
			Pods:         stored[corev1.Pod](f.Core().V1().Pods().Informer()),
			Volumes:      stored[corev1.PersistentVolume](f.Core().V1().PersistentVolumes().Informer()),
			Budgets:      stored[policyv1.PodDisruptionBudget](f.Policy().V1().PodDisruptionBudgets().Informer()),
			DaemonSets:   stored[appsv1.DaemonSet](f.Apps().V1().DaemonSets().Informer()),
			Deployments:  stored[appsv1.Deployment](f.Apps().V1().Deployments().Informer()),
			ReplicaSets:  stored[appsv1.ReplicaSet](f.Apps().V1().ReplicaSets().Informer()),
			StatefulSets: stored[appsv1.StatefulSet](f.Apps().V1().StatefulSets().Informer()),
			Attachments:  stored[storagev1.VolumeAttachment](f.Storage().V1().VolumeAttachments().Informer()),
			Stops:        c.stops.read(),
		}))
	}
	return c.snapshot, c.changed
}

// Await returns once the watched copy meets a condition.
func (c *Cluster) Await(ctx context.Context, met func(*clusterstate.Snapshot) bool) error {
	for {
		snapshot, changed := c.Snapshot()
		if met(snapshot) {
			return nil
		}
		select {
		case <-changed:
		case <-c.stopped:
			return errors.New("the connection to the cluster is being opened again")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func stored[T any](watch cache.SharedIndexInformer) []*T {
	items := watch.GetStore().List()
	objects := make([]*T, len(items))
	for i, item := range items {
		objects[i] = item.(*T)
	}
	return objects
}

// trim drops the bulk that no decision reads.
func trim(item any) (any, error) {
	var managers []metav1.ManagedFieldsEntry
	if object, ok := item.(metav1.Object); ok {
		managers = object.GetManagedFields()
		object.SetManagedFields(nil)
	}
	switch object := item.(type) {
	case *corev1.Node:
		object.Status.Images = nil
	case *corev1.Pod:
		object.ManagedFields = clusterstate.Bindings(managers)
		// The autoscaler's flags say when it adds a machine.
		trimContainers(&object.Spec, clusterstate.RunsAutoscaler(object))
	case *appsv1.Deployment:
		trimContainers(&object.Spec.Template.Spec, false)
		// A plan knows Argo CD by its name among these.
		for _, entry := range managers {
			object.ManagedFields = append(object.ManagedFields, metav1.ManagedFieldsEntry{Manager: entry.Manager})
		}
	case *appsv1.ReplicaSet:
		trimContainers(&object.Spec.Template.Spec, false)
	}
	return item, nil
}

func trimContainers(spec *corev1.PodSpec, keepFlags bool) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Env = nil
			if !keepFlags {
				containers[i].Command, containers[i].Args = nil, nil
			}
		}
	}
}
