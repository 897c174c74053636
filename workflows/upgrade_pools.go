package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// rollPools runs a stage's pools, which queue at the semaphore. Once more have
// failed than the budget allows, no further pool begins. Those under way finish:
// stopping them would only park them.
func (u *upgrade) rollPools(ctx workflow.Context, pools []int, failureBudget int) error {
	// A cancel reaches the children, and we stay to learn how they restored.
	uncancelled := flow.Uncancelled(ctx)
	watching, stopWatching := workflow.WithCancel(uncancelled)
	defer stopWatching()
	var watch childWatch
	workflow.Go(watching, watch.run)

	for _, i := range pools {
		if u.mustStop(failureBudget) || ctx.Err() != nil {
			break
		}
		pausedAtStart, amendedAtStart := u.paused, u.amended
		child := startPool(ctx, u.poolState(i))
		watch.add(child, func(ctx workflow.Context) { u.onPoolEnded(ctx, i, child) })
		// One after another, so that they queue in the file's order.
		err := child.GetChildWorkflowExecution().Get(uncancelled, nil)
		if err == nil && !u.status.Pools[i].Phase.Ended() {
			u.status.Pools[i].Phase = runs.PhaseRunning
			u.catchUp(ctx, i, pausedAtStart, amendedAtStart)
		}
	}
	u.publish(ctx)

	if err := workflow.Await(uncancelled, func() bool { return watch.idle() || u.mustStop(failureBudget) }); err != nil {
		return err
	}
	// The other lanes have pools of their own in the queue.
	if !u.inLanes || u.mustStop(failureBudget) {
		u.skipQueuedPools(uncancelled)
	}
	if err := workflow.Await(uncancelled, watch.idle); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return u.unfinishedError(pools)
}

// mustStop reports whether no more pools may begin.
func (u *upgrade) mustStop(failureBudget int) bool {
	return len(u.failing) > failureBudget || u.hookFailure != nil
}

// clearLeases removes what a lost run has left of pools that are up to date. They are that whether or not it can.
func (u *upgrade) clearLeases(ctx workflow.Context) {
	var children []workflow.ChildWorkflowFuture
	for i, plan := range u.plans {
		if plan.LeaseLeft {
			state := u.poolState(i)
			state.ClearLeases = true
			children = append(children, startPool(ctx, state))
		}
	}
	for _, child := range children {
		if err := child.Get(flow.Uncancelled(ctx), nil); err != nil {
			workflow.GetLogger(ctx).Warn("the Lease of a pool that is up to date stays", "error", err)
		}
	}
}

func (u *upgrade) poolState(i int) poolflow.State {
	plan := u.amendedPlan(i)
	var state poolflow.State
	state.Job = poolflow.Job{
		Settings:       plan.Settings,
		Policy:         plan.Policy,
		IgnoreBlockers: u.Options.IgnoreBlockers,
		SkipIfBlocked:  u.Options.SkipBlockedPools,
		Rollback:       u.Options.Rollback,
		PackResult:     u.memo.large,
		Hops:           plan.Hops,
		AddOns:         plan.AddOns,
	}
	state.Status = u.status.Pools[i]
	state.Paused = u.paused
	state.Goal = nodepool.Goal{Strategy: plan.Settings.Strategy, Target: plan.To}
	state.Claim = permits.Claim{
		ID:        PoolID(plan.PoolRef),
		Upgrade:   u.Name,
		Pool:      plan.String(),
		Cloud:     plan.Location.Cloud(),
		ClusterID: plan.ClusterID,
		Priority:  u.Options.Priority,
		// A pool that was empty when planned may have machines by its turn.
		Surge: max(min(plan.Surge, u.plans[i].Surge), min(1, plan.Settings.MaxSurge.Value)),
	}
	if plan.ControlPlane {
		state.Claim.ControlPlane, state.Claim.Surge = true, 0
	}
	// The Semaphore refuses a claim above the fleet's limit, so the pool asks for the rest once it has its permit.
	state.SurgeSet = plan.Surge > state.Claim.Surge
	if !u.Options.IgnoreWindows {
		state.Calendar = u.CalendarFor(u.clusterOf(plan))
	}
	return state
}

// amendedPlan is a pool's plan with what people have set since.
func (u *upgrade) amendedPlan(i int) runs.PoolPlan { return amend(u.plans[i], u.amended.Amendment) }

func amend(plan runs.PoolPlan, amendment spec.Amendment) runs.PoolPlan {
	planned := plan.Settings.MaxSurge
	plan.Settings = amendment.Apply(plan.Settings, plan.Location.Cloud())
	if plan.Settings.MaxSurge != planned {
		plan.Surge = spec.SurgeOf(plan.Settings, plan.Size)
	}
	return plan
}

func (u *upgrade) clusterOf(plan runs.PoolPlan) spec.Cluster {
	return u.Clusters[slices.IndexFunc(u.Clusters, func(c spec.Cluster) bool { return c.Name == plan.Cluster })]
}

func startPool(ctx workflow.Context, state poolflow.State) workflow.ChildWorkflowFuture {
	verb := "Roll "
	if state.Status.ControlPlane {
		verb = "Upgrade "
	}
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:          state.Claim.ID,
		WaitForCancellation: true,
		// Even if the upgrade is terminated, its pools get to restore.
		ParentClosePolicy:     enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		Memo:                  map[string]any{memos.Claim: state.Claim},
		TypedSearchAttributes: flow.PoolAttributes(state.Status.Upgrade, state.Status.PoolRef),
		StaticSummary:         verb + flow.AsName(state.Status.String()),
	})
	return workflow.ExecuteChildWorkflow(ctx, protocol.WorkflowOf(state.Status.PoolRef), state)
}

// lastStatus waits for a pool to end, and returns how it did.
func lastStatus(ctx workflow.Context, child workflow.ChildWorkflowFuture, status runs.PoolStatus) runs.PoolStatus {
	var result poolflow.Result
	err := child.Get(ctx, &result)
	if err == nil {
		return result.Value
	}
	if last, ok := statusInError(err); ok {
		return last
	}
	switch {
	case temporal.IsCanceledError(err):
		status.Phase = runs.PhaseCancelled
	case temporal.IsWorkflowExecutionAlreadyStartedError(err):
		holder := findHolder(ctx, status.PoolRef)
		isCleanup := status.Phase == runs.PhaseRestoring
		status.Phase = runs.PhaseFailed
		what := "pool"
		if status.ControlPlane {
			what = "control plane"
		}
		status.Message = fmt.Sprintf("upgrade %[1]s has this %[2]s; wait for it, or run poolroll cancel %[1]s", holder, what)
		if holder == status.Upgrade && !isCleanup {
			status.Message = "an earlier run of this upgrade, or its clean-up, is still restoring the pool; run it again when that has ended"
		}
	default:
		status.Phase = runs.PhaseFailed
		// It may have changed the pool, so a rollback must know of it.
		status.Started = workflow.GetInfo(ctx).WorkflowStartTime
		status.Message = runs.StoppedFromOutside
	}
	return status
}

// statusInError returns the status with which a Pool failed or was cancelled, if it had the time to give one.
func statusInError(err error) (runs.PoolStatus, bool) {
	var result poolflow.Result
	if failure, failed := errors.AsType[*temporal.ApplicationError](err); failed && failure.HasDetails() {
		err := failure.Details(&result)
		return result.Value, err == nil
	}
	if cancel, cancelled := errors.AsType[*temporal.CanceledError](err); cancelled && cancel.HasDetails() {
		err := cancel.Details(&result)
		return result.Value, err == nil
	}
	return runs.PoolStatus{}, false
}

// findHolder names the upgrade whose Pool is running under a pool's ID.
func findHolder(ctx workflow.Context, pool nodepool.PoolRef) string {
	claim := permits.Claim{Upgrade: "(unknown)"}
	finding := workflow.ExecuteActivity(flow.OptionalStep(ctx, "See who has the pool"), acts.FindClaim, PoolID(pool))
	if err := finding.Get(ctx, &claim); err != nil {
		workflow.GetLogger(ctx).Warn("cannot tell who has the pool", "error", err)
	}
	return claim.Upgrade
}

// onPoolEnded keeps a pool's last status.
func (u *upgrade) onPoolEnded(ctx workflow.Context, i int, child workflow.ChildWorkflowFuture) {
	status := lastStatus(ctx, child, u.status.Pools[i])
	// Terraform knows a pool that was once replaced by its group's name, which the plan lacks.
	status.TerraformAddress = cmp.Or(status.TerraformAddress, u.clusterOf(u.plans[i]).Terraform[status.Group])
	u.status.Pools[i] = status
	if stopsLaterStages(status) {
		u.onPoolFailed(status.ID())
	}
	// To publish at each pool's end would fill a large fleet's history. Readers take
	// the pools that the memo shows as running from their own memos.
	const updates = 20
	u.endedPools++
	if u.endedPools%max(1, len(u.plans)/updates) == 0 {
		u.publish(ctx)
	}
}

// stopsLaterStages is false for a pool that lacks only the nodes which a person has skipped, so that the rest would go on.
func stopsLaterStages(pool runs.PoolStatus) bool {
	return pool.Phase == runs.PhaseFailed && !pool.OnlySkips || pool.Phase == runs.PhaseCancelled
}

func (u *upgrade) onPoolFailed(poolID string) {
	if !slices.Contains(u.failing, poolID) {
		u.failing = append(u.failing, poolID)
	}
}
