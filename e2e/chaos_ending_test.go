package e2e

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func (c *chaosRoll) struck(kinds ...faultKind) bool {
	return slices.ContainsFunc(c.outcome.struck, func(s strike) bool { return slices.Contains(kinds, s.kind) })
}

// carryOn judges how the command ended, and runs it again if it stopped.
func (c *chaosRoll) carryOn() {
	t, status := c.world.t, c.rig.command.wait().status
	if c.twin != nil {
		c.twin.wait()
	}
	if c.cancel != nil {
		c.checkCancel(c.cancel.wait())
	}
	if status != 0 && !c.struck(revokeSignIn, cancelRoll, rollBack, loseState, editSize, killMachine) {
		t.Errorf("seed %d: promise 3: the upgrade did not go on to its end: exit status %d", c.seed, status)
	}
	if c.struck(rollBack) {
		c.rollBack()
	}
	if status == 0 && !c.struck(rollBack) {
		c.outcome.ending = "finished at once"
		return
	}
	c.outcome.ending = "stopped, and finished by the next run"
	c.awaitApp()
	if again := c.rig.run(c.rig.args...); again.status != 0 {
		t.Errorf("seed %d: promise 5: the next run ended with %d", c.seed, again.status)
	}
}

func (c *chaosRoll) checkCancel(cancel result) {
	if cancel.status != 0 && !c.struck(killMachine, editSize) {
		c.world.t.Errorf("seed %d: promise 4: the cancel ended with %d", c.seed, cancel.status)
	}
	if !strings.Contains(cancel.stdout, "cancelled, restored") || c.struck(ownersUpsets...) {
		return
	}
	c.world.expectHandedBack(c.owner, c.cluster(), c.name(), c.limits)
	if machines := c.machines(); len(machines) > c.nodes {
		c.world.t.Errorf("seed %d: promise 10: the pool is called restored, and has %+v", c.seed, machines)
	}
}

// rollBack may be blocked, since a cloud may not go back.
func (c *chaosRoll) rollBack() {
	c.awaitApp()
	switch back := c.rig.run("rollback", c.name()); back.status {
	case 0:
		for _, machine := range c.machines() {
			if !strings.HasPrefix(machine.Version, oldVersion+".") {
				c.world.t.Errorf("seed %d: promise 10: the rollback ended with 0, and %s runs %s", c.seed, machine.ID, machine.Version)
			}
		}
	case 3:
	default:
		c.world.t.Errorf("seed %d: promise 5: the rollback ended with %d", c.seed, back.status)
	}
}

// awaitApp keeps a pod that is on its way from blocking the next plan.
func (c *chaosRoll) awaitApp() {
	budgets := c.world.Client(c.cluster()).PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	eventually(c.world.t, "the app has settled", func(ctx context.Context) (bool, error) {
		listed, err := budgets.List(ctx, metav1.ListOptions{})
		for _, budget := range listed.Items {
			if budget.Spec.Selector.MatchLabels["app"] == c.name() && budget.Status.DisruptionsAllowed > 0 {
				return true, nil
			}
		}
		// A cloud's own roll that stops may leave every node cordoned.
		return c.strategy == fleet.Native, err
	})
}

func (c *chaosRoll) machines() (all []sandboxtest.Machine) {
	for name, machines := range c.world.Show().Pools(c.cluster()) {
		if strings.HasPrefix(name, c.name()) {
			all = append(all, machines...)
		}
	}
	return all
}

func (c *chaosRoll) owns(node *corev1.Node) bool {
	return node.Labels[c.flavour.poolLabel()] == c.name()
}

func (c *chaosRoll) nodePool() nodePool { return nodePool{c.world, c.cluster(), c.name()} }

// awaitOwnersWord waits for a change that the cloud took as the roll ended. It returns the pool's size.
func (c *chaosRoll) awaitOwnersWord() int {
	if c.size == 0 && c.victim == "" {
		return c.nodes
	}
	size := max(c.size, c.nodes)
	// On these two, to delete a machine is to lower the pool's size.
	mayShrink := c.victim != "" && c.flavour.cloud != eks.cloud
	// Karpenter launches a node for the victim's pod, which may come beside a successor.
	mayGrow := c.victim != "" && c.flavour == dynamicNodePool
	found := 0
	eventually(c.world.t, "promise 11: the pool has its owner's size", func(context.Context) (bool, error) {
		nodes := slices.DeleteFunc(c.world.nodes(c.cluster()), func(node corev1.Node) bool { return !c.owns(&node) })
		found = len(nodes)
		lingers := slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == c.victim })
		return !lingers && (found == size || mayShrink && found == size-1 || mayGrow && found == size+1), nil
	})
	c.awaitApp()
	return found
}

func (c *chaosRoll) expectation(size int) audit.Expect {
	expect := audit.Expect{
		Size: c.nodes, MaxSurge: c.surge, Version: newVersion, Nodes: c.owns,
		GivenUp: func(pod *corev1.Pod) bool { return pod.Labels["app"] != c.name() || c.victim != "" },
	}
	// AKS cordons every old node while it makes the new ones, as the plan and the manual say.
	if c.goesBlueGreen() && c.flavour == aks {
		expect.MaxUnavailable = c.nodes
	}
	if size != c.nodes {
		expect.OwnersSize = size
	}
	// What an owner asks of the original comes on top of what the spare has.
	if c.struck(editSize, editLimits) {
		expect.MaxSurge += c.nodes
	}
	if c.victim != "" {
		expect.MaxUnavailable, expect.Killed = 1, c.victim
		expect.Expendable = func(pod *corev1.Pod) bool { return pod.Spec.NodeName == c.victim }
	}
	return expect
}

func (c *chaosRoll) checkRecord(recorder *audit.Recorder, size int) {
	t := c.world.t
	record, err := recorder.Stop(t.Context())
	check(t, err)
	expect := c.expectation(size)
	if c.flavour.isNodePool() && c.victim != "" {
		expect = c.nodePool().withKarpentersOwn(expect, chronicle{record})
	}
	for _, violation := range record.Check(expect) {
		if c.strategy != fleet.Native || violation.Promise != audit.Unharmed && violation.Promise != audit.Bounded {
			t.Errorf("seed %d: %s", c.seed, violation)
		}
	}
	if c.strategy == fleet.Native || c.struck(stoppingUpsets...) && !c.struck(copyState) || c.struck(editSize, editLimits, killMachine) {
		return
	}
	figures := record.Figures(c.owns)
	for what, got := range map[string]int{"new Nodes": c.seen[nodeAppears], "cordons": len(figures.Cordoned), "evictions": figures.Evictions} {
		if got != c.exchanges() {
			t.Errorf("seed %d: promise 3: %d %s, where a roll with no faults has %d", c.seed, got, what, c.exchanges())
		}
	}
}

func (c *chaosRoll) checkClouds(source []string, size int) {
	t := c.world.t
	c.world.expectHandedBack(c.owner, c.cluster(), c.name(), c.limits)
	if _, kept := c.world.Show().Pools(c.cluster())[c.name()]; kept == (c.strategy == fleet.Replace) && !c.struck(rollBack) {
		t.Errorf("seed %d: promise 4: under %s, whether the pool keeps its name is %t", c.seed, c.strategy, kept)
	}
	machines := c.machines()
	if len(machines) != size || slices.ContainsFunc(machines, func(m sandboxtest.Machine) bool { return !strings.HasPrefix(m.Version, newVersion+".") }) {
		t.Errorf("seed %d: promise 6: the pool ends with %+v", c.seed, machines)
	}

	var plan fleet.Plan
	check(t, json.Unmarshal([]byte(c.world.run(append([]string{"plan", "-o", "json"}, source...)...).stdout), &plan))
	if len(plan.Pools) != 1 || !plan.Pools[0].UpToDate {
		t.Errorf("seed %d: promise 4: a new plan finds something to do: %+v", c.seed, plan)
	}
}
