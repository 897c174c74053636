package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

const (
	recordAttempts = 5
	// recordTimeout lets the nodes of the largest run be listed.
	recordTimeout = 30 * time.Minute
)

func recordStep(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithStartToCloseTimeout(flow.StepOfTries(ctx, summary, recordAttempts), recordTimeout)
}

// followPredecessor numbers the run. A cancel waits for that, so that what the last run hands on is not lost.
func (u *upgrade) followPredecessor(ctx workflow.Context) error {
	if !flow.Since(ctx, "numbered-runs") {
		return nil
	}
	uncancelled := flow.Uncancelled(ctx)
	var last activities.Predecessor
	if err := workflow.ExecuteActivity(recordStep(uncancelled, "Look at the earlier runs"), acts.FindPredecessor, u.Name).Get(uncancelled, &last); err != nil {
		return fmt.Errorf("nothing was changed, since its earlier runs could not be read: %s", flow.Reason(err))
	}
	u.status.Run = last.Run + 1
	u.status.FailedWait = last.FailedWait
	u.status.Unmended = last.Unmended
	u.status.HooksOwed, u.inheritedHooks = last.HooksOwed, last.HooksOwed
	return nil
}

func (u *upgrade) finish(ctx workflow.Context, cause error) (runs.Status, error) {
	u.status.Waiting = ""
	u.status.Wait = runs.Wait{}
	u.status.AwaitsApproval = false
	u.dropPendingOrders()
	for i, pool := range u.status.Pools {
		if !pool.Phase.Ended() {
			u.status.Pools[i].Phase = runs.PhaseSkipped
			if !u.status.Pools[i].Started.IsZero() {
				u.status.Pools[i].Message = "It has come part of the way. The run stopped before the rest, and the same command carries on."
			}
		}
	}
	u.didAll = u.didAll || cause == nil
	narrowed := len(u.Options.Clusters)+len(u.Options.Pools) > 0 || len(u.Options.Nodes) > 0 && flow.Since(ctx, "named-nodes-narrow")
	u.status.Unmended = runs.UnmendedAfter(u.status, u.didAll && !narrowed)
	ending, err := u.endingBy(ctx, cause)
	u.keepReport(flow.Uncancelled(ctx), ending)
	u.status = ending.Ended(u.status)
	u.outbox.AddPhase(ctx, u.status.Phase, u.milestone())
	u.outbox.Close(ctx)
	u.publish(ctx)
	return asPayload(u.status), err
}

// endingBy returns how the run ends, and the error with which its workflow does.
func (u *upgrade) endingBy(ctx workflow.Context, cause error) (runs.Ending, error) {
	ending := runs.Ending{Phase: runs.PhaseSucceeded, At: workflow.Now(ctx)}
	switch {
	case cause == nil:
		return ending, nil
	case ctx.Err() == nil:
		ending.Phase = runs.PhaseFailed
		ending.Blocked = u.status.Blocked
		ending.Message = flow.Reason(cause)
		return ending, temporal.NewNonRetryableApplicationError(ending.Message, "UpgradeFailed", nil)
	case u.cancelledBy != "":
		ending.Message = "asked by " + u.cancelledBy
	default:
		// Temporal's own cancel does not tell the workflow who asked.
		cancel := runs.GivenOrder{Signal: SignalCancel, By: protocol.Sender(Order{}), At: ending.At, Stage: u.status.Stage}
		u.status.Orders = slices.Concat(u.status.Orders, []runs.GivenOrder{cancel})
	}
	ending.Phase = runs.PhaseCancelled
	return ending, temporal.NewCanceledError()
}

// keepReport comes before the last status, since a command that hosts the worker exits when it sees that.
func (u *upgrade) keepReport(ctx workflow.Context, ending runs.Ending) {
	if !flow.Since(ctx, "kept-reports") {
		return
	}
	// The report is made from the memos.
	u.publish(ctx)
	if err := workflow.ExecuteActivity(recordStep(ctx, "Keep the report"), acts.KeepReport, u.Name, ending).Get(ctx, nil); err != nil {
		u.note("its report could not be written to the folder: " + flow.Reason(err))
	}
}

func (u *upgrade) note(note string) {
	if !slices.Contains(u.status.Notes, note) {
		u.status.Notes = slices.Concat(u.status.Notes, []string{note})
	}
}
