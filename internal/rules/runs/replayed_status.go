// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
)

// Ended reports whether nothing more will happen.
func (p Phase) Ended() bool {
	return p != PhasePending && p != PhaseRunning && p != PhasePaused && p != PhaseRestoring
}

// AtTarget reports whether a pool has ended at its target, with a roll or without.
func AtTarget(pool PoolStatus) bool {
	return pool.Phase == PhaseSucceeded || pool.Phase == PhaseUpToDate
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
	s.Hooks = nil
	s.Abridged = true
	return s
}

// WithDetailsOf returns the status with another's details, which are the fields that can be long.
func (p PoolStatus) WithDetailsOf(other PoolStatus) PoolStatus {
	p.Message = other.Message
	p.Notes = other.Notes
	p.Forced = other.Forced
	p.Quarantined = other.Quarantined
	p.CheckFailures = other.CheckFailures
	return p
}

// DetailsSize is the length of the details' text.
func (p PoolStatus) DetailsSize() int {
	size := len(p.Message)
	for _, line := range slices.Concat(p.Notes, p.Forced, p.Quarantined) {
		size += len(line)
	}
	for _, failure := range p.CheckFailures {
		const keysAndTimes = 140
		size += keysAndTimes + len(failure.Check) + len(failure.Why)
	}
	return size
}

// These keep a status small, however often checks come and go, and in however many clusters.
const (
	spellsInFull = 20
	namedSpells  = 200
)

// WithCheckFailure returns a new list with one more spell. In a long list, that is joined to the last of its check and cluster.
func WithCheckFailure(failures []CheckFailure, failure CheckFailure) []CheckFailure {
	failures = slices.Clone(failures)
	if len(failures) >= namedSpells && lastSpell(failures, failure) < 0 {
		failure.Cluster = "further clusters"
	}
	last := lastSpell(failures, failure)
	if len(failures) < spellsInFull || last < 0 {
		return append(failures, failure)
	}
	failures[last].To = time.Time{}
	failures[last].Spells++
	return failures
}

// WithCheckPassed returns a list in which the check's last spell has ended.
func WithCheckPassed(failures []CheckFailure, passed CheckFailure, now time.Time) []CheckFailure {
	if last := lastSpell(failures, passed); last >= 0 && failures[last].To.IsZero() {
		failures = slices.Clone(failures)
		failures[last].To = now
	}
	return failures
}

func lastSpell(failures []CheckFailure, of CheckFailure) int {
	for i, f := range slices.Backward(failures) {
		if f.Check == of.Check && f.Cluster == of.Cluster && f.Stage == of.Stage {
			return i
		}
	}
	return -1
}

// Ended returns the status of a run that has ended so.
func (e Ending) Ended(status Status) Status {
	status.Phase = e.Phase
	status.Message = e.Message
	status.Blocked = e.Blocked
	status.Ended = e.At
	status.Waiting = ""
	status.Wait = Wait{}
	status.AwaitsPerson = ""
	return status
}

// UnmendedAfter returns a run's Unmended as it ends. One that has done all of its file also drops the pools that are no longer in it.
func UnmendedAfter(status Status, didWholeFile bool) (unmended []string) {
	failed := lists.SetOf(status.Unmended)
	covered := map[string]bool{}
	for _, pool := range status.Pools {
		covered[pool.String()] = true
		finished := AtTarget(pool) || pool.OnlySkips
		if !finished && (failed[pool.String()] || pool.Phase == PhaseFailed && !pool.Blocked) {
			unmended = append(unmended, pool.String())
		}
	}
	return append(unmended, lists.Filter(status.Unmended, func(pool string) bool { return !covered[pool] && !didWholeFile })...)
}
