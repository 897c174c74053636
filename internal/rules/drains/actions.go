package drains

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Actions are what a drain needs now. With no Holds, it has ended.
type Actions struct {
	// Departures must be on the node before any pod is evicted.
	Departures Departures
	Evict      []Eviction
	// Delete are the pods to force out. One that is stopping has had its grace period.
	Delete []*corev1.Pod
	// AddReplica and RemoveReplica are the Deployments to give a second replica, and
	// to take it from.
	AddReplica, RemoveReplica []*appsv1.Deployment
	Holds                     []clusterstate.DrainBlocker
	// Abandoned are what is no longer waited for, such as pods that will not go.
	Abandoned []clusterstate.DrainBlocker
	// Deadlock says how the drain waits for its own end, if it does.
	Deadlock string
	// Charged is set if a pod's budget is spent on an eviction that took no pod. Kubernetes ends that by itself.
	Charged bool
	// Grace is the longest that one of the node's pods may take to stop.
	Grace time.Duration
}

// Eviction is a pod that should be evicted.
type Eviction struct {
	Pod *corev1.Pod
	// Budget is the version of the pod's budgets, if it has any. A refusal stands
	// until that changes.
	Budget string
	// Held is what to say if the budget refuses.
	Held string
}

// add takes in a pod's fate. The pod blocks the drain for as long as it is there.
func (a *Actions) add(o occupant, decided fate) {
	a.Charged = a.Charged || slices.ContainsFunc(o.budgets, o.chargedInVain)
	switch decided.class {
	case keepForData:
		return
	case addReplica:
		a.AddReplica = append(a.AddReplica, o.toDouble())
	case evict:
		a.Evict = append(a.Evict, Eviction{Pod: o.pod, Budget: BudgetVersion(o.budgets), Held: o.held()})
	case forceOut:
		a.Delete = append(a.Delete, o.pod)
	}

	blocker := clusterstate.DrainBlocker{
		Object:       clusterstate.DescribePod(o.pod),
		Why:          decided.why,
		Forcible:     clusterstate.Live(o.pod) && o.barePodAction(o.pod, o.cluster) != spec.BarePodsBlock,
		LeftToFinish: o.leftToFinish(),
	}
	if sibling := o.notRecovered(); sibling != nil {
		blocker.Moved = sibling.CreationTimestamp.Time
		blocker.OnNewNode = o.on(sibling, clusterstate.Shielded)
		blocker.Broken = blocker.OnNewNode && clusterstate.Broken(sibling)
	}
	if budget := o.budget(); budget != nil && budget.Status.DisruptionsAllowed == 0 && clusterstate.PodReady(o.pod) {
		blocker.Budget = clusterstate.BudgetPrefix + clusterstate.ObjectName(budget)
	}
	a.Holds = append(a.Holds, blocker)
	a.Grace = max(a.Grace, clusterstate.GracePeriod(o.pod))

	for _, spoiler := range o.spoilers(decided.behind) {
		if !slices.ContainsFunc(a.Evict, func(e Eviction) bool { return e.Pod == spoiler.Pod }) {
			a.Evict = append(a.Evict, spoiler)
		}
	}
	if a.Deadlock == "" && decided.deadlock != "" {
		a.Deadlock = blocker.Object + " " + o.deadlockedBy() + ". " + decided.deadlock
	}
}

// abandoned lists the movable pods that are no occupants, since no eviction would rid the node of them.
func abandoned(pods, occupants []*corev1.Pod) (left []clusterstate.DrainBlocker) {
	for _, pod := range pods {
		// The Job controller takes its finalizer off within moments.
		beingCounted := pod.DeletionTimestamp != nil && slices.Equal(pod.Finalizers, []string{batchv1.JobTrackingFinalizer})
		if clusterstate.Movable(pod) && !slices.Contains(occupants, pod) && !beingCounted {
			left = append(left, clusterstate.DrainBlocker{Object: clusterstate.DescribePod(pod), Why: whyAbandoned(pod)})
		}
	}
	return left
}

func whyAbandoned(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp == nil:
		return "came back in spite of the cordon, and goes with the machine"
	case len(pod.Finalizers) > 0:
		return "outlived its grace period, held by finalizer " + text.JoinNames(pod.Finalizers)
	}
	return "outlived its grace period on a node that does not answer"
}

// held is what to say of a pod whose budget refuses. It is "" for no budget.
func (o occupant) held() string {
	budget := o.budget()
	if budget == nil {
		return ""
	}
	message := budgetMessage(budget)
	if budget.Status.DisruptionsAllowed > 0 {
		return message
	}
	if whyNot := o.whyNoSecondReplica(); whyNot != "" {
		return message + ", and cannot have a second replica: " + whyNot
	}
	return message + cmp.Or(because(clusterstate.UnreadyUnder(o.cluster, budget)), o.becauseOfAbsence(), becauseOfEviction(budget))
}

func budgetMessage(budget *policyv1.PodDisruptionBudget) string {
	name := clusterstate.ObjectName(budget)
	return fmt.Sprintf("is held by budget %s (%d healthy, %d needed)", name, budget.Status.CurrentHealthy, budget.Status.DesiredHealthy)
}

func (o occupant) deadlockedBy() string {
	if budget := o.budget(); budget != nil && budget.Status.DisruptionsAllowed == 0 {
		return budgetMessage(budget)
	}
	return "is the last Ready replica of " + clusterstate.WorkloadOf(o.cluster, o.pod).String()
}

// BudgetVersion changes whenever one of these budgets does.
func BudgetVersion(budgets []*policyv1.PodDisruptionBudget) string {
	var versions []string
	for _, budget := range budgets {
		versions = append(versions, budget.ResourceVersion)
	}
	slices.Sort(versions)
	return strings.Join(versions, ",")
}
