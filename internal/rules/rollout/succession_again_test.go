package rollout_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

// nodePoolAsLeft has the nodes n0 and n1, and n2 as the successor of n0 if that is asked for.
func nodePoolAsLeft(succeeded bool, drifted ...string) *rulestest.Scenario {
	e := rulestest.NewScenario(3, "a")
	group := &e.Pool.Original
	group.Zones, group.InPlace, group.Release, group.Succession = nil, true, spec.Release{Unseen: true}, &nodepool.Succession{}
	for i, node := range e.Nodes {
		if slices.Contains(drifted, node.Name) {
			group.Machines[i].Drift = "AMIDrift"
		}
	}
	if succeeded {
		group.Machines[2].Succeeds = group.Machines[0].ID
	}
	e.Settings.MaxSurge = spec.Amount{Value: 1}
	return e
}

func firstActionsOf(e *rulestest.Scenario) rollout.Actions {
	cluster := clusterstate.NewSnapshot(e.Objects)
	step := nodepool.Step{Group: "apps", Release: spec.Release{Renewal: spec.Renewal{Drifted: true}}}
	return rollout.New(step, e.Pool, e.Settings, cluster).NextActions(e.Pool, cluster)
}

func TestASuccessorThatIsNoLongerWantedGoesFirstAndGetsNoneItself(t *testing.T) {
	for why, drifted := range map[string][]string{
		"the image was changed again": {"n0", "n1", "n2"},
		"the image was put back":      {"n2"},
		"its predecessor is to stay":  nil,
	} {
		actions := firstActionsOf(nodePoolAsLeft(true, drifted...))
		if actions.Resize != nil || len(actions.Start) != 1 || actions.Start[0].Node != "n2" {
			t.Errorf("%s: it asks for %+v and starts %+v", why, actions.Resize, actions.Start)
		}
	}
}

func TestANodeThatKarpenterCannotDrainHoldsUpNoOther(t *testing.T) {
	e := nodePoolAsLeft(false, "n0", "n1", "n2")
	e.Pool.Original.Machines[1].Leaving = true
	e.Pool.Original.Desired--
	if actions := firstActionsOf(e); actions.Resize == nil || len(actions.Resize.Succeed) != 1 {
		t.Errorf("it asks for %+v", actions.Resize)
	}
	e.Pool.Original.Machines[2].Succeeds, e.Pool.Original.Machines[2].Drift = e.Pool.Original.Machines[0].ID, ""
	if actions := firstActionsOf(e); len(actions.Start) != 1 {
		t.Errorf("with a successor up, it starts %+v", actions.Start)
	}
}

func TestANodePoolsNewTaintIsExpectedOnlyIfThePodsTolerateIt(t *testing.T) {
	for _, tolerated := range []bool{true, false} {
		e := nodePoolAsLeft(false, "n0")
		e.Pool.Original.NewNodes.Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
		e.AddDeployment("web", 1, func(pod *corev1.Pod) {
			if tolerated {
				pod.Spec.Tolerations = []corev1.Toleration{{Key: "team", Operator: corev1.TolerationOpExists}}
			}
		})
		begun := rollout.New(nodepool.Step{Group: "apps"}, e.Pool, e.Settings, clusterstate.NewSnapshot(e.Objects))
		if slices.Contains(begun.Baseline.Taints, "team") != tolerated {
			t.Errorf("tolerated: %t, and expected are %v", tolerated, begun.Baseline.Taints)
		}
	}
}

func TestAMissingNodeAndASuccessorDoNotShareTheLastRoom(t *testing.T) {
	e := nodePoolAsLeft(false, "n0", "n1", "n2")
	one := corev1.ResourceList{nodepool.NodesResource: resource.MustParse("1")}
	e.Pool.Original.Succession = &nodepool.Succession{Missing: 1, Room: one, Capacities: map[string]corev1.ResourceList{}}
	for _, m := range e.Pool.Original.Machines {
		e.Pool.Original.Succession.Capacities[m.ID] = one
	}
	if sizing := firstActionsOf(e).Resize; sizing == nil || sizing.Total != 4 || len(sizing.Succeed) > 0 {
		t.Errorf("it asks for %+v", sizing)
	}
}
