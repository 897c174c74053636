package runs

import "github.com/poolroll/poolroll/internal/rules/spec"

// onlyRenews reports whether a roll exchanges machines and leaves the pool's release as it is, so that nothing can be rolled back.
func (p PoolStatus) onlyRenews() bool {
	renewal := p.To.Renewal
	if renewal.Reason == spec.RenewNamed {
		return true
	}
	return !p.Karpenter && renewal != spec.Renewal{} && p.To.Admits(p.From)
}

// UnfinishedRenewal returns what a run that has ended badly had set out to renew, for the next to carry on.
func UnfinishedRenewal(last Status, allNodes bool, nodes []string) spec.Renewal {
	wanted := spec.RenewAged
	switch {
	case len(nodes) > 0:
		wanted = spec.RenewNamed
	case allNodes:
		wanted = spec.RenewAll
	}
	for _, pool := range last.Pools {
		if renewal := pool.To.Renewal; renewal.Reason == wanted && last.Phase != PhaseSucceeded {
			return spec.Renewal{Reason: wanted, Nodes: renewal.Nodes, Since: renewal.Since}
		}
	}
	return spec.Renewal{}
}
