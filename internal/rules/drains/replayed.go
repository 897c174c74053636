// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package drains

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// NewRules gathers what a pool's drains go by.
func NewRules(settings spec.Settings, policy spec.Policy) Rules {
	// Every node gets a copy, and no drain reads a reason.
	waivers := slices.Clone(policy.Waive)
	for i := range waivers {
		waivers[i].Reason = ""
	}
	return Rules{
		BarePods:        settings.BarePods,
		SecondReplica:   settings.SecondReplica,
		Waive:           waivers,
		MayWaitForRoom:  settings.MaxUnavailable.Value > 0,
		ReplacementWait: min(settings.DrainTimeout.Std()/2, 2*time.Minute),
	}
}

// MergeUnreplaced returns the owners of both lists, in order and once each.
func MergeUnreplaced(a, b []OwnerKey) []OwnerKey {
	if len(b) == 0 {
		return a
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Advice ends the message of a roll that stops for pods that were healthy. Only a fault of the new nodes is one that a rollback cures.
func Advice(onNewNodes bool) string {
	if onNewNodes {
		return "Pods that were healthy have not recovered on the new nodes: look at them before going on, or use poolroll rollback"
	}
	return "Pods that were healthy have not come back, and nothing points to the new nodes: fix that, and run the same command again"
}

// LongestWaits returns at most so many of the waits, the longest first.
func LongestWaits(waits []WaitTime, most int) []WaitTime {
	longestFirst := func(a, b WaitTime) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Object, b.Object)) }
	sorted := slices.SortedFunc(slices.Values(waits), longestFirst)
	return sorted[:min(most, len(sorted))]
}
