package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// The tests named TestKarpenter need bin/poolroll-karpenter, so make test-external runs them, and make test does not.

const smallType, largeType = "m5.xlarge", "m5.4xlarge"

func TestKarpenterPoolsRoll(t *testing.T) {
	t.Parallel()
	runNodePoolCases(t, sandboxtest.Faults{},
		nodePoolCase{pool: sandboxtest.Pool{Name: "plain", Nodes: 3, Zones: 3}, try: rollsAndLeavesNothing},
		nodePoolCase{pool: sandboxtest.Pool{Name: "behind", Nodes: 2}, try: isRefusedWithoutDrift},
		nodePoolCase{pool: sandboxtest.Pool{Name: "named", Nodes: 2}, try: losesOnlyTheNamedNode},
		nodePoolCase{pool: sandboxtest.Pool{Name: "mixed", Nodes: 2}, try: keepsEachNodesType},
		nodePoolCase{pool: sandboxtest.Pool{Name: "retyped", Nodes: 2, CPU: 16}, try: followsAChangeOfType},
		nodePoolCase{pool: sandboxtest.Pool{Name: "limited", Nodes: 2}, try: keepsToItsLimits},
		nodePoolCase{pool: sandboxtest.Pool{Name: "forbidden", Nodes: 2}, try: rollsWithoutOurClaims},
		nodePoolCase{pool: sandboxtest.Pool{Name: "ahead", Nodes: 3, Zones: 3, Static: true}, try: keepsItsZonesWithNodesGoingAhead},
		nodePoolCase{pool: sandboxtest.Pool{Name: "full", Nodes: 3, Static: true}, try: goesOneAtATimeAtItsLimit},
		nodePoolCase{pool: sandboxtest.Pool{Name: "spoilt", Nodes: 3}, tweaks: []tweak{onNewImage(crashLoops)}, try: stopsAndRollsBack},
	)
}

func rollsAndLeavesNothing(p nodePool) {
	p.submit(p.cluster, deployment("lone", 1, inNodePool(p.name), startsIn("500ms")))
	eventually(p.t, "the lone replica is Ready", func(context.Context) (bool, error) { return isReady(p.awaitReplicas(p.cluster, "lone", 1)[0]), nil })
	before, witness := p.object(), p.watch()
	p.do("upgrade", "--max-surge", "2").expect(0)

	expect := p.rolled(3)
	expect.MaxSurge, expect.Doubled = 2, ofApps("lone")
	record := witness.conclude(expect)
	if least := record.leastReady("lone"); least != 1 {
		p.t.Errorf("the lone replica was down to %d Ready", least)
	}
	if plain, lone := record.evicted(p.name), record.evicted("lone"); plain != 3 || lone != 1 {
		p.t.Errorf("%d and %d pods were evicted, want each of the 3 and the lone one once", plain, lone)
	}
	if zones := p.labelValues(corev1.LabelTopologyZone); len(slices.Compact(zones)) != 3 {
		p.t.Errorf("the nodes end in %v", zones)
	}
	if p.object().Generation != before.Generation {
		p.t.Error("the NodePool was edited")
	}
	p.expectClean(unset, unset)
	p.do("upgrade").expect(0, "up to date")
}

// labelValues has one for each node, in order.
func (p nodePool) labelValues(key string) (values []string) {
	for _, node := range p.poolNodes() {
		values = append(values, node.Labels[key])
	}
	slices.Sort(values)
	return values
}

func isRefusedWithoutDrift(p nodePool) {
	p.launchLike(p.poolNodes()[0])
	refused := p.do("upgrade").expect(3, "[target-refused]", "KWOKNodeClass behind does not give")
	if strings.Contains(refused.stdout, "up to date") {
		p.t.Error("a pool that is behind is called up to date")
	}
	p.expectClean(unset, unset)
}

func losesOnlyTheNamedNode(p nodePool) {
	p.run("plan", "-f", p.tenantFile(p.cluster, p.name, func(file *fleet.Upgrade) {
		file.Target, file.MaxNodeAge = fleet.Target{}, lasting(time.Hour)
	})).expect(0, "Nothing to do")

	old, witness := p.poolNodes(), p.watch()
	p.do("plan", "--all", "--node", old[1].Name).expect(0, "whatever version and image its NodeClass gives now")
	p.do("upgrade", "--node", old[1].Name).expect(0)
	expect := p.rolled(2)
	expect.Version, expect.SaysRestored = "", true
	record := witness.conclude(expect)
	if record.deletion(&old[0]) >= 0 || record.deletion(&old[1]) < 0 {
		p.t.Errorf("want only %s replaced; the pool has %v", old[1].Name, p.labelValues(corev1.LabelHostname))
	}
	p.expectClean(unset, unset)
}

func keepsEachNodesType(p nodePool) {
	p.allowTypes(smallType, largeType)
	p.submit(p.cluster, deployment("large", 1, inNodePool(p.name), needsCPU("10")))
	p.awaitSettled(3)
	p.patch(p.cluster, nodeClassesPath+p.name, fmt.Sprintf(`{"metadata": {"annotations": {%q: "ami-next"}}}`, imageKey))
	p.awaitClaims("every node has drifted", func(c nodeClaim) bool { return c.is("Drifted") })
	witness := p.watch()
	// With a second replica, the ReplicaSet would make a third pod for the moment between the eviction and the scaling down.
	file := p.tenantFile(p.cluster, p.name, func(file *fleet.Upgrade) { file.Defaults.MaxSurge = &fleet.Amount{Value: 1} })
	p.run("upgrade", "-f", file).expect(0)

	record := witness.conclude(p.rolled(3))
	if slices.ContainsFunc(record.Changes, func(c audit.Change) bool {
		pod, isPod := c.Object.(*corev1.Pod)
		return isPod && pod.Labels["app"] == "large" && isUnplaced(*pod)
	}) {
		p.t.Error("the large pod was evicted before a node had room for it")
	}
	if got := p.labelValues(corev1.LabelInstanceTypeStable); !slices.Equal(got, []string{largeType, smallType, smallType}) {
		p.t.Errorf("the pool ends with %v", got)
	}
}

func followsAChangeOfType(p nodePool) {
	p.allowTypes(smallType)
	witness := p.watch()
	p.do("upgrade", "--max-surge", "2").expect(0)
	expect := p.rolled(2)
	expect.MaxSurge = 2
	witness.conclude(expect)
	if got := p.labelValues(corev1.LabelInstanceTypeStable); !slices.Equal(got, []string{smallType, smallType}) {
		p.t.Errorf("the pool ends with %v", got)
	}
}

func keepsToItsLimits(p nodePool) {
	witness := p.watch()
	p.change(`{"limits": {"cpu": "11"}}`)
	p.do("upgrade").expect(3, "its limit on cpu leaves no room for a successor")
	p.change(`{"limits": {"cpu": "12"}}`)
	p.do("plan", "--all", "--max-surge", "2").expect(0, "room for 1 successor at a time")
	p.do("upgrade", "--max-surge", "2").expect(0, "[nodepool-limits]")
	witness.conclude(p.rolled(2))
	p.expectClean(unset, `{"cpu":"12"}`)
}

func keepsItsZonesWithNodesGoingAhead(p nodePool) {
	zones, witness := p.labelValues(corev1.LabelTopologyZone), p.watch()
	p.do("upgrade", "--max-unavailable", "1").expect(0)
	expect := p.rolled(3)
	expect.MaxUnavailable = 1
	witness.conclude(expect)
	if got := p.labelValues(corev1.LabelTopologyZone); !slices.Equal(got, zones) {
		p.t.Errorf("the nodes began in %v, and end in %v", zones, got)
	}
	p.expectClean("3", unset)
}

func goesOneAtATimeAtItsLimit(p nodePool) {
	p.change(`{"limits": {"nodes": "3"}}`)
	witness := p.watch()
	p.do("upgrade", "--max-unavailable", "1").expect(0)
	expect := p.rolled(3)
	expect.MaxSurge, expect.MaxUnavailable = 0, 1
	witness.conclude(expect)
	p.expectClean("3", `{"nodes":"3"}`)
}

func rollsWithoutOurClaims(p nodePool) {
	const policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
	for path, object := range map[string]string{
		policies + "ies": `{"metadata": {"name": "own-claims"}, "spec": {
			"matchConstraints": {"objectSelector": {"matchLabels": {"karpenter.sh/nodepool": "forbidden"}},
				"resourceRules": [{"apiGroups": ["karpenter.sh"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodeclaims"]}]},
			"validations": [{"expression": "!('poolroll.io/hold' in object.metadata.annotations)", "message": "only Karpenter makes NodeClaims"}]}}`,
		policies + "ybindings": `{"metadata": {"name": "own-claims"}, "spec": {"policyName": "own-claims", "validationActions": ["Deny"]}}`,
	} {
		check(p.t, p.Client(p.cluster).Discovery().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(p.t.Context()).Error())
	}
	eventually(p.t, "the policy is in force", func(context.Context) (bool, error) { return p.do("plan").status == 3, nil })
	witness := p.watch()
	p.do("upgrade").expect(3, "[unsupported-pool]", "only Karpenter makes NodeClaims", "maxSurge: 0")

	p.do("upgrade", "--max-surge", "0", "--max-unavailable", "1").expect(0)
	// The extra node is Karpenter's, for the pod that a drain leaves Pending.
	expect := p.rolled(2)
	expect.MaxUnavailable = 1
	witness.conclude(expect)
	p.expectClean(unset, unset)
}

func stopsAndRollsBack(p nodePool) {
	old, witness := p.poolNodes(), p.watch()
	p.do("upgrade").expect(1, "its replacement "+p.name)
	if left := lists.Count(p.poolNodes(), isOld); left != 3 {
		p.t.Errorf("%d old nodes are left, want all 3", left)
	}
	p.run("rollback", p.name).expect(3, "put KWOKNodeClass spoilt back")

	p.launchLike(old[0])
	p.run("rollback", p.name).expect(0, "The rollback of spoilt succeeded")
	expect := p.rolled(3)
	expect.Version = oldVersion
	if least := witness.conclude(expect).leastReady(p.name); least < 2 {
		p.t.Errorf("the app was down to %d Ready, want 2", least)
	}
	p.expectClean(unset, unset)
}

func isOld(node corev1.Node) bool { return !isUpgraded(&node) }

func TestKarpenterPoolsChangeInMidRoll(t *testing.T) {
	t.Parallel()
	waits := func(node corev1.Node) bool { return isOld(node) && !node.Spec.Unschedulable }
	succeeds := func(node corev1.Node) bool { return !isOld(node) }
	runNodePoolCases(t, sandboxtest.Faults{},
		nodePoolCase{pool: sandboxtest.Pool{Name: "scaled", Nodes: 2, Static: true}, try: endsAtItsOwnersReplicas},
		nodePoolCase{pool: sandboxtest.Pool{Name: "synced", Nodes: 3}, try: staysHeldUnderGitOps},
		nodePoolCase{pool: sandboxtest.Pool{Name: "grown", Nodes: 2}, try: keepsWhatKarpenterAdds},
		nodePoolCase{pool: sandboxtest.Pool{Name: "expired", Nodes: 2}, try: outlivesAnExpiry},
		nodePoolCase{pool: sandboxtest.Pool{Name: "lost-old", Nodes: 2}, try: outlivesTheLossOf(waits)},
		nodePoolCase{pool: sandboxtest.Pool{Name: "lost-new", Nodes: 2}, try: outlivesTheLossOf(succeeds)},
		nodePoolCase{pool: sandboxtest.Pool{Name: "static-lost-old", Nodes: 2, Static: true}, try: outlivesTheLossOf(waits)},
		nodePoolCase{pool: sandboxtest.Pool{Name: "stopped", Nodes: 2}, try: isCarriedOnAfterEachStop},
		nodePoolCase{pool: sandboxtest.Pool{Name: "static-stopped", Nodes: 2, Static: true}, try: isCarriedOnAfterEachStop},
	)
}

func endsAtItsOwnersReplicas(p nodePool) {
	p.change(`{"limits": {"nodes": "6"}}`)
	witness, follower := p.watch(), p.startSoaking()
	p.change(`{"replicas": 4}`)
	p.skipSoaks(follower).expect(0)
	p.awaitSettled(4)

	expect := p.rolled(2)
	expect.OwnersSize = 4
	p.expectUndisrupted(witness.conclude(expect))
	p.expectClean("4", `{"nodes":"6"}`)
}

func (p nodePool) expectUndisrupted(record chronicle) {
	p.t.Helper()
	if taken := record.disruptedByKarpenter(p.owns); len(taken) > 0 {
		p.t.Errorf("Karpenter disrupted %v", taken)
	}
}

func staysHeldUnderGitOps(p nodePool) {
	wanted := p.object().Spec
	wanted["disruption"] = json.RawMessage(`{"budgets": [{"nodes": "100%"}], "consolidateAfter": "0s", "consolidationPolicy": "WhenEmptyOrUnderutilized"}`)
	sync, err := json.Marshal([]map[string]any{{"op": "replace", "path": "/spec", "value": wanted}, {"op": "add", "path": "/metadata/labels", "value": map[string]string{"synced": "true"}}})
	check(p.t, err)
	witness, follower := p.watch(), p.startSoaking()
	api := p.Client(p.cluster).Discovery().RESTClient()
	p.control(p.cluster, metav1.NamespaceSystem, func(ctx context.Context, _ glance) error {
		return api.Patch(types.JSONPatchType).AbsPath(nodePoolsPath, p.name).Body(sync).Do(ctx).Error()
	})
	eventually(p.t, "Karpenter has looked at a node and left it", func(ctx context.Context) (bool, error) {
		events, err := p.Client(p.cluster).CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "reason=DisruptionBlocked"})
		return err == nil && slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return strings.HasPrefix(e.InvolvedObject.Name, p.name) && strings.Contains(e.Message, doNotDisrupt)
		}), err
	})
	p.skipSoaks(follower).expect(0)
	p.expectUndisrupted(witness.conclude(p.rolled(3)))
	p.expectClean(unset, unset)
}

func keepsWhatKarpenterAdds(p nodePool) {
	witness, follower := p.watch(), p.startSoaking()
	// It fits beside no other pod.
	p.submit(p.cluster, deployment("burst", 1, inNodePool(p.name), needsCPU("3950m")))
	p.skipSoaks(follower).expect(0)

	expect := p.rolled(2)
	expect.OwnersSize = 3
	if evicted := witness.conclude(expect).evicted("burst"); evicted > 0 {
		p.t.Error("the pod on Karpenter's new node was evicted")
	}
	p.expectClean(unset, unset)
}

func outlivesAnExpiry(p nodePool) {
	// A NodeClaim that is made now expires soon, however long the sandbox took to start.
	p.change(`{"template": {"spec": {"expireAfter": "30s"}}}`)
	p.submit(p.cluster, deployment("brief", 1, inNodePool(p.name), needsCPU("3950m")))
	brief := p.awaitReplicas(p.cluster, "brief", 1)[0].Spec.NodeName
	p.change(`{"template": {"spec": {"expireAfter": "720h"}}}`)
	p.awaitClaims("every node has drifted", func(c nodeClaim) bool { return c.is("Drifted") })
	witness, follower := p.watch(), p.startSoaking()
	p.awaitGone(brief)
	p.skipSoaks(follower).expect(0, "[node-expires]")
	p.concludeAfterLoss(witness, 3, brief)
}

func (p nodePool) awaitGone(node string) {
	p.t.Helper()
	eventually(p.t, node+" is gone", func(context.Context) (bool, error) {
		return lists.Count(p.poolNodes(), func(n corev1.Node) bool { return n.Name == node }) == 0, nil
	})
}

// concludeAfterLoss allows for the nodes that Karpenter launched for the lost one's pods.
func (p nodePool) concludeAfterLoss(witness witness, size int, lost string) {
	p.t.Helper()
	record := witness.conclude()
	expect := p.rolled(size)
	expect.MaxUnavailable, expect.Killed = 1, lost
	// Karpenter deletes a Node first, and drains it under its finalizer.
	expect.Expendable = func(pod *corev1.Pod) bool { return pod.Spec.NodeName == lost || expect.GivenUp(pod) }
	for _, violation := range record.Check(p.withKarpentersOwn(expect, record)) {
		p.t.Error(violation)
	}
	if left := p.leftovers(); len(left) > 0 {
		p.t.Errorf("promise 4: %s is left with %v", p.name, left)
	}
}

// withKarpentersOwn is promise 2 for a pool that has no size: what Karpenter launches for Pending pods comes on top.
func (p nodePool) withKarpentersOwn(expect audit.Expect, record chronicle) audit.Expect {
	if p.object().Spec["replicas"] != nil {
		return expect
	}
	own := record.launchedByKarpenter(p.owns)
	expect.MaxSurge += own
	// A node that went ahead of its successor may have needed none.
	if ends := len(p.poolNodes()); ends <= expect.Size+own && (ends > expect.Size || expect.MaxUnavailable > 0) {
		expect.OwnersSize = ends
	}
	return expect
}

func outlivesTheLossOf(such func(corev1.Node) bool) func(nodePool) {
	return func(p nodePool) {
		witness, follower := p.watch(), p.startSoaking()
		lost := p.interrupt(such)
		p.awaitGone(lost)
		p.skipSoaks(follower).expect(0)
		p.concludeAfterLoss(witness, 2, lost)
	}
}

func isCarriedOnAfterEachStop(p nodePool) {
	replicas, err := json.Marshal(p.object().Spec["replicas"])
	check(p.t, err)
	p.installation = newInstallation(p.t, p.Env...)
	witness := p.watch()
	expectParked := func() {
		p.t.Helper()
		held := slices.ContainsFunc(p.leftovers(), func(left string) bool { return strings.HasPrefix(left, doNotDisrupt) })
		if nodes := p.poolNodes(); held || len(nodes) != 3 || lists.Count(nodes, func(n corev1.Node) bool { return n.Spec.Unschedulable }) > 0 {
			p.t.Errorf("want three open nodes that Karpenter may disrupt; the pool has %v and %v", p.labelValues(corev1.LabelHostname), p.leftovers())
		}
	}

	p.startSoaking().kill()
	rejoined := p.start(p.command("upgrade", "--soak", "1h")...)
	rejoined.awaitOutput("Rejoining upgrade " + p.name)
	p.run("cancel", p.name).expect(0, "The pool is parked")
	rejoined.wait()
	expectParked()

	p.startSoaking().kill()
	p.installation = newInstallation(p.t, p.Env...)
	p.do("cleanup", "--yes").expect(0, "parked with 3 machines")
	expectParked()

	p.do("upgrade").expect(0)
	record := witness.conclude(p.rolled(2))
	p.expectUndisrupted(record)
	if evictions := record.Figures(p.owns).Evictions; evictions != 2 {
		p.t.Errorf("%d evictions, want one for each pod", evictions)
	}
	p.expectClean(string(replicas), unset)
	p.do("cleanup").expect(0, "has left nothing")
}

func TestKarpenterFindsNoCapacity(t *testing.T) {
	t.Parallel()
	runNodePoolCases(t, sandboxtest.Faults{Stockout: []int{1}, Quota: 3}, nodePoolCase{pool: sandboxtest.Pool{Name: "scarce", Nodes: 2, Zones: 2}, try: func(p nodePool) {
		witness := p.watch()
		p.do("upgrade", "--max-surge", "2").expect(1, "no capacity or quota")
		expect := p.rolled(2)
		expect.Version, expect.Stopped, expect.SaysRestored = oldVersion, true, true
		witness.conclude(expect)
		p.expectClean(unset, unset)

		witness = p.watch()
		p.do("upgrade").expect(0)
		witness.conclude(p.rolled(2))
		if zones := p.labelValues(corev1.LabelTopologyZone); !slices.Equal(zones, []string{"us-east-1b", "us-east-1b"}) {
			p.t.Errorf("the nodes end in %v, want the zone that has stock", zones)
		}
	}})
}

// namesake is a NodePool with the name of a node group.
const namesake = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: system}
spec:
  replicas: 1
  disruption: {consolidateAfter: Never, budgets: [{nodes: "0"}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: apps}
      requirements: []
`

func TestKarpenterPoolsRollOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sandboxtest.Cluster{Name: "east", Cloud: eks.cloud, Timings: quick, Manifests: []string{namesake}, Pools: []sandboxtest.Pool{
		{Name: "apps", Nodes: 1, Karpenter: true}, {Name: "system", Nodes: 1, SelfManaged: true},
	}})
	w.serve()
	apps, system := nodePool{w, "east", "apps"}, nodePool{w, "east", "system"}
	system.awaitSettled(1)
	system.change(`{"template": {"metadata": {"labels": {"team": "core"}}}}`)
	system.awaitClaims("its node has drifted", func(c nodeClaim) bool { return c.is("Drifted") })
	choosing := func(optIn bool, pools ...fleet.PoolChoice) string {
		return w.file(func(file *fleet.Upgrade) { file.Karpenter, file.Clusters[0].Pools = optIn, pools })
	}
	planned := func(file string) (names []string) {
		for _, pool := range planOf(t, w.run("plan", "-o", "json", "-f", file).expect(0)).Pools {
			names = append(names, pool.Name)
		}
		slices.Sort(names)
		return names
	}
	for file, want := range map[string][]string{
		choosing(true): {"apps", "karpenter:system", "system"},
		choosing(false, fleet.PoolChoice{Name: "system"}):           {"system"},
		choosing(false, fleet.PoolChoice{Name: "karpenter:system"}): {"karpenter:system"},
	} {
		if got := planned(file); !slices.Equal(got, want) {
			t.Errorf("%s plans %v, want %v", readFile(t, file), got, want)
		}
	}

	before := slices.Concat(apps.claims(), system.claims())
	w.run("upgrade", "-f", choosing(false)).expect(0, "east/apps", "east/karpenter:system", "set karpenter: true")
	for i, claim := range slices.Concat(apps.claims(), system.claims()) {
		if i >= len(before) || claim.UID != before[i].UID || claim.DeletionTimestamp != nil {
			t.Errorf("a file with no pools has touched NodeClaim %s", claim.Name)
		}
	}

	w.run("upgrade", "-f", choosing(true)).expect(0)
	if teams, old := system.labelValues("team"), lists.Count(w.nodes("east"), isOld); !slices.Equal(teams, []string{"core"}) || old > 0 {
		t.Errorf("%d old nodes are left, and the NodePool system has the teams %q", old, teams)
	}
	apps.expectClean(unset, unset)
	system.expectClean("1", unset)
}
