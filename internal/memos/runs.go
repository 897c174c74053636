package memos

import (
	"context"
	"fmt"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// The types of the workflows that activities look for.
const (
	UpgradeWorkflow = "Upgrade"
	PoolWorkflow    = "Pool"
	// ControlPlaneWorkflow has a Pool's input, signals, memos and result.
	ControlPlaneWorkflow = "ControlPlane"
)

// Runs returns the runs that match a query, the oldest first. One that has continued as new is left to its successor.
func Runs(ctx context.Context, temporal client.Client, query string) ([]Workflow, error) {
	listed, err := List(ctx, temporal, query)
	if err != nil {
		return nil, err
	}
	var found []Workflow
	for _, info := range listed {
		run := Workflow{&workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: info}}
		if info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
			// The list may be behind.
			run, err = Describe(ctx, temporal, info.GetExecution().GetWorkflowId(), run.RunID())
			if err != nil {
				return nil, err
			}
		}
		if run.Exists() && run.GetWorkflowExecutionInfo().GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
			found = append(found, run)
		}
	}
	slices.SortFunc(found, func(a, b Workflow) int {
		return a.GetWorkflowExecutionInfo().GetStartTime().AsTime().Compare(b.GetWorkflowExecutionInfo().GetStartTime().AsTime())
	})
	return found, nil
}

// RunID is Temporal's ID of the run.
func (w Workflow) RunID() string { return w.GetWorkflowExecutionInfo().GetExecution().GetRunId() }

// OfID is the query for every run of one workflow.
func OfID(workflowID string) string { return fmt.Sprintf("WorkflowId = %q", workflowID) }

// OfUpgrade is the query for an upgrade's Pools, or its Nodes.
func OfUpgrade(workflowType, name string) string {
	return fmt.Sprintf("WorkflowType = %q AND PoolrollUpgrade = %q", workflowType, name)
}

// Statuses returns those of some Upgrades, without their pools' notes and messages. It is zero for one that has published none.
func Statuses(upgrades []Workflow) ([]runs.Status, error) {
	statuses := make([]runs.Status, len(upgrades))
	for i, upgrade := range upgrades {
		if _, err := ReadUpgrade(upgrade, &statuses[i]); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// Found is a Pool's memo Before or After. It is apart from the status, which an Upgrade holds for thousands of pools.
type Found struct {
	PoolID string `json:"id"`
	// Nodes are those that are not at the target.
	Nodes  []string         `json:"nodes"`
	Census *recovery.Census `json:"census,omitempty"`
}

// Packed is the form in which it is stored.
func (f Found) Packed() packed.Either[Found] {
	const fewNames = 100
	return packed.Either[Found]{Value: f, Pack: len(f.Nodes) > fewNames}
}

// ReadFound returns the zero value if the Pool has no such memo.
func ReadFound(pool Workflow, key string) (Found, error) {
	var found packed.Either[Found]
	err := Read(pool, key, &found)
	return found.Value, err
}
