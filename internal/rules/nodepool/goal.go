package nodepool

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// StepKind is one of the large steps of a pool's roll.
type StepKind string

// The steps.
const (
	// StepClone makes an empty spare from Group.
	StepClone StepKind = "clone"
	// StepRehearse updates the empty spare, to prove that the cloud can.
	StepRehearse StepKind = "rehearse"
	// StepRetarget gives Group's new machines the target.
	StepRetarget StepKind = "retarget"
	// StepRollout fills Group with machines at Release and gives up all others.
	StepRollout StepKind = "shift"
	// StepDelete deletes the emptied Group.
	StepDelete StepKind = "delete"
	// StepSetAsideOne moves one machine of Group to a holder, to see what the cloud makes of that, and StepSetAside all.
	StepSetAsideOne StepKind = "setAsideOne"
	StepSetAside    StepKind = "setAside"
	// StepTakeBack returns the holder's machines to Group.
	StepTakeBack StepKind = "takeBack"
	// StepOpenBlueGreen has the cloud make Group's new machines at Release, and stop there.
	StepOpenBlueGreen StepKind = "openBlueGreen"
	// StepFinish means that every node was seen at the target, in one group.
	StepFinish StepKind = "finish"
)

// Step is what a pool needs next.
type Step struct {
	Kind    StepKind     `json:"kind"`
	Group   string       `json:"group"`
	Release spec.Release `json:"release,omitzero"`
}

// Goal is where a roll is heading.
type Goal struct {
	Strategy spec.Strategy `json:"strategy"`
	Target   spec.Release  `json:"target"`
	// Rehearsed is set once this run has updated the empty spare.
	Rehearsed bool `json:"rehearsed,omitempty"`
}

// NextStep works the step out from the groups and their nodes alone. No phase is
// stored, so none can be stale: a fresh run, a parked one and a rollback all
// start from what is there.
func (g Goal) NextStep(pool Pool, members []Member) Step {
	if step, isDirect := g.directStep(pool); isDirect {
		return step
	}
	original := pool.Original
	spare := pool.Spare
	step := func(kind StepKind, group Group) Step { return Step{kind, group.Name, g.Target} }

	if g.Target.Admits(original.Release) {
		switch {
		case !g.settledIn(original, pool, members):
			return step(StepRollout, original)
		case spare != nil:
			return step(StepDelete, *spare)
		}
		return step(StepFinish, original)
	}

	keepsName := g.Strategy != spec.Replace || HolderOf(pool) != nil
	switch {
	case keepsName && (original.InPlace || IsEmpty(original)):
		return step(StepRetarget, original)
	case spare == nil:
		return step(StepClone, original)
	case keepsName && IsEmpty(*spare) && !g.Rehearsed:
		return step(StepRehearse, *spare)
	}

	if keepsName && g.Rehearsed && g.staysAhead(*spare, original) {
		return Step{StepRollout, spare.Name, spare.Release}
	}
	if !g.Target.Admits(spare.Release) {
		if spare.InPlace || IsEmpty(*spare) {
			return step(StepRetarget, *spare)
		}
		// An earlier run parked on the way to another release. Its spare can only
		// be updated empty, so its pods go home first.
		return Step{StepRollout, original.Name, original.Release}
	}
	if keepsName || !g.settledIn(*spare, pool, members) {
		return step(StepRollout, *spare)
	}
	return step(StepDelete, original)
}

// staysAhead reports whether a rehearsed spare has kept the original's release on the way
// back to an earlier version. EKS may give that version only to a group that has run it, so
// the pods wait at the release that they have, and come home to the target.
func (g Goal) staysAhead(spare, original Group) bool {
	target, err := version.ParseGeneric(g.Target.Version)
	if err != nil || !original.Release.Admits(spare.Release) {
		return false
	}
	order, err := target.Compare(spare.Release.Version)
	return err == nil && order < 0
}

// settledIn reports whether the whole pool is in this group, at its size, with
// every machine's Node at the target.
func (g Goal) settledIn(group Group, pool Pool, members []Member) bool {
	if group.Succession != nil {
		// Other machines come and go there at any time.
		return pool.Desired() == pool.Size() && !slices.ContainsFunc(members, func(m Member) bool { return IsOutdated(m, g.Target) })
	}
	unsettled := func(m Member) bool { return m.Group != group.Name || m.Leaving || m.Node == nil || g.fallsShort(m) }
	sized := len(members) == pool.Size() || len(members) > pool.Size() && !pool.Lowered
	return sized && len(members) == pool.Desired() && !slices.ContainsFunc(members, unsettled)
}

// fallsShort is IsOutdated for a member with a Node, where what is not known counts against it.
func (g Goal) fallsShort(m Member) bool {
	return IsOutdated(m, g.Target) || g.Target.Renewal.Reason != spec.RenewNamed && !g.Target.Admits(m.Runs)
}

// Unsettled says which machines keep a pool from being finished.
func (g Goal) Unsettled(members []Member) []string {
	var lines []string
	for _, m := range members {
		switch {
		case m.Leaving:
			lines = append(lines, m.Name()+" is being deleted")
		case m.Node == nil:
			lines = append(lines, m.Name()+" has not joined the cluster")
		case IsRenewed(m, g.Target.Renewal):
			lines = append(lines, m.Name()+" has yet to be replaced")
		case g.fallsShort(m):
			lines = append(lines, m.Name()+" runs "+m.Runs.String())
		}
	}
	return lines
}

// Outdated counts the machines that are not at the target.
func (g Goal) Outdated(pool Pool, members []Member) int {
	count := 0
	for _, m := range members {
		if !m.Leaving && IsOutdated(m, g.Target) {
			count++
		}
	}
	return min(count, pool.Size())
}

// UpToDate reports whether there is nothing at all to do.
func (g Goal) UpToDate(pool Pool, members []Member) bool {
	return !pool.Touched() && g.Target.Admits(pool.Original.Release) && g.Outdated(pool, members) == 0
}

// Rollouts is how many times the pool's pods still have to change groups or machines.
func (g Goal) Rollouts(pool Pool) int {
	original := pool.Original
	bySpare := (g.Strategy == spec.Reimage || g.Strategy == spec.Direct) && WayAhead(g, pool) == ""
	if bySpare && !original.InPlace && !IsEmpty(original) && !g.Target.Admits(original.Release) {
		return 2
	}
	return 1
}

// Remaining counts the machines that the rest of the roll gives up.
func (g Goal) Remaining(pool Pool, members []Member) int {
	count := 0
	for _, m := range members {
		// The second rollout gives up the whole spare, which is counted below.
		if GivesUp(g, pool, m) && (g.Rollouts(pool) == 1 || m.Group == pool.Original.Name) {
			count++
		}
	}
	return count + (g.Rollouts(pool)-1)*pool.Size()
}

// GivesUp reports whether the rest of the roll gives up a machine.
func GivesUp(g Goal, pool Pool, m Member) bool {
	original := pool.Original
	arrived := g.Target.Admits(original.Release)
	switch {
	case m.Leaving:
		return false
	case original.BlueGreen != nil:
		return m.Blue != GoesBack(g, original) || IsOutdated(m, g.Target)
	case HolderOf(pool) != nil && m.Group != original.Name:
		return !arrived || !HolderOf(pool).Returnable
	case m.Group != original.Name:
		return IsOutdated(m, g.Target) || g.Strategy != spec.Replace || arrived
	}
	return IsOutdated(m, g.Target) || !arrived && (!original.InPlace || g.Strategy == spec.Replace)
}
