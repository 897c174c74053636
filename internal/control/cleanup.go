package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows"
)

// cleanupPools is how many pools one Cleanup takes. It starts them all in one workflow task,
// and its result has all their notes.
const cleanupPools = 100

// Cleanup restores pools from their tags and marks, and waits until that has ended.
// More than one Cleanup can take are shared among several, which run side by side.
func (c Client) Cleanup(ctx context.Context, input workflows.CleanupInput) ([]runs.PoolStatus, error) {
	var all []runs.PoolStatus
	// A Cleanup of the same name may be running for other pools. It is then joined, and another follows.
	for len(input.Pools) > 0 {
		statuses, err := c.cleanUpOrJoin(ctx, input)
		if err != nil {
			return nil, err
		}
		if len(statuses) == 0 {
			return nil, errors.New("the clean-up ended without a word on any pool")
		}
		ended := map[string]bool{}
		for _, status := range statuses {
			ended[status.ID()] = true
		}
		all = append(all, statuses...)
		input.Pools = lists.Filter(input.Pools, func(pool nodepool.PoolRef) bool { return !ended[pool.ID()] })
	}
	return all, nil
}

func (c Client) cleanUpOrJoin(ctx context.Context, input workflows.CleanupInput) ([]runs.PoolStatus, error) {
	if err := c.awaitLaterShares(ctx, input.Name); err != nil {
		return nil, err
	}
	var cleanups []client.WorkflowRun
	for pools := range slices.Chunk(input.Pools, cleanupPools) {
		id := shareID(input.Name, len(cleanups)+1)
		cleanup, err := c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: id, TaskQueue: workflows.TaskQueue, StaticSummary: "Restore " + text.Plural(len(pools), "pool"),
		}, workflows.CleanupWorkflow, workflows.CleanupInput{Name: input.Name, Pools: pools})
		if err != nil {
			return nil, err
		}
		cleanups = append(cleanups, cleanup)
	}
	var all []runs.PoolStatus
	for _, cleanup := range cleanups {
		var statuses []runs.PoolStatus
		if err := cleanup.Get(ctx, &statuses); err != nil {
			return nil, err
		}
		all = append(all, statuses...)
	}
	return all, nil
}

// shareID is the ID of a cleanup's nth Cleanup.
func shareID(name string, n int) string {
	if n == 1 {
		return workflows.CleanupID(name)
	}
	return fmt.Sprintf("%s/%d", workflows.CleanupID(name), n)
}

// awaitLaterShares waits for the further Cleanups of a command that was interrupted. The pools
// that are left are shared out anew, and a Cleanup fails for a pool that another still has.
func (c Client) awaitLaterShares(ctx context.Context, name string) error {
	for n := 2; ; n++ {
		err := c.Temporal.GetWorkflow(ctx, shareID(name, n), "").Get(ctx, nil)
		if _, none := errors.AsType[*serviceerror.NotFound](err); none {
			return nil
		}
		// How it ended does not matter, since its pools are looked at again.
		if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); err != nil && !ended {
			return err
		}
	}
}
