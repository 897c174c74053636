package flow

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
)

const (
	// sendInterval gathers a busy roll's milestones into few activities.
	sendInterval = 2 * time.Second
	// slowestSend is the longest wait between tries in an outage.
	slowestSend = 5 * time.Minute
	// lastTries is how often a workflow that is ending tries to send what is left.
	lastTries = 3
	// outboxLimit keeps a payload small. Past it, nodes' milestones are dropped.
	outboxLimit = 300
)

// OutboxState is what an Outbox carries when its workflow continues as new.
type OutboxState struct {
	Pending []activities.Letter `json:"letters,omitempty"`
	// Count numbers the milestones, and Phase is the one last seen.
	Count int        `json:"count,omitempty"`
	Phase runs.Phase `json:"phase,omitempty"`
	Begun bool       `json:"begun,omitempty"`
}

// Outbox publishes a workflow's milestones beside its main line, which never waits for them.
type Outbox struct {
	*OutboxState
	sender  Task
	closing Wakeup
	// news is sent for each milestone that may be a notice.
	news Wakeup
}

// NewOutbox returns an outbox that takes milestones, and sends none until it is opened.
func NewOutbox(ctx workflow.Context, state *OutboxState) *Outbox {
	return &Outbox{OutboxState: state, closing: NewWakeup(ctx), news: NewWakeup(ctx)}
}

// Add queues a milestone.
func (o *Outbox) Add(ctx workflow.Context, milestone runs.Milestone) {
	o.Count++
	milestone.ID = fmt.Sprintf("%s-%d", workflow.GetInfo(ctx).FirstRunID, o.Count)
	milestone.At = workflow.Now(ctx).UTC()
	if len(o.Pending) < outboxLimit || milestone.Level != runs.LevelNode {
		o.Pending = append(o.Pending, activities.Letter{Milestone: milestone, Stored: milestone.Change == runs.ChangeCleared})
	}
	if milestone.Level != runs.LevelNode || milestone.Change == runs.ChangeQuarantined {
		o.news.Send()
	}
}

// AddPhase queues a milestone if the phase has changed.
func (o *Outbox) AddPhase(ctx workflow.Context, phase runs.Phase, milestone runs.Milestone) {
	milestone.Change = runs.ChangeBetween(o.Phase, phase, o.Begun)
	o.Phase = phase
	o.Begun = o.Begun || phase == runs.PhaseRunning
	if milestone.Change != "" {
		o.Add(ctx, milestone)
	}
}

// Open starts sending, also after a cancel.
func (o *Outbox) Open(ctx workflow.Context) {
	o.sender = Go(Uncancelled(ctx), o.keepSending)
}

// Close waits for the last events. It comes before the last status is published,
// since a command that hosts the worker exits when it sees that.
func (o *Outbox) Close(ctx workflow.Context) {
	o.closing.Send()
	if err := o.sender.Wait(Uncancelled(ctx)); err != nil || len(o.Pending) > 0 {
		workflow.GetLogger(ctx).Warn("ending with events that could not be sent", "events", len(o.Pending))
	}
}

func (o *Outbox) keepSending(ctx workflow.Context) {
	pause := sendInterval
	for tries := 0; tries < lastTries; {
		err := workflow.Await(ctx, func() bool { return len(o.Pending) > 0 || o.closing.Pending() })
		if err != nil || len(o.Pending) == 0 {
			return
		}
		if o.closing.Pending() {
			tries++
		}
		o.news.Take()
		sent := o.send(ctx)
		if sent || o.closing.Pending() {
			pause = sendInterval
		} else {
			pause = min(2*pause, slowestSend)
		}
		// The last tries are spaced out too, or a short outage would take them all.
		hurry := sent || !o.closing.Pending()
		// One receiver's outage must not keep a new notice from the others.
		eager := pause > sendInterval && Since(ctx, "notices-at-once")
		due := func() bool { return hurry && o.closing.Pending() || eager && o.news.Pending() }
		if _, err := Await(ctx, pause, "Gathering events to publish", due); err != nil {
			return
		}
	}
}

// send reports whether all that it tried to send has gone.
func (o *Outbox) send(ctx workflow.Context) bool {
	batch := len(o.Pending)
	var left []activities.Letter
	step := Step(ctx, "Publish "+text.Plural(batch, "event"))
	if err := workflow.ExecuteActivity(step, acts.Publish, o.Pending).Get(ctx, &left); err != nil {
		return false
	}
	o.Pending = slices.Concat(left, o.Pending[batch:])
	return len(left) == 0
}
