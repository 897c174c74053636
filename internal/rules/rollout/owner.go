package rollout

import (
	"cmp"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// ownersChange returns the size at which to fence the pool again, if its owner has changed its size or limits.
func (r Rollout) ownersChange(pool nodepool.Pool) *Growth {
	edited := func(group nodepool.Group) bool { return group.Slipped || group.Overruled != nil }
	if pool.Resized == nil && !slices.ContainsFunc(pool.Groups(), edited) {
		return nil
	}
	r = r.atOwnersSize(pool)
	return &Growth{Size: r.Size, Spread: r.Spread}
}

func (r Rollout) atOwnersSize(pool nodepool.Pool) Rollout {
	if pool.Resized != nil {
		r.Size = pool.Resized.Size
		r.Spread = levelZones(r.Spread, pool.Group(r.To).Zones, r.Size)
	}
	return r
}

// trim gives up a new machine of the fullest zone, if the owner's size is below those that had come already.
func (r Rollout) trim(pool nodepool.Pool, machines *classified) {
	if !pool.Lowered || len(machines.waiting)+len(machines.inFlight) > 0 || len(machines.fresh) <= r.Size {
		return
	}
	candidates := slices.DeleteFunc(slices.Clone(machines.counted), machines.isSkipped)
	if len(candidates) == 0 {
		return
	}
	fresh := nodepool.CountByZone(machines.fresh)
	machines.giveUp(slices.MaxFunc(candidates, func(a, b nodepool.Member) int { return cmp.Compare(fresh[a.Zone], fresh[b.Zone]) }))
}
