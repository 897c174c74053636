package poolflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// noteLimit keeps a status small however many nodes have something to say.
const noteLimit = 50

// ReportState is what the report carries.
type ReportState struct {
	// Status is filled in by the part that learns each fact.
	Status runs.PoolStatus  `json:"status"`
	Outbox flow.OutboxState `json:"outbox,omitzero"`
	// WaitedFor is what the status has shown as awaited since WaitBegan.
	WaitedFor string    `json:"waitedFor,omitempty"`
	WaitBegan time.Time `json:"waitBegan,omitzero"`
}

// report is what people see of the pool: its status, and its life-cycle events.
type report struct {
	*ReportState
	memo   flow.StatusMemo[runs.PoolStatus]
	outbox *flow.Outbox
	// clock is here since the main line's waits are.
	clock *flow.WorkClock
	// silent is set for a cleanup, which is no part of an upgrade's life.
	silent   bool
	rollback bool
	// waitingFor is what the main line waits for, and writing what a change to the cloud does.
	waitingFor string
	writing    string
	// limit is set if the main line's wait has a timeout.
	limit runs.Wait
	// complete adds what other parts know to a copy of the status.
	complete func(runs.PoolStatus) runs.PoolStatus
}

func newReport(ctx workflow.Context, state *ReportState, clock *flow.WorkClock, job *Job) *report {
	return &report{ReportState: state, clock: clock, outbox: flow.NewOutbox(ctx, &state.Outbox), silent: job.Cleanup, rollback: job.Rollback}
}

func (r *report) setStep(step string) { r.Status.Step = step }

func (r *report) setWaiting(what string) {
	if what != r.waitingFor {
		r.limit = runs.Wait{}
	}
	r.waitingFor = what
}

// setTimeLimit says how much of its timeout the wait that was just set has spent.
func (r *report) setTimeLimit(ctx workflow.Context, spent time.Duration, timeout spec.Duration) {
	since := workflow.Now(ctx).Add(-spent)
	r.limit = runs.Wait{Since: since, Until: since.Add(timeout.Std())}
}

func (r *report) clearWaiting() { r.setWaiting("") }

func (r *report) setWriting(what string) { r.writing = what }

// sleep shows what the main line waits for, and waits.
func (r *report) sleep(ctx workflow.Context, d time.Duration, what string) (err error) {
	r.setWaiting(what)
	r.publish(ctx)
	r.clock.Time(ctx, d, func() { err = flow.Sleep(ctx, d, "Waiting for "+what) })
	return err
}

// await shows the status as it is, and waits for a condition.
func (r *report) await(ctx workflow.Context, limit time.Duration, met func() bool) (isMet bool, err error) {
	r.publish(ctx)
	what := "Waiting for " + cmp.Or(r.shown().Waiting, "nodes to drain")
	r.clock.Time(ctx, limit, func() { isMet, err = flow.Await(ctx, limit, what, met) })
	return isMet, err
}

func (r *report) shown() runs.PoolStatus { return r.withWaitBegan(r.current()) }

func (r *report) current() runs.PoolStatus {
	status := r.Status
	status.Waiting = cmp.Or(r.waitingFor, r.writing)
	if r.waitingFor != "" && r.writing != "" {
		status.Waiting = r.writing + "; " + r.waitingFor
	}
	status.Wait = r.limit
	return r.complete(status)
}

func (r *report) withWaitBegan(status runs.PoolStatus) runs.PoolStatus {
	if status.Waiting != "" && status.Waiting == r.WaitedFor {
		status.Wait.Since = cmp.Or(status.Wait.Since, r.WaitBegan)
	}
	return status
}

// timed is the status to publish. Its times go along with other changes, since a replay expects the same writes.
func (r *report) timed(ctx workflow.Context) runs.PoolStatus {
	status := r.current()
	if status.Waiting != r.WaitedFor {
		r.WaitedFor = status.Waiting
		r.WaitBegan = workflow.Now(ctx)
	}
	status = r.withWaitBegan(status)
	untimed := status
	untimed.Wait = r.memo.Published().Wait
	if r.memo.Differs(untimed) || flow.Drifted(ctx, untimed.Wait, status.Wait) {
		return status
	}
	return untimed
}

func (r *report) publish(ctx workflow.Context) {
	status := r.timed(ctx)
	r.tellPhase(ctx, status)
	flow.IndexPhase(ctx, status.Upgrade, status.Phase)
	r.memo.Publish(ctx, status, details(status))
}

// publishLast sends the last events before it shows that the pool has ended.
func (r *report) publishLast(ctx workflow.Context) {
	r.tellPhase(ctx, r.shown())
	r.outbox.Close(ctx)
	r.publish(ctx)
}

func details(status runs.PoolStatus) string {
	count, round := runs.Progress(status)
	lines := []string{
		fmt.Sprintf("%s: %s → %s", status.PoolRef, status.From, status.To),
		runs.Doing(status),
		strings.TrimSuffix(count+" "+runs.Unit(status)+" done, "+round, ", "),
		flow.WaitingLine(status.Waiting),
	}
	for _, node := range status.Nodes {
		lines = append(lines, fmt.Sprintf("  %s: %s", node.Name, node.Step))
	}
	return flow.AsText(slices.Concat(lines, []string{status.Message}, status.Notes)...)
}

func (r *report) note(more ...string) {
	for _, note := range more {
		switch notes := r.Status.Notes; {
		case slices.Contains(notes, note), len(notes) > noteLimit:
		case len(notes) == noteLimit:
			r.Status.Notes = append(notes, "further notes are in the nodes' workflows")
		default:
			r.Status.Notes = append(notes, note)
		}
	}
}

func (r *report) tellPhase(ctx workflow.Context, status runs.PoolStatus) {
	if r.silent {
		return
	}
	message := status.Message
	if status.Phase == runs.PhasePaused {
		message = status.Waiting
	}
	milestone := r.poolMilestone(message)
	milestone.OutsideWindow = status.OutsideWindow
	milestone.Blocked = status.Blocked
	milestone.OnlySkips = status.OnlySkips
	r.outbox.AddPhase(ctx, status.Phase, milestone)
}

func (r *report) tellAwaitsPerson(ctx workflow.Context, message string) {
	milestone := r.poolMilestone(message)
	milestone.Change = runs.ChangeAwaitsPerson
	r.outbox.Add(ctx, milestone)
}

func (r *report) tellNode(ctx workflow.Context, node nodepool.InFlightNode, change runs.Change, message string) {
	milestone := r.milestone(runs.LevelNode, message)
	milestone.Change = change
	milestone.Node = node.Name()
	r.outbox.Add(ctx, milestone)
}

func (r *report) poolMilestone(message string) runs.Milestone {
	milestone := r.milestone(runs.LevelPool, message)
	milestone.From = r.Status.From
	milestone.To = r.Status.To
	return milestone
}

func (r *report) milestone(level runs.MilestoneLevel, message string) runs.Milestone {
	return runs.Milestone{
		Level: level, Upgrade: r.Status.Upgrade, Rollback: r.rollback, Cluster: r.Status.Cluster, Pool: r.Status.Name, Message: message,
	}
}

// sentences joins messages that may or may not end in a full stop.
func sentences(parts ...string) string {
	var whole []string
	for _, part := range parts {
		if part != "" {
			whole = append(whole, strings.TrimRight(part, ". ")+".")
		}
	}
	return strings.Join(whole, " ")
}
