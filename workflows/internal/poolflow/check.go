package poolflow

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// The ways in which a pool ends without beginning.
var (
	errSkipped  = errors.New("skipped")
	errUpToDate = errors.New("up to date")
)

// BlockedError is a pool that its plan kept from starting.
type BlockedError struct{ Blockers string }

func (e BlockedError) Error() string { return "not started, because of blockers: " + e.Blockers }

// check looks at the pool again, since its permit may have taken days, and lets it begin.
// If a pause came or its window closed meanwhile, it queues again with the pool untouched.
func (p *pool) check(ctx workflow.Context) (activities.Inspection, error) {
	for {
		found, err := p.examine(ctx)
		if err != nil {
			return found, err
		}
		may, err := p.gate.mayStart(ctx)
		switch {
		case err != nil:
			return found, err
		case may && p.gate.skipped():
			return found, errSkipped
		case may:
			p.gate.begin()
			p.workloads.begin(found.Census)
			p.post(ctx, memos.Before, memos.Found{Nodes: found.Behind, Census: found.Census})
			p.report.Status.Started = workflow.Now(ctx)
			return found, nil
		}
		if err := p.permit.awaitTurn(ctx); err != nil {
			return found, err
		}
	}
}

// post publishes the pool's old nodes for the report, and its census for the stage's wait.
func (p *pool) post(ctx workflow.Context, key string, found memos.Found) {
	if !flow.Since(ctx, "old-nodes-on-record") {
		return
	}
	found.PoolID = p.ref.ID()
	if err := workflow.UpsertMemo(ctx, map[string]any{key: found.Packed()}); err != nil {
		workflow.GetLogger(ctx).Error("cannot publish the pool's nodes", "error", err)
	}
}

// examine fails unless the pool is ours, healthy, free of blockers and in need of the upgrade.
func (p *pool) examine(ctx workflow.Context) (found activities.Inspection, err error) {
	p.report.Status.Phase = runs.PhaseRunning
	p.report.setStep(runs.StepChecking)
	if err := p.lease.take(ctx); err != nil {
		return found, err
	}
	if err := p.health.await(ctx); err != nil {
		return found, err
	}
	if err := p.replan(ctx); err != nil {
		return found, err
	}
	found, err = p.reader.readWithCensus(ctx)
	if err == nil && found.UpToDate {
		return found, errUpToDate
	}
	return found, err
}

// replan fails if blockers have come up since the upgrade's plan.
func (p *pool) replan(ctx workflow.Context) error {
	request := activities.ReplanRequest{
		Pool:           p.ref,
		Settings:       p.job.Settings,
		Waive:          p.job.Policy.Waive,
		To:             p.reader.Goal.Target,
		IgnoreBlockers: p.job.IgnoreBlockers,
		Rollback:       p.job.Rollback,
	}
	var blockers string
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Plan the pool again"), acts.Replan, request).Get(ctx, &blockers); err != nil {
		return err
	}
	if blockers != "" {
		return BlockedError{blockers}
	}
	return nil
}
