package drains

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// A fate is what a drain does about one pod in one pass.
type fate struct {
	class fateClass
	// why ends a sentence that starts with the pod's name.
	why string
	// spends is the budget of which the eviction uses up a disruption, if it does.
	spends *policyv1.PodDisruptionBudget
	// behind are the unready pods that it waits for.
	behind []*corev1.Pod
	// deadlock is a sentence, set if the wait cannot end.
	deadlock string
}

type fateClass string

const (
	// undecided leaves the pod to the next filter.
	undecided fateClass = ""
	// keepForData leaves the pod alone. Its data is what the drain names as the blocker.
	keepForData fateClass = "keep for its data"
	// needPerson leaves the pod alone, and waiting will not change that.
	needPerson fateClass = "need a person"
	// wait leaves the pod alone for now.
	wait fateClass = "wait"
	// addReplica asks the pod's Deployment for a second replica.
	addReplica fateClass = "add a replica"
	// evict asks the API server, which heeds the pod's budget.
	evict fateClass = "evict"
	// forceOut deletes the pod, which heeds no budget.
	forceOut fateClass = "force out"
)

const beingEvicted = "is being evicted"

// occupant is a pod on a draining node, with all that its fate depends on.
type occupant struct {
	*pass
	pod     *corev1.Pod
	budgets []*policyv1.PodDisruptionBudget
}

func (p *pass) occupant(pod *corev1.Pod) occupant {
	return occupant{pass: p, pod: pod, budgets: clusterstate.BudgetsOf(p.cluster, pod)}
}

// filters are asked in order, and the first that decides has the last word.
// Those above forced hold even against onDrainTimeout: force.
var filters = []func(occupant) fate{
	localData,
	stopping,
	barePod,
	forced,
	doNotDisrupt,
	barePodLeftToFinish,
	overlappingBudgets,
	unready,
	notReplaced,
	singleReplica,
	failsOnNewNodes,
	nowhereToGo,
	spreadInTurn,
	lastReplica,
	noBudget,
	budgetAllows,
	budgetNeverAllows,
	budgetExhausted,
}

func (o occupant) fate() fate {
	for _, filter := range filters {
		if decided := filter(o); decided.class != undecided {
			return decided
		}
	}
	// No pod gets past both noBudget and budgetExhausted. One that did would be left alone.
	return fate{class: wait}
}

func localData(o occupant) fate {
	if o.losesData(o.pod, o.cluster) {
		return fate{class: keepForData}
	}
	return fate{}
}

// stopping gives a pod its grace period, also under force.
func stopping(o occupant) fate {
	deadline := o.pod.DeletionTimestamp
	if deadline != nil && (!o.Force || o.now.Before(deadline.Time)) {
		return fate{class: wait, why: "is stopping"}
	}
	return fate{}
}

func barePod(o occupant) fate {
	if clusterstate.Live(o.pod) && o.barePodAction(o.pod, o.cluster) == spec.BarePodsBlock {
		return fate{class: needPerson, why: "has no controller, so nothing would bring it back"}
	}
	return fate{}
}

func forced(o occupant) fate {
	if o.Force && (!o.Ordered || !o.leftToFinish()) {
		return fate{class: forceOut, why: "is being deleted"}
	}
	return fate{}
}

func doNotDisrupt(o occupant) fate {
	if o.mustNotDisrupt(o.pod, o.cluster) {
		return fate{class: wait, why: "asks not to be disrupted (" + clusterstate.DoNotDisruptAnnotation + ")"}
	}
	return fate{}
}

func (o occupant) leftToFinish() bool {
	return clusterstate.Live(o.pod) && o.barePodAction(o.pod, o.cluster) == spec.BarePodsWait
}

func barePodLeftToFinish(o occupant) fate {
	if o.barePodAction(o.pod, o.cluster) == spec.BarePodsWait {
		return fate{class: wait, why: "has no controller, and is left to finish"}
	}
	return fate{}
}

func overlappingBudgets(o occupant) fate {
	if len(o.budgets) > 1 && o.pod.Status.Phase != corev1.PodPending {
		names := text.JoinNames(clusterstate.BudgetNames(o.budgets))
		return fate{class: needPerson, why: "is selected by more than one budget (" + names + "), so Kubernetes will not evict it"}
	}
	return fate{}
}

// unready leaves it to the API server to say whether such a pod needs budget.
func unready(o occupant) fate {
	if !clusterstate.PodReady(o.pod) {
		return fate{class: evict, why: beingEvicted}
	}
	return fate{}
}

// singleReplica keeps a Deployment's only replica until a second one is Ready.
func singleReplica(o occupant) fate {
	if deployment := o.toDouble(); deployment != nil {
		return o.awaitSecondReplica(deployment)
	}
	if o.givesBackSecond() {
		return fate{class: wait, why: "waits for its second replica to be taken back"}
	}
	return fate{}
}

func budgetAllows(o occupant) fate {
	if budget := o.budget(); budget != nil && o.spent[budget.UID] < budget.Status.DisruptionsAllowed {
		return fate{class: evict, why: beingEvicted, spends: budget}
	}
	return fate{}
}

// budgetNeverAllows asks all the same: some operators move such a pod themselves, once their webhook has seen an attempt.
func budgetNeverAllows(o occupant) fate {
	if budget := o.budget(); budget != nil && budget.Status.ExpectedPods > 0 && budget.Status.DesiredHealthy >= budget.Status.ExpectedPods {
		return fate{class: evict, why: o.held()}
	}
	return fate{}
}

func budgetExhausted(o occupant) fate {
	budget := o.budget()
	if budget == nil {
		return fate{}
	}
	decided := fate{class: wait, why: o.held()}
	if budget.Status.DisruptionsAllowed == 0 {
		decided.behind = clusterstate.UnreadyUnder(o.cluster, budget)
		decided.deadlock = o.deadlock(decided.behind, int(budget.Status.DesiredHealthy-budget.Status.CurrentHealthy)+1)
	}
	return decided
}

// budget returns the first of the pod's budgets, or nil.
func (o occupant) budget() *policyv1.PodDisruptionBudget {
	if len(o.budgets) == 0 {
		return nil
	}
	return o.budgets[0]
}
