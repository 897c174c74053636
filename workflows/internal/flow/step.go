// Package flow is what every workflow is built from: activities with our retry
// policy, named waits, signals, the status memo and the outbox of events.
package flow

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
)

// acts only names the activities' methods.
var acts *activities.Activities

var retries = temporal.RetryPolicy{InitialInterval: 500 * time.Millisecond, MaximumInterval: 15 * time.Second}

// Step returns the context for an activity, which is retried until it succeeds
// or fails for good. A cancel waits for it, so that nothing is undone while it
// is still being done.
func Step(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             brief(summary),
		StartToCloseTimeout: 90 * time.Second,
		HeartbeatTimeout:    8 * time.Second,
		WaitForCancellation: true,
		RetryPolicy:         new(retries),
	})
}

// OptionalStep is a step that the roll can do without, so it soon gives up.
func OptionalStep(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithScheduleToCloseTimeout(Step(ctx, summary), 10*time.Second)
}

// StepOfTries is a step that gives up after so many attempts. A deadline would run out while no worker is up.
func StepOfTries(ctx workflow.Context, summary string, attempts int32) workflow.Context {
	policy := retries
	policy.MaximumAttempts = attempts
	return workflow.WithRetryPolicy(Step(ctx, summary), policy)
}

// Uncancelled returns a context that no cancel reaches.
func Uncancelled(ctx workflow.Context) workflow.Context {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return ctx
}

// ErrHistoryFull unwinds a workflow to where it continues as new.
var ErrHistoryFull = errors.New("the history is full")

// HistoryFull reports whether it is time to continue as new. A cancelled workflow never does.
func HistoryFull(ctx workflow.Context) bool {
	return workflow.GetInfo(ctx).GetContinueAsNewSuggested() && ctx.Err() == nil
}

// HistoryHalfSpent reports whether a run that could not continue as new has used half of
// what Temporal allows, which is 51,200 events or 50 MB. The rest is for ending it.
func HistoryHalfSpent(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetCurrentHistoryLength() > 25_000 || info.GetCurrentHistorySize() > 25<<20
}

// Since reports whether a run follows the change of this name. A run that passed
// this point before the change was made goes on as it did then.
func Since(ctx workflow.Context, change string) bool {
	return workflow.GetVersion(ctx, change, workflow.DefaultVersion, 1) == 1
}

// Reason is an error in the words of whoever raised it, without Temporal's wrapping.
func Reason(err error) string {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return failure.Message()
	}
	return err.Error()
}
