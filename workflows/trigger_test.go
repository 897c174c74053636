package workflows

import (
	"strings"
	"testing"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// triggerHarness has one pool at 1.36.0. A run takes an hour, and then ends in a phase.
func triggerHarness(t *testing.T, ending runs.Phase) *harness {
	h := newHarness(t)
	running := spec.Release{Version: "1.36.0"}
	var last runs.LastRun
	h.mock("Bury", func() error { return nil })
	h.mock("ReadLastRun", func() (runs.LastRun, error) { return last, nil })
	h.mock("PlanBlockers", func(request activities.PlanRequest) (runs.Plan, error) {
		to := spec.Release{Version: request.File.Target.Version}
		return runs.Plan{Pools: []runs.PoolPlan{{PoolRef: testPool, To: to, UpToDate: to.Admits(running)}}}, nil
	})
	h.RegisterWorkflowWithOptions(func(ctx workflow.Context, input struct{ Target spec.Target }) error {
		last.Running = true
		err := workflow.Sleep(ctx, time.Hour)
		to := spec.Release{Version: input.Target.Version}
		if last = (runs.Status{Pools: []runs.PoolStatus{{PoolRef: testPool, Phase: ending, To: to}}}).LastRun(); ending == runs.PhaseSucceeded {
			running = to
		}
		return err
	}, workflow.RegisterOptions{Name: UpgradeWorkflow})
	h.signalAt(0, SignalStore, spec.Upgrade{Name: "patch", Target: spec.Target{Version: "1.36"}, Clusters: []spec.Cluster{{Name: "east"}}})
	h.RegisterDelayedCallback(h.CancelWorkflow, 6*time.Hour)
	return h
}

func (h *harness) messageAt(at time.Duration, id, version string) {
	h.signalAt(at, SignalEvent, spec.Event{ID: id, Source: spec.SourceNATS, Target: spec.Target{Version: version}})
}

func TestEventsDuringARunLeadToOneMoreToTheNewestTarget(t *testing.T) {
	h := triggerHarness(t, runs.PhaseSucceeded)
	h.messageAt(time.Minute, "at the target", "")
	h.messageAt(2*time.Minute, "a", "1.36.1")
	h.messageAt(3*time.Minute, "c", "1.36.3")
	h.messageAt(4*time.Minute, "b", "1.36.2")
	h.messageAt(5*time.Minute, "not allowed", "1.37")
	h.ExecuteWorkflow(runTrigger, triggerState{})
	h.wantCount("Upgrade", 2)
	h.wantInOrder("Upgrade 1.36.1", "Bury 1.37", "Upgrade 1.36.3")
	h.wantFirstAt("Upgrade", 2*time.Minute)
}

func TestOnlyANewMessageRepeatsARunThatWasStopped(t *testing.T) {
	h := triggerHarness(t, runs.PhaseCancelled)
	h.messageAt(time.Minute, "a", "1.36.1")
	h.messageAt(2*time.Minute, "during the run", "1.36.1")
	h.messageAt(2*time.Hour, "a", "1.36.1")
	h.signalAt(3*time.Hour, SignalEvent, spec.Event{ID: "tick", Source: spec.SourceSchedule})
	h.messageAt(4*time.Hour, "again", "")
	h.ExecuteWorkflow(runTrigger, triggerState{})
	h.wantCount("Upgrade", 2)
	h.wantFirstAt("Upgrade again", 4*time.Hour)
}

func TestAMessageOutlastsAnOutageOrCanBeSentAgain(t *testing.T) {
	for outage, c := range map[time.Duration]struct {
		deadLetters int
		started     time.Duration
	}{10 * time.Minute: {0, 10 * time.Minute}, 2 * time.Hour: {1, 3 * time.Hour}} {
		h := triggerHarness(t, runs.PhaseSucceeded)
		h.mock("PlanBlockers", func() (runs.Plan, error) {
			if h.elapsed() < outage {
				return runs.Plan{Findings: []runs.Finding{{Code: spec.CodeUnreachable, Severity: runs.Blocker, Cluster: "east"}}}, nil
			}
			return runs.Plan{Pools: []runs.PoolPlan{{PoolRef: testPool, To: spec.Release{Version: "1.36.2", Image: "newest"}}}}, nil
		})
		for _, at := range []time.Duration{time.Minute, 3 * time.Hour} {
			h.signalAt(at, SignalEvent, spec.Event{ID: "a", Source: spec.SourceNATS, Target: spec.Target{Image: "newest"}})
		}
		h.ExecuteWorkflow(runTrigger, triggerState{})
		h.wantCount("Bury", c.deadLetters)
		h.wantCount("Upgrade", 1)
		h.wantFirstAt("Upgrade", c.started)
	}
}

func TestATriggerCarriesItsMemoryOver(t *testing.T) {
	h := triggerHarness(t, runs.PhaseSucceeded)
	h.messageAt(time.Minute, "a", "1.36.1")
	// The workflow learns of both in one task.
	h.RegisterDelayedCallback(func() {
		h.SignalWorkflowSkippingWorkflowTask(SignalEvent, spec.Event{ID: "b", Source: spec.SourceNATS})
	}, 2*time.Minute)
	h.RegisterDelayedCallback(func() { h.SetContinueAsNewSuggested(true) }, 3*time.Minute)
	h.ExecuteWorkflow(runTrigger, triggerState{})
	if state := carried[triggerState](h); len(state.Seen) != 2 || len(state.Inbox) != 1 || state.Picked.Version != "1.36.1" || state.Shown.Runs != 1 {
		t.Errorf("carried %+v", state)
	}
}

func TestMilestonesOutlastAnOutageAndDoNotHoldTheUpgrade(t *testing.T) {
	h, input := upgradeHarness(t)
	var stored []runs.Change
	h.mock("Publish", func(letters []activities.Letter) ([]activities.Letter, error) {
		if h.Now().Sub(testStart) < 30*time.Minute {
			return letters, nil
		}
		for _, letter := range letters {
			stored = append(stored, letter.Change)
		}
		return nil, nil
	})
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantSuccess()
	h.wantFirstAt("Pool west/apps", time.Hour+time.Minute)
	if len(stored) != 2 || stored[0] != runs.ChangeStarted || stored[1] != "succeeded" {
		t.Errorf("stored %v", stored)
	}

	h, input = upgradeHarness(t)
	h.mock("Publish", func(letters []activities.Letter) ([]activities.Letter, error) { return letters, nil })
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantSuccess()
	const lastTries = 3
	h.wantCount("Publish succeeded", lastTries)
}

// blockedHarness has a pool in each of two clusters, of which the second has a blocker. It ticks every hour.
func blockedHarness(t *testing.T, on spec.TriggerRules, holds ...runs.Hold) (h *harness, last func() string) {
	h = triggerHarness(t, runs.PhaseSucceeded)
	h.mock("ReadLastRun", func() (runs.LastRun, error) { return runs.LastRun{Holds: holds}, nil })
	h.mock("PlanBlockers", func(request activities.PlanRequest) (plan runs.Plan, _ error) {
		cluster := request.Cluster.Name
		pool := runs.PoolPlan{PoolRef: nodepool.PoolRef{Cluster: cluster, ClusterID: cluster, Name: "apps"}, To: spec.Release{Version: "1.36.2"}}
		pool.UpToDate = cluster == "staging" && len(h.find("Upgrade skipBlockedPools")) > 0 || cluster == "production" && len(holds) > 0
		if plan.Pools = []runs.PoolPlan{pool}; cluster == "production" && len(holds) == 0 {
			plan.Findings = []runs.Finding{{Code: spec.CodeBarePod, Severity: runs.Blocker, Cluster: cluster, Pool: "apps", Object: spec.Object{Kind: "Pod", Name: "debug"}}}
		}
		return plan, nil
	})
	h.signalAt(time.Second, SignalStore, spec.Upgrade{Name: "patch", On: on, Clusters: []spec.Cluster{{Name: "staging"}, {Name: "production"}}})
	for tick := range 3 {
		h.signalAt(time.Minute+time.Duration(tick)*90*time.Minute, SignalEvent, spec.Event{ID: "tick", Source: spec.SourceSchedule})
	}
	return h, func() string { return queryStatus[runs.TriggerStatus](h).Last }
}

func TestATriggerTellsOfItsBlockersOnceAndCanSkipThem(t *testing.T) {
	for _, skips := range []bool{false, true} {
		h, last := blockedHarness(t, spec.TriggerRules{SkipBlockedPools: skips})
		h.ExecuteWorkflow(runTrigger, triggerState{})
		h.wantCount("Upgrade", 1)
		if got := last(); !strings.Contains(got, "blocked, so no pool began: production/apps: Pod debug") {
			t.Errorf("it says %q", got)
		}
		if skipped := len(h.find("Upgrade skipBlockedPools")) > 0; skipped != skips {
			t.Errorf("with skipBlockedPools: %t, it started %v", skips, h.find("Upgrade"))
		}
	}
}

func TestARollbackHoldsItsReleaseAgainstEveryTrigger(t *testing.T) {
	for name, c := range map[string]struct {
		upgrade, version string
		runs             int
	}{
		"another upgrade's":                   {"by-hand", "1.36.2", 0},
		"its own, until a message insists":    {"patch", "1.36.2", 1},
		"of a release that is not its target": {"by-hand", "1.36.1", 4},
	} {
		t.Run(name, func(t *testing.T) {
			h, _ := blockedHarness(t, spec.TriggerRules{}, runs.Hold{Upgrade: c.upgrade, PoolID: "staging/apps", Release: spec.Release{Version: c.version}})
			h.messageAt(5*time.Hour, "now", "")
			h.ExecuteWorkflow(runTrigger, triggerState{})
			h.wantCount("Upgrade", c.runs)
		})
	}
}
