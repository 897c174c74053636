package activities

import (
	"maps"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// renewalOf says which of a pool's machines go although they run its release.
func (p *planner) renewalOf(pool nodepool.Pool, members []nodepool.Member, settings spec.Settings, target spec.Target) spec.Renewal {
	if p.Options.Rollback || p.way.poolsFirst {
		return spec.Renewal{Drifted: pool.Original.Succession != nil}
	}
	ask := nodepool.RenewalAsk{
		Nodes: p.Options.Nodes, All: p.Options.AllNodes, Settings: settings, Unfinished: p.Options.Unfinished, Now: p.cloud.began,
		NoTarget: target == spec.Target{},
	}
	// Where Temporal's data is lost, the pool at which the run stopped speaks for those that it had finished.
	for _, name := range slices.Sorted(maps.Keys(p.ledgers)) {
		if !ask.CarriesOn() {
			ask.Unfinished = p.ledgers[name].Renewal
		}
	}
	return ask.For(pool, members)
}

// namedIn returns the run's named nodes that a pool has, and those that its own unfinished run was given.
func (p *planner) namedIn(ref nodepool.PoolRef, pool nodepool.Pool) (named, replaced []string) {
	for _, m := range pool.Members(p.cluster.snapshot.Nodes) {
		if m.Node != nil && slices.Contains(p.Options.Nodes, m.Node.Name) {
			named = append(named, m.Node.Name)
		}
	}
	for _, name := range p.Options.Nodes {
		if pool.Touched() && p.ledgers[ref.Name].Renewal.Nodes.Has(name) && !slices.Contains(named, name) {
			replaced = append(replaced, name)
		}
	}
	return named, replaced
}

// staysWithin reports whether a roll only renews machines of a group that has its release, so that no strategy has a say.
func staysWithin(pool nodepool.Pool, to spec.Release) bool {
	return to.Renewal != spec.Renewal{} && to.Admits(pool.Original.Release) && pool.Spare == nil && pool.Original.BlueGreen == nil
}

// renewsWithin reports whether such a roll has a machine to replace, or has replaced the last and has yet to restore the pool.
func renewsWithin(pool nodepool.Pool, members []nodepool.Member, to spec.Release) bool {
	fence := pool.Original.Fence.State
	isRenewed := func(m nodepool.Member) bool { return nodepool.IsRenewed(m, to.Renewal) }
	return staysWithin(pool, to) && (fence == nodepool.Fenced || fence == nodepool.Parked || slices.ContainsFunc(members, isRenewed))
}
