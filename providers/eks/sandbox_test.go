package eks

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
)

var toControlPlane = spec.Target{Version: spec.VersionControlPlane}

var takenName = providers.CloneName("taken", 1, nodegroupNaming.MaxLength, "-")

func pool(name string, nodes int, selfManaged bool, extras string) sandboxtest.Pool {
	return sandboxtest.Pool{Name: name, Nodes: nodes, Zones: 2, SelfManaged: selfManaged, EKS: json.RawMessage("{" + extras + "}")}
}

func TestAgainstTheSandbox(t *testing.T) {
	const attached = `"targetGroups":["arn:tg"],"hooks":["flush"],"suspended":["ScheduledActions"],"protected":true,"topics":["arn:sns"],"metrics":["GroupMinSize"]`
	box := sandboxtest.Start(t, sandboxtest.Spec{Clusters: []sandboxtest.Cluster{{
		Name: "east", Cloud: "eks",
		Timings: sandboxtest.Timings{Boot: 300 * time.Millisecond, Delete: 200 * time.Millisecond},
		Faults:  sandboxtest.Faults{Throttle: 0.05, LoseReplies: 0.2, Stockout: []int{1}},
		Pools: []sandboxtest.Pool{
			pool("own", 2, true, attached+`,"autoscaled":true,"mixed":true`),
			pool("own-replaced", 2, true, attached+`,"autoscaled":true,"mixed":true,"templateVersion":"$Latest"`),
			pool("managed", 2, false, attached+`,"template":"managed"`),
			pool("custom", 1, false, `"amiType":"CUSTOM"`),
			pool("replaced", 1, false, attached+`,"futureSetting":"on","amiType":"BOTTLEROCKET_x86_64"`),
			pool("failing", 0, false, `"failUpdates":1000`),
			pool("still", 1, false, ``),
			pool("current", 1, false, `"version":"1.36"`),
			pool("latest", 0, true, `"templateVersion":"$Latest"`),
			pool("default", 0, true, `"templateVersion":"$Default"`),
			pool("latest-a", 0, true, `"templateVersion":"$Latest","template":"l"`),
			pool("latest-b", 0, true, `"templateVersion":"$Latest","template":"l"`),
			pool("default-a", 0, true, `"templateVersion":"$Default","template":"d"`),
			pool("default-b", 0, true, `"templateVersion":"$Default","template":"d"`),
			pool("warm", 0, true, `"warmPool":true,"policies":["cpu"]`),
			pool("weighted", 0, true, `"weighted":true`),
			pool("configured", 0, true, `"launchConfiguration":true`),
			pool("newest", 1, false, `"version":"1.36","latest":true`),
			pool("own-newest", 0, true, `"version":"1.36","latest":true`),
			pool("taken", 1, false, ``),
			pool(takenName, 0, true, ``),
			pool("shared-a", 0, true, `"template":"s","maxInstanceLifetime":86400`),
			pool("shared-b", 0, true, `"templateVersion":"$Latest","template":"s"`),
			pool("edited", 0, false, ``),
			pool("own-edited", 0, true, ``),
			pool("raced", 0, false, ``),
			pool("own-raced", 0, true, ``),
			pool("handed-back", 0, false, `"failUpdates":1000`),
			pool("unrollable", 1, false, ``),
			pool("seeded-a", 0, true, `"templateVersion":"$Latest","template":"seeded"`),
			pool("seeded-b", 0, true, `"templateVersion":"$Latest","template":"seeded"`),
			pool("rerooted", 0, true, `"templateVersion":"$Latest"`),
			pool("retaining", 2, true, ``),
			{Name: "starved", Nodes: 1, Zones: 1},
			{Name: "refreshing", Nodes: 1, Zones: 1, SelfManaged: true, EKS: json.RawMessage(`{"suspended":["InstanceRefresh"]}`)},
		},
	}, {
		Name: "west", Cloud: "eks", Manifests: []string{unevictable},
		Timings: sandboxtest.Timings{Boot: time.Second, Delete: 100 * time.Millisecond},
		Faults:  sandboxtest.Faults{LoseReplies: 0.2, Deny: []string{"iam:GetRole"}},
		Pools: []sandboxtest.Pool{
			pool("native", 2, false, `"updateConfig":{"maxUnavailablePercentage":50,"updateStrategy":"MINIMAL"}`),
			// In two zones, a lone machine and its surge would set off AZRebalance, which takes the old one itself.
			{Name: "native-custom", Nodes: 1, Zones: 1, EKS: json.RawMessage(`{"amiType":"CUSTOM"}`)},
			{Name: "blocked", Nodes: 1, Zones: 1},
			pool("spare-denied", 0, false, ``),
		},
	}, {
		// A quota is the whole cluster's, so no other case may run under it.
		Name: "north", Cloud: "eks",
		Timings: sandboxtest.Timings{Boot: 300 * time.Millisecond, Delete: 100 * time.Millisecond},
		Faults:  sandboxtest.Faults{LoseReplies: 0.2, Quota: 5},
		Pools:   []sandboxtest.Pool{pool("tight", 0, false, ``)},
	}}})
	box.Setenv()
	west := map[string]func(driver){
		"native":                      func(d driver) { testNative(d, "native", toControlPlane) },
		"native, custom image":        func(d driver) { testNative(d, "native-custom", spec.Target{Image: "golden-1.36.3"}) },
		"native, blocked by a budget": testBlockedRoll,
		"denied":                      testDenied,
	}
	var clusters sync.WaitGroup
	clusters.Go(func() { together(t, spec.EKS{Region: "us-east-2", Cluster: "west"}, west) })
	clusters.Go(func() {
		together(t, spec.EKS{Region: "us-west-2", Cluster: "north"}, map[string]func(driver){"partial launch": testPartialLaunch})
	})
	east := spec.EKS{Region: "us-east-1", Cluster: "east"}
	// It counts every group, so none may come or go meanwhile.
	together(t, east, map[string]func(driver){"reading": testReading})
	together(t, east, map[string]func(driver){
		"resolving":                  testResolving,
		"in place":                   testInPlace,
		"through a spare":            func(d driver) { testThroughSpare(d, "managed", toControlPlane) },
		"custom image":               func(d driver) { testThroughSpare(d, "custom", spec.Target{Version: "1.36", Image: "golden-1.36.3"}) },
		"replace a managed group":    func(d driver) { testReplace(d, "replaced") },
		"replace a self-managed one": func(d driver) { testReplace(d, "own-replaced") },
		"$Latest":                    func(d driver) { testAlias(d, "latest", versionLatest) },
		"$Default":                   func(d driver) { testAlias(d, "default", versionDefault) },
		"failed launch":              testFailedLaunch,
		"failed rehearsal":           testFailedRehearsal,
		"reviewing":                  testReviewing,
		"resolving rollbacks":        testResolvingRollbacks,
		"native, stockout":           testNativeStockout,
		"hold after a failed roll":   testHoldAfterFailedRoll,
		"instance refresh":           testInstanceRefresh,
		"owner's edits":              testOwnersEdits,
		"limits edited in a fence":   func(d driver) { testLimitsEditedInAFence(d, "raced") },
		"own limits edited in one":   func(d driver) { testLimitsEditedInAFence(d, "own-raced") },
		"snapshots":                  testSnapshots,
		"snapshot on the next root":  testSnapshotOnTheNextRoot,
		"retention":                  testRetention,
	})
	clusters.Wait()
	expectPolicyCovers(t, box.Dir)
}

// together runs cases at once. They use different groups, and mostly wait.
func together(t *testing.T, location spec.EKS, cases map[string]func(driver)) {
	opened, err := Open(t.Context(), location)
	if err != nil {
		t.Error(err)
		return
	}
	var running sync.WaitGroup
	for name, run := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(driver{t, opened.(*provider)}) }) })
	}
	running.Wait()
}

func testReading(d driver) {
	plane := must(d, func() (spec.ControlPlane, error) { return d.p.ControlPlane(d.Context()) })
	if plane != (spec.ControlPlane{ID: "eks/111122223333/us-east-1/east", Version: "1.36"}) {
		d.Errorf("control plane %+v", plane)
	}
	groups := must(d, func() ([]nodepool.Group, error) { return d.p.Groups(d.Context()) })
	if pools := nodepool.Names(groups); len(pools) != 35 {
		d.Errorf("pools %v", pools)
	}
	for _, g := range groups {
		if (g.Unsupported != "") != (g.Name == "warm" || g.Name == "weighted" || g.Name == "configured") {
			d.Errorf("%s: unsupported is %q", g.Name, g.Unsupported)
		}
	}
	d.refused(d.fence("warm", nodepool.Fenced, false), "warm pool")
	d.refused(d.resize("still", 1), "not held")
	for _, name := range []string{"absent", "a/b c", *d.raw("still").asg.AutoScalingGroupName} {
		if _, err := answer(d, func() (nodepool.Group, error) { return d.p.Group(d.Context(), name) }); providers.KindOf(err) != providers.Gone {
			d.Errorf("group %q: %v", name, err)
		}
	}

	g := d.group("still")
	nodes, err := d.kubernetes().CoreV1().Nodes().List(d.Context(), metav1.ListOptions{LabelSelector: g.NameLabel + "=still"})
	if err != nil || len(nodes.Items) != 1 {
		d.Fatalf("nodes %v, error %v", nodes, err)
	}
	if node := nodes.Items[0]; node.Spec.ProviderID != g.Machines[0].ProviderID ||
		!g.Release.Admits(spec.Release{Version: node.Status.NodeInfo.KubeletVersion, Image: node.Labels[g.ImageLabel]}) {
		d.Errorf("node %+v does not match %+v", node, g)
	}
}

func testResolving(d driver) {
	for _, c := range []struct {
		group, version, image string
		strategy              spec.Strategy
		pin, refusal          string
	}{
		{"still", "", "", spec.Reimage, "1.35.2-20260827", ""},
		{"still", "1.35", "", spec.Reimage, "1.35.2-20260827", ""},
		{"still", "controlPlane", "", spec.Reimage, "1.36.3-20261104", ""},
		{"still", "1.36.3", "", spec.Reimage, "1.36.3-20261104", ""},
		{"still", "", "amazon-eks-node-al2023-x86_64-standard-1.36-v20260827", spec.Reimage, "1.36.2-20260827", ""},
		{"still", "", "latest", spec.Native, "1.35.3-20261104", ""},
		{"current", "", "latest", spec.Reimage, "1.36.3-20261104", ""},
		{"still", "", "latest", spec.Reimage, "", "creates its spare only at"},
		{"still", "1.36.1", "", spec.Reimage, "", "patch version"},
		{"still", "1.37", "", spec.Reimage, "", "upgrade the control plane first"},
		{"still", "1.32", "", spec.Reimage, "", "minors behind"},
		{"still", "1.34", "", spec.Reimage, "", "back from"},
		{"still", "", "golden-1.36.3", spec.Reimage, "", "only Amazon's"},
		{"warm", "", "golden-*", spec.Reimage, "", "0 images"},
		{"warm", "", "ami-0000", spec.Reimage, "", "does not exist"},
		{"warm", "", "amazon-eks-node-al2023-arm64-standard-1.36-v20260827", spec.Reimage, "", "is for arm64"},
		{"warm", "1.36", "amazon-eks-node-al2023-x86_64-standard-1.35-v20261104", spec.Reimage, "", "not 1.36"},
		{"warm", "1.36", "", spec.Replace, "", "scaling policies"},
		{"custom", "1.36", "", spec.Reimage, "", "set target.image"},
	} {
		got, err := answer(d, func() (spec.Release, error) {
			return d.p.Resolve(d.Context(), c.group, spec.Target{Version: c.version, Image: c.image}, c.strategy)
		})
		if got.Pin != c.pin || (providers.KindOf(err) == providers.Refused) != (c.refusal != "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			d.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func testInPlace(d driver) {
	before, target := d.view("own"), d.resolve("own", toControlPlane)
	d.do(d.fence("own", nodepool.Fenced, false))
	d.do(d.retarget("own", target, false))
	if g := d.raw("own"); g.discovery() != nil || !slices.Contains(g.suspended(), "AZRebalance") || g.limits() != (limits{0, 4}) {
		d.Errorf("held with limits %v, suspended %v, tags %v", g.limits(), g.suspended(), g.tags())
	}
	if g := d.group("own"); g.Scaling != (nodepool.Scaling{Auto: true, Min: 2, Max: 2}) || !maps.Equal(g.Settings, before.Settings) {
		d.Errorf("the fence shows in %+v", g)
	}
	d.refused(d.resize("own", 1), "would choose")
	d.shift("own", "own", target)

	d.do(d.resize("own", 3))
	d.eventually("a surge machine", func() bool { return len(d.group("own").Machines) == 3 })
	d.refused(d.fence("own", nodepool.Unfenced, false), "without a drain")
	d.do(d.fence("own", nodepool.Parked, false))
	if g := d.raw("own"); g.discovery() == nil || !slices.Contains(g.suspended(), "AZRebalance") || g.limits() != (limits{2, 3}) {
		d.Errorf("parked with limits %v, suspended %v, tags %v", g.limits(), g.suspended(), g.tags())
	}
	d.do(d.fence("own", nodepool.Fenced, false))
	extra := d.group("own").Machines[0].ID
	d.do(func() (providers.Operation, error) {
		return d.p.Remove(d.Context(), "own", []string{extra, "i-unknown"})
	})
	d.do(d.fence("own", nodepool.Unfenced, false))
	d.expect("own", before, target)
}

func testThroughSpare(d driver, name string, to spec.Target) {
	before, target := d.view(name), d.resolve(name, to)
	d.do(d.fence(name, nodepool.Fenced, false))
	spare := d.clone(name, target)
	for _, held := range []string{name, spare} {
		if g := d.raw(held); g.discovery() != nil || !slices.Contains(g.suspended(), "AZRebalance") || g.lineage.Pool != name {
			d.Errorf("%s is held with suspended %v, tags %v", held, g.suspended(), asgTags(g.asg))
		}
	}
	d.do(d.retarget(spare, target, true))
	d.refused(d.retarget(name, target, false), "will not update")
	d.refused(d.delete(name), "will not delete")
	d.shift(name, spare, target)
	d.do(d.retarget(name, target, false))
	for _, held := range []string{name, spare} {
		if got := d.group(held).Settings; !maps.Equal(got, before.Settings) {
			d.Errorf("the roll changed the settings of %s from %v to %v", held, before.Settings, got)
		}
	}
	d.shift(spare, name, target)
	d.do(d.delete(spare))
	d.do(d.fence(name, nodepool.Unfenced, false))
	d.expect(name, before, target)
}

func testReplace(d driver, name string) {
	before, old, target := d.view(name), d.group(name).Release, d.resolve(name, toControlPlane)
	d.do(d.fence(name, nodepool.Fenced, false))
	successor := d.clone(name, target)
	d.do(d.retarget(successor, target, false))
	if got := d.group(name).Release; got != old {
		d.Errorf("the original moved to %v", got)
	}
	d.shift(name, successor, target)
	d.do(d.delete(name))
	d.do(d.fence(successor, nodepool.Unfenced, false))
	d.expect(successor, before, target)
	if g := d.group(successor); g.Pool != name || g.Generation != 1 || g.InPlace && d.templateVersion(successor) != versionLatest {
		d.Errorf("successor %+v", g)
	}
}

// testAlias rolls a group that has its template to itself, then two that share one.
func testAlias(d driver, alone, alias string) {
	a, b := alone+"-a", alone+"-b"
	old, target := d.group(alone).Release, d.resolve(alone, toControlPlane)
	for _, step := range []struct {
		name         string
		revert       bool
		want         spec.Release
		keepsAlias   bool
		bIsUnchanged bool
	}{
		{alone, true, old, true, true}, {alone, false, target, true, true},
		{a, true, old, true, true}, {a, false, target, false, true}, {b, false, target, true, false},
	} {
		before := d.view(step.name)
		d.do(d.fence(step.name, nodepool.Fenced, false))
		d.do(d.retarget(step.name, target, false))
		during := d.group(b).Release
		d.do(d.fence(step.name, nodepool.Unfenced, step.revert))
		d.expect(step.name, before, step.want)
		if version := d.templateVersion(step.name); (version == alias) != step.keepsAlias {
			d.Errorf("%+v: ended on version %s", step, version)
		}
		if step.bIsUnchanged && (during != old || d.group(b).Release != old) {
			d.Errorf("%+v: another group's image changed", step)
		}
	}
}

func testFailedLaunch(d driver) {
	before, start := d.view("starved"), d.group("starved")
	d.do(d.fence("starved", nodepool.Fenced, false))
	d.do(d.resize("starved", 3))
	d.eventually("the failure", func() bool {
		return strings.Contains(d.group("starved").LaunchFailure.Message, "InsufficientInstanceCapacity")
	})
	d.do(d.resize("starved", 1))
	d.do(d.fence("starved", nodepool.Unfenced, true))
	d.expect("starved", before, start.Release)
	if got := d.group("starved").Machines; !slices.Equal(got, start.Machines) {
		d.Errorf("machines %v, want %v", got, start.Machines)
	}
}

// The spare has the release from birth, so only its updates show the failure.
func testFailedRehearsal(d driver) {
	target := d.resolve("failing", toControlPlane)
	d.do(d.fence("failing", nodepool.Fenced, false))
	spare := d.clone("failing", target)
	d.refused(d.retarget(spare, target, true), "ended as Failed")
	d.refused(d.retarget(spare, target, false), "ended as Failed")
	d.do(d.delete(spare))
}
