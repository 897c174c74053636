package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/workflows"
)

// Read returns a run of an upgrade, or its latest if runID is empty. It reads
// memos and histories, so it works with no worker running.
func (c Client) Read(ctx context.Context, name, runID string) (Run, error) {
	upgrade, err := memos.Describe(ctx, c.Temporal, workflows.UpgradeID(name), runID)
	if err != nil {
		return Run{}, err
	}
	if !upgrade.Exists() {
		return Run{}, Unknown(name)
	}
	info := upgrade.GetWorkflowExecutionInfo()
	run := Run{
		ID: info.GetExecution().GetRunId(),
		Status: runs.Status{
			Name: name, Phase: runs.PhasePending, Waiting: "a worker", Started: info.GetStartTime().AsTime(), Pools: []runs.PoolStatus{},
		},
	}
	abridged, err := memos.ReadUpgrade(upgrade, &run.Status)
	if err != nil {
		return Run{}, err
	}
	if err := c.addDetails(ctx, run, abridged); err != nil {
		return Run{}, err
	}
	if err := memos.Read(upgrade, digestMemo, &run.digest); err != nil {
		return Run{}, err
	}
	if run.Phase == runs.PhasePending {
		// No worker has seen it yet, and what it knows of earlier runs must not be lost.
		input, err := c.Input(ctx, run)
		if err != nil {
			return Run{}, err
		}
		run.Cause = input.Options.Cause
		run.Rollback = input.Options.Rollback
		run.Earlier = input.Options.Earlier
	}
	run.Waiting = cmp.Or(retryReason(upgrade), run.Waiting)
	run.overdue = overdue(upgrade)
	stopped := !upgrade.Open() && !run.Phase.Ended()
	if stopped {
		run.Phase = runs.PhaseFailed
		run.Waiting = ""
		run.Ended = info.GetCloseTime().AsTime()
		run.Message = "its workflow was stopped from outside"
	}

	for i, known := range run.Pools {
		if known.Phase != runs.PhaseRunning {
			continue
		}
		pool, err := memos.Describe(ctx, c.Temporal, workflows.PoolID(known.PoolRef), "")
		if err != nil {
			return Run{}, err
		}
		ours := pool.GetWorkflowExecutionInfo().GetParentExecution().GetRunId() == run.ID
		if stopped && !ours {
			// A clean-up or another upgrade has had the pool since. It may have been changed, so a rollback must know of it.
			run.Pools[i].Phase, run.Pools[i].Started = runs.PhaseFailed, run.Started
			continue
		}
		run.Pools[i], err = c.readPool(ctx, pool, known)
		if err != nil {
			return Run{}, err
		}
		run.overdue = run.overdue || ours && overdue(pool)
		run.Restoring = run.Restoring || stopped && pool.Open()
	}
	return run, nil
}

// readPool brings a pool's status up to date from its own workflow and its nodes'.
func (c Client) readPool(ctx context.Context, pool memos.Workflow, known runs.PoolStatus) (_ runs.PoolStatus, err error) {
	if !pool.Exists() {
		return known, nil
	}
	status := known
	status.Phase = runs.PhasePending
	if err := memos.Read(pool, memos.Status, &status); err != nil || status.Upgrade != known.Upgrade {
		return known, err
	}
	if !pool.Open() && !status.Phase.Ended() {
		status.Phase, status.Waiting, status.Nodes, status.Message = runs.PhaseFailed, "", nil, runs.StoppedFromOutside
		return status, nil
	}
	status.Waiting = cmp.Or(retryReason(pool), status.Waiting)

	for i, node := range status.Nodes {
		if node.Step != runs.NodeDrain {
			continue
		}
		status.Nodes[i], err = c.readNode(ctx, status.PoolRef, node)
		if err != nil {
			return known, err
		}
	}
	return status, nil
}

// readNode brings a draining node's status up to date from its own workflow.
func (c Client) readNode(ctx context.Context, pool nodepool.PoolRef, status runs.NodeStatus) (runs.NodeStatus, error) {
	node, err := memos.Describe(ctx, c.Temporal, workflows.NodeID(pool, status.Name), "")
	if !node.Open() {
		return status, err
	}
	if err := memos.Read(node, memos.Status, &status); err != nil {
		return status, err
	}
	if why := retryReason(node); why != "" {
		status.Waiting = "waiting for " + why
	}
	return status, nil
}

// List returns the latest run of every upgrade, the newest first.
func (c Client) List(ctx context.Context) ([]Run, error) {
	listed, err := memos.List(ctx, c.Temporal, fmt.Sprintf("WorkflowType = %q", workflows.UpgradeWorkflow))
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, run := range listed {
		if name, ours := strings.CutPrefix(run.GetExecution().GetWorkflowId(), workflows.UpgradeID("")); ours {
			names[name] = true
		}
	}

	var latest []Run
	for name := range names {
		run, err := c.Read(ctx, name, "")
		if err != nil {
			return nil, err
		}
		latest = append(latest, run)
	}
	slices.SortFunc(latest, func(a, b Run) int { return b.Started.Compare(a.Started) })
	return latest, nil
}

// retryReason says why an activity is being retried, which its workflow cannot know.
func retryReason(workflow memos.Workflow) (why string) {
	for _, activity := range workflow.GetPendingActivities() {
		failure := activity.GetLastFailure()
		info := failure.GetApplicationFailureInfo()
		switch {
		case info.GetType() == signin.FailureType:
			return "a new sign-in: " + failure.GetMessage()
		case info != nil && why == "":
			why = "a retry after: " + failure.GetMessage()
		}
	}
	return why
}
