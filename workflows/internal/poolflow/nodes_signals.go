package poolflow

import (
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

func (n *nodes) onReport(ctx workflow.Context, report protocol.NodeReport) {
	node := n.find(report.MachineID)
	if node == nil {
		return
	}
	kind := kindOf(ctx, report)
	// A node that was skipped must not be removed, whatever its drain has come to meanwhile.
	if n.isSkipped(*node) && kind != protocol.NodeForcing {
		return
	}
	switch kind {
	case protocol.NodeDrained:
		n.onDrained(ctx, node, report)
	case protocol.NodeFailed:
		n.news.fail(report.Failure)
	case protocol.NodeForcing:
		n.report.Status.Forced = slices.Concat(n.report.Status.Forced, report.Forced)
	case protocol.NodeTimedOut:
		node.State = nodepool.InFlightAwaitingResume
		n.gate.askAboutDrain(ctx, node.Name(), report.TimedOut)
	case protocol.NodeQuarantined:
		n.onQuarantined(ctx, node, report.Quarantined)
	}
}

// kindOf also knows the reports of released workers, which name no kind.
func kindOf(ctx workflow.Context, report protocol.NodeReport) protocol.ReportKind {
	switch {
	case report.Kind != "":
		return report.Kind
	case report.Failure != "":
		return protocol.NodeFailed
	case report.Forced != nil:
		return protocol.NodeForcing
	case report.TimedOut != "":
		return protocol.NodeTimedOut
	case report.Quarantined != "":
		return protocol.NodeQuarantined
	case flow.Since(ctx, "drained-by-name"):
		// Saying nothing must not destroy a machine. A Node that is drained asks again.
		return ""
	}
	return protocol.NodeDrained
}

func (n *nodes) onDrained(ctx workflow.Context, node *nodepool.InFlightNode, report protocol.NodeReport) {
	// An order may have crossed the report of its timeout.
	if node.State == nodepool.InFlightAwaitingResume && flow.Since(ctx, "drained-after-timeout") {
		node.State = nodepool.InFlightDraining
		n.endPauseForDrains(ctx)
	}
	// A drained Node repeats its report until it has an answer.
	if node.State != nodepool.InFlightDraining {
		return
	}
	node.State = nodepool.InFlightDrained
	node.Forced = report.ByForce
	n.Recovered = n.Recovered || report.Recovered
	n.Unreplaced = drains.MergeUnreplaced(n.Unreplaced, report.Unreplaced)
	n.report.tellNode(ctx, *node, runs.ChangeDrained, "")
	n.report.note(report.Notes...)
	n.news.wake()
}

func (n *nodes) onQuarantined(ctx workflow.Context, node *nodepool.InFlightNode, why string) {
	node.State = nodepool.InFlightQuarantined
	if flow.Since(ctx, flow.StuckNotices) {
		// Its own notice opens the same alert, which then clears as any other drain's.
		n.report.addStuck(runs.Stuck{Node: node.Node, Since: workflow.Now(ctx)})
	}
	status := &n.report.Status
	status.Quarantined = slices.Concat(status.Quarantined, []string{node.Node})
	n.report.tellNode(ctx, *node, runs.ChangeQuarantined, why)
	n.report.note("node " + node.Node + " is quarantined: " + why)
	n.news.wake()

	limit := n.job.Settings.MaxQuarantined.Of(n.Rollout.Size)
	if limit > 0 && len(status.Quarantined) > limit {
		n.news.fail(fmt.Sprintf("more nodes are quarantined than maxQuarantined (%d) allows. %s", limit, describeQuarantine(status.Quarantined)))
	}
}

func (n *nodes) onStuck(ctx workflow.Context, report protocol.StuckReport) {
	stuck := runs.Stuck{Node: report.Node, Since: report.Since}
	switch node := n.named(report.Node); {
	case node == nil || n.isSkipped(*node):
	case report.Why == "":
		n.report.unstick(ctx, stuck, "node "+report.Node+" is drained")
	default:
		n.report.stick(ctx, stuck, report.Why)
	}
	n.report.publish(ctx)
}

func describeQuarantine(nodes []string) string {
	return fmt.Sprintf("%s could not be drained, and stayed cordoned with the label %s: %s. The notes say what holds each; fix that first",
		text.Plural(len(nodes), "node"), clusterstate.QuarantineLabel, strings.Join(nodes, ", "))
}

// resume has the drains that timed out try again.
func (n *nodes) resume(ctx workflow.Context, order protocol.Order) {
	timedOut := n.in(nodepool.InFlightAwaitingResume)
	n.passOn(ctx, timedOut, protocol.SignalResume, order)
	n.setState(timedOut, nodepool.InFlightDraining)
}

func (n *nodes) skipSoaks(ctx workflow.Context, order protocol.Order) {
	n.passOn(ctx, n.in(nodepool.InFlightDraining), protocol.SignalSkipSoak, order)
}

func (n *nodes) passOn(ctx workflow.Context, to []nodepool.InFlightNode, signal string, order any) {
	for _, node := range to {
		n.orders = append(n.orders, workflow.SignalExternalWorkflow(ctx, n.workflowID(node), "", signal, order))
	}
}

func (n *nodes) ordersUnderWay() bool { return len(n.orders) > 0 }

// awaitOrders waits until the Nodes have the orders that were passed on so far.
func (n *nodes) awaitOrders(ctx workflow.Context) {
	sent := n.orders
	n.orders = nil
	flow.AwaitDelivery(ctx, sent)
}
