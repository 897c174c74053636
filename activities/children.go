package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"golang.org/x/sync/errgroup"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// parallelSignals is how many children are signalled at once.
const parallelSignals = 16

// ChildOrder is a person's order, on its way from a workflow to its children.
type ChildOrder struct {
	// Number tells it from the workflow's other orders.
	Number int    `json:"number"`
	Signal string `json:"signal"`
	// By, At and Amendment are the signal's payload.
	By        string          `json:"by,omitempty"`
	At        time.Time       `json:"at"`
	Amendment *spec.Amendment `json:"amendment,omitempty"`
	// LastEvent is where the workflow's history stood. The order is not for a child that was started later.
	LastEvent int `json:"lastEvent"`
}

// SignalChildren gives orders to the calling workflow's running children, and so keeps
// thousands of signals out of its history. Temporal drops those that a retry sends again.
func (a *Activities) SignalChildren(ctx context.Context, orders []ChildOrder) error {
	own := activity.GetInfo(ctx).WorkflowExecution
	parent, err := memos.Describe(ctx, a.config.Temporal, own.ID, own.RunID)
	if err != nil {
		return err
	}
	// A child that has yet to start has no run, and its ID may be another upgrade's.
	children := slices.DeleteFunc(parent.GetPendingChildren(), func(child *workflowpb.PendingChildExecutionInfo) bool {
		return child.GetRunId() == ""
	})
	// The oldest go first: they are the ones that hold permits.
	slices.SortFunc(children, func(a, b *workflowpb.PendingChildExecutionInfo) int {
		return cmp.Compare(a.GetInitiatedId(), b.GetInitiatedId())
	})
	// One child's error does not keep the orders from the others.
	var signals errgroup.Group
	signals.SetLimit(parallelSignals)
	for _, child := range children {
		signals.Go(func() error { return a.signalChild(ctx, child, orders) })
	}
	return signals.Wait()
}

func (a *Activities) signalChild(ctx context.Context, child *workflowpb.PendingChildExecutionInfo, orders []ChildOrder) error {
	info := activity.GetInfo(ctx)
	for _, order := range orders {
		if child.GetInitiatedId() > int64(order.LastEvent) {
			continue
		}
		input, err := converter.GetDefaultDataConverter().ToPayloads(struct {
			By string    `json:"by"`
			At time.Time `json:"at"`
			*spec.Amendment
		}{order.By, order.At, order.Amendment})
		if err != nil {
			return err
		}
		// The client's own SignalWorkflow takes no request ID.
		_, err = a.config.Temporal.WorkflowService().SignalWorkflowExecution(ctx, &workflowservice.SignalWorkflowExecutionRequest{
			Namespace: info.Namespace,
			// No run is named, since the child may have continued as new.
			WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: child.GetWorkflowId()},
			SignalName:        order.Signal,
			Input:             input,
			RequestId:         uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s/%d", info.WorkflowExecution.RunID, order.Number)).String(),
		})
		if _, ended := errors.AsType[*serviceerror.NotFound](err); ended {
			return nil
		}
		if err != nil {
			return fmt.Errorf("send %s to %s: %w", order.Signal, child.GetWorkflowId(), err)
		}
	}
	return nil
}
