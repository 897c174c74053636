package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/workflows"
)

func TestStatusZeroCoversAllThatWasAskedFor(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Cluster{Name: "eks", Cloud: "eks", Timings: quick}
	pools := []string{"apps", "batch", "one", "more"}
	for _, pool := range pools {
		addTenant(t, &cluster, sandboxtest.Pool{Name: pool, Nodes: 1, SelfManaged: true}, 1)
	}
	w := newWorld(t, cluster)
	w.awaitPods("eks")
	w.serve()
	upgraded := func(pool string) bool { return strings.HasPrefix(w.Show().Pools("eks")[pool][0].Version, newVersion) }

	together := map[string]*process{"apps": w.startUpgrade("--pool", "apps"), "batch": w.startUpgrade("--pool", "batch")}
	for pool, command := range together {
		if status := command.wait().status; (status == 0) != upgraded(pool) {
			t.Errorf("the upgrade of %s ended with %d, and the cloud has %+v", pool, status, w.Show().Pools("eks")[pool])
		}
	}

	w.run("cleanup", "-f", w.Fleet, "--pool", "typo", "--yes").expect(2, "typo")

	roll := w.start("upgrade", "-f", w.tenantFile("eks", "one"), "--soak", "1h")
	roll.awaitOutput("the soak ends")
	wider := w.tenantFile("eks", "one", func(file *fleet.Upgrade) {
		file.Clusters[0].Pools = append(file.Clusters[0].Pools, fleet.PoolChoice{Name: "more"})
	})
	w.run("upgrade", "-f", wider, "--detach").expect(1, "eks/more is not at its target")
	joined := w.start("upgrade", "-f", wider)
	joined.awaitOutput("Rejoining")
	w.run("skip-soak", "one").expect(0)
	roll.wait().expect(0)
	joined.wait().expect(1, "eks/more is not at its target")
}

func TestTheSameCommandCarriesOnAfterTheUpgradeIsTerminated(t *testing.T) {
	t.Parallel()
	w := newWorld(t, selfManaged.cluster(2, onePodEach(t, 2)...))
	witness := w.audit("asg")
	server, servers := w.serve()
	roll := w.startUpgrade("--max-surge", "1", "--soak", "1h")
	w.awaitSoak(roll, "asg")
	roll.kill()
	// A lapsed sign-in keeps the pool from being restored before the next command has come.
	w.SignOut()
	check(t, servers.dial(t).TerminateWorkflow(t.Context(), workflows.UpgradeID("sandbox"), "", "by a person"))
	server.kill()
	w.SignIn()

	w.upgrade("--max-surge", "1").expect(0, "Waiting for its pools to be restored")
	witness.verify(audit.Expect{Size: 2, MaxSurge: 1, Version: newVersion})
}

func TestACancelLeavesAGroupEvenOrKeepsItsRebalancingOff(t *testing.T) {
	t.Parallel()
	const size = 3
	w := newWorld(t, selfManaged.cluster(size, manifests(t, deployment("web", size, spread), budget("web", 1))...))
	witness := w.audit("asg")
	roll := w.startUpgrade("--max-surge", "1", "--soak", "1h")
	first := w.awaitSoak(roll, "asg")
	w.run("pause", "sandbox").expect(0)
	w.run("skip-soak", "sandbox").expect(0)
	eventually(t, "the first node has been exchanged", func(context.Context) (bool, error) {
		pool := w.status("sandbox").Pools[0]
		return pool.Done == 1 && len(w.nodes("asg")) == size+1 && len(pool.Nodes) == 0, nil
	})
	cancel := w.run("cancel", "sandbox").expect(0)

	zones := map[string]bool{}
	for _, machine := range w.Show().Pools("asg")["apps"] {
		zones[machine.Zone] = true
	}
	settings, err := w.ownerOf("asg").read(t.Context(), "apps")
	check(t, err)
	parked := w.status("sandbox").Pools[0].Parked
	if len(zones) < size && !slices.Contains(settings.Ours, "AZRebalance") || parked == strings.Contains(cancel.stdout, "restored") {
		t.Errorf("after %s went, the group is in %v with %v", first, zones, settings.Ours)
	}
	witness.verify(audit.Expect{Size: size, MaxSurge: 1, SaysRestored: !parked})
}
