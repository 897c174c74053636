package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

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
	return c.read(ctx, name, upgrade)
}

func (c Client) read(ctx context.Context, name string, upgrade memos.Workflow) (Run, error) {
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
	if c.Brief {
		abridged = nil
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
		run.StartedBy = input.Options.By
		run.Reason = input.Options.Reason
	}
	run.StartedBy = cmp.Or(run.StartedBy, run.Cause)
	run.Busy = upgrade.GetPendingWorkflowTask() != nil
	if why := retryReason(upgrade); why != "" {
		run.Waiting, run.Wait.Until = why, time.Time{}
	}
	run.overdue = overdue(upgrade)
	run.Terminated = !upgrade.Open() && !run.Phase.Ended()
	if run.Terminated {
		run.Phase = runs.PhaseFailed
		run.Waiting = ""
		run.Wait = runs.Wait{}
		run.Stuck = nil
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
		if run.Terminated && !ours {
			// A clean-up or another upgrade has had the pool since. It may have been changed, so a rollback must know of it.
			run.Pools[i].Phase, run.Pools[i].Started = runs.PhaseFailed, run.Started
			if err := c.recallPool(ctx, run, &run.Pools[i]); err != nil {
				return Run{}, err
			}
			continue
		}
		run.Pools[i], err = c.readPool(ctx, pool, known)
		if err != nil {
			return Run{}, err
		}
		run.overdue = run.overdue || ours && overdue(pool)
		run.Restoring = run.Restoring || run.Terminated && pool.Open()
		run.Busy = run.Busy || pool.GetPendingWorkflowTask() != nil
	}
	run.AwaitsPerson, err = c.personAwaited(ctx, run)
	return run, err
}

// personAwaited also knows of a sign-in that has lapsed, and of pools that queue behind a pause of the whole fleet.
func (c Client) personAwaited(ctx context.Context, run Run) (string, error) {
	if what := runs.PersonAwaited(run.Status); what != "" || run.Phase.Ended() {
		return what, nil
	}
	for _, pool := range run.Pools {
		if strings.HasPrefix(pool.Waiting, newSignIn) {
			return pool.String() + ": " + pool.Waiting, nil
		}
	}
	if !slices.ContainsFunc(run.Pools, func(pool runs.PoolStatus) bool { return pool.Step == runs.StepQueueing && !pool.OutsideWindow }) {
		return "", nil
	}
	fleet, err := c.Permits(ctx)
	if err != nil || fleet.HaltedBy == "" {
		return "", err
	}
	return runs.FleetResume(fleet.HaltedBy), nil
}

// recallPool adds what a stopped run had done to a pool, from that run's own Pool.
func (c Client) recallPool(ctx context.Context, run Run, status *runs.PoolStatus) error {
	pools, err := memos.Runs(ctx, c.Temporal, memos.OfID(workflows.PoolID(status.PoolRef)))
	i := slices.IndexFunc(pools, func(pool memos.Workflow) bool {
		return pool.GetWorkflowExecutionInfo().GetParentExecution().GetRunId() == run.ID
	})
	if err != nil || i < 0 {
		return err
	}
	var last runs.PoolStatus
	err = memos.Read(pools[i], memos.Status, &last)
	// How it was left is no longer true.
	last.Message = status.Message
	*status = status.WithDetailsOf(last)
	status.Done, status.SkippedNodes = last.Done, last.SkippedNodes
	return err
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
		status.Wait, status.Stuck = runs.Wait{}, nil
		return status, nil
	}
	if why := retryReason(pool); why != "" {
		status.Waiting, status.Wait.Until = why, time.Time{}
	}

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
		status.Waiting, status.Wait.Until = "waiting for "+why, time.Time{}
	}
	return status, nil
}

// List returns the latest run of every upgrade, the newest first.
func (c Client) List(ctx context.Context) ([]Run, error) {
	names, err := c.upgradeNames(ctx)
	if err != nil {
		return nil, err
	}
	var latest []Run
	for _, name := range names {
		run, err := c.Read(ctx, name, "")
		if err != nil {
			return nil, err
		}
		latest = append(latest, run)
	}
	slices.SortFunc(latest, func(a, b Run) int { return b.Started.Compare(a.Started) })
	return latest, nil
}

func (c Client) upgradeNames(ctx context.Context) ([]string, error) {
	return c.listNames(ctx, fmt.Sprintf("WorkflowType = %q", workflows.UpgradeWorkflow), workflows.UpgradeID(""))
}

// listNames lists the workflows that match a query by what follows a prefix in their IDs.
func (c Client) listNames(ctx context.Context, query, prefix string) (names []string, _ error) {
	listed, err := memos.List(ctx, c.Temporal, query)
	for _, run := range listed {
		if name, ours := strings.CutPrefix(run.GetExecution().GetWorkflowId(), prefix); ours {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

const newSignIn = "a new sign-in: "

// retryReason says why an activity is being retried, which its workflow cannot know.
func retryReason(workflow memos.Workflow) (why string) {
	for _, activity := range workflow.GetPendingActivities() {
		failure := activity.GetLastFailure()
		info := failure.GetApplicationFailureInfo()
		switch {
		case info.GetType() == signin.FailureType:
			return newSignIn + failure.GetMessage()
		case info != nil && why == "":
			why = "a retry after: " + failure.GetMessage()
		}
	}
	return why
}
