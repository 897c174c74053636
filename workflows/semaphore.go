package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// SignalSetLimits carries a LimitsChange to the Semaphore. SignalPause and
// SignalResume, sent there, halt the whole fleet and let it go on.
const SignalSetLimits = "set-limits"

// LimitsChange is a person's change to the limits.
type LimitsChange struct {
	permits.LimitsChange
	Order
}

// holderPoll is how often holders are checked while somebody waits, and
// quietHolderPoll how often otherwise.
const (
	holderPoll      = 10 * time.Second
	quietHolderPoll = time.Minute
)

// answersAtOnce stays well under the 2,000 signals that a workflow may have in flight.
const answersAtOnce = 250

type semaphore struct {
	semaphoreState
	changed flow.Wakeup
	memo    flow.StatusMemo[permits.State]
	// holdersChecked is when it last looked for holders that have ended.
	holdersChecked time.Time
}

// runSemaphore hands out permits for ever. A permit does not expire: it comes
// back when its holder releases it, or is seen closed.
func runSemaphore(ctx workflow.Context, state semaphoreState) error {
	s := &semaphore{semaphoreState: state, changed: flow.NewWakeup(ctx)}
	if !s.Continued {
		// Signals wait meanwhile, and then apply to what was recovered.
		recovery := workflow.ExecuteActivity(flow.Step(ctx, "Look for pools that hold a permit"), acts.RecoverPermits, PoolWorkflow)
		if err := recovery.Get(ctx, &s.Permits); err != nil {
			return err
		}
		s.Continued = true
	}
	inbox := flow.NewInbox(ctx)
	flow.On(ctx, inbox, SignalSetLimits, func(typed typedLimits) {
		if !typed.hadQuotes || flow.Since(ctx, changeQuotedNumbers) {
			s.onSetLimits(typed.change)
		}
	})
	flow.OnPauseAndResume(ctx, inbox, func(order Order) { s.halt(protocol.Sender(order)) }, func(Order) { s.halt("") })
	flow.On(ctx, inbox, protocol.SignalAcquire, s.onAcquire)
	flow.On(ctx, inbox, protocol.SignalWiden, s.onWiden)
	flow.On(ctx, inbox, protocol.SignalRelease, func(claim permits.Claim) { s.release(claim.ID) })
	inbox.Open(ctx)
	if err := workflow.SetQueryHandler(ctx, StatusQuery, func() (permits.State, error) { return s.Permits.Shown(), nil }); err != nil {
		return err
	}

	s.holdersChecked = workflow.Now(ctx)
	for !flow.HistoryFull(ctx) {
		s.answer(ctx)
		if err := s.awaitChange(ctx); err != nil {
			return err
		}
	}
	inbox.Flush(ctx)
	return workflow.NewContinueAsNewError(ctx, SemaphoreWorkflow, s.semaphoreState)
}

func (s *semaphore) onSetLimits(change LimitsChange) {
	s.Permits.Limits = change.Apply(s.Permits.Limits)
	s.changed.Send()
}

func (s *semaphore) onAcquire(claim permits.Claim) {
	s.Permits.Request(claim)
	s.Asked = append(s.Asked, claim.ID)
	s.changed.Send()
}

func (s *semaphore) onWiden(claim permits.Claim) {
	permits.Widen(&s.Permits, claim)
	s.Asked = append(s.Asked, claim.ID)
	s.changed.Send()
}

// halt pauses the fleet, or with no name resumes it. Waiters need not be told:
// they get no permit meanwhile.
func (s *semaphore) halt(by string) {
	s.Permits.HaltedBy = by
	s.changed.Send()
	for _, holder := range s.Permits.Holders {
		s.Asked = append(s.Asked, holder.ID)
	}
}

func (s *semaphore) release(id string) {
	s.Permits.Release(id)
	s.changed.Send()
}

// answer grants what can be granted, and answers those who have asked.
func (s *semaphore) answer(ctx workflow.Context) {
	s.changed.Take()
	granted, refused := s.Permits.Grant()
	// A permit is published in the same step that sends it, for a successor to find.
	s.publish(ctx)

	type delivery struct {
		to     string
		result workflow.Future
	}
	var deliveries []delivery
	send := func(claim permits.Claim, answer protocol.PermitAnswer) {
		answer.Attempt = claim.Attempt
		result := workflow.SignalExternalWorkflow(ctx, claim.ID, "", protocol.SignalPermit, answer)
		deliveries = append(deliveries, delivery{to: claim.ID, result: result})
	}
	asked := s.takeAsked()
	for _, claim := range s.Permits.Holders {
		if slices.Contains(granted, claim) || asked[claim.ID] {
			send(claim, protocol.PermitAnswer{Granted: true, Surge: claim.Surge, HaltedBy: s.Permits.HaltedBy})
		}
	}
	for _, claim := range s.Permits.Waiters {
		if asked[claim.ID] {
			send(claim, protocol.PermitAnswer{Why: s.Permits.Why(claim)})
		}
	}
	for _, claim := range refused {
		send(claim, protocol.PermitAnswer{Refused: true, Why: fmt.Sprintf(
			"a surge of %d is more than the fleet's limit of %s; lower maxSurge, or raise the limit with poolroll limits set --surge-nodes",
			claim.Surge, text.Plural(s.Permits.Limits.SurgeNodes, "surge node"))})
	}
	for _, sent := range deliveries {
		// A signal fails only if its workflow has closed.
		if err := sent.result.Get(ctx, nil); err != nil {
			s.releaseUnlessAsked(sent.to)
		}
	}
}

// takeAsked returns the claims whose turn it is for an answer, and leaves the rest for the next round.
func (s *semaphore) takeAsked() map[string]bool {
	count := min(len(s.Asked), answersAtOnce)
	asked := map[string]bool{}
	for _, id := range s.Asked[:count] {
		asked[id] = true
	}
	s.Asked = s.Asked[count:]
	if len(s.Asked) > 0 {
		s.changed.Send()
	}
	return asked
}

// awaitChange waits for something to answer, or checks the holders if that is due.
func (s *semaphore) awaitChange(ctx workflow.Context) error {
	if len(s.Permits.Holders) == 0 {
		return workflow.Await(ctx, s.changed.Pending)
	}
	interval := holderPoll
	if len(s.Permits.Waiters) == 0 {
		interval = quietHolderPoll
	}
	untilCheck := s.holdersChecked.Add(interval).Sub(workflow.Now(ctx))
	if untilCheck <= 0 {
		return s.reclaim(ctx)
	}
	_, err := flow.Await(ctx, untilCheck, "Waiting for a permit to be released", s.changed.Pending)
	return err
}

// reclaim takes back the permits of holders that ended without releasing them.
func (s *semaphore) reclaim(ctx workflow.Context) error {
	var holders, closed []string
	for _, claim := range s.Permits.Holders {
		holders = append(holders, claim.ID)
	}
	finding := workflow.ExecuteActivity(flow.Step(ctx, "See which holders have ended"), acts.FindClosed, holders)
	if err := finding.Get(ctx, &closed); err != nil {
		return err
	}
	s.holdersChecked = workflow.Now(ctx)
	for _, id := range closed {
		s.releaseUnlessAsked(id)
	}
	return nil
}

// releaseUnlessAsked spares a claim that a new run has made under the same ID
// since the old one was seen closed.
func (s *semaphore) releaseUnlessAsked(id string) {
	if !slices.Contains(s.Asked, id) {
		s.release(id)
	}
}

func (s *semaphore) publish(ctx workflow.Context) {
	status := s.Permits.Summary()
	limit := status.Limits.Effective().Pools
	lines := []string{fmt.Sprintf("%d of %d permits held, %d waiting", len(status.Holders), limit, len(s.Permits.Waiters))}
	if status.HaltedBy != "" {
		lines = append(lines, flow.WaitingLine(runs.FleetResume(status.HaltedBy)))
	}
	for _, claim := range status.Holders {
		lines = append(lines, fmt.Sprintf("  %s (upgrade %s, surge %d)", claim.Pool, claim.Upgrade, claim.Surge))
	}
	s.memo.Publish(ctx, status, flow.AsText(lines...))
}
