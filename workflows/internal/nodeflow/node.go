// Package nodeflow is the Node workflow, which takes one old node out of its pool.
package nodeflow

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// Run is the workflow.
func Run(ctx workflow.Context, state State) error {
	n, err := newNode(ctx, state)
	if err != nil {
		return err
	}
	return n.finish(ctx, n.run(ctx))
}

func (n *node) run(ctx workflow.Context) error {
	for range drainRounds {
		if err := n.cordon(ctx); err != nil {
			return err
		}
		if err := n.drain(ctx); err != nil {
			return err
		}
		if wait := n.soakLeft(ctx); wait > 0 {
			if err := n.soak(ctx, wait); err != nil {
				return err
			}
			// The moved pods must still be well after the soak.
			if err := n.drain(ctx); err != nil {
				return err
			}
		}
		if removed, err := n.reimage(ctx); removed || err != nil {
			return err
		}
		// A pod got onto the node meanwhile, so the machine stays and all begins again.
		n.Soaked = false
	}
	return errors.New("pods keep arriving on it after it is drained; find what lifts its cordon or binds pods to it")
}

const (
	drainRounds = 3
	// A drained node asks again, which also tells it when its Pool is no more. It asks ever
	// more rarely, since a Pool that waits for a removal cannot continue as new.
	firstReminder = time.Minute
	lastReminder  = 30 * time.Minute
)

func (n *node) cordon(ctx workflow.Context) error {
	n.enter(ctx, runs.NodeCordon)
	err := workflow.ExecuteActivity(flow.Step(ctx, "Cordon "+n.name), acts.Cordon, n.Pool, n.Drain.Slot).Get(ctx, nil)
	n.Cordoned = cmp.Or(n.Cordoned, workflow.Now(ctx))
	return err
}

// soakLeft is how long the drained machine is to be kept: for the soak, and at
// least until load balancers have had their time.
func (n *node) soakLeft(ctx workflow.Context) time.Duration {
	if n.Soaked {
		return 0
	}
	deregistered := n.Cordoned.Add(n.Settings.LoadBalancerDelay.Std())
	return max(n.Settings.Soak.Std(), deregistered.Sub(workflow.Now(ctx)))
}

func (n *node) soak(ctx workflow.Context, wait time.Duration) error {
	what := "the soak ends at "
	if wait > n.Settings.Soak.Std() {
		what = "load balancers have until "
	}
	n.enter(ctx, runs.NodeSoak)
	end := workflow.Now(ctx).Add(wait)
	n.publish(ctx, runs.NodeSoak, what+end.UTC().Format(time.RFC3339), runs.Wait{Since: workflow.Now(ctx), Until: end})
	// An order from before the soak is not for it.
	n.skipSoak.Take()
	if _, err := flow.Await(ctx, wait, "Soak "+n.name, n.skipSoak.Pending); err != nil {
		return err
	}
	n.Soaked = true
	return nil
}

// reimage asks the Pool, which alone writes to the cloud, to exchange the machine for a new one.
func (n *node) reimage(ctx workflow.Context) (removed bool, err error) {
	const what = "the pool removes the machine"
	workflow.SetCurrentDetails(ctx, flow.AsText(flow.WaitingLine(what)))
	n.enter(ctx, runs.NodeReimage)
	drained := protocol.NodeReport{
		Kind: protocol.NodeDrained, Notes: n.Notes, Recovered: len(n.Drain.Residents) > 0, ByForce: n.Drain.Force, Unreplaced: n.Drain.Unreplaced,
	}
	for reminder := firstReminder; n.Answer == nil; reminder = min(2*reminder, lastReminder) {
		if flow.HistoryFull(ctx) {
			return false, flow.ErrHistoryFull
		}
		if err := n.report(ctx, drained); err != nil {
			return false, err
		}
		if _, err := flow.Await(ctx, reminder, "Reimage: "+what, func() bool { return n.Answer != nil }); err != nil {
			return false, err
		}
	}
	removed = n.Answer.Removed
	n.Answer = nil
	return removed, nil
}

func (n *node) finish(ctx workflow.Context, err error) error {
	n.enter(ctx, "")
	n.record(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errQuarantined):
		return temporal.NewNonRetryableApplicationError("node "+n.name+" is quarantined", "NodeQuarantined", nil)
	case errors.Is(err, flow.ErrHistoryFull):
		n.inbox.Flush(ctx)
		return workflow.NewContinueAsNewError(ctx, protocol.NodeWorkflow, n.State)
	}
	failure := fmt.Sprintf("node %s: %s", n.name, flow.Reason(err))
	reportErr := n.report(ctx, protocol.NodeReport{Kind: protocol.NodeFailed, Failure: failure})
	return temporal.NewNonRetryableApplicationError(failure, "NodeFailed", reportErr)
}
