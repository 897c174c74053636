package clusterstate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// cameBack reports whether a pod arrived in spite of the cordon, and so would
// again after any number of evictions.
func (s *Snapshot) cameBack(pod *corev1.Pod, node *corev1.Node) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	since := MarksOf(node).Draining
	if owner == nil || since.IsZero() || !MadeSince(pod, since) {
		return false
	}
	if wanted, known := s.replicas[owner.UID]; known && wanted.template.Spec.NodeName != "" {
		return true
	}
	return ToleratesCordon(&pod.Spec) || len(Bindings(pod.ManagedFields)) > 0
}

// ToleratesCordon reports whether such a pod may land on a draining node.
func ToleratesCordon(podSpec *corev1.PodSpec) bool {
	return Tolerates(podSpec, []corev1.Taint{
		{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
		{Key: LeavingTaint, Effect: corev1.TaintEffectNoSchedule},
	})
}

func (s *Snapshot) returned(node *corev1.Node, pods []*corev1.Pod) []*corev1.Pod {
	return lists.Filter(pods, func(pod *corev1.Pod) bool { return Live(pod) && Movable(pod) && s.cameBack(pod, node) })
}

// ReturnedPodBlockers lists the pods that came back and may not go with the machine.
// No eviction guards that loss, so their budgets are counted here.
func ReturnedPodBlockers(s *Snapshot, node *corev1.Node, pods []*corev1.Pod, waivers []spec.Waiver) []DrainBlocker {
	const cameBack = "came back in spite of the cordon, and "
	returned := s.returned(node, pods)
	if len(returned) == 0 {
		return nil
	}
	lost := slices.Concat(returned, s.returnedAhead(node))
	overdrawn := func(budget *policyv1.PodDisruptionBudget) bool {
		return lists.Count(lost, func(pod *corev1.Pod) bool {
			return PodReady(pod) && slices.Contains(BudgetsOf(s, pod), budget)
		}) > int(budget.Status.DisruptionsAllowed)
	}

	var blockers []DrainBlocker
	for _, pod := range returned {
		blocker := DrainBlocker{Object: DescribePod(pod), Forcible: true}
		short := lists.Filter(BudgetsOf(s, pod), overdrawn)
		switch {
		case ForbidsDisruption(pod) && !spec.Waived(waivers, spec.CodeDoNotDisrupt, WorkloadOf(s, pod)):
			blocker.Why = cameBack + "asks not to be disrupted (" + DoNotDisruptAnnotation + ")"
		case PodReady(pod) && len(short) > 0:
			blocker.Why = cameBack + "budget " + ObjectName(short[0]) + " cannot spare it (narrow its tolerations)"
			blocker.Budget = BudgetPrefix + ObjectName(short[0])
		default:
			continue
		}
		blockers = append(blockers, blocker)
	}
	return blockers
}

// returnedAhead are the pods that came back to nodes whose drains began earlier.
// Those have first call on a budget, so that no two nodes wait for each other.
func (s *Snapshot) returnedAhead(node *corev1.Node) (pods []*corev1.Pod) {
	began := MarksOf(node).Draining
	for _, other := range s.Nodes {
		if IsDraining(other) && cmp.Or(MarksOf(other).Draining.Compare(began), cmp.Compare(other.Name, node.Name)) < 0 {
			pods = append(pods, s.returned(other, s.PodsOn(other.Name))...)
		}
	}
	return pods
}
