// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// The steps of a pool that Doing puts in other words. They are released values of PoolStatus.Step.
const (
	StepQueueing   = "queueing"
	StepChecking   = "checking"
	StepFencing    = "fencing"
	StepCloning    = "making a spare"
	StepRehearsing = "rehearsing on the spare"
	StepRestoring  = "restoring"
	// A group's name follows these two.
	StepSurging  = "surging in "
	StepShifting = "shifting to "
)

// Title names a run.
func Title(name string, rollback bool) string {
	if rollback {
		return "the rollback of " + name
	}
	return "upgrade " + name
}

// Doing says what a pool is at, for a reader who does not know poolroll's own terms.
func Doing(pool PoolStatus) string {
	switch {
	case pool.OutsideWindow:
		return "outside its maintenance window"
	case pool.Phase != PhaseRunning || pool.Step == "":
		return string(pool.Phase)
	}
	if group, surging := strings.CutPrefix(pool.Step, StepSurging); surging {
		return "adding new nodes" + whereNewNodesAre(pool, group)
	}
	if group, shifting := strings.CutPrefix(pool.Step, StepShifting); shifting {
		return "moving pods to new nodes" + whereNewNodesAre(pool, group)
	}
	return cmp.Or(plainSteps[pool.Step], pool.Step)
}

var plainSteps = map[string]string{
	StepQueueing:   "in line",
	StepChecking:   "checking that it is safe to begin",
	StepFencing:    "turning its autoscaler off for the roll",
	StepCloning:    "making a second pool for the new nodes",
	StepRehearsing: "trying the update on the empty second pool",
	StepRestoring:  "putting its settings back",
}

func whereNewNodesAre(pool PoolStatus, group string) string {
	switch {
	case group == pool.Group:
		return ""
	case pool.Strategy == spec.Replace:
		return " in " + group + ", which takes its place"
	}
	return " in the temporary pool " + group
}

// Progress counts a pool's nodes. One that goes by way of a spare does them twice, and then has the round too.
func Progress(pool PoolStatus) (count, round string) {
	outward := pool.Total - pool.Size
	switch {
	case outward <= 0 || pool.ControlPlane || pool.SelfManaged || pool.Strategy == spec.Replace || pool.Strategy == spec.Native:
		return fmt.Sprintf("%d/%d", pool.Done, pool.Total), ""
	case pool.Done < outward:
		return fmt.Sprintf("%d/%d", pool.Done, outward), "round 1 of 2"
	}
	return fmt.Sprintf("%d/%d", pool.Done-outward, pool.Size), "round 2 of 2"
}

// Unit is what Progress counts.
func Unit(pool PoolStatus) string {
	if pool.ControlPlane {
		return "hops"
	}
	return "nodes"
}

// NewName is the name that strategy replace has given a pool, if it has.
func NewName(pool PoolStatus) string {
	if pool.Phase != PhaseSucceeded || pool.Strategy != spec.Replace || pool.Group == pool.Name {
		return ""
	}
	return pool.Group
}

// SumUp says how some pools have ended, for a notice.
func SumUp(pools []PoolStatus) string {
	reached := 0
	var others []string
	for _, pool := range pools {
		switch {
		case AtTarget(pool):
			reached++
		case pool.Message != "":
			others = append(others, fmt.Sprintf("%s: %.500s", pool.PoolRef, strings.TrimSuffix(pool.Message, ".")))
		}
	}
	for _, pool := range pools {
		if name := NewName(pool); name != "" {
			others = append(others, pool.String()+" is now named "+name)
		}
	}
	sum := fmt.Sprintf("%d of %s at the target", reached, text.Plural(len(pools), "pool"))
	if len(others) == 0 {
		return sum
	}
	return sum + "; " + text.JoinClauses(others)
}

// DescribeTargets says which pools are to go to which release.
func DescribeTargets(pools []PoolStatus) string {
	var releases, clauses []string
	names := map[string][]string{}
	for _, pool := range pools {
		to := pool.To.String()
		if names[to] == nil {
			releases = append(releases, to)
		}
		names[to] = append(names[to], pool.String())
	}
	for _, to := range releases {
		clauses = append(clauses, text.JoinNames(names[to])+" to "+to)
	}
	return text.JoinClauses(clauses)
}

// SamePerson reports whether two callers' names may be one person's. It leaves out the host, since a person has several.
func SamePerson(a, b string) bool {
	user := func(name string) string {
		name, _, _ = strings.Cut(name, "@")
		return strings.TrimSpace(name)
	}
	return strings.EqualFold(user(a), user(b))
}

// FleetResume is what a pool waits for once somebody has paused the whole fleet.
func FleetResume(pausedBy string) string {
	return "poolroll resume --all (the fleet was paused by " + pausedBy + ")"
}
