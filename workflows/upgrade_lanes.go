package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// lane is one cluster's part of a stage, where that has an order: hooks, or a control plane. The lanes run side by side.
type lane struct {
	*upgrade
	cluster spec.Cluster
	// pools are the indexes of those that have something to do. The control plane is one of them.
	pools         []int
	failureBudget int
}

// rollStage runs a stage's pools, between its hooks.
func (u *upgrade) rollStage(ctx workflow.Context, index int, pools []int) error {
	stage := u.AllStages()[index]
	hooks := u.stageHooks(index)
	if len(pools) > 0 {
		if err := hooks.before(ctx); err != nil {
			return err
		}
	}
	if err := u.rollLanes(ctx, index, pools, *cmp.Or(stage.FailureBudget, &u.FailureBudget)); err != nil {
		return err
	}
	return hooks.after(ctx)
}

// rollLanes rolls the pools of the clusters that need no lane all together, beside those.
func (u *upgrade) rollLanes(ctx workflow.Context, stage int, pools []int, failureBudget int) error {
	lanes, others := u.lanesOf(stage, pools, failureBudget)
	if len(lanes) == 0 {
		return u.rollPools(ctx, pools, failureBudget)
	}
	u.inLanes = true
	defer func() { u.inLanes = false }()
	errs := make([]error, len(lanes))
	running := len(lanes)
	for i, l := range lanes {
		workflow.Go(ctx, func(ctx workflow.Context) {
			errs[i] = l.run(ctx)
			running--
		})
	}
	othersErr := u.rollPools(ctx, others, failureBudget)
	if err := workflow.Await(flow.Uncancelled(ctx), func() bool { return running == 0 }); err != nil {
		return err
	}
	return cmp.Or(ctx.Err(), u.hookFailure, u.unfinishedError(pools), othersErr, cmp.Or(errs...))
}

func (u *upgrade) lanesOf(stage int, pools []int, failureBudget int) (lanes []*lane, others []int) {
	byCluster := lists.GroupBy(pools, func(i int) string { return u.plans[i].Cluster })
	hasPlane := map[string]bool{}
	for _, plan := range u.plans {
		hasPlane[plan.Cluster] = hasPlane[plan.Cluster] || plan.ControlPlane
	}
	for _, cluster := range u.Clusters {
		own, hooks := byCluster[cluster.Name], u.clusterHooks(cluster)
		switch {
		case len(own) > 0 && (hasPlane[cluster.Name] || hooks.exist()), hooks.due() && u.staging.Of(cluster) == stage:
			lanes = append(lanes, &lane{upgrade: u, cluster: cluster, pools: own, failureBudget: failureBudget})
		default:
			others = append(others, own...)
		}
	}
	return lanes, others
}

func (l *lane) run(ctx workflow.Context) error {
	hooks := l.clusterHooks(l.cluster)
	if len(l.pools) > 0 {
		if err := hooks.before(ctx); err != nil {
			return err
		}
		if err := l.roll(ctx); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(l.pools, func(i int) bool { return !hasDoneItsPart(l.status.Pools[i]) }) {
		// Another cluster has stopped the stage.
		return nil
	}
	return hooks.after(ctx)
}

func (l *lane) roll(ctx workflow.Context) error {
	plane := slices.IndexFunc(l.plans, func(plan runs.PoolPlan) bool { return plan.ControlPlane && plan.Cluster == l.cluster.Name })
	if plane < 0 {
		return l.rollPools(ctx, l.pools, l.failureBudget)
	}
	defer l.releasePools(flow.Uncancelled(ctx), plane)
	if !slices.Contains(l.pools, plane) {
		return l.rollPools(ctx, l.pools, l.failureBudget)
	}
	return newLegs(l, plane).run(ctx)
}

// hasDoneItsPart is true of a pool that is at its target, or that a person has chosen to go on without.
func hasDoneItsPart(pool runs.PoolStatus) bool {
	return runs.AtTarget(pool) || pool.OnlySkips || pool.Phase == runs.PhaseSkipped && pool.Blocked
}
