package poolflow

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// CloudRollState is what cloudRoll carries.
type CloudRollState struct {
	// Rolls counts the cloud's own rolls that have ended.
	Rolls int `json:"nativeRolls,omitempty"`
	// RolledGroup is the group that they rolled, and NodesToRoll how many nodes they had to.
	RolledGroup string `json:"delegatedGroup,omitempty"`
	NodesToRoll int    `json:"nativeTotal,omitempty"`
	// Progressed is when another node was last seen done.
	Progressed time.Time `json:"nativeProgressed,omitzero"`
}

// cloudRoll is the native strategy: it has the cloud roll the pool, and believes only the nodes.
type cloudRoll struct {
	*parts
	*CloudRollState
	// asked is set once this run has asked for the roll.
	asked bool
	// sizeFound is the pool's before this run's roll.
	sizeFound int
	// ended is when the cloud's roll was first seen done, with the pool still unsettled.
	ended time.Time
}

func (s *cloudRoll) pausable() bool    { return false }
func (s *cloudRoll) watchesPods() bool { return false }

// fence and surge are parts of the cloud's own operation.
func (s *cloudRoll) fence(workflow.Context, activities.Inspection) error { return nil }
func (s *cloudRoll) surge(workflow.Context) error                        { return nil }

// roll ends when every node is seen at the target.
func (s *cloudRoll) roll(ctx workflow.Context) error {
	s.report.setStep("the cloud's own roll")
	for began := workflow.Now(ctx); ; {
		settled := !s.writer.busy()
		now, err := s.readProgress(ctx, s.RolledGroup)
		if err != nil {
			return err
		}
		s.NodesToRoll = s.report.Status.Total
		if err := s.news.failure(); err != nil {
			return err
		}
		if settled && s.asked && now.Next.Kind == nodepool.StepFinish {
			return nil
		}
		if settled {
			if err := s.advance(ctx, now); err != nil {
				return err
			}
		}
		if !settled && s.stuck(ctx) {
			s.patience.runOut(ctx)
			return fmt.Errorf("the cloud's own roll has finished no node for %s; look at its operation in the cloud's console", s.nodeLimit())
		}
		if flow.HistoryFull(ctx) {
			// The next run finds the cloud's operation again.
			if err := s.writer.stop(ctx); err != nil {
				return err
			}
			return flow.ErrHistoryFull
		}

		wasBusy := s.writer.busy() || !settled
		poll := max(time.Second, flow.CloudPoll(workflow.Now(ctx).Sub(began), s.idle(ctx)))
		if _, err := s.report.await(ctx, poll, func() bool { return wasBusy && !s.writer.busy() }); err != nil {
			return err
		}
	}
}

// verify is left with the health checks, which could not hold the cloud's roll.
func (s *cloudRoll) verify(ctx workflow.Context) (bool, error) {
	err := s.health.await(ctx)
	return err == nil, err
}

// advance acts on a pool that is not finished, and that no roll of ours is running on.
func (s *cloudRoll) advance(ctx workflow.Context, now activities.Inspection) error {
	switch {
	case !s.asked || now.Outdated > 0 && s.Rolls < repeatLimit:
		s.start(ctx, now)
		return nil
	case now.Outdated > 0:
		return fmt.Errorf("the cloud reports its roll done, but %s", now.Unsettled)
	}
	s.ended = cmp.Or(s.ended, s.report.clock.Now(ctx))
	s.report.setWaiting("the pool to settle: " + now.Unsettled)
	timeout, spent := s.job.Settings.ProvisionTimeout, s.report.clock.Now(ctx).Sub(s.ended)
	s.report.setTimeLimit(ctx, spent, timeout)
	if spent > timeout.Std() {
		return fmt.Errorf("%s after the cloud's roll ended, %s", timeout, now.Unsettled)
	}
	return nil
}

func (s *cloudRoll) start(ctx workflow.Context, now activities.Inspection) {
	group := now.Groups[0].Name
	request := activities.RollRequest{Release: s.reader.Goal.Target, Settings: s.job.Settings, Size: now.Size, Again: s.asked}
	s.asked = true
	s.sizeFound = cmp.Or(s.sizeFound, now.Size)
	s.ended = time.Time{}
	s.writer.start(ctx, func(ctx workflow.Context) error {
		if err := s.writer.roll(ctx, group, request); err != nil {
			return err
		}
		s.RolledGroup = group
		s.Rolls++
		return nil
	})
}

// readProgress reads the pool, and shows how far the cloud has come.
func (s *cloudRoll) readProgress(ctx workflow.Context, retargeted string) (activities.Inspection, error) {
	asked := workflow.Now(ctx)
	now, err := s.reader.readRetargeted(ctx, retargeted)
	if err != nil {
		return now, err
	}
	status := &s.report.Status
	doneBefore := status.Done
	status.Total = max(s.NodesToRoll, now.Outdated)
	status.Done = status.Total - now.Outdated
	s.report.clearWaiting()
	// In a stall, the roll may not even have been asked for.
	stalled := workflow.Now(ctx).Sub(asked) > flow.StallTime
	if s.Progressed.IsZero() || status.Done > doneBefore || stalled {
		s.Progressed = s.report.clock.Now(ctx)
	}
	return now, nil
}

func (s *cloudRoll) idle(ctx workflow.Context) time.Duration {
	return s.report.clock.Now(ctx).Sub(s.Progressed)
}

// nodeLimit is the cloud's own limit, on top of all that the file allows one node.
func (s *cloudRoll) nodeLimit() spec.Duration {
	settings := s.job.Settings
	return spec.Duration(flow.CloudLimit) + settings.ProvisionTimeout + settings.DrainTimeout + settings.Soak
}

func (s *cloudRoll) stuck(ctx workflow.Context) bool {
	return s.idle(ctx) > s.nodeLimit().Std() && flow.Since(ctx, flow.CloudDeadlines)
}

// restore takes the pool back from the cloud's roll.
func (s *cloudRoll) restore(ctx workflow.Context, upgraded bool) (string, error) {
	if err := s.stop(ctx); err != nil {
		return "", err
	}
	now, err := s.reader.read(ctx)
	if err != nil {
		return "", err
	}
	err = s.writer.unfence(ctx, now.Groups[0].Name, activities.FenceRequest{})
	if upgraded {
		return "", err
	}
	if err != nil {
		// AKS takes any update of a pool as the order to resume its roll.
		s.report.note(runs.SettingsStay + flow.Reason(err))
	}
	if now.Next.Kind == nodepool.StepFinish && err == nil {
		return allAtTarget, nil
	}
	stands := fmt.Sprintf("The cloud's roll has ended with %s still to go, and may have left cordons and extra machines of its own",
		text.Plural(now.Outdated, "node"))
	return sentences(stands, extraCost(now.Groups, cmp.Or(s.sizeFound, now.Size)), "The same command carries on from there"), nil
}

// stop aborts the cloud's roll where that is possible, and waits for it to end for as
// long as it gets on: the permit covers its machines too.
func (s *cloudRoll) stop(ctx workflow.Context) error {
	if err := s.writer.stop(ctx); err != nil {
		return err
	}
	began := s.report.clock.Now(ctx)
	for aborted := false; ; aborted = true {
		now, err := s.readProgress(ctx, "")
		if err != nil {
			return err
		}
		group := now.Groups[0]
		if group.Busy == "" {
			return nil
		}
		if !aborted {
			s.report.clock.Time(ctx, flow.CloudLimit, func() { s.writer.abort(ctx, group.Name) })
			continue
		}
		what := "the cloud's own roll to end: " + group.Busy
		waited := s.report.clock.Now(ctx).Sub(began)
		// A roll that cannot be aborted is waited for while it finishes nodes.
		if err := s.patience.check(ctx, waited, what); err != nil && s.idle(ctx) >= cancelPatience {
			return err
		}
		if waited >= lastChance && s.stuck(ctx) {
			return gaveUp(waited, what)
		}
		// A restore cannot continue as new, so a roll of days is polled rarely.
		if err := s.report.sleep(ctx, max(time.Second, waited/20), what); err != nil {
			return err
		}
	}
}
