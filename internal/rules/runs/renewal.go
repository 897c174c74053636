package runs

import (
	"cmp"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// carryOnWithin is how long after a run has stopped the same command is taken for its second try, and not for a new request.
const carryOnWithin = 7 * 24 * time.Hour

// onlyRenews reports whether a roll exchanges machines and leaves the pool's release as it is, so that nothing can be rolled back.
func (p PoolStatus) onlyRenews() bool {
	renewal := p.To.Renewal
	if renewal.Reason == spec.RenewNamed {
		return true
	}
	return (!p.Karpenter || !renewal.Drifted) && renewal != spec.Renewal{} && p.To.Admits(p.From)
}

// UnfinishedRenewal returns what a run that has ended badly had set out to renew, for the next to carry on.
func UnfinishedRenewal(last Status, allNodes bool, nodes []string, now time.Time) spec.Renewal {
	if len(nodes) == 0 && now.Sub(last.Ended) > carryOnWithin {
		return spec.Renewal{}
	}
	wanted := cmp.Or(nodepool.RenewalAsk{Nodes: nodes, All: allNodes}.Reason(), spec.RenewAged)
	for _, pool := range last.Pools {
		if renewal := pool.To.Renewal; renewal.Reason == wanted && last.Phase != PhaseSucceeded {
			return spec.Renewal{Reason: wanted, Nodes: renewal.Nodes, Since: renewal.Since}
		}
	}
	return spec.Renewal{}
}
