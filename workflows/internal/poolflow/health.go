package poolflow

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// HealthState is what the health checks carry.
type HealthState struct {
	// FailingSince is when each of the checks began to fail.
	FailingSince []time.Time `json:"failingSince,omitempty"`
}

// health runs the file's checks.
type health struct {
	*HealthState
	job    *Job
	report *report
}

// passes runs the checks once. It fails if one has failed for its whole timeout.
func (h *health) passes(ctx workflow.Context) (bool, error) {
	checks := h.job.Policy.Checks
	if len(checks) == 0 {
		return true, nil
	}
	var failures []string
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Run the health checks"), acts.RunChecks, checks).Get(ctx, &failures); err != nil {
		return false, err
	}
	if h.FailingSince == nil {
		h.FailingSince = make([]time.Time, len(checks))
	}
	now := h.report.clock.Now(ctx)
	var failing []string
	// soonest is the check that has the least time left.
	var soonest failingCheck
	for i, failure := range failures {
		if failure == "" {
			h.recordPass(ctx, i)
			continue
		}
		if h.FailingSince[i].IsZero() {
			h.FailingSince[i] = now
			h.recordFailure(ctx, checks[i], failure)
		}
		check := failingCheck{Check: checks[i], why: failure, spent: now.Sub(h.FailingSince[i])}
		if check.left() <= 0 {
			return false, fmt.Errorf("health check %s has failed for %s: %s", check.Name, check.timeout(), failure)
		}
		h.tellIfStuck(ctx, check)
		if len(failing) == 0 || check.left() < soonest.left() {
			soonest = check
		}
		failing = append(failing, "health check "+check.Name+" to pass ("+failure+")")
	}
	if len(failing) > 0 {
		h.report.setWaiting(text.JoinClauses(failing))
		h.report.setTimeLimit(ctx, soonest.spent, soonest.timeout())
	}
	return len(failing) == 0, nil
}

type failingCheck struct {
	spec.Check
	why   string
	spent time.Duration
}

func (c failingCheck) timeout() spec.Duration { return spec.CheckTimeout(c.Check) }

func (c failingCheck) left() time.Duration { return c.timeout().Std() - c.spent }

func (h *health) spellOf(check spec.Check) runs.CheckFailure {
	return runs.CheckFailure{Check: check.Name, Cluster: h.report.Status.Cluster, Pool: h.report.Status.Name}
}

func (h *health) recordFailure(ctx workflow.Context, check spec.Check, why string) {
	if !flow.Since(ctx, "check-failures-on-record") {
		return
	}
	spell := h.spellOf(check)
	spell.From = workflow.Now(ctx)
	spell.Why = why
	h.report.Status.CheckFailures = runs.WithCheckFailure(h.report.Status.CheckFailures, spell)
}

func (h *health) recordPass(ctx workflow.Context, i int) {
	check := h.job.Policy.Checks[i]
	h.FailingSince[i] = time.Time{}
	h.report.Status.CheckFailures = runs.WithCheckPassed(h.report.Status.CheckFailures, h.spellOf(check), workflow.Now(ctx))
	h.report.unstick(ctx, runs.Stuck{Check: check.Name}, "health check "+check.Name+" passes again")
}

func (h *health) tellIfStuck(ctx workflow.Context, check failingCheck) {
	if check.spent < spec.StuckAfter(h.job.Settings, check.timeout()) || !flow.Since(ctx, flow.StuckNotices) {
		return
	}
	why := fmt.Sprintf("health check %s has failed for %s, and stops the pool in %s: %s",
		check.Name, flow.InSeconds(check.spent), flow.InSeconds(check.left()), check.why)
	h.report.stick(ctx, runs.Stuck{Check: check.Name, Since: workflow.Now(ctx).Add(-check.spent)}, why)
}

// restartClocks is for a time in which no check is run.
func (h *health) restartClocks(ctx workflow.Context) {
	if slices.ContainsFunc(h.FailingSince, func(since time.Time) bool { return !since.IsZero() }) && flow.Since(ctx, flow.WorkingTime) {
		h.FailingSince = nil
		for _, check := range h.job.Policy.Checks {
			h.report.unstick(ctx, runs.Stuck{Check: check.Name}, "")
		}
	}
}

// await waits until every check passes.
func (h *health) await(ctx workflow.Context) error {
	defer h.report.clearWaiting()
	for began := workflow.Now(ctx); ; {
		if passed, err := h.passes(ctx); passed || err != nil {
			return err
		}
		if flow.HistoryFull(ctx) {
			return flow.ErrHistoryFull
		}
		if err := h.report.sleep(ctx, backoff(ctx, began), h.report.waitingFor); err != nil {
			return err
		}
	}
}
