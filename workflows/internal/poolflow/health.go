package poolflow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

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
	checks []spec.Check
	report *report
}

// passes runs the checks once. It fails if one has failed for its whole timeout.
func (h *health) passes(ctx workflow.Context) (bool, error) {
	if len(h.checks) == 0 {
		return true, nil
	}
	var failures []string
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Run the health checks"), acts.RunChecks, h.checks).Get(ctx, &failures); err != nil {
		return false, err
	}
	if h.FailingSince == nil {
		h.FailingSince = make([]time.Time, len(h.checks))
	}
	now := h.report.clock.Now(ctx)
	var failing []string
	for i, failure := range failures {
		if failure == "" {
			h.FailingSince[i] = time.Time{}
			continue
		}
		h.FailingSince[i] = cmp.Or(h.FailingSince[i], now)
		check := h.checks[i]
		timeout := cmp.Or(check.Timeout, spec.DefaultCheckTimeout)
		if now.Sub(h.FailingSince[i]) >= timeout.Std() {
			return false, fmt.Errorf("health check %s has failed for %s: %s", check.Name, timeout, failure)
		}
		failing = append(failing, "health check "+check.Name+" to pass ("+failure+")")
	}
	if len(failing) > 0 {
		h.report.setWaiting(text.JoinClauses(failing))
	}
	return len(failing) == 0, nil
}

// restartClocks is for a time in which no check is run.
func (h *health) restartClocks(ctx workflow.Context) {
	if slices.ContainsFunc(h.FailingSince, func(since time.Time) bool { return !since.IsZero() }) && flow.Since(ctx, flow.WorkingTime) {
		h.FailingSince = nil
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
