package poolflow

import (
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// What a person's orders about one node do. Each returns why it did nothing, if it did not.

const tooLate = "it is drained, and its machine is being removed"

func (p *pool) onNodeOrder(ctx workflow.Context, order protocol.RoutedOrder) {
	answer := protocol.Answer{Number: order.Number, Refused: p.obey(ctx, order)}
	if answer.Refused == "" {
		p.nodes.endPauseForDrains(ctx)
	}
	p.news.wake()
	p.report.publish(ctx)
	upgrade := protocol.UpgradeID(p.report.Status.Upgrade)
	p.nodes.orders = append(p.nodes.orders, workflow.SignalExternalWorkflow(flow.Uncancelled(ctx), upgrade, "", protocol.SignalAnswer, answer))
}

func (p *pool) obey(ctx workflow.Context, order protocol.RoutedOrder) string {
	switch {
	case p.job.Settings.Strategy == spec.Native:
		return "the cloud's own roll drains this pool, and takes no order about one node"
	case ctx.Err() != nil || p.news.failure() != nil || p.report.Status.Step == runs.StepRestoring:
		return "its pool has stopped; once that is restored, the same command carries on"
	case p.nodes.Rollout == nil:
		return "its pool is exchanging no nodes just now: it is " + runs.Doing(p.report.shown())
	}
	if p.edits.Edited && order.Signal == protocol.SignalSkipNode {
		return "its pool is paused because somebody else has changed it; resume that first"
	}
	switch order.Signal {
	case protocol.SignalSkipNode:
		return p.nodes.skip(ctx, order.NodeOrder)
	case protocol.SignalRetryNode:
		return p.nodes.retry(ctx, order.NodeOrder)
	case protocol.SignalForceNode:
		return p.nodes.force(ctx, order.NodeOrder)
	}
	return "this worker does not know the order; run one version of poolroll on every worker"
}

func (n *nodes) skip(ctx workflow.Context, order protocol.NodeOrder) string {
	status := &n.report.Status
	switch node := n.named(order.Node); {
	case slices.Contains(status.SkippedNodes, order.Node):
		return "it is skipped already"
	case n.goTogether():
		return "a blue-green upgrade deletes its old machines all together, so none can stay; cancel it to keep this one"
	case node != nil && (node.State == nodepool.InFlightDrained || node.State == nodepool.InFlightRemoved):
		return tooLate
	}
	status.SkippedNodes = slices.Concat(status.SkippedNodes, []string{order.Node})
	status.Quarantined = without(status.Quarantined, order.Node)
	n.report.unstick(ctx, runs.Stuck{Node: order.Node}, "node "+order.Node+" was skipped by "+protocol.Sender(order.Order))
	return ""
}

func (n *nodes) retry(ctx workflow.Context, order protocol.NodeOrder) string {
	status := &n.report.Status
	node := n.named(order.Node)
	wasSkipped := slices.Contains(status.SkippedNodes, order.Node)
	switch {
	case node != nil && wasSkipped:
		return "its drain is still being stopped; try again in a moment"
	case wasSkipped:
		status.SkippedNodes = without(status.SkippedNodes, order.Node)
	case node == nil:
		return "its turn has not come"
	case node.State == nodepool.InFlightQuarantined:
		// It gets its turn again, as a node that serves nothing.
		status.Quarantined = without(status.Quarantined, order.Node)
		n.report.unstick(ctx, runs.Stuck{Node: order.Node}, "")
		n.forget([]string{node.MachineID})
	default:
		return n.orderDrain(ctx, node, protocol.SignalRetryNode, order)
	}
	return ""
}

func (n *nodes) force(ctx workflow.Context, order protocol.NodeOrder) string {
	node := n.named(order.Node)
	switch {
	case slices.Contains(n.report.Status.SkippedNodes, order.Node), node != nil && node.State == nodepool.InFlightQuarantined:
		return "its drain was given up; retry it first"
	case node == nil:
		return "its turn has not come"
	}
	return n.orderDrain(ctx, node, protocol.SignalForceNode, order)
}

func (n *nodes) orderDrain(ctx workflow.Context, node *nodepool.InFlightNode, signal string, order protocol.NodeOrder) string {
	if node.State != nodepool.InFlightDraining && node.State != nodepool.InFlightAwaitingResume {
		return tooLate
	}
	node.State = nodepool.InFlightDraining
	n.passOn(ctx, []nodepool.InFlightNode{*node}, signal, order.Order)
	return ""
}

func (n *nodes) isSkipped(node nodepool.InFlightNode) bool {
	return slices.Contains(n.report.Status.SkippedNodes, node.Node)
}

// endPauseForDrains lets the pool go on, once no drain that has timed out still waits for a person.
func (n *nodes) endPauseForDrains(ctx workflow.Context) {
	switch timedOut := names(slices.DeleteFunc(n.in(nodepool.InFlightAwaitingResume), n.isSkipped)); {
	case len(timedOut) == 0:
		n.gate.drainsGoOn()
	case n.gate.BeforeTimeouts != nil && !slices.Contains(timedOut, n.gate.TimedOutNode):
		n.gate.askAboutDrain(ctx, timedOut[0], "the drain of node "+timedOut[0]+" has timed out too")
	}
}

// releaseSkipped stops the drains of the nodes that were skipped in flight, and gives their places to others.
func (n *nodes) releaseSkipped(ctx workflow.Context) error {
	skipped := lists.Filter(n.Rollout.Slots, n.isSkipped)
	if len(skipped) == 0 {
		return nil
	}
	if err := n.endWorkflows(ctx, skipped); err != nil {
		return err
	}
	for _, node := range skipped {
		if err := workflow.ExecuteActivity(flow.Step(ctx, "Reopen "+node.Node), acts.Reopen, n.ref, node).Get(ctx, nil); err != nil {
			return err
		}
		n.forget([]string{node.MachineID})
	}
	return nil
}

// errSkippedNodes ends a pool that has done all that it was left to do.
var errSkippedNodes = errors.New("skipped on an order")

func (n *nodes) skippedError() error {
	skipped := n.report.Status.SkippedNodes
	if len(skipped) == 0 {
		return nil
	}
	return fmt.Errorf("the pool is not finished, with %s %w: %s", text.Plural(len(skipped), "node"), errSkippedNodes, text.JoinNames(skipped))
}

// without returns a new list, since the memo holds the old one.
func without(names []string, name string) []string {
	return lists.Filter(names, func(other string) bool { return other != name })
}
