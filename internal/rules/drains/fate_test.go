package drains_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

// The cases are in the filters' order. Where it can, a case gives its pod a later filter's trait too, which must lose.
func TestEachFilterDecidesAPodsFateInItsTurn(t *testing.T) {
	type trait = func(*drains.Drain, *clusterstate.Objects)
	local := func(_ *drains.Drain, o *clusterstate.Objects) { giveLocalVolume(o) }
	force := func(d *drains.Drain, _ *clusterstate.Objects) { d.Force = true }
	ordered := func(d *drains.Drain, _ *clusterstate.Objects) { d.Force, d.Ordered = true, true }
	bare := func(_ *drains.Drain, o *clusterstate.Objects) { o.Pods[0].OwnerReferences = nil }
	waitForBare := func(d *drains.Drain, _ *clusterstate.Objects) { d.Rules.BarePods = spec.BarePodsWait }
	unready := func(_ *drains.Drain, o *clusterstate.Objects) { unreadySince(o.Pods[0], -time.Hour) }
	siblingUnready := func(_ *drains.Drain, o *clusterstate.Objects) { unreadySince(o.Pods[1], time.Second) }
	stopping := func(_ *drains.Drain, o *clusterstate.Objects) {
		o.Pods[0].DeletionTimestamp = new(metav1.NewTime(rulestest.RollStart.Add(time.Minute)))
	}
	undisturbed := func(_ *drains.Drain, o *clusterstate.Objects) {
		o.Pods[0].Annotations = map[string]string{clusterstate.DoNotDisruptAnnotation: "true"}
	}
	single := func(doubledFor string) trait {
		return func(d *drains.Drain, o *clusterstate.Objects) { asLoneDeployment(d, o, doubledFor) }
	}
	budget := func(name string, allowed, expected int32) trait {
		return func(_ *drains.Drain, o *clusterstate.Objects) {
			added := webBudget(name, allowed)
			added.Status.ExpectedPods = expected
			o.Budgets = append(o.Budgets, added)
		}
	}
	third := func(_ *drains.Drain, o *clusterstate.Objects) {
		o.Pods = append(o.Pods, rulestest.ReadyPod("web-3", "other"))
		*o.ReplicaSets[0].Spec.Replicas = 3
	}
	refused := func(_ *drains.Drain, o *clusterstate.Objects) {
		o.ReplicaSets[0].Status.Conditions = []appsv1.ReplicaSetCondition{
			{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: "unsigned image"},
		}
	}
	siblingCrashes := func(_ *drains.Drain, o *clusterstate.Objects) {
		rulestest.InCrashLoop(o.Pods[1])
		o.Nodes[1] = rulestest.WithMarking(o.Nodes[1], clusterstate.Shielded)
	}
	siblingPending := func(d *drains.Drain, o *clusterstate.Objects) {
		rulestest.LeftPending(o.Pods[1])
		o.Nodes[1] = rulestest.WithMarking(o.Nodes[1], clusterstate.Shielded)
		d.Window, d.Shortfalls = drains.Window{Size: 1, Surge: 1}, clusterstate.Shortfalls{"web": 1}
	}
	spreadBehindOthers := func(_ *drains.Drain, o *clusterstate.Objects) {
		o.Nodes = append(o.Nodes, rulestest.WithMarking(rulestest.ReadyNode("m", rulestest.OldRelease, rulestest.RollStart), clusterstate.Draining))
		o.Pods = append(o.Pods, rulestest.ReadyPod("web-3", "m"), rulestest.ReadyPod("web-4", "m"))
		spreadOverHosts(o.Pods)
	}
	const because = ", because web-2 on other is not Ready"
	const evicted, held = "is being evicted", "is held by budget shop/a (2 healthy, 2 needed)"

	var order []string
	for _, c := range []struct {
		filter     string
		traits     []trait
		class, why string
	}{
		{"localData", []trait{local, stopping, force}, "keep for its data", ""},
		{"localData", []trait{local, ordered}, "keep for its data", ""},
		{"stopping", []trait{stopping, force}, "wait", "is stopping"},
		{"barePod", []trait{bare, force}, "need a person", "has no controller, so nothing would bring it back"},
		{"forced", []trait{force, undisturbed, budget("a", 0, 3)}, "force out", "is being deleted"},
		{"forced", []trait{force, bare, waitForBare}, "force out", "is being deleted"},
		{"forced", []trait{ordered, undisturbed, budget("a", 0, 3)}, "force out", "is being deleted"},
		{"doNotDisrupt", []trait{undisturbed, bare, waitForBare}, "wait", "asks not to be disrupted (karpenter.sh/do-not-disrupt)"},
		{"barePodLeftToFinish", []trait{bare, waitForBare, unready}, "wait", "has no controller, and is left to finish"},
		{"barePodLeftToFinish", []trait{ordered, bare, waitForBare}, "wait", "has no controller, and is left to finish"},
		{
			"overlappingBudgets", []trait{budget("a", 1, 2), budget("b", 1, 2), unready}, "need a person",
			"is selected by more than one budget (shop/a, shop/b), so Kubernetes will not evict it",
		},
		{"unready", []trait{unready, single(""), budget("a", 0, 3)}, "evict", evicted},
		{
			"notReplaced", []trait{refused, single("")}, "wait",
			"would not be replaced: the API server refuses its controller's new pods: unsigned image",
		},
		{"singleReplica", []trait{single(""), budget("a", 1, 2)}, "add a replica", "waits for a second replica"},
		{"singleReplica", []trait{single("n"), siblingUnready}, "wait", "waits for its second replica web-2, which is not Ready"},
		{"singleReplica", []trait{single("m")}, "wait", "waits for the drain of m to take back its second replica"},
		{"failsOnNewNodes", []trait{siblingCrashes, budget("a", 1, 2)}, "wait", "stays, because web-2 on other is not Ready (CrashLoopBackOff)"},
		{"nowhereToGo", []trait{siblingPending, budget("a", 1, 2)}, "wait", "has replicas that are Pending, and its own replacement would be too: " +
			"every node that it may use has all the pods that it can hold"},
		{"spreadInTurn", []trait{spreadBehindOthers, budget("a", 1, 2)}, "wait", "must spread over hosts, and waits for its replicas on m to move first"},
		{"lastReplica", []trait{siblingUnready}, "wait", "has no budget, and waits for the other replicas of web to be Ready" + because},
		{"lastReplica", []trait{budget("a", 1, 2), siblingUnready}, "wait", "waits for the other replicas of web to be Ready" + because},
		{"noBudget", nil, "evict", evicted},
		{"noBudget", []trait{single("n")}, "evict", evicted},
		{"noBudget", []trait{siblingUnready, third}, "wait", "has no budget, and waits for the other replicas of web to be Ready" + because},
		{"budgetAllows", []trait{budget("a", 1, 2), siblingUnready, third}, "evict", evicted},
		{"budgetNeverAllows", []trait{budget("a", 0, 2)}, "evict", held},
		{"budgetExhausted", []trait{budget("a", 0, 3)}, "wait", held},
	} {
		order = append(order, c.filter)
		t.Run(c.filter, func(t *testing.T) {
			drain, objects := drainingNode()
			for _, give := range c.traits {
				give(drain, &objects)
			}
			filter, class, why := drains.FateOf(drain, clusterstate.NewSnapshot(objects), objects.Pods[0], rulestest.RollStart)
			if filter != c.filter || class != c.class || why != c.why {
				t.Errorf("%s decides %q, because the pod %q; want %q, because it %q", filter, class, why, c.class, c.why)
			}
		})
	}
	if got, want := drains.FilterNames(), slices.Compact(order); !slices.Equal(got, want) {
		t.Errorf("the filters are %v, and the cases are for %v", got, want)
	}
}
