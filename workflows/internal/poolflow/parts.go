package poolflow

import (
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// acts only names the activities' methods.
var acts *activities.Activities

// parts are what the main line and the strategies work with. Each is given only those above it.
type parts struct {
	job       *Job
	ref       nodepool.PoolRef
	report    *report      // the status and the life-cycle events
	news      *news        // wake-ups and failures from the other coroutines
	patience  *patience    // when to stop waiting for a stuck cloud
	writer    *cloudWriter // every change to the cloud
	reader    *poolReader  // what the pool needs next
	health    *health      // the file's health checks
	workloads *workloads   // whether the workloads are as well as they were
	gate      *gate        // pauses, halts and maintenance windows
	lease     *lease       // keeps other installations off
	events    *nodeEvents  // has the cluster's changes wake us
	permit    *permit      // the pool's turn at the Semaphore
	edits     *edits       // the pause for somebody else's change
	nodes     *nodes       // the old nodes in flight
	early     *earlyMoves  // evictions before a node's turn
	newSurge  *newSurge    // a person's change of the surge
}

func newParts(ctx workflow.Context, state *State) *parts {
	job := &state.Job
	ref := state.Status.PoolRef
	p := &parts{job: job, ref: ref}
	p.report = newReport(ctx, &state.ReportState, &state.WorkClock, job)
	p.news = &news{NewsState: &state.NewsState, wakeup: flow.NewWakeup(ctx)}
	p.patience = &patience{PatienceState: &state.PatienceState, cancelled: ctx.Err}
	p.writer = &cloudWriter{
		WriterState: &state.WriterState, ref: ref, job: job, claim: &state.Claim, report: p.report, news: p.news, patience: p.patience,
	}
	p.reader = &poolReader{ReaderState: &state.ReaderState, ref: ref, job: job, report: p.report, writer: p.writer}
	p.health = &health{HealthState: &state.HealthState, job: job, report: p.report}
	p.workloads = &workloads{WorkloadsState: &state.WorkloadsState, ref: ref, timeout: &job.Settings.DrainTimeout, report: p.report}
	p.gate = &gate{GateState: &state.GateState, calendar: job.Calendar, report: p.report, news: p.news, writer: p.writer}
	p.lease = &lease{LeaseState: &state.LeaseState, ref: ref, report: p.report, news: p.news, gate: p.gate}
	p.events = &nodeEvents{NodeEventsState: &state.NodeEventsState, ref: ref, report: p.report}
	p.permit = &permit{PermitState: &state.PermitState, report: p.report, news: p.news, gate: p.gate, lease: p.lease, events: p.events}
	p.edits = &edits{EditsState: &state.EditsState, report: p.report, writer: p.writer, reader: p.reader, gate: p.gate}
	p.nodes = &nodes{NodesState: &state.NodesState, ref: ref, job: job, report: p.report, news: p.news, writer: p.writer, gate: p.gate}
	p.early = &earlyMoves{ref: ref, news: p.news, gate: p.gate, due: flow.NewWakeup(ctx)}
	p.newSurge = &newSurge{SurgeState: &state.SurgeState, job: job, writer: p.writer, permit: p.permit}
	return p
}

// pool is one run of the workflow.
type pool struct {
	*parts
	state    *State
	strategy strategy
	inbox    flow.Inbox
}

func newPool(ctx workflow.Context, state *State) (*pool, error) {
	p := &pool{parts: newParts(ctx, state), state: state, inbox: flow.NewInbox(ctx)}
	p.strategy = strategyFor(p.parts, state)
	p.report.complete = p.completeStatus

	flow.On(ctx, p.inbox, protocol.SignalWake, func(struct{}) { p.news.wake() })
	flow.On(ctx, p.inbox, protocol.SignalSkip, func(struct{}) { p.gate.skip() })
	flow.On(ctx, p.inbox, protocol.SignalPermit, func(answer protocol.PermitAnswer) { p.permit.onAnswer(ctx, answer) })
	flow.On(ctx, p.inbox, protocol.SignalNodeReport, func(report protocol.NodeReport) { p.nodes.onReport(ctx, report) })
	flow.OnPauseAndResume(ctx, p.inbox,
		func(order protocol.Order) { p.onPause(ctx, order) },
		func(order protocol.Order) { p.onResume(ctx, order) })
	flow.On(ctx, p.inbox, protocol.SignalSkipSoak, func(order protocol.Order) { p.nodes.skipSoaks(ctx, order) })
	flow.On(ctx, p.inbox, protocol.SignalStuck, func(report protocol.StuckReport) { p.nodes.onStuck(ctx, report) })
	flow.On(ctx, p.inbox, protocol.SignalNodeOrder, func(order protocol.RoutedOrder) { p.onNodeOrder(ctx, order) })
	flow.On(ctx, p.inbox, protocol.SignalSet, func(order protocol.SetOrder) { p.onSet(ctx, order) })

	p.inbox.Open(ctx)
	p.report.outbox.Open(ctx)
	p.lease.keep(ctx)

	if err := p.early.answerQueries(ctx); err != nil {
		return nil, err
	}
	err := workflow.SetQueryHandler(ctx, protocol.StatusQuery, func() (runs.PoolStatus, error) { return p.report.shown(), nil })
	return p, err
}

func (p *pool) onPause(ctx workflow.Context, order protocol.Order) {
	if current := p.gate.takeOrder(ctx, order); !current {
		return
	}
	p.gate.pause("paused by " + protocol.Sender(order))
	if !p.pausable() {
		p.report.note("the cloud's own roll cannot be paused, and went on")
	}
}

func (p *pool) onResume(ctx workflow.Context, order protocol.Order) {
	if current := p.gate.takeOrder(ctx, order); !current {
		return
	}
	p.gate.resume()
	p.nodes.resume(ctx, order)
}

func (p *pool) pausable() bool { return !p.gate.Begun || p.strategy.pausable() }

// completeStatus adds to a status what the gate and the nodes know.
func (p *pool) completeStatus(status runs.PoolStatus) runs.PoolStatus {
	underWay := status.Phase == runs.PhaseRunning || status.Phase == runs.PhasePending
	if why := p.gate.closedFor(); why != "" && underWay && p.pausable() {
		status.Phase = runs.PhasePaused
		status.Waiting = why
		status.OutsideWindow = why == p.gate.Opening.Closed
		status.Wait = runs.Wait{}
		if status.OutsideWindow {
			status.Wait.Until = p.gate.Opening.Opens
		}
	}
	status.Nodes = append(status.Nodes, p.nodes.statuses()...)
	return status
}
