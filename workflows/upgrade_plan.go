package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
)

const (
	parallelPlans = 8
	// planAttempts bounds the retries for a cluster that does not answer.
	planAttempts = 10
	// poolLimit is how many children Temporal lets a workflow have at once.
	poolLimit = 2000

	howToShrink = "split the file, or narrow the run with --cluster"
)

// plan plans every cluster before any is touched.
func (u *upgrade) plan(ctx workflow.Context) error {
	if u.olderComplaint != nil && !flow.Since(ctx, changeQuotedNumbers) {
		return u.olderComplaint
	}
	if u.complaint != nil {
		return u.complaint
	}
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Check the upgrade file"), acts.Validate, u.Upgrade).Get(ctx, nil); err != nil {
		return err
	}
	if err := u.checkStarter(); err != nil {
		return err
	}
	if err := runs.CheckNodeOptions(u.Options); err != nil {
		return fmt.Errorf("options.nodes: %w", err)
	}
	u.showWaiting(ctx, "the plan")
	unread := runs.ClustersLeftOut(u.Upgrade, u.Options)
	u.Upgrade = u.Options.Scope(u.Upgrade)
	u.staging = spec.StagingOf(u.Upgrade)

	var blockers []runs.Finding
	// together has no cluster's own findings, and so only those of a cluster that is listed twice.
	var together runs.Plan
	plans := planClusters(ctx, u.Upgrade, u.Options)
	triggers := u.triggerBlockers(plans)
	for i, plan := range plans {
		plan.Findings = append(plan.Findings, triggers[u.Clusters[i].Name]...)
		blockers = append(blockers, plan.Findings...)
		together.Add(runs.Plan{Pools: plan.Pools, LeftOut: plan.LeftOut})
		for _, pool := range plan.Pools {
			u.addPool(u.Clusters[i], pool, plan.Findings)
		}
	}
	u.status.LeftOut = runs.FewLeftOut(append(together.LeftOut, unread...))
	if pools := len(u.plans); pools > poolLimit {
		u.status.Pools = []runs.PoolStatus{}
		return fmt.Errorf("it has %d pools, and one run takes at most %d; %s", pools, poolLimit, howToShrink)
	}
	// No option gets round this: the file's stages and settings are not for the cluster that they would reach.
	if len(together.Findings) > 0 && flow.Since(ctx, "refuse-cluster-listed-twice") {
		return u.refuse(together.Findings)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// A blocker can hide a pool, so only a plan with none shows that a name is wrong.
	if len(blockers) == 0 {
		return u.checkScope()
	}
	if u.Options.SkipBlockedPools {
		// A blocker that left no pool to skip must not be lost.
		u.unplanned = slices.DeleteFunc(blockers, func(f runs.Finding) bool {
			return f.Code != spec.CodeUnreachable && f.Code != spec.CodeUnknownPool
		})
		return nil
	}
	return u.refuse(blockers)
}

// triggerBlockers are by cluster. A run that a person has started has none.
func (u *upgrade) triggerBlockers(plans []runs.Plan) map[string][]runs.Finding {
	if u.Options.Cause == "" {
		return nil
	}
	blockers := runs.TriggerBlockers(u.Upgrade, runs.Join(plans), u.Options.Holds)
	return lists.GroupBy(blockers, func(f runs.Finding) string { return f.Cluster })
}

// checkHolds stops a trigger's run before a stage, if one of its pools has been rolled back from the target since the plan.
func (u *upgrade) checkHolds(ctx workflow.Context, pools []int) error {
	if u.Options.Cause == "" || !flow.Since(ctx, "holds-at-each-stage") {
		return nil
	}
	var holds []runs.Hold
	if err := workflow.ExecuteActivity(recordStep(ctx, "Look for rollbacks"), acts.FindHolds).Get(ctx, &holds); err != nil {
		return err
	}
	var plans []runs.PoolPlan
	for _, i := range pools {
		plans = append(plans, u.plans[i])
	}
	// Those of its own name are older than the run, so the trigger has judged them.
	blockers := runs.HeldBack(plans, slices.DeleteFunc(holds, func(hold runs.Hold) bool { return hold.Upgrade == u.Name }))
	if len(blockers) == 0 {
		return nil
	}
	u.status.Blocked = true
	return errors.New("no further stage has begun, because of blockers: " + runs.DescribeAcrossFleet(blockers))
}

// checkStarter refuses a run whose starter could approve it all the same, by not saying who they are.
func (u *upgrade) checkStarter() error {
	for _, stage := range u.Stages {
		if spec.IsRefused(stage.AllowSelfApproval) && u.status.StartedBy == "" && !u.Options.Rollback {
			return fmt.Errorf("stage %s refuses the approval of whoever started the run; give your name as options.by", stage.Name)
		}
	}
	return nil
}

func (u *upgrade) addPool(cluster spec.Cluster, plan runs.PoolPlan, blockers []runs.Finding) {
	status := plan.Status(u.Name)
	status.TerraformAddress = cluster.Terraform[plan.Name]
	own := runs.BlockersOf(plan.PoolRef, blockers)
	if len(own) > 0 && u.Options.SkipBlockedPools {
		status.Phase = runs.PhaseSkipped
		status.Blocked = true
		status.Message = poolflow.BlockedError{Blockers: runs.DescribeFindings(own)}.Error()
	}
	u.plans = append(u.plans, plan)
	u.stageOf = append(u.stageOf, u.staging.Of(cluster))
	u.status.Pools = append(u.status.Pools, status)
}

func (u *upgrade) refuse(blockers []runs.Finding) error {
	u.status.Blocked = true
	return errors.New("nothing was changed, because of blockers: " + runs.DescribeAcrossFleet(blockers))
}

// planTimeout lets the largest clusters of one account be read at its rate of calls. Heartbeats tell of a dead worker sooner.
const planTimeout = time.Hour

// planClusters returns a plan for each of a file's clusters, with blockers as its only findings.
func planClusters(ctx workflow.Context, file spec.Upgrade, options runs.Options) []runs.Plan {
	return planEach(ctx, activities.NewPlanRequests(file, options))
}

func planEach(ctx workflow.Context, requests []activities.PlanRequest) []runs.Plan {
	var plans []runs.Plan
	for batch := range slices.Chunk(requests, parallelPlans) {
		var futures []workflow.Future
		for _, request := range batch {
			planning := workflow.WithStartToCloseTimeout(flow.StepOfTries(ctx, "Plan "+request.Cluster.Name, planAttempts), planTimeout)
			futures = append(futures, workflow.ExecuteActivity(planning, acts.PlanBlockers, request))
		}
		for i, future := range futures {
			var plan runs.Plan
			if err := future.Get(ctx, &plan); err != nil {
				plan.Findings = []runs.Finding{runs.Unreachable(batch[i].Cluster.Name, flow.Reason(err))}
			}
			plans = append(plans, plan)
		}
	}
	return plans
}

// checkScope refuses a name in the options that led to nothing: a typo must not
// pass for nothing to do.
func (u *upgrade) checkScope() error {
	// A rollback leaves out what was never changed.
	if u.Options.Rollback {
		return nil
	}
	for _, name := range u.Options.Clusters {
		if !slices.ContainsFunc(u.Clusters, func(c spec.Cluster) bool { return c.Name == name }) {
			return fmt.Errorf("options.clusters: the file has no cluster %q; correct or remove the name", name)
		}
	}
	if len(u.Options.Nodes) > 0 {
		// Only the pools of those nodes are planned.
		return runs.CheckNamedNodes(u.plans, u.Options)
	}
	for _, name := range u.Options.Pools {
		if !slices.ContainsFunc(u.plans, func(p runs.PoolPlan) bool { return p.Name == name }) {
			return fmt.Errorf("options.pools: the upgrade covers no pool %q; poolroll plan lists its pools", name)
		}
	}
	return nil
}

// What Temporal allows a history, and the room that a run needs in it besides its pools' inputs.
const (
	historyLimit = 50 << 20
	runRoom      = 4 << 20
	poolRoom     = 6 << 10
)

// checkRoom refuses a run that Temporal would end half way, for the size of its history.
func (u *upgrade) checkRoom(ctx workflow.Context) error {
	need := workflow.GetInfo(ctx).GetCurrentHistorySize() + runRoom
	for i, pool := range u.status.Pools {
		if pool.Phase == runs.PhasePending {
			need += packed.PlainSize(u.poolState(i)) + poolRoom
		}
	}
	if need <= historyLimit || !flow.Since(ctx, "refuse-history-too-large") {
		return nil
	}
	return fmt.Errorf("nothing was changed: its pools, with their checks, waivers and windows, would take %d MiB of a history, "+
		"and Temporal allows %d; %s", need>>20+1, historyLimit>>20, howToShrink)
}

// capUpgrades sets GKE's own cap on the stage's clusters that ask for it.
func (u *upgrade) capUpgrades(ctx workflow.Context, stage int) error {
	for _, cluster := range u.Clusters {
		unplanned := func(f runs.Finding) bool { return f.Cluster == cluster.Name }
		if cluster.GKEUpgradeConcurrency == nil || u.staging.Of(cluster) != stage || slices.ContainsFunc(u.unplanned, unplanned) {
			continue
		}
		what := fmt.Sprintf("set the cap on concurrent upgrades of %s to %d", cluster.Name, *cluster.GKEUpgradeConcurrency)
		change := activities.Change{
			Pool:        nodepool.PoolRef{Cluster: cluster.Name, Location: cluster.Location},
			CapUpgrades: cluster.GKEUpgradeConcurrency,
		}
		showWait := func(wait flow.CloudWait) error {
			u.showWaiting(ctx, wait.What)
			return nil
		}
		if _, err := flow.ChangeCloud(ctx, what, change, showWait, func(...string) {}); err != nil {
			return err
		}
		u.showWaiting(ctx, "")
	}
	return nil
}
