// Package owner tells what a group's owner has set from what poolroll has, and
// carries a group's record to and from its second copy.
package owner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

const off = "off"

// Imposed are the limits that poolroll may have left on a group. The zero Scaling is an autoscaler that is off.
type Imposed []nodepool.Scaling

// String fits a tag on every cloud.
func (i Imposed) String() string {
	var parts []string
	for _, limits := range i {
		part := off
		if limits.Auto {
			part = fmt.Sprintf("%d-%d", limits.Min, limits.Max)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "_")
}

// ParseImposed returns nil for text that String did not write.
func ParseImposed(text string) (imposed Imposed) {
	for part := range strings.SplitSeq(text, "_") {
		limits := nodepool.Scaling{Auto: part != off}
		if _, err := fmt.Sscanf(part, "%d-%d", &limits.Min, &limits.Max); err != nil && limits.Auto {
			return nil
		}
		imposed = append(imposed, limits)
	}
	return imposed
}

// Widened returns limits that so many machines already meet.
func Widened(limits nodepool.Scaling, machines int) nodepool.Scaling {
	if limits.Auto {
		limits.Min = min(limits.Min, machines)
		limits.Max = max(limits.Max, machines)
	}
	return limits
}

// MostMachines is more than a roll ever gives one group of a pool of this size.
func MostMachines(size int) int { return 2*size + 1 }

// GuessParked stands in where a parked record does not say which limits poolroll set, as the first release's does not.
func GuessParked(recorded, actual nodepool.Scaling, size int) Imposed {
	if actual == Widened(recorded, actual.Min) || actual == Widened(recorded, actual.Max) && actual.Max <= MostMachines(size) {
		return Imposed{actual}
	}
	return Imposed{recorded}
}

// Latest returns the owner's latest word on a group's limits, given those on record and those that it has.
func (i Imposed) Latest(recorded, actual nodepool.Scaling) nodepool.Scaling {
	if slices.Contains(i, actual) {
		return recorded
	}
	if !actual.Auto || !recorded.Auto {
		return actual
	}
	// A person who changes one bound leaves the other as poolroll set it.
	latest := actual
	switch {
	case slices.ContainsFunc(i, func(ours nodepool.Scaling) bool { return ours.Auto && ours.Min == actual.Min }):
		latest.Min = recorded.Min
	case actual.Min == recorded.Min:
		// Whoever has put the owner's minimum back has written both.
		return actual
	}
	if slices.ContainsFunc(i, func(ours nodepool.Scaling) bool { return ours.Auto && ours.Max == actual.Max }) {
		latest.Max = recorded.Max
	}
	if latest.Min > latest.Max {
		return actual
	}
	return latest
}
