package workflows

import (
	"slices"
	"testing"
	"time"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// waitBegins is when the canary's pools have ended.
const waitBegins = time.Minute

// waitHarness has a check that fails for a time, counted from the beginning of the wait. The pools of upToDate need nothing.
func waitHarness(t *testing.T, from, to time.Duration, upToDate ...string) (*harness, UpgradeInput) {
	h, input := upgradeHarness(t)
	h.mock("PlanBlockers", func(request activities.PlanRequest) (runs.Plan, error) {
		cluster := request.Cluster.Name
		return runs.Plan{Pools: []runs.PoolPlan{{
			PoolRef: nodepool.PoolRef{Cluster: cluster, ClusterID: cluster, Name: "apps"}, Settings: spec.DefaultSettings(),
			Policy: spec.Policy{Checks: []spec.Check{{Name: "errors"}}}, UpToDate: slices.Contains(upToDate, cluster),
		}}}, nil
	})
	look := func(activities.StageWatch) (look activities.StageLook, _ error) {
		if now := h.Now().Sub(testStart) - waitBegins; now >= from && now < to {
			look.Troubles = []activities.Trouble{{Watched: activities.Watched{IsCheck: true}, Why: "too many"}}
		}
		return look, nil
	}
	h.mock("WatchStage", look)
	h.watchTime = time.Minute
	return h, input
}

func TestAStagesWaitHoldsTheNextStageWhileACheckFails(t *testing.T) {
	for name, c := range map[string]struct {
		from, to, skipAt, want time.Duration
	}{
		"it fails for a while":       {10 * time.Minute, 17 * time.Minute, 5 * time.Hour, time.Hour},
		"it is failing at the end":   {58 * time.Minute, 64 * time.Minute, 5 * time.Hour, 64 * time.Minute},
		"the wait is skipped":        {time.Minute, 2 * time.Minute, 10 * time.Minute, 10 * time.Minute},
		"it is failing when that is": {8 * time.Minute, 14 * time.Minute, 10 * time.Minute, 14 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			h, input := waitHarness(t, c.from, c.to)
			h.signalAt(waitBegins+c.skipAt, SignalSkipWait, Order{})
			h.ExecuteWorkflow(runUpgrade, input)
			h.wantSuccess()
			h.wantAbout("Pool west/apps", waitBegins+c.want)
			status := queryStatus[runs.Status](h)
			if len(status.CheckFailures) != 1 || status.CheckFailures[0].To.IsZero() || status.FailedWait != "" {
				t.Errorf("the record has %+v, and the failed wait %q", status.CheckFailures, status.FailedWait)
			}
		})
	}
}

func TestAFailureInAWaitEndsTheRunAndTheNextWaitsAgain(t *testing.T) {
	h, input := waitHarness(t, 20*time.Minute, time.Hour)
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantFailure("in the wait after stage canary, health check errors of east has failed for 10m: too many")
	h.wantCount("Pool", 1)
	h.wantAbout(`Publish "stuck" "cluster":"east" "check":"errors"`, waitBegins+25*time.Minute)
	h.wantInOrder(`Publish "stuck"`, `Publish "cleared"`)
	failedWait := queryStatus[runs.Status](h).FailedWait

	for last, want := range map[string]time.Duration{failedWait: time.Hour, "": 0} {
		h, input = waitHarness(t, 0, 0, "east")
		h.mock("FindPredecessor", func() (activities.Predecessor, error) { return activities.Predecessor{Run: 1, FailedWait: last}, nil })
		h.ExecuteWorkflow(runUpgrade, input)
		h.wantFirstAt("Pool west/apps", want)
		if status := queryStatus[runs.Status](h); status.Run != 2 || status.FailedWait != "" {
			t.Errorf("it is run %d, with the failed wait %q", status.Run, status.FailedWait)
		}
	}
}
