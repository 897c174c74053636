package activities

import (
	"context"
	"fmt"
	"slices"

	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// ClaimMessage is a signal for the semaphore, which may not be running yet.
type ClaimMessage struct {
	WorkflowID string        `json:"workflowID"`
	Workflow   string        `json:"workflow"`
	Signal     string        `json:"signal"`
	Claim      permits.Claim `json:"claim"`
}

// SignalSemaphore signals the semaphore and starts it if need be, which a
// workflow cannot do in one step by itself.
func (a *Activities) SignalSemaphore(ctx context.Context, message ClaimMessage) error {
	options := client.StartWorkflowOptions{TaskQueue: activity.GetInfo(ctx).TaskQueue}
	_, err := a.config.Temporal.SignalWithStartWorkflow(ctx, message.WorkflowID, message.Signal, message.Claim, options, message.Workflow)
	return err
}

// FindClosed returns those of the workflows that are not running.
func (a *Activities) FindClosed(ctx context.Context, workflowIDs []string) ([]string, error) {
	var closed []string
	for _, id := range workflowIDs {
		workflow, err := memos.Describe(ctx, a.config.Temporal, id, "")
		if err != nil {
			return nil, err
		}
		if !workflow.Open() {
			closed = append(closed, id)
		}
	}
	return closed, nil
}

// FindClaim returns the claim of a Pool workflow, which names its upgrade.
func (a *Activities) FindClaim(ctx context.Context, workflowID string) (claim permits.Claim, err error) {
	workflow, err := memos.Describe(ctx, a.config.Temporal, workflowID, "")
	if err != nil {
		return claim, err
	}
	err = memos.Read(workflow, memos.Claim, &claim)
	return claim, err
}

// FleetPausedBy returns who has paused the whole fleet, or "".
func (a *Activities) FleetPausedBy(ctx context.Context, semaphoreID string) (string, error) {
	semaphore, err := memos.Describe(ctx, a.config.Temporal, semaphoreID, "")
	if err != nil || !semaphore.Exists() {
		return "", err
	}
	var state permits.State
	err = memos.Read(semaphore, memos.Status, &state)
	return state.HaltedBy, err
}

// RecoverPermits rebuilds the calling semaphore's state from what its last run
// posted, and from what the workflows of poolType say of themselves.
func (a *Activities) RecoverPermits(ctx context.Context, poolType string) (permits.State, error) {
	last, err := a.lastPermits(ctx)
	if err != nil {
		return last, err
	}
	running := fmt.Sprintf("WorkflowType IN (%q, %q) AND ExecutionStatus = 'Running'", poolType, memos.ControlPlaneWorkflow)
	pools, err := memos.List(ctx, a.config.Temporal, running)
	if err != nil {
		return last, err
	}
	slices.SortFunc(pools, byStart)
	var candidates []string
	for _, claim := range slices.Concat(last.Holders, last.Waiters) {
		candidates = append(candidates, claim.ID)
	}
	for _, pool := range pools {
		id := pool.GetExecution().GetWorkflowId()
		if !slices.Contains(candidates, id) {
			candidates = append(candidates, id)
		}
	}

	state := permits.State{Limits: last.Limits, HaltedBy: last.HaltedBy}
	for _, id := range candidates {
		claim, permitted, err := a.readClaim(ctx, id)
		if err != nil {
			return state, err
		}
		if claim.ID == "" {
			continue
		}
		// A permit may have been on its way when the last run ended.
		granted := slices.ContainsFunc(last.Holders, func(holder permits.Claim) bool { return holder.ID == id })
		if permitted || granted {
			state.Holders = append(state.Holders, claim)
		} else {
			state.Request(claim)
		}
	}
	return state, nil
}

// readClaim returns a Pool's claim, and whether it says that it has its permit. A Pool that has closed claims nothing.
func (a *Activities) readClaim(ctx context.Context, workflowID string) (claim permits.Claim, permitted bool, err error) {
	pool, err := memos.Describe(ctx, a.config.Temporal, workflowID, "")
	if err != nil || !pool.Open() {
		return claim, false, err
	}
	if err := memos.Read(pool, memos.Claim, &claim); err != nil {
		return claim, false, err
	}
	var status runs.PoolStatus
	err = memos.Read(pool, memos.Status, &status)
	return claim, status.Permitted, err
}

// lastPermits returns what the latest earlier run of the calling workflow posted.
func (a *Activities) lastPermits(ctx context.Context) (permits.State, error) {
	own := activity.GetInfo(ctx).WorkflowExecution
	runs, err := memos.List(ctx, a.config.Temporal, fmt.Sprintf("WorkflowId = %q AND ExecutionStatus != 'ContinuedAsNew'", own.ID))
	if err != nil {
		return permits.State{}, err
	}
	slices.SortFunc(runs, byStart)
	for _, run := range slices.Backward(runs) {
		described, err := memos.Describe(ctx, a.config.Temporal, own.ID, run.GetExecution().GetRunId())
		if err != nil {
			return permits.State{}, err
		}
		var posted *permits.State
		if err := memos.Read(described, memos.Status, &posted); err != nil {
			return permits.State{}, err
		}
		if posted != nil {
			return *posted, nil
		}
	}
	return permits.State{}, nil
}

func byStart(a, b *workflowpb.WorkflowExecutionInfo) int {
	return a.GetStartTime().AsTime().Compare(b.GetStartTime().AsTime())
}

// ReadLastRun sums up the latest run of an Upgrade workflow, if it has had one.
func (a *Activities) ReadLastRun(ctx context.Context, workflowID string) (runs.LastRun, error) {
	upgrade, err := memos.Describe(ctx, a.config.Temporal, workflowID, "")
	if err != nil {
		return runs.LastRun{}, err
	}
	if upgrade.Open() {
		return runs.LastRun{Running: true}, nil
	}
	var status runs.Status
	// It needs no pool's notes or message.
	if _, err := memos.ReadUpgrade(upgrade, &status); err != nil {
		return runs.LastRun{}, err
	}
	last := status.LastRun()
	last.Holds, err = a.FindHolds(ctx)
	return last, err
}

// FindHolds goes through the runs of every upgrade that Temporal still has.
func (a *Activities) FindHolds(ctx context.Context) ([]runs.Hold, error) {
	upgrades, err := memos.Runs(ctx, a.config.Temporal, fmt.Sprintf("WorkflowType = %q", memos.UpgradeWorkflow))
	if err != nil {
		return nil, err
	}
	statuses, err := memos.Statuses(upgrades)
	return runs.HoldsOf(statuses), err
}
