package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// SurgeRollback is what a stopped rollout needs now, to leave the pool at its size.
type SurgeRollback struct {
	// Remove are empty machines to give back.
	Remove []nodepool.InFlightNode `json:"remove,omitempty"`
	// Kept says of each new machine without a Node why it stays.
	Kept []string `json:"kept,omitempty"`
	// Resize withdraws launches, or makes up for machines that are missing.
	Resize *nodepool.Sizing `json:"resize,omitempty"`
	// Gone, Orphans, Lingering and Leaving are as in Actions.
	Gone      []string                `json:"gone,omitempty"`
	Orphans   []nodepool.InFlightNode `json:"orphans,omitempty"`
	Lingering []string                `json:"lingering,omitempty"`
	Leaving   []string                `json:"leaving,omitempty"`
	// Reopen are closed nodes whose removal has come to nothing.
	Reopen []string `json:"reopen,omitempty"`
	// Busy names a cloud operation that may yet bring machines, on BusyGroup.
	Busy      string `json:"busy,omitempty"`
	BusyGroup string `json:"busyGroup,omitempty"`
	// Refill is set if the pool is left below its size.
	Refill *nodepool.Sizing `json:"refill,omitempty"`
}

// PlanSurgeRollback gives back the machines that the rollout brought, as far as they are
// empty and the pool can do without them. It never gives up an old machine:
// the new image may be why the rollout stopped. Slots holds only removed machines.
func (r Rollout) PlanSurgeRollback(pool nodepool.Pool, cluster *clusterstate.Snapshot, now time.Time) SurgeRollback {
	// A skipped node is an old one again, and no extra machine.
	r.Skipped = nil
	r = r.atOwnersSize(pool)
	machines := r.classifyMachines(pool, cluster)
	rollback := SurgeRollback{
		Gone:      machines.gone,
		Orphans:   machines.orphans,
		Lingering: machines.lingering,
		Leaving:   names(machines.leaving),
	}

	// How many machines the pool can do without depends on what came of each removal.
	removals := ReadRemovals(pool, cluster.Nodes, now)
	unsure := lists.Filter(removals.InDoubt, func(name string) bool { return !slices.Contains(rollback.Leaving, name) })
	if machines.unsure || len(unsure) > 0 {
		rollback.Leaving = append(rollback.Leaving, unsure...)
		return rollback
	}
	for _, group := range pool.Groups() {
		if group.Busy != "" {
			rollback.Busy = group.Busy
			rollback.BusyGroup = group.Name
		}
	}
	rollback.Reopen = lists.Filter(removals.Staying, func(name string) bool {
		return !slices.Contains(rollback.Leaving, name) && clusterstate.MarkingOf(cluster.Node(name)) != clusterstate.Quarantined
	})
	if len(rollback.Reopen) > 0 {
		return rollback
	}

	// A new machine with no Node may have had one, and a volume that was made on it.
	strayData := clusterstate.DataWithoutNode(cluster, "", r.Began)
	for _, m := range machines.fresh {
		if m.Node == nil && len(strayData) > 0 {
			rollback.Kept = append(rollback.Kept, clusterstate.MayHold(m.ID, strayData).String())
		}
	}
	// The colour that is left when the upgrade has ended is no surge.
	if pool.Original.BlueGreen != nil || r.GivesUp != "" {
		if rollback.Busy == "" {
			rollback.Remove, rollback.Resize = r.giveBackGreen(pool, cluster, len(strayData) > 0, now)
		}
		return rollback
	}
	isEmpty := func(m nodepool.Member) bool {
		return !occupied(m, cluster, now) && (m.Node != nil || len(strayData) == 0)
	}
	if pool.Original.Succession != nil {
		rollback.Remove = giveBackSuccessors(machines, isEmpty)
	} else {
		rollback.Remove = r.giveBack(machines, isEmpty)
		if kept := len(machines.waiting) + len(machines.fresh) - len(rollback.Remove); kept < r.Size {
			rollback.Refill = r.resizeBy(pool.Original, machines, r.Size-kept)
		}
	}
	for _, group := range pool.Groups() {
		if group.Desired > len(machines.staying[group.Name]) {
			rollback.Resize = r.resizeBy(group, machines, 0)
		}
	}
	return rollback
}

// giveBack picks the new machines to remove.
func (r Rollout) giveBack(machines classified, isEmpty func(nodepool.Member) bool) (remove []nodepool.InFlightNode) {
	counts := map[string]bool{}
	for _, m := range machines.counted {
		counts[m.ID] = true
	}
	newcomer := map[string]bool{}
	for _, m := range machines.fresh {
		newcomer[m.ID] = r.Baseline.isNewcomer(m)
	}
	// These three fall with each machine that is picked.
	kept := len(machines.waiting) + len(machines.fresh)
	serving := lists.Count(slices.Concat(machines.waiting, machines.counted), serves)
	inZone := nodepool.CountByZone(slices.Concat(machines.waiting, machines.fresh))

	leastNeeded := func(a, b nodepool.Member) int {
		return cmp.Or(
			lists.FalseFirst(counts[a.ID], counts[b.ID]),
			lists.FalseFirst(newcomer[b.ID], newcomer[a.ID]),
			cmp.Compare(inZone[b.Zone]-r.Spread[b.Zone], inZone[a.Zone]-r.Spread[a.Zone]),
		)
	}
	dispensable := func(m nodepool.Member) bool {
		if !counts[m.ID] {
			return newcomer[m.ID]
		}
		// Before the surge is complete the pool has lost nothing, so the whole
		// batch goes even if some old nodes were not serving.
		ofUnusedSurge := !r.Surged && newcomer[m.ID]
		return kept > r.Size && (serving > r.Size || ofUnusedSurge)
	}

	candidates := slices.Clone(machines.fresh)
	for len(candidates) > 0 {
		m := slices.MinFunc(candidates, leastNeeded)
		candidates = slices.DeleteFunc(candidates, func(other nodepool.Member) bool { return other.ID == m.ID })
		if !dispensable(m) || !isEmpty(m) {
			continue
		}
		remove = append(remove, nodepool.NewInFlightNode(m, nodepool.InFlightDrained))
		kept--
		inZone[m.Zone]--
		if counts[m.ID] {
			serving--
		}
	}
	return remove
}

// occupied reports whether a pod or some data would be lost with a machine.
func occupied(m nodepool.Member, cluster *clusterstate.Snapshot, now time.Time) bool {
	if m.Node == nil {
		return false
	}
	drained := nodepool.NewInFlightNode(m, nodepool.InFlightDrained)
	return len(cluster.RemovalBlockers(drained, m.Node, cluster.PodsOn(m.Node.Name), nil, now)) > 0
}
