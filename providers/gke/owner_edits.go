package gke

import (
	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers/internal/owner"
)

// bounds are the limits' own numbers, whatever they count.
func (l limits) bounds() nodepool.Scaling { return l.scaling(1) }

// withOwnersEdits returns a held or parked record with what the owner has set since it was written.
func (r record) withOwnersEdits(live record) record {
	before := r.limits
	r.limits = r.latestLimits(live.limits)
	if r.limits != before {
		r.overruled = &before
	}
	parkedWhole := r.State == nodepool.Parked && r.imposed != nil
	r.autoUpgrade = live.autoUpgrade || r.autoUpgrade && !parkedWhole
	return r
}

func (r record) latestLimits(actual limits) limits {
	imposed := r.imposed
	switch {
	case r.State == nodepool.Fenced:
		imposed = append(owner.Imposed{{}}, imposed...)
	case imposed == nil && actual.scope == eachZone && actual.max <= owner.MostMachines(r.Size) &&
		actual.bounds() == owner.Widened(owner.Widened(r.limits.bounds(), actual.min), actual.max):
		// One zone may be below the owner's limits, and another above.
		imposed = owner.Imposed{actual.bounds()}
	case imposed == nil:
		// The pool may still be on its way from held.
		imposed = append(owner.GuessParked(r.limits.bounds(), actual.bounds(), r.Size), nodepool.Scaling{})
	}
	latest := imposed.Latest(r.limits.bounds(), actual.bounds())
	rebounded := actual
	rebounded.min, rebounded.max = r.limits.min, r.limits.max
	switch {
	case actual.scope != fixedSize && !r.limits.admits(rebounded):
		// Poolroll changes neither what the limits count nor the policy.
		return actual
	case latest == r.limits.bounds():
		return r.limits
	}
	actual.min, actual.max = latest.Min, latest.Max
	return actual
}

// slipped reports whether a held pool has something on that a fence turns off.
func (r record) slipped(pool *containerpb.NodePool) bool {
	upgrades := r.autoUpgrade && pool.GetManagement().GetAutoUpgrade()
	return r.State == nodepool.Fenced && (pool.GetAutoscaling().GetEnabled() || upgrades)
}

// copyFor returns a Group's Record.
func (r record) copyFor(pool string) string {
	if r.State == nodepool.Unfenced {
		r.State = nodepool.Fenced
	}
	labels := map[string]string{}
	r.writeTo(labels, pool)
	return owner.Copy(labels, recordKeys(pool)...)
}
