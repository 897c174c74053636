package runs

import (
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Kind tells an upgrade from its rollback.
type Kind string

// The kinds of run.
const (
	KindUpgrade  Kind = "upgrade"
	KindRollback Kind = "rollback"
)

// KindOf returns a run's kind.
func KindOf(status Status) Kind {
	if status.Rollback {
		return KindRollback
	}
	return KindUpgrade
}

// Summary is one run, as a list of runs has it.
type Summary struct {
	Name  string `json:"name"`
	Run   int    `json:"run"`
	Kind  Kind   `json:"kind"`
	Phase Phase  `json:"phase"`
	// StartedBy is empty if that was not recorded.
	StartedBy string        `json:"startedBy"`
	Reason    string        `json:"reason,omitempty"`
	Started   time.Time     `json:"started"`
	Ended     time.Time     `json:"ended,omitzero"`
	Message   string        `json:"message,omitempty"`
	Pools     []PoolSummary `json:"pools"`
	// Exceptions are what was forced or skipped.
	Exceptions []string     `json:"exceptions,omitempty"`
	Orders     []GivenOrder `json:"orders,omitempty"`
}

// PoolSummary is what a run did to one pool.
type PoolSummary struct {
	Cluster string       `json:"cluster"`
	Pool    string       `json:"pool"`
	Phase   Phase        `json:"phase"`
	From    spec.Release `json:"from"`
	To      spec.Release `json:"to"`
	// Done counts the machines given up.
	Done    int    `json:"done"`
	Message string `json:"message,omitempty"`
}

// SummaryOf sums up a run.
func SummaryOf(s Status) Summary {
	summary := Summary{
		Name: s.Name, Run: s.Run, Kind: KindOf(s), Phase: s.Phase, StartedBy: s.StartedBy, Reason: s.Reason,
		Started: s.Started, Ended: s.Ended, Message: s.Message, Pools: []PoolSummary{}, Exceptions: poolExceptions(s), Orders: s.Orders,
	}
	for _, p := range s.Pools {
		summary.Pools = append(summary.Pools, PoolSummary{p.Cluster, p.Name, p.Phase, p.From, p.To, p.Done, p.Message})
	}
	return summary
}

// Number gives a number to those of one upgrade's runs, the oldest first, that have none of their own.
// They count back from a later one that has, so that none changes as Temporal forgets the oldest.
func Number(all []Status) {
	first := slices.IndexFunc(all, func(s Status) bool { return s.Run > 0 })
	previous := 0
	if first >= 0 {
		previous = max(0, all[first].Run-first-1)
	}
	for i := range all {
		if all[i].Run == 0 {
			all[i].Run = previous + 1
		}
		previous = all[i].Run
	}
}

// TowardSameTarget sums up those of the earlier runs that were to take one of this run's pools to the same release, or back from it.
func TowardSameTarget(run Status, earlier []Status) []Summary {
	pools := lists.GroupBy(run.Pools, PoolStatus.ID)
	isTarget := func(id string, release spec.Release) bool {
		return release != spec.Release{} && slices.ContainsFunc(pools[id], func(pool PoolStatus) bool {
			return pool.To != spec.Release{} && (release.Admits(pool.To) || pool.To.Admits(release))
		})
	}
	summaries := []Summary{}
	for _, other := range earlier {
		toward := slices.ContainsFunc(other.Pools, func(pool PoolStatus) bool { return isTarget(pool.ID(), pool.To) })
		back := other.Rollback && slices.ContainsFunc(holdsBy(other), func(hold Hold) bool { return isTarget(hold.PoolID, hold.Release) })
		if toward || back {
			summaries = append(summaries, SummaryOf(other))
		}
	}
	return summaries
}

// Ending is how a run ends, before its status says so.
type Ending struct {
	Phase   Phase     `json:"phase"`
	Message string    `json:"message,omitempty"`
	Blocked bool      `json:"blocked,omitempty"`
	At      time.Time `json:"at"`
}
