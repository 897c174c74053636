package poolflow

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// OwnRollState is what ownRoll carries.
type OwnRollState struct {
	// Resumed is set if an earlier run had left the pool part-way.
	Resumed bool `json:"resumed,omitempty"`
	// PausedOnSpare is set once the pool has paused between its two rollouts.
	PausedOnSpare bool `json:"heldBetween,omitempty"`
}

// ownRoll is the strategy in which poolroll drains and removes every old node itself.
// It stores no phase: each reading of the pool names the large step that is needed next.
type ownRoll struct {
	*parts
	*OwnRollState
	window *window
	// reading is the latest, until something is done about it.
	reading *activities.Inspection
	// lastStep has been taken so many times in a row.
	lastStep nodepool.Step
	repeats  int
}

func (s *ownRoll) pausable() bool    { return true }
func (s *ownRoll) watchesPods() bool { return true }

func (s *ownRoll) fence(ctx workflow.Context, found activities.Inspection) error {
	s.report.setStep(runs.StepFencing)
	s.events.subscribe(ctx)
	s.Resumed = found.Touched
	if _, err := fenceGroups(ctx, s.parts, found); err != nil {
		return err
	}
	if !s.Resumed {
		if err := s.recordLateResize(ctx); err != nil {
			return err
		}
	}
	s.reader.watchForEdits()
	return nil
}

// fenceGroups fences a pool as it was found. An earlier run's deletion of one of its two
// groups may end meanwhile. It then fences the other, and reports that one was lost.
func fenceGroups(ctx workflow.Context, p *parts, found activities.Inspection) (lostGroup bool, err error) {
	fenceErr := p.writer.fence(ctx, found.Groups, nodepool.Fenced, found.Size)
	if fenceErr == nil || len(found.Groups) == 1 || ctx.Err() != nil || !flow.Since(ctx, "fence-after-deletion") {
		return false, fenceErr
	}
	now, err := p.reader.read(ctx)
	if err != nil || len(now.Groups) > 1 {
		return false, joinFailures(fenceErr, err)
	}
	return true, p.writer.fence(ctx, now.Groups, nodepool.Fenced, now.Size)
}

// recordLateResize keeps what an autoscaler did between the look and the fence.
func (s *ownRoll) recordLateResize(ctx workflow.Context) error {
	now, err := s.reader.read(ctx)
	if err != nil {
		return err
	}
	if desired := now.Groups[0].Desired; desired != now.Size {
		return s.writer.fence(ctx, now.Groups, nodepool.Fenced, desired)
	}
	return nil
}

func (s *ownRoll) surge(ctx workflow.Context) error {
	for s.nodes.Rollout == nil {
		now, err := s.read(ctx)
		if err != nil || now.Next.Kind == nodepool.StepFinish {
			return err
		}
		s.reading = nil
		if err := s.advance(ctx, now); err != nil {
			return err
		}
	}
	return s.window.surge(ctx)
}

func (s *ownRoll) roll(ctx workflow.Context) error { return s.window.slide(ctx) }

func (s *ownRoll) verify(ctx workflow.Context) (bool, error) {
	now, err := s.read(ctx)
	return now.Next.Kind == nodepool.StepFinish, err
}

// read returns the pool as it stands, once it is not paused.
func (s *ownRoll) read(ctx workflow.Context) (activities.Inspection, error) {
	if s.reading != nil {
		return *s.reading, nil
	}
	// A blue-green upgrade waits out a pause in its rollout, which keeps an eye on the cloud.
	if s.lastStep.Kind != nodepool.StepOpenBlueGreen {
		if err := s.gate.awaitResume(ctx); err != nil {
			return activities.Inspection{}, err
		}
	}
	var retargeted string
	if kind := s.lastStep.Kind; kind == nodepool.StepRetarget || kind == nodepool.StepRehearse || kind == nodepool.StepOpenBlueGreen {
		retargeted = s.lastStep.Group
	}
	now, err := s.reader.readRetargeted(ctx, retargeted)
	if err == nil {
		s.reading = &now
	}
	return now, err
}

// advance takes the next large step, or waits for what that step needs. After
// a wait the pool may have changed, so it is read again.
func (s *ownRoll) advance(ctx workflow.Context, now activities.Inspection) error {
	if now.Fault != "" {
		return errors.New(now.Fault)
	}
	if len(now.Edits) > 0 {
		return s.edits.pause(ctx, now.Edits, nil)
	}
	s.edits.none()
	if s.pausesOnSpare(now) {
		s.PausedOnSpare = true
		s.gate.askPerson(ctx, "holdBetweenShifts: every pod is on the spare "+now.Groups[1].Name)
		return nil
	}
	may, err := s.gate.mayStart(ctx)
	if err != nil {
		return err
	}
	// A blue-green upgrade brings machines, and may drain one, as a rollout does.
	shifts := now.Next.Kind == nodepool.StepRollout && now.Groups[0].BlueGreen == nil
	if !may && (shifts || now.Next.Kind == nodepool.StepOpenBlueGreen || exposesOldMachines(now)) {
		return s.gate.awaitMayStart(ctx)
	}
	if err := s.countRepeat(now.Next); err != nil {
		return err
	}
	return s.runStep(ctx, now)
}

// pausesOnSpare finds the last moment at which every cloud can still roll back.
func (s *ownRoll) pausesOnSpare(now activities.Inspection) bool {
	updatesOriginal := now.Next.Kind == nodepool.StepRetarget && len(now.Groups) > 1 && now.Next.Group == now.Groups[0].Name
	return updatesOriginal && now.Groups[1].Holder == nil && s.job.Settings.HoldBetweenShifts && !s.PausedOnSpare
}

func (s *ownRoll) countRepeat(step nodepool.Step) error {
	if step != s.lastStep {
		s.lastStep = step
		s.repeats = 0
	}
	s.repeats++
	if s.repeats > repeatLimit {
		return fmt.Errorf("the step %q on %s ended well %d times and is still needed; something else is changing the pool",
			step.Kind, step.Group, repeatLimit)
	}
	return nil
}

func (s *ownRoll) runStep(ctx workflow.Context, now activities.Inspection) error {
	step := now.Next
	switch step.Kind {
	case nodepool.StepClone:
		s.report.setStep(runs.StepCloning)
		return s.writer.clone(ctx, step.Group, step.Release)
	case nodepool.StepRehearse:
		s.report.setStep(runs.StepRehearsing)
		s.reader.setRehearsed()
		return s.writer.retarget(ctx, step.Group, activities.RetargetRequest{Release: step.Release, Rehearse: true})
	case nodepool.StepRetarget:
		s.report.setStep("setting the target")
		return s.blameUpdate(ctx, s.writer.retarget(ctx, step.Group, activities.RetargetRequest{Release: step.Release}))
	case nodepool.StepRollout:
		s.expectAllBlue(now.Shift)
		s.window.open(ctx, now.Shift)
		return nil
	case nodepool.StepSetAsideOne, nodepool.StepSetAside:
		return s.setAside(ctx, step)
	case nodepool.StepTakeBack:
		s.report.setStep("taking the old machines back")
		return s.takeBack(ctx, step.Group)
	case nodepool.StepOpenBlueGreen:
		return s.openBlueGreen(ctx, step)
	case nodepool.StepDelete:
		s.report.setStep("deleting the emptied group")
		return s.writer.deleteGroup(ctx, step.Group)
	}
	return fmt.Errorf("this worker does not know the step %q; run one version of poolroll on every worker", step.Kind)
}
