package nodeflow

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// acts only names the activities' methods.
var acts *activities.Activities

// State is a Node's input, and all that it carries when it continues as new.
type State struct {
	Pool     nodepool.PoolRef `json:"pool"`
	Settings spec.Settings    `json:"settings"`
	Drain    drains.Drain     `json:"drain"`
	// Deadline is when the drain in progress times out.
	Deadline time.Time `json:"deadline,omitzero"`
	Cordoned time.Time `json:"cordoned,omitzero"`
	// AwaitingResume is set while a drain that timed out waits for a person.
	AwaitingResume bool     `json:"held,omitempty"`
	Forced         []string `json:"forced,omitempty"`
	// ForceOrdered is set from a person's order until the drain goes by force, or has ended.
	ForceOrdered bool `json:"forceOrdered,omitempty"`
	// Holds are those of the latest pass.
	Holds []clusterstate.DrainBlocker `json:"holds,omitempty"`
	StuckState
	// Soaked is set from the end of the soak.
	Soaked bool `json:"soaked,omitempty"`
	// Answer is the Pool's, from when it comes until it is acted on.
	Answer   *protocol.Removal `json:"answer,omitempty"`
	Notes    []string          `json:"notes,omitempty"`
	Timeline runs.Timeline     `json:"timeline,omitempty"`
}

type node struct {
	State
	name     string
	inbox    flow.Inbox
	skipSoak flow.Wakeup
	memo     flow.StatusMemo[runs.NodeStatus]
}

func newNode(ctx workflow.Context, state State) (*node, error) {
	n := &node{State: state, name: state.Drain.Slot.Node, inbox: flow.NewInbox(ctx), skipSoak: flow.NewWakeup(ctx)}
	flow.On(ctx, n.inbox, protocol.SignalRemoval, func(answer protocol.Removal) { n.Answer = &answer })
	flow.On(ctx, n.inbox, protocol.SignalResume, func(protocol.Order) { n.AwaitingResume = false })
	flow.On(ctx, n.inbox, protocol.SignalSkipSoak, func(protocol.Order) { n.skipSoak.Send() })
	flow.On(ctx, n.inbox, protocol.SignalRetryNode, func(protocol.Order) { n.onRetry(ctx) })
	flow.On(ctx, n.inbox, protocol.SignalForceNode, func(protocol.Order) { n.onForce() })
	flow.On(ctx, n.inbox, protocol.SignalSet, func(order protocol.SetOrder) { n.onSet(order.Amendment) })
	n.inbox.Open(ctx)
	if err := workflow.SetQueryHandler(ctx, activities.HoldsQuery, func() ([]clusterstate.DrainBlocker, error) { return n.Holds, nil }); err != nil {
		return nil, err
	}
	err := workflow.SetQueryHandler(ctx, protocol.StatusQuery, func() (runs.NodeStatus, error) { return n.memo.Published(), nil })
	return n, err
}

// onRetry gives the drain its whole timeout again.
func (n *node) onRetry(ctx workflow.Context) {
	n.AwaitingResume = false
	if !n.Deadline.IsZero() {
		n.Deadline = workflow.Now(ctx).Add(n.Settings.DrainTimeout.Std())
	}
}

func (n *node) onForce() {
	n.AwaitingResume = false
	n.ForceOrdered = len(n.Holds) > 0
}

// onSet keeps the time that the drain has spent. A soak that has begun keeps its end.
func (n *node) onSet(amendment spec.Amendment) {
	before := n.Settings.DrainTimeout
	n.Settings = amendment.Apply(n.Settings, n.Pool.Location.Cloud())
	if !n.Deadline.IsZero() {
		n.Deadline = n.Deadline.Add((n.Settings.DrainTimeout - before).Std())
	}
}

// report goes by ID, since the Pool may have continued as new.
func (n *node) report(ctx workflow.Context, report protocol.NodeReport) error {
	report.MachineID = n.Drain.Slot.MachineID
	return workflow.SignalExternalWorkflow(ctx, protocol.PoolID(n.Pool), "", protocol.SignalNodeReport, report).Get(ctx, nil)
}

func (n *node) publish(ctx workflow.Context, step runs.NodeStep, waiting string, wait runs.Wait) {
	if step != n.memo.Published().Step {
		n.record(ctx)
	}
	status := runs.NodeStatus{Name: n.name, Step: step, Waiting: waiting, Wait: n.memo.Published().Wait}
	// The times go along with other changes, since a replay expects the same writes.
	if n.memo.Differs(status) || flow.Drifted(ctx, status.Wait, wait) {
		status.Wait = wait
	}
	n.memo.Publish(ctx, status, flow.AsText("Step: "+string(step), flow.WaitingLine(waiting)))
}

func (n *node) enter(ctx workflow.Context, step runs.NodeStep) {
	n.Timeline = n.Timeline.Enter(step, workflow.Now(ctx))
}

func (n *node) stepBegan() time.Time { return n.Timeline[len(n.Timeline)-1].From }

// record publishes what the upgrade's report shows of the node.
func (n *node) record(ctx workflow.Context) {
	const waitsShown = 20
	record := runs.NodeRecord{
		Cluster: n.Pool.Cluster,
		Pool:    n.Pool.Name,
		Node:    n.name,
		Spans:   n.Timeline,
		Forced:  len(n.Forced) > 0,
		Costs:   drains.LongestWaits(n.Drain.Meter.Costs, waitsShown),
	}
	if err := workflow.UpsertMemo(ctx, map[string]any{memos.Record: record}); err != nil {
		workflow.GetLogger(ctx).Error("cannot publish the record", "error", err)
	}
}
