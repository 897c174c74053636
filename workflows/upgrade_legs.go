package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
)

// legs takes a cluster to its target a leg at a time: some hops of the control plane, the pools that the next hop
// needs rolled, and at last all the pools. Each leg is planned when its turn comes, since only then is its target on offer.
type legs struct {
	*lane
	plane int
	// whole are the plans of the whole way, by index.
	whole map[int]runs.PoolPlan
}

func newLegs(own *lane, plane int) *legs {
	l := &legs{lane: own, plane: plane, whole: map[int]runs.PoolPlan{}}
	for _, i := range l.pools {
		l.whole[i] = l.plans[i]
	}
	return l
}

func (l *legs) run(ctx workflow.Context) error {
	// Each hop may need one leg of pools before it, and one more for a pool that was left part-way.
	for range 3*len(l.whole[l.plane].Hops) + 2 {
		if l.mustStop(l.failureBudget) || ctx.Err() != nil {
			return ctx.Err()
		}
		leg := l.planLeg(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		if blocked := l.takeInBlockers(ctx, leg.Findings); blocked {
			return l.unfinishedError(l.pools)
		}
		if leg.Leg == runs.LegLast {
			l.arrive()
		}
		rolled, err := l.rollLeg(ctx, leg)
		if err != nil || leg.Leg == runs.LegLast {
			return err
		}
		if !rolled {
			break
		}
	}
	if !l.mustStop(l.failureBudget) && slices.ContainsFunc(l.pools, func(i int) bool { return l.status.Pools[i].Phase == runs.PhasePending }) {
		l.fail(l.plane, "its next hop needs pools rolled first that this run has skipped, or that were not there when it was planned; run the same command again")
	}
	return l.unfinishedError(l.pools)
}

// planLeg asks for the versions and images that the first plan has fixed, whatever the cloud has come to offer since.
func (l *legs) planLeg(ctx workflow.Context) runs.Plan {
	file := l.Upgrade
	file.Clusters = []spec.Cluster{l.cluster}
	request := activities.NewPlanRequests(file, l.Options)[0]
	request.Cluster.Location = l.whole[l.plane].Location
	request.NextLeg = true
	request.PlaneVersion = l.whole[l.plane].To.Version
	request.Targets = map[string]spec.Release{}
	for _, i := range l.pools {
		if whole := l.whole[i]; i != l.plane && !whole.Provisional {
			request.Targets[whole.Name] = whole.To
		}
	}
	leg := planEach(ctx, []activities.PlanRequest{request})[0]
	leg.Findings = slices.Concat(leg.Findings, runs.HeldBack(leg.Pools, l.Options.Holds), l.skippedOnTheWay())
	return leg
}

// skippedOnTheWay keeps a control plane from setting out if a pool that one of its hops needs rolled was skipped for a blocker.
func (l *legs) skippedOnTheWay() (blockers []runs.Finding) {
	if !l.status.Pools[l.plane].Started.IsZero() {
		return nil
	}
	for i, plan := range l.plans {
		needsIt := func(hop runs.Hop) bool { return slices.Contains(hop.PoolsFirst, plan.Name) }
		if plan.Cluster == l.cluster.Name && l.status.Pools[i].Blocked && slices.ContainsFunc(l.whole[l.plane].Hops, needsIt) {
			blockers = append(blockers, runs.Finding{
				Code: spec.CodeNodeSkew, Severity: runs.Blocker, Cluster: plan.Cluster, Object: spec.ClusterObject(plan.Cluster),
				Message: "pool " + plan.Name + " has to be rolled on the control plane's way, and was skipped", Fix: "mend that pool's blockers",
			})
		}
	}
	return blockers
}

// takeInBlockers ends the pools that have any, and reports whether the cluster stops there.
func (l *legs) takeInBlockers(ctx workflow.Context, blockers []runs.Finding) (stops bool) {
	for _, i := range l.pools {
		own := runs.BlockersOf(l.plans[i].PoolRef, blockers)
		status := &l.status.Pools[i]
		if len(own) == 0 || status.Phase != runs.PhasePending {
			continue
		}
		status.Blocked = true
		message := poolflow.BlockedError{Blockers: runs.DescribeFindings(own)}.Error()
		if !status.Started.IsZero() {
			message = "stopped part of the way, because of blockers: " + runs.DescribeFindings(own)
		}
		if l.Options.SkipBlockedPools {
			status.Phase, status.Message = runs.PhaseSkipped, message
		} else {
			l.fail(i, message)
		}
		stops = stops || i == l.plane || !l.Options.SkipBlockedPools
	}
	l.publish(ctx)
	return stops
}

func (l *legs) fail(i int, message string) {
	l.status.Pools[i].Phase, l.status.Pools[i].Message = runs.PhaseFailed, message
	l.onPoolFailed(l.status.Pools[i].ID())
}

// arrive ends a control plane that the plan has found at its target.
func (l *legs) arrive() {
	if status := &l.status.Pools[l.plane]; status.Phase == runs.PhasePending {
		status.Phase = runs.PhaseSucceeded
		if status.Started.IsZero() {
			status.Phase = runs.PhaseUpToDate
		}
	}
}

// rollLeg reports whether the leg had anything that this run could roll.
func (l *legs) rollLeg(ctx workflow.Context, leg runs.Plan) (rolled bool, err error) {
	earlier := map[int]runs.PoolStatus{}
	var inLeg, due []int
	for _, i := range l.pools {
		planned := slices.IndexFunc(leg.Pools, func(plan runs.PoolPlan) bool { return plan.ID() == l.plans[i].ID() })
		// A control plane that has arrived may yet have an add-on fall due.
		phase := l.status.Pools[i].Phase
		if planned < 0 || phase != runs.PhasePending && (i != l.plane || phase != runs.PhaseSucceeded) {
			continue
		}
		earlier[i] = l.status.Pools[i]
		l.plans[i] = leg.Pools[planned]
		l.status.Pools[i] = l.plans[i].Status(l.Name)
		l.status.Pools[i].TerraformAddress = earlier[i].TerraformAddress
		if i == l.plane {
			// Its hops are counted over the whole way.
			l.status.Pools[i].Done = earlier[i].Done
			l.status.Pools[i].Total = max(earlier[i].Total, earlier[i].Done+len(l.plans[i].Hops))
		}
		inLeg = append(inLeg, i)
		if !l.plans[i].UpToDate {
			due = append(due, i)
		}
	}
	err = l.rollPools(ctx, due, l.failureBudget)
	for _, i := range inLeg {
		status := runs.AfterLegs(earlier[i], l.status.Pools[i])
		arrived := leg.Leg == runs.LegLast || i == l.plane && status.To == l.whole[i].To
		if runs.AtTarget(status) && !arrived {
			status = runs.AwaitingNextLeg(status, l.whole[i])
		}
		if i == l.plane {
			status.To = l.whole[i].To
		}
		l.status.Pools[i] = status
	}
	l.publish(ctx)
	return len(due) > 0, err
}

// releasePools lets the cloud upgrade the pools by itself again. It would take those that the run has failed at or left out.
func (l *lane) releasePools(ctx workflow.Context, plane int) {
	if !l.plans[plane].HoldsPools {
		return
	}
	lags := func(pool runs.PoolStatus) bool {
		return pool.Cluster == l.cluster.Name && !runs.AtTarget(pool)
	}
	if len(l.Options.Pools) > 0 || slices.ContainsFunc(l.status.Pools, lags) {
		if !l.status.Pools[plane].Started.IsZero() {
			l.note("any hold that poolroll has put on automatic upgrades in " + l.cluster.Name + " stays until a run has finished all its pools, or for seven days")
		}
		return
	}
	change := activities.Change{Pool: l.plans[plane].PoolRef, ReleasePools: true}
	keepWaiting := func(flow.CloudWait) error { return nil }
	if _, err := flow.ChangeCloud(ctx, "lift the hold on automatic upgrades in "+l.cluster.Name, change, keepWaiting, func(...string) {}); err != nil {
		l.note(flow.Reason(err) + "; it runs out by itself")
	}
}
