package poolflow

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// Result is a Pool's last status. One that fails or is cancelled has it in its error's details.
type Result = packed.Either[runs.PoolStatus]

func (j Job) result(status runs.PoolStatus) Result { return Result{Value: status, Pack: j.PackResult} }

// Run is the workflow.
func Run(ctx workflow.Context, state State) (Result, error) {
	p, err := newPool(ctx, &state)
	if err != nil {
		return Result{}, err
	}
	switch {
	case state.Cleanup:
		return p.cleanUp(ctx)
	case state.ClearLeases:
		return p.clearLeases(ctx)
	}
	return p.run(ctx)
}

// run and upgrade are the runbook. However the upgrade ends, the pool is restored and its permit,
// or its place in the queue, released. A run that continues as new leaves both to the next.
func (p *pool) run(ctx workflow.Context) (Result, error) {
	release, err := p.permit.take(ctx)
	if err == nil {
		err = p.upgrade(ctx)
	}
	if errors.Is(err, flow.ErrHistoryFull) {
		err = p.continueAsNew(ctx)
	}
	if workflow.IsContinueAsNewError(err) {
		return Result{}, err
	}
	phase := p.restore(ctx, err)
	if phase == runs.PhaseSucceeded {
		phase = p.lookAgain(ctx)
	}
	release(ctx)
	return p.finish(ctx, phase)
}

func (p *pool) upgrade(ctx workflow.Context) error {
	// A run that has continued as new may be past these two.
	if !p.gate.Begun {
		found, err := p.check(ctx)
		if err != nil {
			return err
		}
		if err := p.strategy.fence(ctx, found); err != nil {
			return err
		}
	}
	// A pool that goes by way of a spare needs two rounds.
	for {
		if err := p.strategy.surge(ctx); err != nil {
			return err
		}
		if err := p.strategy.roll(ctx); err != nil {
			return err
		}
		if err := p.workloads.await(ctx); err != nil {
			return err
		}
		if err := p.nodes.skippedError(); err != nil {
			return err
		}
		if upgraded, err := p.strategy.verify(ctx); upgraded || err != nil {
			p.report.note(p.workloads.crowdedOut...)
			return err
		}
	}
}

// continueAsNew hands all that the parts carry to the next run. After a cancel it
// returns that instead, since the next run would not know of it.
func (p *pool) continueAsNew(ctx workflow.Context) error {
	// Temporal drops the signals that a run has yet to handle or to send.
	p.inbox.Flush(ctx)
	for p.nodes.ordersUnderWay() {
		p.nodes.awaitOrders(ctx)
		p.inbox.Flush(ctx)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, protocol.WorkflowOf(p.ref), p.state)
}
