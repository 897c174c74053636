package rollout_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
	"github.com/poolroll/poolroll/internal/text"
)

func TestWhichNodesGoNext(t *testing.T) {
	onDisk := func(e *rulestest.Scenario, name, node, zone string, edits ...rulestest.PodEdit) {
		e.AddPod(name, name, node, rulestest.OwnedBy("StatefulSet", name),
			append(edits, rulestest.WithCPU("3"), e.AddDisk(name, corev1.LabelTopologyZone, zone))...)
	}
	reluctant := func(e *rulestest.Scenario, nodes ...string) {
		for _, node := range nodes {
			e.AddPod("cache", "cache-"+node, node, rulestest.OwnedBy("ReplicaSet", "cache"),
				rulestest.WithAnnotation("karpenter.sh/do-not-disrupt", "true"))
		}
	}
	// The nodes n0 and n2 are in zone a, and n1 and n3 in zone b.
	for _, c := range []struct {
		situation string
		surge     []string
		furnish   func(*rulestest.Scenario)
		want      []string
	}{
		{"the zone where the surge landed", []string{"b"}, func(*rulestest.Scenario) {}, []string{"n1"}},
		{"a node that serves nothing first", []string{"b"}, func(e *rulestest.Scenario) { e.Nodes[2].Spec.Unschedulable = true }, []string{"n2"}},
		{"a reluctant pod's node late, and ours last", []string{"a", "a", "b"}, func(e *rulestest.Scenario) {
			e.AddPod("poolroll", "worker", "n0", rulestest.OwnedBy("ReplicaSet", "poolroll"))
			reluctant(e, "n1")
		}, []string{"n3", "n2", "n1"}},
		{"the node whose unready pod spends a budget", []string{"b"}, func(e *rulestest.Scenario) {
			e.AddReplicas("Deployment", "web", "n1", "n3", "n2")[2].Status.Conditions = nil
			e.AddBudget("web", "", "1").Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2, ExpectedPods: 3}
		}, []string{"n2"}},
		{"nodes that share no tight budget", []string{"a", "b"}, func(e *rulestest.Scenario) {
			e.AddDeployment("web", 2)
			e.AddDeployment("api", 2)
		}, []string{"n0", "n3"}},
		{"the node whose pods stop soonest", []string{"a"}, func(e *rulestest.Scenario) {
			e.AddDeployment("queue", 2)
			e.AddDeployment("api", 2)
			e.Stops = map[types.UID]time.Duration{"ReplicaSetqueue": time.Hour}
		}, []string{"n2"}},
		{"not a node whose zone has no room for its pod", []string{"a"}, func(e *rulestest.Scenario) {
			reluctant(e, "n0", "n2")
			onDisk(e, "db-0", "n1", "b")
			onDisk(e, "db-1", "n3", "b", rulestest.JustStarted)
		}, []string{"n0"}},
		{"not the node that such a pod is about to move to", []string{"a", "a"}, func(e *rulestest.Scenario) {
			reluctant(e, "n0", "n2")
			onDisk(e, "db-0", "n1", "b")
			place(e, "web", "n3 n3")
		}, []string{"n1", "n0"}},
		{"a pod that is broken anyway holds nothing up", []string{"a"}, func(e *rulestest.Scenario) {
			reluctant(e, "n0", "n2")
			onDisk(e, "db-0", "n1", "b")
			onDisk(e, "db-1", "n3", "b", rulestest.InCrashLoop)
		}, []string{"n3"}},
	} {
		t.Run(c.situation, func(t *testing.T) {
			e := rulestest.NewScenario(4, "a", "b")
			c.furnish(e)
			var got []string
			shift := e.Surge(c.surge...)
			shift.Began = rulestest.RollStart
			for _, slot := range e.NextActions(shift).Start {
				got = append(got, slot.Node)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestAPersonsCordonOnAKeptNodeDoesNotKeepTheLastOldOne(t *testing.T) {
	e := rulestest.NewScenario(1, "a")
	e.AddNode("kept", "a", rulestest.NewRelease)
	shift := e.Surge("a")
	e.Nodes[1].Spec.Unschedulable = true
	if start := e.NextActions(shift).Start; len(start) != 1 || start[0].Node != "n0" {
		t.Errorf("got %+v, want n0 to start", start)
	}
	e.Nodes[1].Spec.Unschedulable, e.Nodes[2].Spec.Unschedulable = false, true
	if start := e.NextActions(shift).Start; len(start) > 0 {
		t.Errorf("with the surge node cordoned, %+v starts", start)
	}
}

func TestAShiftLaunchesPastItsSizeToReachAZone(t *testing.T) {
	e := rulestest.NewScenario(2, "a", "b")
	e.AddPod("db", "db-0", "n1", rulestest.OwnedBy("StatefulSet", "db"), e.AddDisk("db", corev1.LabelTopologyZone, "b"))
	shift, group := e.Surge("a", "a"), &e.Pool.Original
	shift.Surged, e.Nodes, group.Machines, group.Desired = true, e.Nodes[1:], group.Machines[1:], 3
	if resize := e.NextActions(shift).Resize; resize == nil || resize.Total != 4 {
		t.Errorf("with both new machines in the other zone it asks for %+v, want 4 machines", resize)
	}
	group.Desired = 4
	if resize := e.NextActions(shift).Resize; resize != nil {
		t.Errorf("before that machine has come it asks for %+v", resize)
	}
	shift.Surge, group.Desired = 1, 3
	if verdict := e.NextActions(shift); verdict.Resize != nil || len(verdict.Start) > 0 || len(verdict.Lags) != 1 {
		t.Errorf("with its surge used up it should only say what it lacks, but: %+v", verdict)
	}
	e.AddPod("db", "db-1", e.Nodes[1].Name, rulestest.OwnedBy("StatefulSet", "db"))
	if verdict := e.NextActions(shift); verdict.Resize != nil || len(verdict.Start) != 1 {
		t.Errorf("with another replica to serve, only the old node's going can bring a machine to its zone, but: %+v", verdict)
	}
}

func TestANodeStaysWhoseZoneMayNeverGetAnotherMachine(t *testing.T) {
	e := rulestest.NewScenario(2, "a", "b", "c")
	e.AddPod("db", "db-0", "n1", rulestest.OwnedBy("StatefulSet", "db"), e.AddDisk("db", corev1.LabelTopologyZone, "b"))
	shift, group := e.Surge("a", "c"), &e.Pool.Original
	shift.Surged, shift.Surge, e.Nodes, group.Machines, group.Desired = true, 1, e.Nodes[1:], group.Machines[1:], 3
	e.AddPod("db", "db-1", e.Nodes[1].Name, rulestest.OwnedBy("StatefulSet", "db"))
	if verdict := e.NextActions(shift); verdict.Resize != nil || len(verdict.Start) > 0 || len(verdict.Lags) != 1 {
		t.Errorf("two machines in three zones are even without zone b, so it should only say what it lacks, but: %+v", verdict)
	}
}

func TestAnEmptiedZoneGetsItsMachineBeforeTheExcessIsDrained(t *testing.T) {
	e := rulestest.NewScenario(3, "a", "b", "c")
	shift, group := e.Surge("a", "a", "b", "b"), &e.Pool.Original
	shift.Surged, shift.Surge, e.Nodes, group.Machines, group.Desired = true, 2, e.Nodes[3:], group.Machines[3:], 4
	if verdict := e.NextActions(shift); verdict.Resize == nil || verdict.Resize.Total != 5 || len(verdict.Start) > 0 {
		t.Errorf("want a fifth machine and no drain, got %+v", verdict)
	}
	group.Desired = 5
	if verdict := e.NextActions(shift); verdict.Resize != nil || len(verdict.Start) > 0 || verdict.Done {
		t.Errorf("before that machine has come: %+v", verdict)
	}
}

func TestALateSkipGivesBackOnlyAnEmptyMachine(t *testing.T) {
	for occupied := range 3 {
		e := rulestest.NewScenario(2, "a")
		shift, group := e.Surge("a", "a"), &e.Pool.Original
		shift.Surged, e.Nodes, group.Machines, group.Desired = true, e.Nodes[1:], group.Machines[1:], 3
		shift.Skipped = []string{e.Nodes[0].Name}
		e.Mark(clusterstate.Shielded, shift.Skipped...)
		successors := []string{e.Nodes[1].Name, e.Nodes[2].Name}
		e.AddReplicas("ReplicaSet", "web", successors[:occupied]...)
		switch got := e.NextActions(shift); {
		case occupied == len(successors):
			if len(got.Start) > 0 || !got.Done {
				t.Errorf("with pods on every new node: %+v", got)
			}
		case len(got.Start) != 1 || !slices.Contains(successors[occupied:], got.Start[0].Node):
			t.Errorf("with pods on %v: %+v", successors[:occupied], got)
		}
	}
}

// largeScenario has 1,000 nodes and 10,000 pods, under 2,000 budgets in one
// namespace. Every node has a local volume, and a pod with a zonal disk for
// which no other old node has room.
func largeScenario() *rulestest.Scenario {
	e := rulestest.NewScenario(1000, "a", "b", "c")
	for i := range 2000 {
		e.AddDeployment(fmt.Sprint("app", i), 4, rulestest.WithCPU("100m"))
		e.AddBudget(fmt.Sprint("app", i), "", "1")
	}
	for _, node := range e.Nodes {
		db, cache := "db-"+node.Name, "cache-"+node.Name
		e.AddPod("db", db, node.Name, rulestest.OwnedBy("StatefulSet", "db"), rulestest.WithCPU("2"),
			e.AddDisk(db, corev1.LabelTopologyZone, node.Labels[corev1.LabelTopologyZone]))
		e.AddPod("cache", cache, node.Name, rulestest.OwnedBy("StatefulSet", "cache"), e.AddDisk(cache, corev1.LabelHostname, node.Name))
	}
	return e
}

func BenchmarkFindingsOfALargePool(b *testing.B) {
	e := largeScenario()
	e.Settings.MaxUnavailable = spec.Amount{Value: 50}
	for b.Loop() {
		if len(e.Findings()) == 0 {
			b.Fatal("no findings")
		}
	}
}

func BenchmarkJudgeOfALargePool(b *testing.B) {
	for _, zones := range [][]string{{"a", "b", "c"}, {"a"}} {
		b.Run(fmt.Sprint("a surge of 50 in ", text.Plural(len(zones), "zone")), func(b *testing.B) {
			e := largeScenario()
			// Zone a's nodes go last, so all that have no room are tried first.
			for i := 0; len(zones) == 1 && i < len(e.Nodes); i += 3 {
				e.AddPod("nats", fmt.Sprint("nats-", i), e.Nodes[i].Name, rulestest.OwnedBy("StatefulSet", "nats"))
			}
			shift := e.Surge(slices.Repeat(zones, 50)[:50]...)
			for b.Loop() {
				if started := len(e.NextActions(shift).Start); started != 50 {
					b.Fatalf("%d nodes start, want 50", started)
				}
			}
		})
	}
}

// fillingSibling has n0, n1 and n2 in the zones a, b and c with a disk each, and a sibling whose cloud picks its zones.
func fillingSibling(surge int, landed ...string) (*rulestest.Scenario, rollout.Rollout) {
	e := rulestest.NewScenario(3, "a", "b", "c")
	for i, zone := range e.Pool.Original.Zones {
		name := fmt.Sprint("db-", i)
		e.AddPod(name, name, fmt.Sprint("n", i), rulestest.OwnedBy("StatefulSet", name), e.AddDisk(name, corev1.LabelTopologyZone, zone))
	}
	shift := e.Surge(landed...)
	original, sibling := &e.Pool.Original, e.Pool.Original
	sibling.Name, sibling.Machines, sibling.Desired = "next", original.Machines[3:], len(landed)
	original.Machines, original.Desired = original.Machines[:3], 3
	e.Pool.Spare = &sibling
	shift.Groups, shift.To, shift.Surge, shift.Unavailable = e.Pool.GroupNames(), "next", surge, 1
	return e, shift
}

func TestWhereTheCloudPicksZonesANodeLeavesItsZoneEmptyOnlyIfNothingElseCanGo(t *testing.T) {
	e, shift := fillingSibling(1, "b")
	if got := e.NextActions(shift).Start; len(got) != 1 || got[0].Node != "n1" {
		t.Errorf("with a new machine in b, it starts %+v", got)
	}
	e, shift = fillingSibling(0)
	if got := e.NextActions(shift).Start; len(got) != 1 {
		t.Errorf("with no surge, it starts %+v", got)
	}
}
