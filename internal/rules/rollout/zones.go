package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// spreadOf returns how many machines each zone should end with: as many as it
// has, levelled where the pool is above or below its size.
func spreadOf(members []nodepool.Member, zones []string, size int) map[string]int {
	staying := lists.Filter(members, func(m nodepool.Member) bool { return !m.Leaving })
	return levelZones(nodepool.CountByZone(staying), zones, size)
}

// levelZones brings counts by zone to a total, as evenly as it can.
func levelZones(counts map[string]int, zones []string, size int) map[string]int {
	if len(zones) == 0 {
		return nil
	}
	spread := map[string]int{}
	total := 0
	for _, zone := range zones {
		spread[zone] = counts[zone]
		total += counts[zone]
	}
	byCount := func(a, b string) int { return cmp.Compare(spread[a], spread[b]) }
	for ; total > size; total-- {
		spread[slices.MaxFunc(zones, byCount)]--
	}
	for ; total < size; total++ {
		spread[slices.MinFunc(zones, byCount)]++
	}
	return spread
}

// splitByZone splits a group's total among its zones. Each machine to come goes to a
// zone that is still owed new machines, and first to the one that has the least
// to spare, so that its old nodes can go.
func (r Rollout) splitByZone(group nodepool.Group, machines classified, total int) map[string]int {
	if len(group.Zones) == 0 {
		return nil
	}
	perZone := map[string]int{}
	for _, zone := range group.Zones {
		perZone[zone] = 0
	}
	for _, m := range machines.staying[group.Name] {
		perZone[m.Zone]++
	}
	fresh, waiting := nodepool.CountByZone(machines.fresh), nodepool.CountByZone(machines.waiting)
	for range total - len(machines.staying[group.Name]) {
		zone := slices.MinFunc(group.Zones, func(a, b string) int {
			return cmp.Or(
				lists.FalseFirst(fresh[a] >= r.Spread[a], fresh[b] >= r.Spread[b]),
				cmp.Compare(fresh[a]+waiting[a]-r.Spread[a], fresh[b]+waiting[b]-r.Spread[b]),
				cmp.Compare(waiting[b], waiting[a]),
			)
		})
		perZone[zone]++
		fresh[zone]++
	}
	return perZone
}

// An Auto Scaling group launches into whichever of its emptiest zones it likes,
// counting old machines too. If it ends uneven, its rebalancing later destroys a
// machine without a drain. So a rollout in place keeps the zones that have their
// share of new machines from being among the emptiest: fullZones' old nodes go
// last, and a launch waits while a removal can still decide where it lands.

// withinGroup reports whether the old and the new machines share a group whose cloud picks their zones.
// A managed group is rolled so when only a renewal asks for it.
func (r Rollout) withinGroup(group nodepool.Group) bool {
	renews := len(r.Groups) == 1 && r.Release.Renewal != spec.Renewal{} && r.GivesUp == ""
	return group.Succession == nil && (group.InPlace || renews && !group.SizedByZone)
}

// fullZones returns the zones where one more new machine would leave the pool uneven.
func (r Rollout) fullZones(zones []string, fresh map[string]int) map[string]bool {
	full := map[string]bool{}
	if len(zones) == 0 {
		return full
	}
	share := r.Size / len(zones)
	oddOnes := r.Size % len(zones)
	for _, zone := range zones {
		if fresh[zone] > share {
			oddOnes--
		}
	}
	for _, zone := range zones {
		full[zone] = fresh[zone] > share || fresh[zone] == share && oddOnes <= 0
	}
	return full
}

// evenLaunches returns how many of the wanted launches to ask for now.
func (r Rollout) evenLaunches(group nodepool.Group, machines classified, wanted int, starting bool) int {
	fresh, total := nodepool.CountByZone(machines.fresh), nodepool.CountByZone(machines.staying[group.Name])
	leaving := machines.inFlight
	if starting || len(machines.fresh) > len(machines.counted)+len(machines.notServing)+len(machines.wrongRelease) {
		// Another node's turn comes with the next machine that counts.
		leaving = slices.Concat(leaving, machines.waiting)
	}
	for launches := range wanted {
		if !r.Surged || len(group.Zones) == 0 {
			break
		}
		full := r.fullZones(group.Zones, fresh)
		worst := slices.MinFunc(group.Zones, func(a, b string) int {
			return cmp.Or(cmp.Compare(total[a], total[b]), lists.FalseFirst(full[b], full[a]), cmp.Compare(fresh[b], fresh[a]))
		})
		if full[worst] && slices.ContainsFunc(leaving, func(m nodepool.Member) bool { return !full[m.Zone] }) {
			return launches
		}
		fresh[worst]++
		total[worst]++
	}
	return wanted
}

// owedZones returns the zones of a rollout in place that are sure of another machine once their old ones have gone.
func (r Rollout) owedZones(group nodepool.Group, machines classified) map[string]bool {
	owed := map[string]bool{}
	fresh := nodepool.CountByZone(machines.fresh)
	for _, zone := range group.Zones {
		owed[zone] = r.endsEven(group) && fresh[zone] < r.Size/len(group.Zones)
	}
	return owed
}

// endsEven reports whether a rollout levels its zones. A pool that began uneven may have a zone that never gets a machine.
func (r Rollout) endsEven(group nodepool.Group) bool {
	return r.withinGroup(group) && !uneven(group.Zones, r.Spread) && r.Removed <= 2*r.Size
}

// fillsBeforeGivingBack reports whether a zone is short while the others have too many. Its machine
// comes first, since a pod that waits for it may hold up the drain of the excess.
func (r Rollout) fillsBeforeGivingBack(group nodepool.Group, machines classified) bool {
	fresh := len(machines.fresh)
	onlyFresh := len(machines.waiting)+len(machines.inFlight) == 0
	return r.endsEven(group) && onlyFresh && fresh > r.Size && fresh < r.Size+r.Surge && uneven(group.Zones, nodepool.CountByZone(machines.fresh))
}

// mayOvershoot reports whether a rollout in place may launch one more than its size,
// within the surge, to reach a zone that the cloud has passed over. It may only if
// evenOut can give the excess back.
func (r Rollout) mayOvershoot(group nodepool.Group, machines classified) bool {
	if !r.withinGroup(group) || uneven(group.Zones, r.Spread) {
		return false
	}
	if len(machines.waiting) == 0 || len(machines.fresh) < r.Size || machines.total >= r.Size+r.Surge {
		return false
	}
	kept := nodepool.CountByZone(slices.DeleteFunc(slices.Clone(machines.fresh), r.Baseline.isNewcomer))
	return !slices.ContainsFunc(group.Zones, func(zone string) bool { return kept[zone] > r.Spread[zone] })
}

// evenOut gives up the emptiest new machine of the fullest zone, if the cloud's choices
// have left the pool uneven after all. Its replacement can only land in a zone
// that is short.
func (r Rollout) evenOut(group nodepool.Group, machines *classified, cluster *clusterstate.Snapshot) {
	if !r.endsEven(group) || len(machines.waiting)+len(machines.inFlight) > 0 || r.fillsBeforeGivingBack(group, *machines) {
		return
	}
	fresh := nodepool.CountByZone(machines.fresh)
	candidates := slices.DeleteFunc(lists.Filter(machines.counted, r.Baseline.isNewcomer), machines.isSkipped)
	if len(machines.skipped) > 0 && !uneven(group.Zones, fresh) {
		// To be rid of the successor of a node that was skipped late is worth no pod's move.
		candidates = slices.DeleteFunc(candidates, func(m nodepool.Member) bool { return occupied(m, cluster, time.Time{}) })
	}
	if len(candidates) == 0 || len(machines.fresh) < r.Size || len(machines.fresh) == r.Size && !uneven(group.Zones, fresh) {
		return
	}
	extra := slices.MaxFunc(candidates, func(a, b nodepool.Member) int {
		return cmp.Or(cmp.Compare(fresh[a.Zone], fresh[b.Zone]), cmp.Compare(len(cluster.PodsOn(b.Name())), len(cluster.PodsOn(a.Name()))))
	})
	if slices.ContainsFunc(group.Zones, func(zone string) bool { return fresh[zone] > fresh[extra.Zone] }) {
		return
	}
	machines.giveUp(extra)
}

// Lopsided reports whether a group's rebalancing would destroy a machine, even once the launches that it is owed have come.
func Lopsided(group nodepool.Group) bool {
	counts, staying := map[string]int{}, 0
	for _, m := range group.Machines {
		if !m.Leaving {
			counts[m.Zone]++
			staying++
		}
	}
	return group.Rebalances && uneven(group.Zones, levelZones(counts, group.Zones, max(staying, group.Desired)))
}

func uneven(zones []string, counts map[string]int) bool {
	byCount := func(a, b string) int { return cmp.Compare(counts[a], counts[b]) }
	return len(zones) > 0 && counts[slices.MaxFunc(zones, byCount)]-counts[slices.MinFunc(zones, byCount)] > 1
}
