package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows"
)

// Report gives the account of the last run of a history, with no worker running.
func (c Client) Report(ctx context.Context, history []Run) (runs.Report, error) {
	run, earlier := history[len(history)-1], history[:len(history)-1]
	input, err := c.Input(ctx, run)
	if err != nil {
		return runs.Report{}, err
	}
	nodes, err := c.nodeRecords(ctx, run)
	if err != nil {
		return runs.Report{}, err
	}
	rosters, err := c.rosters(ctx, run)
	if err != nil {
		return runs.Report{}, err
	}
	report := runs.NewReport(run.Status, input.Upgrade, input.Options, nodes, time.Now())
	report.OldNodes = runs.OldNodesOf(run.Status, rosters, nodes)
	report.Notes = slices.Concat(report.Notes, runs.UnlistedNodes(run.Status, rosters))
	report.EarlierRuns = runs.TowardSameTarget(run.Status, statusesOf(earlier))
	if report.File.Digest == "" {
		report.File.Digest, err = digestOf(input.Upgrade)
	}
	return report, err
}

// startedDuring returns a run's Pools, or its Nodes.
func (c Client) startedDuring(ctx context.Context, run Run, workflowType string) ([]memos.Workflow, error) {
	query := memos.OfUpgrade(workflowType, run.Name) + fmt.Sprintf(" AND StartTime >= %q", run.Started.UTC().Format(time.RFC3339Nano))
	if !run.Ended.IsZero() {
		query += fmt.Sprintf(" AND StartTime <= %q", run.Ended.UTC().Format(time.RFC3339Nano))
	}
	return memos.Runs(ctx, c.Temporal, query)
}

func (c Client) nodeRecords(ctx context.Context, run Run) (records []runs.NodeRecord, _ error) {
	nodes, err := c.startedDuring(ctx, run, workflows.NodeWorkflow)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		var record runs.NodeRecord
		if err := memos.Read(node, memos.Record, &record); err != nil {
			return nil, err
		}
		// In every release, a Node ends well only on word that its machine was removed.
		record.Removed = node.GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED
		if len(record.Spans) > 0 {
			records = append(records, record)
		}
	}
	return records, nil
}

// rosters are by the pools' IDs.
func (c Client) rosters(ctx context.Context, run Run) (map[string]runs.Roster, error) {
	pools, err := c.startedDuring(ctx, run, workflows.PoolWorkflow)
	if err != nil {
		return nil, err
	}
	rosters := map[string]runs.Roster{}
	for _, pool := range pools {
		before, err := memos.ReadFound(pool, memos.Before)
		if err != nil {
			return nil, err
		}
		after, err := memos.ReadFound(pool, memos.After)
		if err != nil {
			return nil, err
		}
		// A pool is rolled more than once if its control plane goes far.
		rosters[before.PoolID] = runs.Roster{Before: slices.Concat(rosters[before.PoolID].Before, before.Nodes), After: after.Nodes, Ended: after.PoolID != ""}
	}
	return rosters, nil
}
