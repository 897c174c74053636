package rollout

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/text"
)

// In a group with a Succession, a launch is for one old machine, and that machine's turn comes
// when its own successor counts. The size is whatever stands beside those successors.

// successors returns the machines that stand beside their predecessors, by the predecessor's ID. That of a skipped node counts for none.
func (c *classified) successors() map[string]nodepool.Member {
	present := map[string]bool{}
	var all []nodepool.Member
	for _, members := range c.staying {
		all = append(all, members...)
	}
	for _, m := range all {
		present[m.ID] = !c.isSkipped(m)
	}
	successors := map[string]nodepool.Member{}
	for _, m := range all {
		if present[m.Succeeds] {
			successors[m.Succeeds] = m
		}
	}
	return successors
}

// giveUpNeedless has a successor wait for its own turn if its predecessor is to stay, as after a change that was undone.
func (c *classified) giveUpNeedless() {
	successors := c.successors()
	for _, kept := range slices.Clone(c.fresh) {
		extra, has := successors[kept.ID]
		if has && slices.ContainsFunc(c.counted, func(m nodepool.Member) bool { return m.ID == extra.ID && !c.isSkipped(m) }) {
			c.giveUp(extra)
		}
	}
}

// isExtra reports whether a machine that is to go needs no successor, since its own predecessor is still there.
func isExtra(m nodepool.Member, successors map[string]nodepool.Member) bool {
	return m.Succeeds != "" && successors[m.Succeeds].ID == m.ID
}

// goingByThemselves counts the machines that the group's controller is removing, as at their expiry. Its drain may never end.
func (r Rollout) goingByThemselves(machines classified) int {
	return lists.Count(machines.leaving, func(m nodepool.Member) bool {
		return !clusterstate.RemovalAsked(m.Node) && !slices.ContainsFunc(r.Slots, func(slot nodepool.InFlightNode) bool { return slot.MachineID == m.ID })
	})
}

// atPresentSize follows the machines that the group's controller has added or lost.
func (r Rollout) atPresentSize(group nodepool.Group, machines classified) Rollout {
	if group.Succession != nil {
		r.Size = len(machines.staying[group.Name]) - len(machines.successors())
	}
	return r
}

// successionSizing asks for the successors that the surge and the owner's limits have room for, in the order
// of their predecessors' turns. barred says why one of them was not asked for, if a limit is the cause.
func (r Rollout) successionSizing(pool nodepool.Pool, machines classified, cluster *clusterstate.Snapshot) (sizing *nodepool.Sizing, barred string) {
	group := pool.Group(r.To)
	succession, successors := group.Succession, machines.successors()
	lacksOne := func(m nodepool.Member) bool {
		_, has := successors[m.ID]
		return !has && !isExtra(m, successors) && !slices.Contains(succession.Launching, m.ID)
	}
	places := r.Size + r.Surge - machines.total + r.goingByThemselves(machines) - len(succession.Launching)
	room := succession.Room.DeepCopy()
	nodepool.TakeRoom(room, corev1.ResourceList{nodepool.NodesResource: *resource.NewQuantity(int64(succession.Missing), resource.DecimalSI)})
	var succeed []string
	consider := func(m nodepool.Member) {
		if lacking := nodepool.TakeRoom(room, succession.Capacities[m.ID]); lacking != "" {
			barred = fmt.Sprintf("the limit of %s on %s leaves no room for a successor of %s", group.Name, lacking, m.Name())
			return
		}
		succeed = append(succeed, m.ID)
	}
	for _, m := range lists.Filter(machines.inFlight, lacksOne) {
		if len(succeed) < places {
			consider(m)
		}
	}
	if len(succeed) < places && slices.ContainsFunc(machines.waiting, lacksOne) {
		queue := r.newQueue(pool, machines, cluster)
		queue.room = nil
		queue.expect(func(m nodepool.Member) bool { return !lacksOne(m) })
		for len(succeed) < places && len(queue.waiting) > 0 {
			consider(queue.pop().Member)
		}
	}
	// The size leaves out what is missing. One that went ahead of its successor holds its place until it has gone.
	missing := max(0, succession.Missing+min(0, places))
	if len(succeed)+missing == 0 {
		return nil, barred
	}
	return &nodepool.Sizing{Group: group.Name, Total: group.Desired + len(succeed) + missing, Succeed: succeed}, barred
}

// expect takes some nodes out of the queue, as if their turn had come.
func (q *queue) expect(goesSooner func(nodepool.Member) bool) {
	q.waiting = slices.DeleteFunc(q.waiting, func(c *candidate) bool {
		if goesSooner(c.Member) {
			q.count(c)
		}
		return goesSooner(c.Member)
	})
}

// pickSucceeded is pickNodes for a group with a Succession. Only maxUnavailable lets a node go ahead of its successor.
func (r Rollout) pickSucceeded(
	pool nodepool.Pool, machines classified, cluster *clusterstate.Snapshot,
) (start []nodepool.InFlightNode, next, passedOver []string) {
	succeeded := map[string]bool{}
	for _, m := range machines.counted {
		succeeded[m.Succeeds] = true
	}
	successors := machines.successors()
	for _, m := range successors {
		succeeded[m.ID] = true
	}
	queue := r.newQueue(pool, machines, cluster)
	if !r.awaitsCanary(machines, cluster) {
		all := len(machines.waiting)
		start = queue.takeAmong(all, func(m nodepool.Member) bool { return succeeded[m.ID] })
		ahead := lists.Count(machines.inFlight, func(m nodepool.Member) bool { return !succeeded[m.ID] })
		quarantined := r.countInFlight(nodepool.InFlightQuarantined)
		if places := r.Unavailable - ahead - quarantined - machines.vacancies(pool.Group(r.To).Succession); places > 0 {
			queue.room = nil
			start = append(start, queue.take(places, places)...)
		}
	}
	passedOver = queue.passedOver
	if r.Early {
		// Those whose successors are on their way come next.
		queue.first = func(m nodepool.Member) bool { return successors[m.ID].ID != "" }
		next = queue.upcoming(r.windowSize())
	}
	return start, next, passedOver
}

// vacancies counts the machines that are going or have gone, and in whose place none serves yet.
func (c *classified) vacancies(succession *nodepool.Succession) int {
	staying := map[string]bool{}
	for _, m := range slices.Concat(c.waiting, c.inFlight, c.fresh) {
		staying[m.ID] = true
	}
	serves := map[string]bool{}
	for _, m := range c.counted {
		serves[m.ID] = true
	}
	launching := lists.Count(succession.Launching, func(predecessor string) bool { return !staying[predecessor] })
	starting := lists.Count(c.fresh, func(m nodepool.Member) bool { return !serves[m.ID] && !staying[m.Succeeds] })
	return len(c.leaving) + succession.Missing + launching + starting
}

// takeAmong is take for only some of the waiting nodes.
func (q *queue) takeAmong(places int, eligible func(nodepool.Member) bool) []nodepool.InFlightNode {
	others := lists.Filter(q.waiting, func(c *candidate) bool { return !eligible(c.Member) })
	q.waiting = lists.Filter(q.waiting, func(c *candidate) bool { return eligible(c.Member) })
	started := q.take(places, places)
	q.waiting = append(q.waiting, others...)
	return started
}

// giveBackSuccessors is giveBack for a group with a Succession. What its controller has launched is not ours to remove.
func giveBackSuccessors(machines classified, isEmpty func(nodepool.Member) bool) (remove []nodepool.InFlightNode) {
	present := map[string]bool{}
	for _, m := range slices.Concat(machines.waiting, machines.inFlight, machines.fresh) {
		present[m.ID] = true
	}
	// One may be outdated itself, if the owner has changed the group again.
	for _, m := range slices.Concat(machines.waiting, machines.fresh) {
		if present[m.Succeeds] && isEmpty(m) {
			remove = append(remove, nodepool.NewInFlightNode(m, nodepool.InFlightDrained))
		}
	}
	return remove
}

// successionStall says why nothing can start.
func successionStall(machines classified, barred string) Pending {
	if barred != "" {
		return Pending{Key: "stalled", What: barred, Fix: "Raise the limit, or set maxUnavailable so that a node may go before its successor comes"}
	}
	return Pending{
		Key:  "stalled",
		What: "no node has a successor that takes pods, because of " + text.JoinNames(names(machines.notServing)),
		Fix:  "Repair or uncordon that, or raise maxUnavailable",
	}
}
