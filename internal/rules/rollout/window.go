package rollout

import (
	"slices"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// pickNodes returns the nodes to start, those that follow them, and why any were passed over.
func (r Rollout) pickNodes(
	pool nodepool.Pool, machines classified, cluster *clusterstate.Snapshot,
) (start []nodepool.InFlightNode, next, passedOver []string) {
	if pool.Group(r.To).Succession != nil {
		return r.pickSucceeded(pool, machines, cluster)
	}
	places := r.freePlaces(machines)
	if r.awaitsCanary(machines, cluster) {
		places = 0
	}
	if places <= 0 && !r.Early {
		return nil, nil, nil
	}
	queue := r.newQueue(pool, machines, cluster)
	idle := len(machines.waiting) - lists.Count(machines.waiting, serves)
	start = queue.take(places, places-idle)
	passedOver = queue.passedOver
	if len(start) == 0 && len(passedOver) > 0 && r.Unavailable > 0 && r.atStandstill(machines) {
		// Only a node's going can bring another machine, so its pods have to wait for that.
		queue = r.newQueue(pool, machines, cluster)
		queue.room = nil
		start = queue.take(min(places, 1), places-idle)
	}
	if len(start) == 0 && len(passedOver) > 0 && r.atStandstill(machines) && !r.mayOvershoot(pool.Group(r.To), machines) {
		// The cloud launches into a zone for sure only once that is the emptiest.
		queue = r.newQueue(pool, machines, cluster)
		queue.owed = r.owedZones(pool.Group(r.To), machines)
		start = queue.take(min(places, 1), places-idle)
	}
	if r.Early {
		next = queue.upcoming(r.windowSize())
	}
	return start, next, passedOver
}

// atStandstill reports whether no node is on its way out, and no machine is on its way or due.
func (r Rollout) atStandstill(machines classified) bool {
	noneDue := machines.total >= r.Size+r.Surge || len(machines.fresh) >= r.Size
	return noneDue && len(machines.inFlight)+len(machines.leaving)+len(machines.pending) == 0
}

// windowSize is how many nodes can be in flight at once.
func (r Rollout) windowSize() int { return max(1, r.Surge+r.Unavailable) }

// freePlaces is how many nodes can go now without taking the pool below its floor.
func (r Rollout) freePlaces(machines classified) int {
	// An old node that serves nothing still holds a place: its pods, if it has
	// any, need the same room as any other's.
	spare := len(machines.waiting) + len(machines.counted) - (r.Size - r.Unavailable)
	// So does one that was skipped, for the rest of the rollout.
	spare += lists.Count(machines.notServing, machines.isSkipped)
	// A kept node that a person has cordoned is not ours to make up for. Once
	// every machine has come, waiting for it would only keep the last old ones.
	if spare <= 0 && len(machines.inFlight) == 0 && len(machines.counted)+len(machines.notServing) >= r.Size {
		for _, m := range machines.notServing {
			if clusterstate.CordonedByOthers(m) && !r.Baseline.isNewcomer(m) && !machines.isSkipped(m) {
				spare++
			}
		}
	}
	return spare
}

// awaitsCanary reports whether the nodes in flight have yet to show that pods
// run on the new ones. With no pod left to move there is nothing to show.
func (r Rollout) awaitsCanary(machines classified, cluster *clusterstate.Snapshot) bool {
	if !r.Canary || r.countInFlight(nodepool.InFlightDraining, nodepool.InFlightAwaitingResume) == 0 {
		return false
	}
	return slices.ContainsFunc(machines.waiting, func(m nodepool.Member) bool { return hasPodsToMove(m, cluster) })
}

func hasPodsToMove(m nodepool.Member, cluster *clusterstate.Snapshot) bool {
	return m.Node != nil && len(clusterstate.MovablePodsOn(cluster, m.Node)) > 0
}

func (r Rollout) countInFlight(states ...nodepool.InFlightState) int {
	return lists.Count(r.Slots, func(n nodepool.InFlightNode) bool { return slices.Contains(states, n.State) })
}
