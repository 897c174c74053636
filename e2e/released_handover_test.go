package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/workflows"
)

var releasedBinary = flag.String("released", "", "the `program` in bin/ that TestChaos runs, and whose work TestReleasedWorkIsTakenOver takes over")

// A handover has a cluster of each flavour. Each pool is a tenant, and its name says what is done with it.
type handover struct {
	hpaWorld
	// sizes are the pools', by cluster and name.
	sizes map[string]map[string]int
	// files are the upgrade files, by name.
	files map[string]string
}

func TestReleasedWorkIsTakenOver(t *testing.T) {
	if *releasedBinary == "" {
		t.Skip("make test-released runs this")
	}
	h := newHandover(t)
	witnesses := h.auditAll(flavours...)
	today, owners := h.binary, h.readOwnersSettings()

	h.binary = *releasedBinary
	released, servers := h.serve()
	limits := h.beginEverything(servers)
	released.kill()

	h.binary = today
	_, servers = h.serve()
	upgrades := control.Client{Temporal: servers.dial(t)}
	h.expectLimitsToHold(upgrades, limits)
	h.finishRolls(upgrades)
	h.expectTheReleasesRunsOnRecord()
	h.expectTheTriggerToWork(servers)
	h.expectTheHPAToWork()

	for _, witness := range witnesses {
		h.expectPromisesKept(witness)
	}
	if diff := cmp.Diff(owners, h.readOwnersSettings()); diff != "" {
		t.Errorf("what the release recorded was not put back (-before +after):\n%s", diff)
	}
	for _, file := range h.files {
		h.run("cleanup", "-f", file).expect(0, "has left nothing")
	}
}

func newHandover(t *testing.T) *handover {
	h := &handover{sizes: map[string]map[string]int{}}
	var clusters []sandboxtest.Cluster
	for _, f := range flavours {
		h.sizes[f.name] = map[string]int{"kept": 2, "swapped": 1, "parked": 1, "clouds": 1}
		if f.selfManaged {
			h.sizes[f.name] = map[string]int{"kept": 2, "swapped": 1, "parked": 1, "triggered": 1, "queued": 1}
		}
		web := deployment("web", 1, requiring(tenantLabel, "idle"))
		web.Annotations = map[string]string{loadAnnotation: "10m"}
		cluster := sandboxtest.Cluster{Name: f.name, Cloud: f.cloud, Timings: quick, Metrics: true, Manifests: manifests(t, web)}
		// A cloud's limits on its own roll shrink with the boot.
		cluster.Timings.Boot = 2 * time.Second
		// The first is AKS's System pool, whose spare must take over its mode.
		for _, name := range []string{"kept", "swapped", "parked", "clouds", "triggered", "queued"} {
			if size, wanted := h.sizes[f.name][name]; wanted {
				addReleasedTenant(t, &cluster, sandboxtest.Pool{Name: name, Nodes: size, SelfManaged: f.selfManaged})
			}
		}
		addReleasedTenant(t, &cluster, sandboxtest.Pool{Name: "idle", Nodes: 1, SelfManaged: f.selfManaged})
		clusters = append(clusters, cluster)
	}
	h.hpaWorld = hpaWorld{newWorld(t, clusters...), map[string]kubernetes.Interface{}}
	for _, f := range flavours {
		h.kube[f.name] = h.Client(f.name)
	}

	// The soak holds each roll in mid-shift, until the test skips it.
	const soak = "defaults: {maxSurge: 1, soak: 1h}"
	h.files = map[string]string{
		"parked":    h.releasedFile("parked", soak, inEach("pools: [{name: parked}]", flavours...)),
		"ours":      h.releasedFile("ours", soak, inEach("pools: [{name: kept}, {name: swapped, strategy: replace}]", flavours...)),
		"triggered": h.releasedFile("triggered", soak, inEach("pools: [{name: triggered}]", selfManaged)),
		"queued":    h.releasedFile("queued", soak, inEach("pools: [{name: queued}]", selfManaged)),
		"clouds":    h.releasedFile("clouds", "defaults: {maxSurge: 1, strategy: native}", inEach("pools: [{name: clouds}]", managedFlavours...)),
	}
	return h
}

// beginEverything returns the limits that it set.
func (h *handover) beginEverything(servers endpoints) fleet.Limits {
	upgrades := control.Client{Temporal: servers.dial(h.t)}
	detach := func(name string) { h.run("upgrade", "-f", h.files[name], "--detach").expect(0) }
	h.run("limits", "set", "--pools", "20", "--pools-per-cluster", "3", "--surge-nodes", "30").expect(0)

	detach("parked")
	h.awaitUpgrade(upgrades, "parked", "soaks in every pool", everyPool(soaking))
	h.run("cancel", "parked").expect(0)
	h.awaitUpgrade(upgrades, "parked", "has parked every pool", func(status fleet.Status) bool {
		return status.Phase.Ended() && everyPool(func(pool fleet.PoolStatus) bool { return pool.Parked })(status)
	})

	detach("ours")
	h.run("trigger", "add", "-f", h.files["triggered"]).expect(0)
	h.fire(servers, "first")
	h.awaitTrigger("triggered", "started the upgrade")
	h.run("hpa", "apply", "-f", h.releasedFile("web", "", inEach("", hpaFlavours...)), exampleHPA, "--cooldown=1s").expect(0)
	h.awaitUpgrade(upgrades, "ours", "soaks in every pool", everyPool(soaking))
	h.awaitUpgrade(upgrades, "triggered", "soaks", everyPool(soaking))
	detach("queued")
	h.awaitUpgrade(upgrades, "queued", "waits for a permit", everyPool(waitsForAPermit))

	// Nothing holds a cloud's own roll, so these begin last.
	detach("clouds")
	eventually(h.t, "a cloud has begun its own roll", func(context.Context) (bool, error) {
		return slices.ContainsFunc(managedFlavours, func(f flavour) bool {
			return slices.ContainsFunc(h.nodes(f.name), func(node corev1.Node) bool {
				return node.Labels[tenantLabel] == "clouds" && strings.HasPrefix(node.Status.NodeInfo.KubeletVersion, "v"+newVersion)
			})
		}), nil
	})
	return fleet.Limits{Pools: 20, PoolsPerCluster: 3, SurgeNodes: 30}
}

func waitsForAPermit(pool fleet.PoolStatus) bool {
	return !pool.Permitted && strings.Contains(pool.Waiting, "is taken up by")
}

// awaitUpgrade fails on a pause, since nobody edits a pool or asks for one.
func (h *handover) awaitUpgrade(upgrades control.Client, name, what string, met func(fleet.Status) bool) {
	h.t.Helper()
	var last fleet.Status
	defer func() {
		if h.t.Failed() {
			h.t.Logf("upgrade %s: %+v", name, last)
		}
	}()
	eventually(h.t, "upgrade "+name+" "+what, func(ctx context.Context) (bool, error) {
		run, err := upgrades.Read(ctx, name, "")
		last = run.Status
		switch {
		case err != nil:
			return false, err
		case slices.ContainsFunc(run.Pools, func(pool fleet.PoolStatus) bool { return pool.Phase == fleet.PhasePaused }):
			return false, fmt.Errorf("a pool has paused under %s", h.binary)
		case met(run.Status):
			return true, nil
		case run.Phase.Ended():
			return false, fmt.Errorf("it has ended under %s", h.binary)
		}
		return false, nil
	})
}

func (h *handover) fire(servers endpoints, id string) {
	conn, err := nats.Connect(servers.NATS)
	check(h.t, err)
	defer conn.Close()
	_, err = conn.Request("poolroll.trigger.triggered", fmt.Appendf(nil, `{"id": %q}`, id), patience)
	check(h.t, err)
}

// expectLimitsToHold has today's binary ask for one more permit in the cluster whose three are taken.
func (h *handover) expectLimitsToHold(upgrades control.Client, want fleet.Limits) {
	h.run("upgrade", "-f", h.files["parked"], "--detach").expect(0)
	h.awaitUpgrade(upgrades, "parked", "waits for a permit", func(status fleet.Status) bool {
		return slices.ContainsFunc(status.Pools, func(pool fleet.PoolStatus) bool { return pool.Cluster == selfManaged.name && waitsForAPermit(pool) })
	})
	permits, err := upgrades.Permits(h.t.Context())
	check(h.t, err)
	if permits.Limits != want {
		h.t.Errorf("the limits are %+v, want %+v", permits.Limits, want)
	}
	pools := func(claims []fleet.Claim) (names []string) {
		for _, claim := range claims {
			if pool, found := strings.CutPrefix(claim.Pool, selfManaged.name+"/"); found {
				names = append(names, pool)
			}
		}
		return names
	}
	got := queue{slices.Sorted(slices.Values(pools(permits.Holders))), pools(permits.Waiters)}
	if diff := cmp.Diff(queue{[]string{"kept", "swapped", "triggered"}, []string{"queued", "parked"}}, got); diff != "" {
		h.t.Errorf("the permits of cluster %s (-want +got):\n%s", selfManaged.name, diff)
	}
}

func (h *handover) finishRolls(upgrades control.Client) {
	rejoined := h.start("upgrade", "-f", h.files["ours"])
	rejoined.awaitOutput("Rejoining upgrade ours")
	// Each comes after those that hold the permits that it may need.
	for _, name := range []string{"clouds", "ours", "triggered", "queued", "parked"} {
		skipped := map[string]bool{}
		h.awaitUpgrade(upgrades, name, "succeeds", func(status fleet.Status) bool {
			for _, pool := range status.Pools {
				for _, node := range pool.Nodes {
					if id := workflows.NodeID(pool.PoolRef, node.Name); node.Step == fleet.NodeSoak && !skipped[id] {
						skipped[id] = true
						check(h.t, upgrades.Temporal.SignalWorkflow(h.t.Context(), id, "", workflows.SignalSkipSoak, workflows.Order{}))
					}
				}
			}
			return status.Phase == fleet.PhaseSucceeded
		})
	}
	if printed := rejoined.wait().expect(0).stdout; strings.Contains(printed, "another file") {
		h.t.Errorf("the same file is taken for another:\n%s", printed)
	}
}

// The release ran and ended the first run of "parked", and kept neither its number nor who started it.
func (h *handover) expectTheReleasesRunsOnRecord() {
	lines := h.history("parked")
	if len(lines) != 2 || lines[0] != "1 upgrade cancelled " || !strings.HasPrefix(lines[1], "2 upgrade succeeded ") {
		h.t.Errorf("the history is %q, want the release's cancelled run and then today's", lines)
	}
	h.run("report", "parked", "--run", "1").expect(0, "cancelled")
}

func (h *handover) expectTheTriggerToWork(servers endpoints) {
	h.fire(servers, "second")
	if trigger := h.awaitTrigger("triggered", "second: nothing to do"); trigger.Runs != 1 {
		h.t.Errorf("the trigger counts %d runs, want 1", trigger.Runs)
	}
}

func (h *handover) expectTheHPAToWork() {
	h.await("1-3@1 1-3@1 1-3@1")
	h.patch(selfManaged.name, deploymentsPath+"web", setting(loadAnnotation, "2"))
	h.await("1-7@7 1-1@1 1-1@1")
	h.run("hpa", "delete", "default/web").expect(0)
	h.await("none none none")
}

func (h *handover) expectPromisesKept(witness witness) {
	sizes := h.sizes[witness.cluster]
	var expects []audit.Expect
	for pool, size := range sizes {
		expect := audit.Expect{Size: size, MaxSurge: 1, Version: newVersion}
		expect.Nodes = func(node *corev1.Node) bool { return node.Labels[tenantLabel] == pool }
		if pool == "clouds" {
			// The clouds pick their own surge.
			expect.MaxSurge, expect.MaxUnavailable = 2, 1
		}
		expects = append(expects, expect)
	}
	witness.conclude(expects...)

	if pools := h.Show().Pools(witness.cluster); len(pools) != len(sizes)+1 {
		h.t.Errorf("cluster %s ends with the pools %v, want as many as it began with", witness.cluster, slices.Sorted(maps.Keys(pools)))
	}
	leases, err := h.kube[witness.cluster].CoordinationV1().Leases(metav1.NamespaceSystem).List(h.t.Context(), metav1.ListOptions{})
	check(h.t, err)
	for _, lease := range leases.Items {
		if pool := lease.Annotations["poolroll.io/pool"]; pool != "" {
			h.t.Errorf("the Lease of %s is left", pool)
		}
	}
}
