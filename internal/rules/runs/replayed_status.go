// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"slices"
	"time"
)

// Ended reports whether nothing more will happen.
func (p Phase) Ended() bool {
	return p != PhasePending && p != PhaseRunning && p != PhasePaused && p != PhaseRestoring
}

// Status is the pool's status before its roll begins.
func (p PoolPlan) Status(upgrade string) PoolStatus {
	status := PoolStatus{
		PoolRef: p.PoolRef, Upgrade: upgrade, Phase: PhasePending, Strategy: p.Settings.Strategy,
		From: p.From, To: p.To, Size: p.Size, Total: p.Exchanges, Stage: p.Stage, Estimate: p.Estimate, Found: p.Found,
	}
	if p.UpToDate {
		status.Phase = PhaseUpToDate
	}
	return status
}

// ChangeBetween returns what a move from one phase to another is called, or ""
// if it is not worth a milestone.
func ChangeBetween(before, after Phase, begunBefore bool) Change {
	switch {
	case after == before || after == PhasePending:
		return ""
	case after != PhaseRunning:
		return Change(after)
	case begunBefore:
		return ChangeResumed
	}
	return ChangeStarted
}

// Enter ends the current step and begins another, or none.
func (t Timeline) Enter(step NodeStep, now time.Time) Timeline {
	t = slices.Clone(t)
	if last := len(t) - 1; last >= 0 && t[last].To.IsZero() {
		if t[last].Step == step {
			return t
		}
		t[last].To = now
	}
	if step == "" {
		return t
	}
	return append(t, Span{Step: step, From: now})
}

// Abridge returns the status without the lists that grow with the fleet.
func (s Status) Abridge() Status {
	s.Pools = []PoolStatus{}
	s.Orders = nil
	s.Earlier = nil
	s.Abridged = true
	return s
}

// WithDetailsOf returns the status with another's details, which are the fields that can be long.
func (p PoolStatus) WithDetailsOf(other PoolStatus) PoolStatus {
	p.Message = other.Message
	p.Notes = other.Notes
	p.Forced = other.Forced
	p.Quarantined = other.Quarantined
	return p
}

// DetailsSize is the length of the details' text.
func (p PoolStatus) DetailsSize() int {
	size := len(p.Message)
	for _, line := range slices.Concat(p.Notes, p.Forced, p.Quarantined) {
		size += len(line)
	}
	return size
}
