package poolflow

import (
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/nodeflow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// start puts nodes in flight. Their workflows are abandoned children, so that
// they outlive a continue-as-new, and answer by signal.
func (n *nodes) start(ctx workflow.Context, next []nodepool.InFlightNode) error {
	if ctx.Err() != nil || n.news.failure() != nil {
		return ctx.Err()
	}
	ctx = flow.Uncancelled(ctx)
	// The order may have come since the reading.
	next = slices.DeleteFunc(next, n.isSkipped)
	n.add(next...)
	for _, node := range next {
		n.report.tellNode(ctx, node, runs.ChangeStarted, "")
	}
	taken, err := n.startWorkflows(ctx, next)
	if err != nil || len(taken) == 0 {
		return err
	}

	// A terminated Pool left these running, with its own settings.
	if err := n.endWorkflows(ctx, taken); err != nil {
		return err
	}
	n.setState(taken, nodepool.InFlightDraining)
	taken, err = n.startWorkflows(ctx, taken)
	if err != nil || len(taken) == 0 {
		return err
	}
	return fmt.Errorf("something else keeps starting workflows for %s", listNames(taken))
}

// startWorkflows returns the nodes that had one running already.
func (n *nodes) startWorkflows(ctx workflow.Context, next []nodepool.InFlightNode) (taken []nodepool.InFlightNode, err error) {
	var starts []workflow.Future
	for _, node := range next {
		starts = append(starts, n.startWorkflow(ctx, node).GetChildWorkflowExecution())
	}
	for i, start := range starts {
		err := start.Get(ctx, nil)
		switch {
		case temporal.IsWorkflowExecutionAlreadyStartedError(err):
			taken = append(taken, next[i])
		case err != nil:
			return nil, err
		}
	}
	return taken, nil
}

func (n *nodes) startWorkflow(ctx workflow.Context, node nodepool.InFlightNode) workflow.ChildWorkflowFuture {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            n.workflowID(node),
		ParentClosePolicy:     enumspb.PARENT_CLOSE_POLICY_ABANDON,
		TypedSearchAttributes: flow.PoolAttributes(n.report.Status.Upgrade, n.ref),
		StaticSummary:         "Cordon, drain, soak and reimage " + flow.AsName(node.Node),
	})
	drain := drains.Drain{
		Slot:       node,
		Rules:      drains.NewRules(n.job.Settings, n.job.Policy),
		RollBegan:  n.report.Status.Started,
		Shortfalls: n.Rollout.Shortfalls,
		Crowded:    n.Rollout.Crowded,
		Suspects:   n.Rollout.Suspects,
		Unreplaced: n.Unreplaced,
		Window: drains.Window{
			Size: n.Rollout.Size, Surge: n.Rollout.Surge, Spread: n.Rollout.Spread, Levels: n.report.Status.SelfManaged,
			MayGrow: n.Rollout.MayGrow, OthersMayGrow: n.Rollout.OthersMayGrow,
		},
	}
	return workflow.ExecuteChildWorkflow(ctx, protocol.NodeWorkflow, nodeflow.State{Pool: n.ref, Settings: n.job.Settings, Drain: drain})
}

// checkWorkflows fails the roll if a Node ended without a word.
func (n *nodes) checkWorkflows(ctx workflow.Context) error {
	closed, err := n.findClosed(ctx, n.undrained())
	// A node may have reported while we asked.
	for _, node := range n.undrained() {
		if slices.Contains(closed, n.workflowID(node)) {
			n.news.fail("the workflow of node " + node.Node + " was stopped from outside")
		}
	}
	return err
}

// endWorkflows cancels the nodes' workflows, and waits until they have closed.
func (n *nodes) endWorkflows(ctx workflow.Context, running []nodepool.InFlightNode) error {
	var cancels []workflow.Future
	for _, node := range running {
		cancels = append(cancels, workflow.RequestCancelExternalWorkflow(ctx, n.workflowID(node), ""))
	}
	flow.AwaitDelivery(ctx, cancels)
	for began := workflow.Now(ctx); ; {
		if closed, err := n.findClosed(ctx, running); err != nil || len(closed) == len(running) {
			return err
		}
		poll := min(backoff(ctx, began), 2*time.Second)
		if err := n.report.sleep(ctx, poll, "the drains of "+listNames(running)+" to stop"); err != nil {
			return err
		}
	}
}

// findClosed returns the IDs of those of the nodes' workflows that have ended.
func (n *nodes) findClosed(ctx workflow.Context, among []nodepool.InFlightNode) ([]string, error) {
	if len(among) == 0 {
		return nil, nil
	}
	var ids, closed []string
	for _, node := range among {
		ids = append(ids, n.workflowID(node))
	}
	err := workflow.ExecuteActivity(flow.Step(ctx, "See which nodes' workflows have ended"), acts.FindClosed, ids).Get(ctx, &closed)
	return closed, err
}

func (n *nodes) workflowID(node nodepool.InFlightNode) string {
	return protocol.NodeID(n.ref, node.Node)
}
