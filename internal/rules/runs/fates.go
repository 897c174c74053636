package runs

import (
	"slices"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Fate is what became of an old node.
type Fate string

// The fates.
const (
	// FateRemoved was drained and removed by poolroll, and FateForced the same with pods deleted against their budgets.
	FateRemoved Fate = "removed"
	FateForced  Fate = "forced"
	// FateByCloud was replaced or reimaged by the cloud's own roll.
	FateByCloud Fate = "replaced-by-cloud"
	// FateGone went in mid-roll, and poolroll did not see its removal through.
	FateGone        Fate = "gone"
	FateQuarantined Fate = "quarantined"
	FateSkipped     Fate = "skipped"
	// FateLeft was still there when its pool ended.
	FateLeft Fate = "left"
	// FatePending is in a pool that has yet to end, and FateUnknown in one that ended without a last look at it.
	FatePending Fate = "pending"
	FateUnknown Fate = "unknown"
)

// OldNode is a node that was not at the target when its pool began.
type OldNode struct {
	Cluster string `json:"cluster"`
	Pool    string `json:"pool"`
	Node    string `json:"node"`
	Fate    Fate   `json:"fate"`
}

// Roster is a pool's nodes that were not at the target at its beginning, and at its end.
type Roster struct {
	Before, After []string
	// Ended is set if After is known.
	Ended bool
}

// OldNodesOf gives each old node of a run its fate. The rosters are by the pools' IDs. Without one, only the nodes that were drained are known.
func OldNodesOf(status Status, rosters map[string]Roster, records []NodeRecord) []OldNode {
	byPool := lists.GroupBy(records, func(r NodeRecord) [2]string { return [2]string{r.Cluster, r.Pool} })
	nodes := []OldNode{}
	for _, pool := range status.Pools {
		own := lists.GroupBy(byPool[[2]string{pool.Cluster, pool.Name}], func(r NodeRecord) string { return r.Node })
		roster, known := rosters[pool.ID()]
		if !known {
			for name := range own {
				roster.Before = append(roster.Before, name)
			}
		}
		left := lists.SetOf(roster.After)
		for _, name := range slices.Sorted(slices.Values(roster.Before)) {
			fate := fateOf(name, pool, own[name])
			switch {
			case fate != "":
			case !pool.Phase.Ended():
				fate = FatePending
			case !roster.Ended:
				fate = FateUnknown
			case left[name]:
				fate = FateLeft
			case pool.Strategy == spec.Native:
				fate = FateByCloud
			default:
				fate = FateGone
			}
			nodes = append(nodes, OldNode{pool.Cluster, pool.Name, name, fate})
		}
	}
	return nodes
}

// UnlistedNodes returns a note, if some pools have begun and have no roster.
func UnlistedNodes(status Status, rosters map[string]Roster) []string {
	var pools []string
	for _, pool := range status.Pools {
		if _, known := rosters[pool.ID()]; !known && !pool.Started.IsZero() && !pool.ControlPlane {
			pools = append(pools, pool.String())
		}
	}
	if len(pools) == 0 {
		return nil
	}
	return []string{"There is no list of the old nodes of " + text.JoinNames(pools) + ". The report has only the nodes that poolroll drained, " +
		"temporary ones included, and may call one removed whose pods were forced out."}
}

// fateOf is what poolroll itself has made of a node, if anything.
func fateOf(node string, pool PoolStatus, records []NodeRecord) Fate {
	removal := slices.IndexFunc(records, func(r NodeRecord) bool { return r.Removed })
	switch {
	case removal >= 0 && records[removal].Forced:
		return FateForced
	case removal >= 0:
		return FateRemoved
	case slices.Contains(pool.SkippedNodes, node):
		return FateSkipped
	case slices.Contains(pool.Quarantined, node):
		return FateQuarantined
	}
	return ""
}
