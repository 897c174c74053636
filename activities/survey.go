package activities

import (
	"context"
	"time"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/ledger"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/rollout"
)

// Survey says what a rollout needs now. The rules run here and not in the
// workflow, so that a history holds a few actions in place of a large pool,
// and still replays after the rules have changed.
func (a *Activities) Survey(ctx context.Context, ref nodepool.PoolRef, current rollout.Rollout) (rollout.Actions, error) {
	pool, cluster, err := a.readRollout(ctx, ref, current)
	if err != nil {
		return rollout.Actions{}, err
	}
	at := circumstances{afterWrite: current.AfterWrite, leavingOriginal: current.To != pool.Original.Name}
	known, comparison := compareWithBaseline(current.Known, pool, at)
	current.Known = known
	connection, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return rollout.Actions{}, err
	}
	scaler, mayGrow := scalerOf(ctx, connection, pool, current.Size)
	current.MayGrow = mayGrow
	actions := rollout.NextActionsUnder(scaler, current, pool, cluster)
	actions.Comparison = comparison
	roll := recovery.Roll{Pool: ref.ID(), Began: current.Began, Shortfalls: current.Shortfalls, Suspects: current.Suspects, Markings: actions.Markings}
	actions.Injuries = recovery.Relapses(cluster, roll, time.Now())
	return actions, nil
}

// SurveyRetreat says what a stopped rollout needs now.
func (a *Activities) SurveyRetreat(ctx context.Context, ref nodepool.PoolRef, current rollout.Rollout) (rollout.SurgeRollback, error) {
	began := time.Now()
	pool, _, err := a.readRollout(ctx, ref, current)
	if err != nil {
		return rollout.SurgeRollback{}, err
	}
	// The watch may not have the mark of a removal that has just failed.
	cluster, err := a.freshSnapshot(ctx, ref.Location)
	if err != nil {
		return rollout.SurgeRollback{}, err
	}
	return current.PlanSurgeRollback(pool, cluster, began), nil
}

// readRollout reads a rollout's groups from the cloud, and then takes the watched copy of its cluster.
func (a *Activities) readRollout(
	ctx context.Context, ref nodepool.PoolRef, current rollout.Rollout,
) (nodepool.Pool, *clusterstate.Snapshot, error) {
	cloud, err := a.providerOf(ctx, ref)
	if err != nil {
		return nodepool.Pool{}, nil, err
	}
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return nodepool.Pool{}, nil, err
	}
	pool, err := a.observePool(ctx, ref, func(ctx context.Context, _ *ledger.Ledger) (nodepool.Pool, error) {
		return readPool(ctx, cloud, current.Groups)
	})
	if err != nil {
		return nodepool.Pool{}, nil, err
	}
	snapshot, _ := cluster.Snapshot()
	return pool, snapshot, nil
}
