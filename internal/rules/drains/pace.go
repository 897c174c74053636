package drains

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// brokenBefore counts a controller's replicas that are not Ready, and not through the roll's doing.
func (p *pass) brokenBefore(controller clusterstate.Controller) int {
	shortfall := p.Shortfalls[controller.UID]
	if shortfall == 0 {
		return 0
	}
	return min(shortfall, max(0, clusterstate.NotReady(controller)-departed(p.cluster, controller.UID)))
}

// UnbudgetedPace is how many pods of a workload that has no budget may be away at once.
func UnbudgetedPace(replicas int) int { return max(1, replicas/10) }

// headcount is how a pod's workload stands.
type headcount struct {
	replicas, ready int
	// away are the replicas that the roll waits for, and deferred those of them that wait for the roll.
	away, deferred int
	// ahead are the Ready ones that leave before this pod.
	ahead int
}

// count goes by the order in which drains began. Every drain sorts the same pods
// the same way, so they take turns without talking to each other.
func (o occupant) count(controller clusterstate.Controller) headcount {
	heads := headcount{replicas: controller.Replicas, ready: lists.Count(controller.Pods, clusterstate.PodReady)}
	heads.ahead = lists.Count(controller.Pods, o.leavesBefore)

	// Placeholders are meant to give way to other pods.
	yielded := lists.Count(controller.Pods, func(pod *corev1.Pod) bool { return lacksNode(pod) && clusterstate.Expendable(pod) })
	heads.away = max(0, heads.replicas-max(o.brokenBefore(controller), yielded)-heads.ready)
	if clusterstate.CustomController(o.cluster, o.pod) {
		if clusterstate.RunsToCompletion(o.pod) {
			// Its owner may start other pods all the time.
			heads.away = 0
		}
		// Only the drains know of a pod that has yet to be made again.
		heads.away = max(heads.away, departed(o.cluster, controller.UID))
	}
	if heads.away > 0 {
		heads.deferred = min(heads.away, lists.Count(controller.Pods, o.deferred)+o.heldBehindDeferred(controller))
	}
	return heads
}

// countWorkload adds up all of a workload's ReplicaSets.
func (o occupant) countWorkload() (sum headcount) {
	for _, controller := range clusterstate.WorkloadControllers(o.cluster, o.pod) {
		heads := o.count(controller)
		sum.replicas += heads.replicas
		sum.ready += heads.ready
		sum.away += heads.away
		sum.deferred += heads.deferred
		sum.ahead += heads.ahead
	}
	return sum
}

// heldBehindDeferred counts the pods that a StatefulSet has not made, because one before them is deferred.
func (p *pass) heldBehindDeferred(controller clusterstate.Controller) int {
	if controller.Workload.Kind != "StatefulSet" || !slices.ContainsFunc(controller.Pods, p.deferred) {
		return 0
	}
	return max(0, controller.Replicas-len(clusterstate.PodsOwnedBy(p.cluster, controller.UID)))
}

// withinPace reports whether the pod may go as far as the pace is concerned. Deferred replicas
// get their nodes only once this one is empty, so they do not count.
func (h headcount) withinPace() bool { return h.away-h.deferred+h.ahead < UnbudgetedPace(h.replicas) }

// last reports whether the pod would leave its workload with none Ready, though others are on their way.
func (h headcount) last() bool { return h.ready-h.ahead <= 1 && h.away+h.ahead > 0 }

// leavesBefore reports whether a sibling's turn comes before the pod's.
func (o occupant) leavesBefore(other *corev1.Pod) bool {
	if !o.dueToMove(other) || o.byDrain(other, o.pod) >= 0 {
		return false
	}
	// An operator may hold its primary with a budget of its own until a replica has moved.
	return !slices.ContainsFunc(clusterstate.BudgetsOf(o.cluster, other), func(budget *policyv1.PodDisruptionBudget) bool {
		return budget.Status.DisruptionsAllowed == 0 && !slices.Contains(o.budgets, budget)
	})
}

// byDrain orders pods by when their nodes' drains began.
func (p *pass) byDrain(a, b *corev1.Pod) int {
	return cmp.Or(p.drainBegan(a).Compare(p.drainBegan(b)), cmp.Compare(a.Spec.NodeName, b.Spec.NodeName), clusterstate.ComparePods(a, b))
}

func (p *pass) drainBegan(pod *corev1.Pod) time.Time {
	return clusterstate.MarksOf(p.cluster.Node(pod.Spec.NodeName)).Draining
}

// dueToMove reports whether a pod is Ready, and some drain means to evict it.
func (p *pass) dueToMove(pod *corev1.Pod) bool {
	node := p.cluster.Node(pod.Spec.NodeName)
	if !clusterstate.PodReady(pod) || !clusterstate.IsDraining(node) {
		return false
	}
	leftAlone := p.losesData(pod, p.cluster) || p.mustNotDisrupt(pod, p.cluster) || p.barePodAction(pod, p.cluster) == spec.BarePodsWait
	return !leftAlone && len(p.cluster.Occupants(node, []*corev1.Pod{pod}, p.now)) > 0
}

// notRecovered returns the oldest of a Ready pod's siblings that has not come up in this
// roll or the one before, or nil. Such a pod may be all that keeps its workload alive.
func (o occupant) notRecovered() (oldest *corev1.Pod) {
	if !clusterstate.Replaceable(o.pod) || !clusterstate.PodReady(o.pod) {
		return nil
	}
	notReady := lists.Filter(clusterstate.SiblingsOf(o.cluster, o.pod), clusterstate.Unready)
	beyondShortfall := len(notReady) > o.Shortfalls[clusterstate.ControllerOf(o.pod)]
	for _, sibling := range notReady {
		ours := beyondShortfall && o.madeInThisRoll(sibling) || o.hurtEarlier(sibling)
		if ours && (oldest == nil || sibling.CreationTimestamp.Before(&oldest.CreationTimestamp)) {
			oldest = sibling
		}
	}
	return oldest
}

// hurtEarlier reports whether an earlier run left this pod unready on a new node.
func (p *pass) hurtEarlier(pod *corev1.Pod) bool {
	return slices.Contains(p.Suspects, clusterstate.ControllerOf(pod)) && clusterstate.Unready(pod) && !p.madeInThisRoll(pod) &&
		p.on(pod, clusterstate.Shielded)
}

func (p *pass) madeInThisRoll(pod *corev1.Pod) bool {
	return clusterstate.MadeSince(pod, p.RollBegan)
}
