package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/workflows"
)

var historiesDir = flag.String("histories", "", "the `folder` that TestSaveHistories or TestChaos fills")

// TestSaveHistories tells each story, and saves every workflow's history.
func TestSaveHistories(t *testing.T) {
	if *historiesDir == "" {
		t.Skip("make histories runs this")
	}
	check(t, refuseFrozen(*historiesDir))
	saved := historyFiles{}
	t.Run("continued", func(t *testing.T) { recordContinuedRuns(t, saved) })
	t.Run("stopped", func(t *testing.T) { recordStoppedRolls(t, saved) })
	t.Run("main", func(t *testing.T) { recordMainPaths(t, saved) })
	t.Run("journey", func(t *testing.T) { recordJourney(t, saved) })
	if !t.Failed() {
		check(t, saved.replace(*historiesDir))
	}
}

func TestFrozenHistoriesAreNeverRecordedOver(t *testing.T) {
	frozen, err := filepath.Abs(filepath.Join("..", "workflows", "testdata", "histories", "v1"))
	check(t, err)
	link := filepath.Join(t.TempDir(), "latest")
	check(t, os.Symlink(frozen, link))
	for _, dir := range []string{frozen, frozen + "/", frozen + "/../v1/.", frozen + "/../absent/../v1", link} {
		if refuseFrozen(dir) == nil {
			t.Errorf("%s may be recorded over", dir)
		}
	}
	check(t, refuseFrozen(frozen+"/../latest"))
}

func recordMainPaths(t *testing.T, saved historyFiles) {
	stories := []string{"spare", "native", "timeout", "cancel", "lost", "early"}
	cluster := sandboxtest.Cluster{Name: "eks", Cloud: "eks", Timings: quick}
	cluster.Timings.Boot = time.Second // EKS's limits on its own roll shrink with the boot.
	addTenant(t, &cluster, sandboxtest.Pool{Name: "spare", Nodes: 2}, 1)
	addTenant(t, &cluster, sandboxtest.Pool{Name: "native", Nodes: 1}, 1)
	addTenant(t, &cluster, sandboxtest.Pool{Name: "timeout", Nodes: 1, SelfManaged: true}, 0)
	addTenant(t, &cluster, sandboxtest.Pool{Name: "cancel", Nodes: 2, SelfManaged: true}, 1)
	addTenant(t, &cluster, sandboxtest.Pool{Name: "lost", Nodes: 2, SelfManaged: true}, 1)
	addTenant(t, &cluster, sandboxtest.Pool{Name: "trigger", Nodes: 1, SelfManaged: true}, 1)
	addTenant(t, &cluster, sandboxtest.Pool{Name: "early", Nodes: 3, SelfManaged: true}, 1)
	w := newWorld(t, cluster)
	w.awaitPods("eks")
	_, servers := w.serve()
	temporal := servers.dial(t)
	// Fewer than the pools, so that some have to wait for their permits.
	w.run("limits", "set", "--pools-per-cluster", "4").expect(0)
	w.run("trigger", "add", "-f", w.file(func(file *fleet.Upgrade) {
		file.Name, file.On.Schedule, file.Clusters[0].Pools = "trigger", "@every 2s", []fleet.PoolChoice{{Name: "trigger"}}
	})).expect(0)
	upgrade := func(pool string, flags ...string) *process {
		return w.start(append([]string{"upgrade", "-f", w.tenantFile("eks", pool)}, flags...)...)
	}
	spare, native := upgrade("spare", "--soak", "200ms"), upgrade("native", "--strategy", "native")
	timeout := upgrade("timeout", "--drain-timeout", "1s", "--ignore-blockers")
	cancelled, lost := upgrade("cancel", "--soak", "1h"), upgrade("lost", "--soak", "1h")

	cancelled.awaitOutput("the soak ends")
	w.run("pause", "cancel").expect(0)
	cancelled.awaitOutput("paused")
	w.run("resume", "cancel").expect(0)
	w.run("cancel", "cancel").expect(0)
	cancelled.wait().expect(1, "cancelled")

	lost.awaitOutput("the soak ends")
	lostPool := workflows.PoolID(w.status("lost").Pools[0].PoolRef)
	check(t, temporal.TerminateWorkflow(t.Context(), lostPool, "", "to be cleaned up"))
	lost.wait().expect(1)
	w.run("cleanup", "-f", w.tenantFile("eks", "lost"), "--yes").expect(0)

	timeout.wait().expect(1, "not drained within 1s")
	spare.wait().expect(0)
	native.wait().expect(0)
	upgrade("early").wait().expect(0)

	w.run("hpa", "apply", "-f", w.Fleet, exampleHPA).expect(0)
	w.run("hpa", "delete", "default/web").expect(0)

	w.awaitTrigger("trigger", "nothing to do")
	ticks, err := memos.List(t.Context(), temporal, "WorkflowType = 'Tick' AND ExecutionStatus = 'Completed'")
	check(t, err)

	a := newArchive(w, servers, temporal, saved)
	a.save("trigger", workflows.TriggerID("trigger"), "")
	a.save("trigger", ticks[0].GetExecution().GetWorkflowId(), "")
	for _, story := range stories {
		a.save(story, workflows.UpgradeID(story), "")
	}
	a.save("cleanup", workflows.CleanupID("lost"), "")
	a.save("hpa", workflows.FederatedHPAID("default/web"), "")
	a.save("fleet", workflows.SemaphoreID, "")
}

// recordJourney has hooks, two hops with their add-ons, and a roll between them.
func recordJourney(t *testing.T, saved historyFiles) {
	w := newWorld(t, eks.behind(1, onePodEach(t, 1)...))
	w.awaitPods("eks")
	_, servers := w.serve()
	w.run("upgrade", "-f", w.file(func(file *fleet.Upgrade) {
		wholeClusters(file)
		file.Name = "journey"
		file.Hooks = fleet.Hooks{Before: []fleet.Hook{hookTaking("backup", "0s")}, After: []fleet.Hook{hookTaking("charts", "0s")}}
	})).expect(0)
	newArchive(w, servers, servers.dial(t), saved).save("journey", workflows.UpgradeID("journey"), "")
}
