package poolflow

import (
	"errors"
	"slices"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// restore puts back what the roll changed, however it ended, and returns the pool's last phase.
func (p *pool) restore(ctx workflow.Context, cause error) runs.Phase {
	phase := p.explain(ctx, cause)
	ctx = flow.Uncancelled(ctx)
	if phase == runs.PhaseFailed && !p.report.Status.OnlySkips {
		p.warnUpgrade(ctx)
	}
	last := p.putBack(ctx, phase, cause == nil)
	if phase != runs.PhaseFailed || !p.gate.Begun {
		return last
	}
	if harm := p.workloads.recordHarm(ctx); !p.strategy.watchesPods() {
		p.report.Status.Message = sentences(p.report.Status.Message, harm)
	}
	return last
}

// lookAgain is the last look of an upgraded pool, whose restore may have taken minutes. It returns the pool's last phase.
func (p *pool) lookAgain(ctx workflow.Context) runs.Phase {
	if !flow.Since(ctx, "look-after-restore") {
		return runs.PhaseSucceeded
	}
	phase := p.explain(ctx, p.workloads.await(ctx))
	if phase == runs.PhaseFailed {
		p.warnUpgrade(flow.Uncancelled(ctx))
	}
	if phase != runs.PhaseSucceeded {
		p.report.Status.Message = sentences(p.report.Status.Message, allAtTarget)
	}
	return phase
}

// explain puts in the status why the pool ends, and returns the phase that this means.
func (p *pool) explain(ctx workflow.Context, cause error) runs.Phase {
	status := &p.report.Status
	_, status.Blocked = errors.AsType[BlockedError](cause)
	switch {
	case cause == nil:
		return runs.PhaseSucceeded
	case errors.Is(cause, errUpToDate):
		return runs.PhaseUpToDate
	case errors.Is(cause, errSkipped):
		return runs.PhaseSkipped
	case status.Blocked && p.job.SkipIfBlocked:
		status.Message = cause.Error()
		return runs.PhaseSkipped
	case ctx.Err() != nil:
		return runs.PhaseCancelled
	}
	status.OnlySkips = errors.Is(cause, errSkippedNodes)
	status.Message = flow.Reason(cause)
	return runs.PhaseFailed
}

// warnUpgrade reports a failure before the permit is free for the next pool.
func (p *pool) warnUpgrade(ctx workflow.Context) {
	upgrade := protocol.UpgradeID(p.report.Status.Upgrade)
	if err := workflow.SignalExternalWorkflow(ctx, upgrade, "", protocol.SignalPoolFailed, p.ref.ID()).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("the upgrade is no longer running", "error", err)
	}
}

// putBack restores a pool that has begun, and says in the status how it is left.
// It returns the last phase, which is the given one unless the restore fails.
func (p *pool) putBack(ctx workflow.Context, phase runs.Phase, upgraded bool) runs.Phase {
	if !p.gate.Begun {
		return phase
	}
	status := &p.report.Status
	p.report.setStep(runs.StepRestoring)
	p.report.clearStuck(ctx)
	p.reader.behind = nil
	p.report.clearWaiting()
	if !upgraded {
		status.Phase = runs.PhaseRestoring
		p.confirmLease(ctx)
	}

	restore := p.strategy.restore
	if p.lease.LeaseLost {
		restore = p.abandon
	}
	outcome, err := restore(ctx, upgraded)
	if p.reader.behind != nil {
		p.post(ctx, memos.After, memos.Found{Nodes: *p.reader.behind})
	}
	if err != nil {
		phase = runs.PhaseFailed
		status.OnlySkips = false
		outcome = runs.RestoreFailed + ": " + flow.Reason(err) + ". Once that is fixed, the same command carries on"
	}
	status.Message = sentences(status.Message, p.untoldFailure(), outcome)
	return phase
}

// untoldFailure is what went wrong beside the main line once that had stopped listening.
func (p *pool) untoldFailure() string {
	failure := p.news.failure()
	if failure == nil || strings.Contains(p.report.Status.Message, strings.TrimRight(failure.Error(), ". ")) {
		return ""
	}
	return "While it stopped: " + failure.Error()
}

// joinFailures gives each failure in its own words, once. errors.Join would not do,
// since flow.Reason takes the words of the first.
func joinFailures(errs ...error) error {
	var reasons []string
	for _, err := range errs {
		if err != nil && !slices.Contains(reasons, flow.Reason(err)) {
			reasons = append(reasons, flow.Reason(err))
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "; also "))
}

// confirmLease finds out whether the pool is still ours to restore.
func (p *pool) confirmLease(ctx workflow.Context) {
	if !p.lease.Leased {
		return
	}
	// The renewal may wait for a sign-in.
	if flow.Since(ctx, "post-before-restore") {
		p.report.publish(ctx)
	}
	p.lease.renew(ctx, leaseDuration)
}

// abandon stops all that acts on a pool that is no longer ours.
func (p *pool) abandon(ctx workflow.Context, _ bool) (string, error) {
	return runs.LeftToAnother, p.nodes.stop(ctx)
}

// finish publishes the last status, and ends the workflow as that says.
func (p *pool) finish(ctx workflow.Context, phase runs.Phase) (Result, error) {
	ctx = flow.Uncancelled(ctx)
	status := &p.report.Status
	status.Phase = phase
	status.Ended = workflow.Now(ctx)
	p.nodes.closeRollout()
	p.report.setStep("")
	p.report.clearWaiting()
	p.report.clearStuck(ctx)
	p.report.publishLast(ctx)
	result := p.job.result(*status)
	switch phase {
	case runs.PhaseFailed:
		return result, temporal.NewNonRetryableApplicationError(status.Message, "PoolFailed", nil, result)
	case runs.PhaseCancelled:
		return result, temporal.NewCanceledError(result)
	}
	return result, nil
}
