package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// lookahead is how many windows of waiting nodes may have their pods leave early.
const lookahead = 4

// EarlyMoves moves the pods of waiting nodes into room that upgraded nodes have, so
// that budgets are in use while machines boot.
type EarlyMoves struct {
	// Pool is the ID in the nodes' marks.
	Pool  string  `json:"pool"`
	Shift Rollout `json:"shift"`
	// Next are the nodes to empty, in the order of their turns.
	Next []string `json:"next"`
}

// NextEvictions returns the pods to evict now, and whether more may be due before another machine comes.
func (e EarlyMoves) NextEvictions(cluster *clusterstate.Snapshot, now time.Time) (evictions []drains.Eviction, more bool) {
	hosts, inFlight, waiting := e.classifyNodes(cluster)
	forecast := newForecast(cluster)
	moves := e.byUrgency(forecast, e.landedOnOldNodes(cluster, waiting))
	if len(moves) == 0 || slices.ContainsFunc(hosts, func(host *corev1.Node) bool { return e.failsOn(host, forecast, now) }) {
		return nil, false
	}
	if len(waiting)+len(hosts) > e.Shift.Size-e.Shift.Unavailable {
		// A node is about to start, and its pods have first claim on the new room.
		return nil, true
	}
	inTransit := clusterstate.PodsInTransit(cluster)
	if e.Shift.Canary && !e.canaryRuns(cluster, hosts, inFlight, inTransit) {
		return nil, len(inFlight) > 0
	}
	if e.zoneBoundOnTheWay(cluster, inFlight, waiting) {
		return nil, true
	}

	// The pods that are moving anyway come first, for room and in their lanes.
	room := clusterstate.NewRoom(cluster, hosts)
	for _, pod := range inTransit {
		room.Spread(pod)
	}
	queued := map[types.UID]int{}
	for _, node := range inFlight {
		for _, pod := range clusterstate.MovablePodsOn(cluster, node) {
			room.Spread(pod)
			queued[laneOf(cluster, pod).id]++
		}
	}
	return pickEvictions(cluster, moves, room, queued)
}

// classifyNodes returns the pool's new nodes that can take pods, the old ones that are draining, and those that wait.
func (e EarlyMoves) classifyNodes(cluster *clusterstate.Snapshot) (hosts, inFlight, waiting []*corev1.Node) {
	for _, node := range cluster.Nodes {
		marking := clusterstate.MarkingOf(node)
		switch {
		case marking == clusterstate.Unmarked || clusterstate.MarksOf(node).Pool != e.Pool:
		case marking == clusterstate.Draining:
			inFlight = append(inFlight, node)
		case !clusterstate.Serving(node):
		case marking == clusterstate.Waiting:
			waiting = append(waiting, node)
		case len(e.Shift.Baseline.unmetBy(node)) > 0:
		case marking == clusterstate.Shielded && e.Shift.Baseline.whyNotCounted(nodepool.Member{Node: node}, cluster) == "":
			hosts = append(hosts, node)
		}
	}
	return hosts, inFlight, waiting
}

// pickEvictions takes the moves, in order, that have both room and an open place in their lane.
func pickEvictions(
	cluster *clusterstate.Snapshot, moves []move, room *clusterstate.Room, queued map[types.UID]int,
) (evictions []drains.Eviction, more bool) {
	for _, m := range moves {
		// A pod that waits for its budget keeps its room from those that are less urgent.
		hasRoom := room.Spread(m.pod)
		if !hasRoom {
			continue
		}
		more = true
		queued[m.lane.id]++
		if queued[m.lane.id] > m.lane.open || !anotherServes(cluster, m.pod, evictions) {
			continue
		}
		eviction := drains.Eviction{Pod: m.pod, Budget: drains.BudgetVersion(clusterstate.BudgetsOf(cluster, m.pod))}
		if clusterstate.ZoneBound(cluster, m.pod, cluster.Node(m.pod.Spec.NodeName)) {
			// It goes alone, or the others could take the room in its zone.
			if len(evictions) == 0 {
				evictions = append(evictions, eviction)
			}
			break
		}
		evictions = append(evictions, eviction)
	}
	return evictions, more
}

// anotherServes reports whether one of a pod's siblings stays Ready after these evictions. A budget may allow them all to go.
func anotherServes(cluster *clusterstate.Snapshot, pod *corev1.Pod, evictions []drains.Eviction) bool {
	budget := cmp.Or(clusterstate.BudgetsOf(cluster, pod)...)
	return slices.ContainsFunc(clusterstate.SiblingsOf(cluster, pod), func(sibling *corev1.Pod) bool {
		leaves := sibling == pod || clusterstate.IsDraining(cluster.Node(sibling.Spec.NodeName)) ||
			slices.ContainsFunc(evictions, func(e drains.Eviction) bool { return e.Pod == sibling })
		return !leaves && clusterstate.ReadyAndNotEvicted(budget, sibling)
	})
}

// canaryRuns reports whether every workload of the first batch has had a pod come up on
// a new node. The rest of those drains, which wait for budgets, have nothing more to show.
func (e EarlyMoves) canaryRuns(cluster *clusterstate.Snapshot, hosts, inFlight []*corev1.Node, inTransit []*corev1.Pod) bool {
	proven := map[types.UID]bool{}
	canary := slices.Clone(inTransit)
	for _, node := range slices.Concat(hosts, inFlight) {
		for _, pod := range cluster.PodsOn(node.Name) {
			if !clusterstate.Movable(pod) {
				continue
			}
			canary = append(canary, pod)
			if !clusterstate.IsDraining(node) && clusterstate.PodReady(pod) && e.arrived(pod) {
				proven[clusterstate.ControllerOf(pod)] = true
			}
		}
	}
	return len(proven) > 0 && !slices.ContainsFunc(canary, func(pod *corev1.Pod) bool { return !proven[clusterstate.ControllerOf(pod)] })
}

// landedOnOldNodes returns the controllers that have had a replacement land on an old node, as their next may too.
func (e EarlyMoves) landedOnOldNodes(cluster *clusterstate.Snapshot, waiting []*corev1.Node) map[types.UID]bool {
	controllers := map[types.UID]bool{}
	for _, node := range waiting {
		for _, pod := range cluster.PodsOn(node.Name) {
			if e.arrived(pod) {
				controllers[clusterstate.ControllerOf(pod)] = true
			}
		}
	}
	return controllers
}

// zoneBoundOnTheWay reports whether a pod that can run in only one zone has yet to get
// its new place. The scheduler would give that room to whichever pod came first.
func (e EarlyMoves) zoneBoundOnTheWay(cluster *clusterstate.Snapshot, inFlight, waiting []*corev1.Node) bool {
	for _, node := range slices.Concat(inFlight, waiting) {
		for _, pod := range cluster.PodsOn(node.Name) {
			leaving := clusterstate.Movable(pod) && (pod.DeletionTimestamp != nil || clusterstate.IsDraining(node))
			if leaving && clusterstate.ZoneBound(cluster, pod, node) {
				return true
			}
		}
	}
	return slices.ContainsFunc(cluster.PodsOn(""), func(pod *corev1.Pod) bool {
		return clusterstate.Live(pod) && e.arrived(pod) && len(clusterstate.VolumesOf(cluster, pod)) > 0
	})
}

// byUrgency orders the moves by the latest time at which each can start without
// holding up its own node's turn, or that of a pod behind it in its lane.
func (e EarlyMoves) byUrgency(forecast forecast, bounced map[types.UID]bool) []move {
	cluster := forecast.cluster
	var moves []move
	latest := map[*corev1.Pod]time.Duration{}
	for i, name := range e.Next {
		node := cluster.Node(name)
		if node == nil || clusterstate.MarkingOf(node) != clusterstate.Waiting || !clusterstate.Serving(node) {
			continue
		}
		// Machines come one by one. A node that is emptied whole frees its successor's room for the next.
		turn := time.Duration(i) * e.Shift.Opened.Sub(e.Shift.Began) / time.Duration(e.Shift.windowSize())
		for _, m := range forecast.movesOn(node) {
			if bounced[clusterstate.ControllerOf(m.pod)] || !e.mayLeave(m, cluster) {
				continue
			}
			if _, seen := cluster.Stops[clusterstate.ControllerOf(m.pod)]; !seen {
				// Until one has been timed, it may need its whole grace period.
				m.drainTime = max(m.drainTime, clusterstate.GracePeriod(m.pod))
			}
			moves = append(moves, m)
			latest[m.pod] = turn - m.drainTime
		}
	}

	behind := map[types.UID][]move{}
	for _, m := range slices.Backward(moves) {
		if queue := behind[m.lane.id]; len(queue) >= m.lane.width {
			latest[m.pod] = min(latest[m.pod], latest[queue[len(queue)-m.lane.width].pod]-m.laneTime)
		}
		behind[m.lane.id] = append(behind[m.lane.id], m)
	}
	slices.SortStableFunc(moves, func(a, b move) int { return cmp.Compare(latest[a.pod], latest[b.pod]) })
	return moves
}

// mayLeave picks only the plain cases. Every other pod is left to its node's drain.
func (e EarlyMoves) mayLeave(m move, cluster *clusterstate.Snapshot) bool {
	pod := m.pod
	none := func(*corev1.Pod) bool { return false }
	return m.replicas > 1 &&
		!clusterstate.CustomController(cluster, pod) &&
		clusterstate.WhyNotReplaced(cluster, pod, none) == "" &&
		clusterstate.QuotaRefusal(cluster, pod, false) == "" &&
		clusterstate.PodReady(pod) &&
		e.Shift.Shortfalls[clusterstate.ControllerOf(pod)] == 0 &&
		e.keepsPace(pod, cluster) &&
		clusterstate.ReluctanceOf(pod) == clusterstate.Willing &&
		len(clusterstate.LocalData(cluster, pod)) == 0 &&
		!clusterstate.ToleratesCordon(&pod.Spec) &&
		!needsMoreThanRoom(&pod.Spec)
}

// keepsPace reports whether the pod's eviction is sure to be counted. A budget sees every
// roll's evictions. Without one, another pool's roll could take the last replica at the same moment.
func (e EarlyMoves) keepsPace(pod *corev1.Pod, cluster *clusterstate.Snapshot) bool {
	if budgets := len(clusterstate.BudgetsOf(cluster, pod)); budgets > 0 {
		return budgets == 1
	}
	return !slices.ContainsFunc(clusterstate.SiblingsOf(cluster, pod), func(sibling *corev1.Pod) bool {
		node := cluster.Node(sibling.Spec.NodeName)
		return node != nil && cmp.Or(clusterstate.MarksOf(node).Pool, e.Pool) != e.Pool
	})
}

// needsMoreThanRoom reports whether a pod's place depends on rules that only the scheduler knows.
func needsMoreThanRoom(podSpec *corev1.PodSpec) bool {
	affinity := cmp.Or(podSpec.Affinity, &corev1.Affinity{})
	hasHostPort := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	}
	return len(cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		len(cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		len(podSpec.ResourceClaims) > 0 ||
		clusterstate.MustSpread(podSpec) ||
		slices.ContainsFunc(podSpec.Containers, hasHostPort)
}

// arrived reports whether a pod was made since pods began to move.
func (e EarlyMoves) arrived(pod *corev1.Pod) bool {
	return clusterstate.MadeSince(pod, e.Shift.Opened)
}

// failsOn reports whether a workload that was healthy is not coming up on a new node.
func (e EarlyMoves) failsOn(host *corev1.Node, forecast forecast, now time.Time) bool {
	return slices.ContainsFunc(forecast.cluster.PodsOn(host.Name), func(pod *corev1.Pod) bool {
		wasWell := clusterstate.Replaceable(pod) && e.Shift.Shortfalls[clusterstate.ControllerOf(pod)] == 0
		return wasWell && clusterstate.Unready(pod) && e.arrived(pod) &&
			(clusterstate.Broken(pod) || now.Sub(pod.CreationTimestamp.Time) > 2*forecast.startOf(pod)+time.Minute)
	})
}
