// Package standin plays what the copy of a cluster lacks: its kubelets and its operators. It also
// keeps the record of what became of each workload.
package standin

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// StandIn acts on one cluster.
type StandIn struct {
	// life ends the starts and stops that are under way.
	life     context.Context
	machines *cloud.Cluster
	client   kubernetes.Interface
	clock    *clock.Clock
	log      *slog.Logger
	tally    *tally
	nodes    corelisters.NodeLister
	// Only the handler of pods uses these two. starts has a way to cut each pod's start short.
	starts  map[types.UID]context.CancelFunc
	failing map[cache.ObjectName]*corev1.Pod
}

// Start returns once it has seen every pod, and acts until ctx ends.
func Start(ctx context.Context, machines *cloud.Cluster, shared *clock.Clock, log *slog.Logger) (*StandIn, error) {
	s := &StandIn{life: ctx, machines: machines, client: machines.Client, clock: shared, log: log}
	s.starts, s.failing = map[types.UID]context.CancelFunc{}, map[cache.ObjectName]*corev1.Pod{}
	factory := informers.NewSharedInformerFactory(s.client, 0)
	pods, nodes := factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes().Informer()
	s.nodes = factory.Core().V1().Nodes().Lister()
	s.tally = newTally(factory.Apps().V1().ReplicaSets().Lister())
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	seenPods, podsErr := pods.AddEventHandler(handler(s.onPod))
	seenNodes, nodesErr := nodes.AddEventHandler(handler(s.onNode))
	if err := errors.Join(podsErr, nodesErr); err != nil {
		return nil, err
	}
	if !cache.WaitForCacheSync(ctx.Done(), seenPods.HasSynced, seenNodes.HasSynced) {
		return nil, ctx.Err()
	}
	shared.Heed(func() bool { return machines.AnyStays(s.tally.cordoned()) })
	return s, nil
}

// A change lacks before if the object is new, and after if it is gone.
type change[T any] struct {
	before, after *T
	// first is set on what the copy began with.
	first bool
}

func handler[T any](handle func(change[T])) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(item any, first bool) { handle(change[T]{after: item.(*T), first: first}) },
		UpdateFunc: func(before, after any) { handle(change[T]{before: before.(*T), after: after.(*T)}) },
		DeleteFunc: func(item any) {
			if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
				item = missed.Obj
			}
			handle(change[T]{before: item.(*T)})
		},
	}
}

func (s *StandIn) onPod(c change[corev1.Pod]) {
	s.clock.Stir()
	s.tally.seePod(c)
	s.playKubelet(c)
	s.playOperator(c)
}

func (s *StandIn) onNode(c change[corev1.Node]) {
	heartbeat := c.before != nil && c.after != nil &&
		equality.Semantic.DeepEqual(c.before.Spec, c.after.Spec) && maps.Equal(c.before.Annotations, c.after.Annotations)
	if !heartbeat {
		s.clock.Stir()
		s.tally.seeNode(c)
	}
}

// persist repeats a call until it works or has lost its point. A quota may refuse a pod for a long time.
func (s *StandIn) persist(ctx context.Context, what string, pod *corev1.Pod, call func() error) {
	for {
		err := call()
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
			return
		}
		s.log.Warn("cannot "+what, "namespace", pod.Namespace, "pod", pod.Name, "error", err)
		if cloud.Sleep(ctx, 500*time.Millisecond) != nil {
			return
		}
	}
}

// leaves reports whether this change is the one in which a pod begins to stop, or goes without having done so.
func leaves(c change[corev1.Pod]) bool {
	return c.before != nil && c.before.DeletionTimestamp == nil && (c.after == nil || c.after.DeletionTimestamp != nil)
}
