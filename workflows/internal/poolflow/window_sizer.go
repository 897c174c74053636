package poolflow

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// resizeRepeats is how often the same resize may seem needed again, since a cloud's reads can trail its writes.
const resizeRepeats = 8

// refenceLimit is more changes than a person makes in one rollout. A controller that puts its settings back makes more.
const refenceLimit = 12

// sizer asks the cloud for a rollout's machines.
type sizer struct {
	report *report
	writer *cloudWriter
	// last is the latest resize, and repeats how often it has been made again.
	last    nodepool.Sizing
	repeats int
	// refences counts the owner's changes that this rollout has taken in.
	refences int
}

// forget is called for a removal, after which the same resize is rightly needed again.
func (s *sizer) forget() { s.last = nodepool.Sizing{} }

func (s *sizer) resize(ctx workflow.Context, sizing nodepool.Sizing) error {
	if sizing.Group != s.last.Group || sizing.Total != s.last.Total {
		s.last = sizing
		s.repeats = 0
		return s.writer.resize(ctx, sizing)
	}
	s.repeats++
	if s.repeats > resizeRepeats {
		return fmt.Errorf("%s does not stay at %s; something else is resizing it", sizing.Group, text.Plural(sizing.Total, "machine"))
	}
	if err := flow.Sleep(ctx, time.Duration(s.repeats)*time.Second, "Waiting for "+sizing.Group+" to show its new size"); err != nil {
		return err
	}
	return s.writer.resize(ctx, sizing)
}

// grow gives the pool another size, in the cloud's record first. That also fences it again after an owner's change.
func (s *sizer) grow(ctx workflow.Context, current *rollout.Rollout, growth rollout.Growth) error {
	if growth.For == "" {
		s.refences++
	}
	if s.refences > refenceLimit {
		return fmt.Errorf("something else keeps changing the size or limits of %s; stop that for the roll", text.JoinNames(current.Groups))
	}
	if err := s.writer.fence(ctx, groupsOf(current), nodepool.Fenced, growth.Size); err != nil {
		return err
	}
	if growth.For != "" {
		s.report.note(fmt.Sprintf("grew from %d to %s, because its autoscaler is suspended and there was no room for %s",
			current.Size, text.Plural(growth.Size, "node"), growth.For))
	}
	current.Size = growth.Size
	current.Spread = growth.Spread
	s.report.Status.Size = growth.Size
	return nil
}

func groupsOf(current *rollout.Rollout) (groups []activities.GroupSummary) {
	for _, name := range current.Groups {
		groups = append(groups, activities.GroupSummary{Name: name})
	}
	return groups
}
