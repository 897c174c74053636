package activities

import (
	"context"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
)

// FindLeftovers lists what poolroll has left on a cluster's pools, and changes nothing.
func (a *Activities) FindLeftovers(ctx context.Context, request PlanRequest) ([]rollout.Leftovers, error) {
	// The planner leaves out scratch pools, which are deleted and not restored.
	p, err := a.newPlanner(ctx, request)
	if err != nil || len(p.cloud.groups)+len(p.nodePools) == 0 {
		return nil, err
	}
	cluster, err := a.freshSnapshot(ctx, p.Cluster.Location)
	if err != nil {
		return nil, err
	}
	connection, err := a.cluster(ctx, p.Cluster.Location)
	if err != nil {
		return nil, err
	}
	if err := p.readLedgers(ctx, connection); err != nil {
		return nil, err
	}
	var all []rollout.Leftovers
	for _, choice := range p.choices() {
		ref := p.refOf(choice)
		pool, err := p.readPool(ctx, connection, ref.Name)
		if err != nil {
			return nil, err
		}
		left, err := rollout.FindLeftovers(ref, pool, cluster, time.Now())
		if err != nil {
			return nil, err
		}
		if len(left.Actions) > 0 {
			all = append(all, left)
		}
	}
	return all, nil
}

// Remains are what a pool's tags and marks tell of a roll whose own state is lost.
type Remains struct {
	Fence  nodepool.FenceState `json:"fence,omitempty"`
	Shifts []rollout.Rollout   `json:"shifts"`
}

// ReadRemains reads a pool for its clean-up.
func (a *Activities) ReadRemains(ctx context.Context, ref nodepool.PoolRef) (Remains, error) {
	pool, err := a.readPoolNamed(ctx, ref)
	if err != nil {
		return Remains{}, err
	}
	cluster, err := a.freshSnapshot(ctx, ref.Location)
	if err != nil {
		return Remains{}, err
	}
	return Remains{Fence: pool.Original.Fence.State, Shifts: rollout.ForCleanup(pool, cluster)}, nil
}
