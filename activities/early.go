package activities

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// NextNodesQuery asks a run of a Pool, by its ID, for the nodes whose pods may leave early now.
const NextNodesQuery = "next-nodes"

// EvictEarly moves pods off waiting nodes for one pass, and reports whether another is worth while.
func (a *Activities) EvictEarly(ctx context.Context, location spec.Location, early rollout.EarlyMoves) (more bool, err error) {
	ctx = a.underLeaseOf(ctx, leaseKey{location, early.Pool})
	cluster, err := a.cluster(ctx, location)
	if err != nil {
		return false, err
	}
	evictor := newEvictor(cluster)
	end := time.Now().Add(passTime)
	for time.Now().Before(end) {
		began := time.Now()
		snapshot, changed := cluster.Snapshot()
		evictions, more := early.NextEvictions(snapshot, began)
		if !more {
			return false, nil
		}
		// A large cluster changes all the time, and must not take a whole core.
		rest := max(settleTime, 3*time.Since(began))
		evictions = slices.DeleteFunc(evictions, evictor.answerKnown)
		if len(evictions) > 0 {
			// A cancel would take a heartbeat to arrive, and a pause must hold at once.
			early.Next, err = a.askPoolForNextNodes(ctx)
			if err != nil || len(early.Next) == 0 {
				return false, err
			}
			// A drain may have begun while the Pool was asked.
			snapshot, changed = cluster.Snapshot()
			evictions, _ = early.NextEvictions(snapshot, time.Now())
			evictions = slices.DeleteFunc(evictions, evictor.answerKnown)
			if err := evictor.evictEarly(ctx, snapshot, evictions); err != nil {
				return false, err
			}
		}
		if err := awaitChange(ctx, changed, end, rest); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (a *Activities) askPoolForNextNodes(ctx context.Context) (next []string, err error) {
	pool := activity.GetInfo(ctx).WorkflowExecution
	answer, err := a.config.Temporal.QueryWorkflow(ctx, pool.ID, "", NextNodesQuery, pool.RunID)
	if err != nil || !answer.HasValue() {
		return nil, err
	}
	err = answer.Get(&next)
	return next, err
}

// evictEarly records each pod on its node before it goes, so that the node's
// drain waits for the replacement whichever process dies meanwhile.
func (e evictor) evictEarly(ctx context.Context, snapshot *clusterstate.Snapshot, evictions []drains.Eviction) error {
	evictions, err := e.recordOnNodes(ctx, snapshot, evictions)
	if err != nil {
		return err
	}
	refusals, err := e.evict(ctx, evictions)
	if err != nil {
		return err
	}
	evicted := slices.DeleteFunc(evictions, func(eviction drains.Eviction) bool {
		return refusals[clusterstate.DescribePod(eviction.Pod)] != ""
	})
	// Until the watch shows them gone, their room and their place in the pace would seem free.
	return e.cluster.Await(ctx, func(s *clusterstate.Snapshot) bool {
		return !slices.ContainsFunc(evicted, func(eviction drains.Eviction) bool { return seemsToRun(s, eviction.Pod) })
	})
}

// recordOnNodes returns those of the evictions whose nodes are still waiting for their turn.
func (e evictor) recordOnNodes(ctx context.Context, snapshot *clusterstate.Snapshot, evictions []drains.Eviction) ([]drains.Eviction, error) {
	byNode := map[string][]*corev1.Pod{}
	for _, eviction := range evictions {
		node := eviction.Pod.Spec.NodeName
		byNode[node] = append(byNode[node], eviction.Pod)
	}
	var mu sync.Mutex
	var patches errgroup.Group
	waits := map[string]bool{}
	for name, pods := range byNode {
		patches.Go(func() error {
			waiting, err := e.cluster.NoteLeavingEarly(ctx, snapshot.Node(name), pods)
			mu.Lock()
			defer mu.Unlock()
			waits[name] = waiting
			return err
		})
	}
	if err := patches.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(evictions, func(eviction drains.Eviction) bool { return !waits[eviction.Pod.Spec.NodeName] }), nil
}

// seemsToRun reports whether the watched copy has that very pod, and not as stopping.
func seemsToRun(snapshot *clusterstate.Snapshot, pod *corev1.Pod) bool {
	return slices.ContainsFunc(snapshot.PodsOn(pod.Spec.NodeName), func(seen *corev1.Pod) bool {
		return seen.UID == pod.UID && seen.DeletionTimestamp == nil
	})
}
