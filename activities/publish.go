package activities

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Letter is a pending event: a milestone that NATS or a receiver of notices has yet to take.
type Letter struct {
	runs.Milestone
	// Stored is set once NATS has it, and Told once every receiver of notices has.
	Stored bool `json:"stored,omitempty"`
	Told   bool `json:"told,omitempty"`
	// Reached are the receivers that have it already.
	Reached receiverNames `json:"reached,omitempty"`
}

func (l Letter) delivered() bool { return l.Stored && l.Told }

// receiverNames has a space after each name. It is no list, since programs may compare Letters.
type receiverNames string

func (n receiverNames) has(r events.Receiver) bool {
	return slices.Contains(strings.Fields(string(n)), r.Name)
}

func (n receiverNames) with(r events.Receiver) receiverNames { return n + receiverNames(r.Name+" ") }

// Publish sends letters to NATS and the receivers of notices, in order, and returns
// those that either has yet to take. It never fails: a roll does not wait on news of it.
func (a *Activities) Publish(ctx context.Context, letters []Letter) ([]Letter, error) {
	a.storeInNATS(ctx, letters)
	a.tellReceivers(ctx, letters)
	return slices.DeleteFunc(letters, Letter.delivered), nil
}

// storeInNATS sets Stored on the letters up to the first that NATS does not take.
func (a *Activities) storeInNATS(ctx context.Context, letters []Letter) {
	const storeTime = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, storeTime)
	defer cancel()
	for i, letter := range letters {
		if letter.Stored {
			continue
		}
		if err := a.config.Bus.PublishMilestone(ctx, letter.Milestone); err != nil {
			activity.GetLogger(ctx).Warn("Cannot publish an event", "error", err)
			return
		}
		letters[i].Stored = true
	}
}

// tellReceivers sets Told on the letters that every receiver has, if it wants them. One that is down holds up no other.
func (a *Activities) tellReceivers(ctx context.Context, letters []Letter) {
	ctx, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	receivers := a.receivers()
	notices := make([]runs.Milestone, len(letters))
	link := a.link(ctx)
	for i, letter := range letters {
		notices[i] = runs.AsNotice(letter.Milestone, link)
	}
	isDue := func(receiver events.Receiver, i int) bool {
		return !letters[i].Told && !letters[i].Reached.has(receiver) && receiver.Wants(notices[i])
	}

	taken := make([]int, len(receivers))
	var sends sync.WaitGroup
	for r, receiver := range receivers {
		sends.Go(func() {
			for taken[r] < len(letters) && (!isDue(receiver, taken[r]) || tell(ctx, receiver, notices[taken[r]])) {
				taken[r]++
			}
		})
	}
	sends.Wait()

	for i := range letters {
		for r, receiver := range receivers {
			if i < taken[r] && isDue(receiver, i) {
				letters[i].Reached = letters[i].Reached.with(receiver)
			}
		}
		letters[i].Told = !slices.ContainsFunc(receivers, func(receiver events.Receiver) bool { return isDue(receiver, i) })
	}
}

// tell reports false if the notice is worth sending again.
func tell(ctx context.Context, receiver events.Receiver, notice runs.Milestone) bool {
	err := receiver.Send(ctx, notice)
	if err != nil {
		activity.GetLogger(ctx).Warn("Cannot send a notification", "receiver", receiver.Name, "event", notice.String(), "error", err)
	}
	return err == nil || errors.Is(err, events.ErrUndeliverable)
}

func (a *Activities) receivers() []events.Receiver {
	if a.config.Notifier == nil {
		return a.config.Receivers
	}
	return slices.Concat(a.config.Receivers, []events.Receiver{{Name: "webhook", Notifier: a.config.Notifier}})
}

// link leads to the calling workflow.
func (a *Activities) link(ctx context.Context) string {
	if a.config.Link == nil {
		return ""
	}
	sender := attemptInfo(ctx).WorkflowExecution
	return a.config.Link(sender.ID, sender.RunID)
}

// Bury stores an event that a trigger has refused, as a dead letter.
func (a *Activities) Bury(ctx context.Context, trigger string, event spec.Event, why string) error {
	payload, err := json.Marshal(event)
	if err != nil {
		return err
	}
	dead := events.DeadLetter{ID: event.ID, At: time.Now(), Subject: events.TriggerSubject(trigger), Reason: why, Payload: string(payload)}
	return a.config.Bus.Bury(ctx, dead)
}
