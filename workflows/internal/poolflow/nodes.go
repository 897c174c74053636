package poolflow

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// NodesState is what nodes carries.
type NodesState struct {
	// Rollout is the one under way. Its slots are the nodes in flight; the window has the rest of it.
	Rollout *rollout.Rollout `json:"shift,omitempty"`
	// Recovered is set once moved pods have come up.
	Recovered bool `json:"recovered,omitempty"`
	// RemovalFailed is set if old machines may have gone that were not counted.
	RemovalFailed bool `json:"removalFailed,omitempty"`
	// Unreplaced are the custom controllers that a drain has waited for in vain.
	Unreplaced []drains.OwnerKey `json:"unreplaced,omitempty"`
}

// nodes keeps track of the old nodes in flight, each of which has a Node workflow.
type nodes struct {
	*NodesState
	ref    nodepool.PoolRef
	job    *Job
	report *report
	news   *news
	writer *cloudWriter
	gate   *gate
	// orders are those passed on to Nodes, and the answers to the Upgrade, which may not have arrived yet.
	orders []workflow.Future
}

func (n *nodes) openRollout(next *rollout.Rollout) { n.Rollout = next }

func (n *nodes) closeRollout() { n.Rollout = nil }

// in returns the nodes in flight that are in one of these states.
func (n *nodes) in(states ...nodepool.InFlightState) []nodepool.InFlightNode {
	if n.Rollout == nil {
		return nil
	}
	return lists.Filter(n.Rollout.Slots, func(node nodepool.InFlightNode) bool { return slices.Contains(states, node.State) })
}

// undrained are the nodes that have yet to report their drain.
func (n *nodes) undrained() []nodepool.InFlightNode {
	return n.in(nodepool.InFlightDraining, nodepool.InFlightAwaitingResume)
}

// find returns nil for a machine that is not in flight.
func (n *nodes) find(machineID string) *nodepool.InFlightNode {
	return n.first(func(node nodepool.InFlightNode) bool { return node.MachineID == machineID })
}

// named is find by the Node's name.
func (n *nodes) named(name string) *nodepool.InFlightNode {
	return n.first(func(node nodepool.InFlightNode) bool { return node.Node == name })
}

func (n *nodes) first(matches func(nodepool.InFlightNode) bool) *nodepool.InFlightNode {
	if n.Rollout == nil {
		return nil
	}
	i := slices.IndexFunc(n.Rollout.Slots, matches)
	if i < 0 {
		return nil
	}
	return &n.Rollout.Slots[i]
}

func (n *nodes) add(nodes ...nodepool.InFlightNode) {
	n.Rollout.Slots = append(n.Rollout.Slots, nodes...)
}

func (n *nodes) setState(nodes []nodepool.InFlightNode, state nodepool.InFlightState) {
	for _, node := range nodes {
		n.find(node.MachineID).State = state
	}
}

func (n *nodes) forget(machineIDs []string) {
	gone := func(node nodepool.InFlightNode) bool { return slices.Contains(machineIDs, node.MachineID) }
	n.Rollout.Slots = slices.DeleteFunc(n.Rollout.Slots, gone)
}

// statuses are brief: while a node drains or soaks, its own workflow has the details.
func (n *nodes) statuses() []runs.NodeStatus {
	var statuses []runs.NodeStatus
	for _, node := range n.in(nodepool.InFlightDraining, nodepool.InFlightAwaitingResume, nodepool.InFlightDrained, nodepool.InFlightRemoved) {
		status := runs.NodeStatus{Name: node.Name(), Step: runs.NodeDrain}
		if node.State == nodepool.InFlightDrained || node.State == nodepool.InFlightRemoved {
			status.Step = runs.NodeReimage
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// goTogether reports whether the cloud deletes the rollout's machines only all at once.
func (n *nodes) goTogether() bool { return n.Rollout.GivesUp != "" }

// removeDrained removes a batch of machines, and tells each Node how it went.
func (n *nodes) removeDrained(ctx workflow.Context, drained []nodepool.InFlightNode) error {
	batch, err := n.writer.remove(ctx, drained, n.goTogether())
	if err != nil {
		n.RemovalFailed = true
		return err
	}
	ctx = flow.Uncancelled(ctx)
	var answers []workflow.Future
	for _, node := range batch {
		n.find(node.MachineID).State = node.State
		answer := protocol.Removal{Removed: node.State == nodepool.InFlightRemoved}
		if answer.Removed {
			n.report.tellNode(ctx, node, runs.ChangeRemoved, "")
		}
		answers = append(answers, workflow.SignalExternalWorkflow(ctx, n.workflowID(node), "", protocol.SignalRemoval, answer))
	}
	flow.AwaitDelivery(ctx, answers)
	return nil
}

// stop ends every drain and write, and returns once none can ask for anything more.
// Only the nodes whose machines were removed stay in flight.
func (n *nodes) stop(ctx workflow.Context) error {
	n.writer.abandon()
	drainsErr := n.endWorkflows(ctx, n.in(nodepool.InFlightDraining, nodepool.InFlightAwaitingResume, nodepool.InFlightDrained))
	writeErr := n.writer.awaitIdle(ctx)
	if n.Rollout != nil {
		n.Rollout.Slots = n.in(nodepool.InFlightRemoved)
	}
	return joinFailures(drainsErr, writeErr)
}

func names(nodes []nodepool.InFlightNode) []string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name())
	}
	return names
}

func listNames(nodes []nodepool.InFlightNode) string { return text.JoinNames(names(nodes)) }
