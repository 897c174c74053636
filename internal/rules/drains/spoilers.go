package drains

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/text"
)

// because ends a wait's message with its cause: of these unready pods, the one that has been there longest.
func because(unready []*corev1.Pod) string {
	if len(unready) == 0 {
		return ""
	}
	oldest := slices.MinFunc(unready, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if len(unready) > 1 {
		return fmt.Sprintf(", because of %d unready pods: %s", len(unready), clusterstate.DescribeUnready(oldest))
	}
	return ", because " + clusterstate.DescribeUnready(oldest)
}

// becauseOfAbsence is the same where no pod is unready: a replica is stopping, or has not been made.
func (o occupant) becauseOfAbsence() string {
	controller := o.controller()
	if len(controller.Pods) >= controller.Replicas {
		return ""
	}
	if refusal := clusterstate.CreationRefusal(o.cluster, controller.UID); refusal != "" {
		return ", because the API server refuses a replica: " + refusal
	}
	stopping := lists.Filter(clusterstate.SiblingsOf(o.cluster, o.pod), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if len(stopping) > 0 {
		first := slices.MinFunc(stopping, clusterstate.ComparePods)
		return ", because " + first.Name + " on " + first.Spec.NodeName + " is still stopping"
	}
	if refusal := clusterstate.QuotaRefusal(o.cluster, o.pod, true); refusal != "" {
		return ", because a replica is missing, and " + refusal
	}
	return ""
}

// becauseOfEviction is for a budget that missed a pod's going, as it may if the name is soon back.
func becauseOfEviction(budget *policyv1.PodDisruptionBudget) string {
	if len(budget.Status.DisruptedPods) == 0 {
		return ""
	}
	names := text.JoinNames(slices.Sorted(maps.Keys(budget.Status.DisruptedPods)))
	return ", because Kubernetes still counts an eviction of " + names + ", which it does for up to two minutes"
}

// An eviction takes a moment to reach its pod. The budget's controller drops the charge after two minutes, if it runs.
const chargeTakes, chargeLasts = 2 * time.Second, 3 * time.Minute

// chargedInVain reports whether a budget allows nothing, and still counts an eviction that should have ended.
func (o occupant) chargedInVain(budget *policyv1.PodDisruptionBudget) bool {
	for _, charged := range budget.Status.DisruptedPods {
		if age := o.now.Sub(charged.Time); budget.Status.DisruptionsAllowed == 0 && age > chargeTakes && age < chargeLasts {
			return true
		}
	}
	return false
}

// spoilers returns the evictions of those unready pods that fail on old nodes whose turn has not come.
// Moving one may be all that frees a budget, and its node cannot start while this drain waits.
func (p *pass) spoilers(unready []*corev1.Pod) (evictions []Eviction) {
	began := clusterstate.MarksOf(p.node).Draining
	for _, pod := range unready {
		// A replacement that fails on an old node again is left there.
		if !pod.CreationTimestamp.Time.Before(began) || !clusterstate.Replaceable(pod) || !p.on(pod, clusterstate.Waiting) {
			continue
		}
		spoiler := p.occupant(pod)
		if clusterstate.Failing(p.cluster, pod, p.now) && spoiler.fate().class == evict {
			evictions = append(evictions, Eviction{Pod: pod, Budget: BudgetVersion(spoiler.budgets)})
		}
	}
	return evictions
}
