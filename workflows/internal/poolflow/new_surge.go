package poolflow

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// SurgeState is what newSurge carries.
type SurgeState struct {
	// LastSet is the time of the latest order that has changed the settings.
	LastSet time.Time `json:"lastSet,omitzero"`
	// SurgeSet is set once one has changed the surge, and SurgeAsked once the Semaphore has heard of the latest.
	SurgeSet   bool `json:"surgeSet,omitempty"`
	SurgeAsked bool `json:"surgeAsked,omitempty"`
}

// onSet takes the Upgrade's amendments so far, unless later ones have overtaken them.
func (p *pool) onSet(ctx workflow.Context, order protocol.SetOrder) {
	if order.Check() != nil || !order.At.IsZero() && order.At.Before(p.newSurge.LastSet) {
		return
	}
	cloud := p.ref.Location.Cloud()
	p.newSurge.LastSet = order.At
	p.job.Settings = order.Apply(p.job.Settings, cloud)
	if order.MaxSurge != nil && !spec.CloudSetsSurge(p.job.Settings.Strategy, cloud) {
		p.newSurge.SurgeSet = true
		p.newSurge.SurgeAsked = false
	}
	if current := p.nodes.Rollout; current != nil && p.job.Settings.Soak > 0 {
		current.Early = false
	}
	p.nodes.passOn(ctx, p.nodes.undrained(), protocol.SignalSet, order)
	p.news.wake()
}

// newSurge brings a rollout to the surge that a person has set, as far as the permit can be made to cover it.
type newSurge struct {
	*SurgeState
	job    *Job
	writer *cloudWriter
	permit *permit
}

func (s *newSurge) wanted(current *rollout.Rollout) int {
	return spec.SurgeOf(s.job.Settings, current.Size)
}

// ask has the Semaphore widen the permit, once for each order.
func (s *newSurge) ask(ctx workflow.Context, current *rollout.Rollout) error {
	if !s.SurgeSet || s.SurgeAsked {
		return nil
	}
	s.SurgeAsked = true
	if s.wanted(current) <= s.permit.Claim.Surge {
		return nil
	}
	return s.permit.widen(ctx, s.wanted(current))
}

// due returns the surge that the rollout is to have now, if that is another. It waits for the machines that the
// cloud owes, since a launch that is withdrawn just as it is filled has the cloud pick a machine to end.
func (s *newSurge) due(current *rollout.Rollout, actions rollout.Actions) (surge int, changed bool) {
	if !s.SurgeSet || current.GivesUp != "" || actions.Unlaunched > 0 || actions.Grow != nil {
		return 0, false
	}
	surge = min(s.wanted(current), s.permit.Claim.Surge)
	return surge, surge != current.Surge
}

// apply first raises the groups' maximum, which the fence had set for the earlier surge.
func (s *newSurge) apply(ctx workflow.Context, current *rollout.Rollout, surge int) error {
	if surge > current.Surge {
		if err := s.writer.fence(ctx, groupsOf(current), nodepool.Fenced, current.Size); err != nil {
			return err
		}
	}
	current.Surge = surge
	return nil
}
