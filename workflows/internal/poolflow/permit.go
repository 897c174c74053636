package poolflow

import (
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// A waiter asks again now and then, in case the semaphore was terminated.
// Thousands may wait, so it asks ever more rarely.
const (
	firstReminder = 15 * time.Second
	lastReminder  = 15 * time.Minute
)

// PermitState is what the permit carries. Whether it is held stands in the status,
// where a new Semaphore looks for it.
type PermitState struct {
	Claim permits.Claim `json:"claim"`
	// Widening is the surge that has been asked for, until the Semaphore has answered.
	Widening int `json:"widening,omitempty"`
}

// permit is the pool's place among those that the Semaphore lets roll.
type permit struct {
	*PermitState
	report *report
	news   *news
	gate   *gate
	lease  *lease
	events *nodeEvents
	// answer is the Semaphore's latest to this attempt.
	answer *protocol.PermitAnswer
}

// take gets the pool a permit, which a pool that has begun has already. The release
// is to be called after an error too, since it also gives up the place in the queue.
func (p *permit) take(ctx workflow.Context) (release func(workflow.Context), err error) {
	if !p.gate.Begun {
		err = p.awaitTurn(ctx)
	}
	return p.release, err
}

// awaitTurn waits until the pool has a permit and may start. It never sits on one
// while it is paused or outside its window, since others could use it.
func (p *permit) awaitTurn(ctx workflow.Context) error {
	p.report.setStep(runs.StepQueueing)
	for !p.gate.skipped() {
		if err := p.gate.awaitMayStart(ctx); err != nil {
			return err
		}
		if err := p.queue(ctx); err != nil {
			return err
		}
		may, err := p.gate.mayStart(ctx)
		if err != nil || may && !p.gate.skipped() {
			return err
		}
		if err := p.giveBack(ctx); err != nil {
			return err
		}
	}
	return errSkipped
}

func (p *permit) queue(ctx workflow.Context) error {
	p.report.setWaiting("a permit")
	defer p.report.clearWaiting()
	for wait := firstReminder; !p.doneQueueing(); wait = min(2*wait, lastReminder) {
		if flow.HistoryFull(ctx) {
			return flow.ErrHistoryFull
		}
		if err := tellSemaphore(ctx, "Ask for a permit", protocol.SignalAcquire, p.Claim); err != nil {
			return err
		}
		if err := p.awaitGrant(ctx, workflow.Now(ctx).Add(wait)); err != nil {
			return err
		}
	}
	return nil
}

func (p *permit) doneQueueing() bool { return p.report.Status.Permitted || p.gate.skipped() }

func (p *permit) awaitGrant(ctx workflow.Context, deadline time.Time) error {
	for !p.doneQueueing() && workflow.Now(ctx).Before(deadline) {
		what := "a permit"
		if p.answer != nil {
			if p.answer.Refused {
				return errors.New(p.answer.Why)
			}
			what += ": " + p.answer.Why
		}
		p.news.catchUp()
		p.report.setWaiting(what)
		p.report.publish(ctx)
		changed := func() bool { return p.news.woken() || p.gate.skipped() }
		if _, err := flow.Await(ctx, deadline.Sub(workflow.Now(ctx)), "Waiting for "+what, changed); err != nil {
			return err
		}
	}
	return nil
}

func (p *permit) onAnswer(ctx workflow.Context, answer protocol.PermitAnswer) {
	if answer.Attempt != p.Claim.Attempt {
		return
	}
	p.answer = &answer
	if answer.Granted {
		p.report.Status.Permitted = true
	}
	if answer.Granted && (p.Widening > 0 || answer.Surge > p.Claim.Surge) {
		p.onWidened(ctx, answer.Surge)
	}
	if answer.Granted && answer.HaltedBy != "" {
		p.gate.halt(ctx, answer.HaltedBy)
	} else {
		p.gate.endHalt()
	}
	p.news.wake()
}

// widen asks that the permit cover a larger surge. The answer wakes the pool.
func (p *permit) widen(ctx workflow.Context, surge int) error {
	p.Widening = surge
	claim := p.Claim
	claim.Surge = surge
	return tellSemaphore(ctx, "Ask for a larger surge", protocol.SignalWiden, claim)
}

func (p *permit) onWidened(ctx workflow.Context, granted int) {
	p.Claim.Surge = max(p.Claim.Surge, granted)
	if p.Claim.Surge < p.Widening {
		p.report.note(fmt.Sprintf("its surge is %d, and not the %d that was set: the fleet's limit on surge nodes leaves no more", p.Claim.Surge, p.Widening))
	}
	p.Widening = 0
	if err := workflow.UpsertMemo(ctx, map[string]any{memos.Claim: p.Claim}); err != nil {
		workflow.GetLogger(ctx).Error("cannot publish the claim", "error", err)
	}
}

// giveBack returns a permit that cannot be used now. The next claim is a new attempt.
func (p *permit) giveBack(ctx workflow.Context) error {
	p.report.Status.Permitted = false
	p.gate.endHalt()
	p.answer = nil
	p.Claim.Attempt++
	if err := workflow.UpsertMemo(ctx, map[string]any{memos.Claim: p.Claim}); err != nil {
		return err
	}
	p.report.publish(ctx)
	return tellSemaphore(ctx, "Give the permit back", protocol.SignalRelease, p.Claim)
}

// release gives up the node events and the Lease, which were taken under the permit,
// and then the permit. Each would also lapse by itself, later.
func (p *permit) release(ctx workflow.Context) {
	ctx = flow.Uncancelled(ctx)
	withdrawal := p.events.withdraw(ctx)
	leaseRelease := p.lease.release(ctx)
	var errs []error
	for _, call := range []workflow.Future{withdrawal, leaseRelease} {
		if call != nil {
			errs = append(errs, call.Get(ctx, nil))
		}
	}
	errs = append(errs, tellSemaphore(ctx, "Release the permit", protocol.SignalRelease, p.Claim))
	if err := errors.Join(errs...); err != nil {
		workflow.GetLogger(ctx).Warn("cannot release", "error", err)
	}
	p.report.Status.Permitted = false
}

func tellSemaphore(ctx workflow.Context, summary, signal string, claim permits.Claim) error {
	message := activities.ClaimMessage{WorkflowID: protocol.SemaphoreID, Workflow: protocol.SemaphoreWorkflow, Signal: signal, Claim: claim}
	return workflow.ExecuteActivity(flow.Step(ctx, summary), acts.SignalSemaphore, message).Get(ctx, nil)
}
