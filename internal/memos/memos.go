// Package memos reads what workflows post about themselves. A memo needs no
// worker, and outlives a workflow that was terminated.
package memos

import (
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
)

// The memos' keys.
const (
	// Status is every workflow's status.
	Status = "status"
	// Claim is a Pool's request for a permit.
	Claim = "claim"
	// Record is a Node's account of itself.
	Record = "record"
	// Before is what a Pool found as it began, and After the old nodes that it left.
	Before = "before"
	After  = "after"
	// Answers are a FederatedHPA's to its latest requests.
	Answers = "answers"
)

// Workflow is one run of a workflow. The zero value is one that does not exist.
type Workflow struct {
	*workflowservice.DescribeWorkflowExecutionResponse
}

// Describe reads a run, or the latest if runID is empty.
func Describe(ctx context.Context, temporal client.Client, workflowID, runID string) (Workflow, error) {
	response, err := temporal.DescribeWorkflowExecution(ctx, workflowID, runID)
	if _, unknown := errors.AsType[*serviceerror.NotFound](err); unknown {
		return Workflow{}, nil
	}
	return Workflow{response}, err
}

// Exists reports whether Temporal knows the workflow.
func (w Workflow) Exists() bool { return w.DescribeWorkflowExecutionResponse != nil }

// Open reports whether the workflow has yet to end.
func (w Workflow) Open() bool {
	switch w.GetWorkflowExecutionInfo().GetStatus() {
	case enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, enumspb.WORKFLOW_EXECUTION_STATUS_PAUSED:
		return true
	}
	return false
}

// Read replaces *value with a memo, if the workflow has it.
func Read[T any](w Workflow, key string, value *T) error {
	info := w.GetWorkflowExecutionInfo()
	payload := info.GetMemo().GetFields()[key]
	if payload == nil {
		return nil
	}
	var decoded T
	if err := converter.GetDefaultDataConverter().FromPayload(payload, &decoded); err != nil {
		return fmt.Errorf("read the %s of %s: %w", key, info.GetExecution().GetWorkflowId(), err)
	}
	*value = decoded
	return nil
}

// List returns the runs that match a query. Temporal's lists lag, so they give
// only candidates to describe.
func List(ctx context.Context, temporal client.Client, query string) ([]*workflowpb.WorkflowExecutionInfo, error) {
	var runs []*workflowpb.WorkflowExecutionInfo
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: query}
	for more := true; more; more = len(request.NextPageToken) > 0 {
		page, err := temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list workflows: %w", err)
		}
		runs, request.NextPageToken = append(runs, page.GetExecutions()...), page.GetNextPageToken()
	}
	return runs, nil
}
