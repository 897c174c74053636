package activities

import (
	"context"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// costs returns what each strategy that can roll a pool would take. One about which the cloud
// will not answer is left out: the file's role need not cover it.
func (p *planner) costs(ctx context.Context, chosen runs.PoolPlan, pool nodepool.Pool, choice string, findings []runs.Finding) (costs []runs.Cost) {
	for _, strategy := range []spec.Strategy{spec.Reimage, spec.Replace, spec.Direct, spec.Native} {
		plan, against := chosen, findings
		var err error
		if settings := review.SettingsToTry(chosen.Settings, strategy, pool); settings != chosen.Settings {
			plan, against, err = p.tryStrategy(ctx, chosen, pool, choice, settings)
		}
		if err == nil && !slices.ContainsFunc(against, review.RulesOutStrategy) {
			costs = append(costs, runs.CostOf(plan))
		}
	}
	return costs
}

func (p *planner) tryStrategy(
	ctx context.Context, chosen runs.PoolPlan, pool nodepool.Pool, choice string, settings spec.Settings,
) (runs.PoolPlan, []runs.Finding, error) {
	if unsupported := review.Unsupported(pool, settings.Strategy); len(unsupported) > 0 {
		return chosen, unsupported, nil
	}
	release, err := p.resolve(ctx, chosen.PoolRef, pool, choice, settings.Strategy)
	if err != nil {
		return chosen, nil, err
	}
	release.Renewal = chosen.To.Renewal
	plan := runs.NewPoolPlan(chosen.PoolRef, pool, pool.Members(p.cluster.snapshot.Nodes), settings, release)
	findings, err := p.cloud.provider.Review(ctx, pool.Original.Name, release, settings)
	own := review.OfStrategy(review.Review{Plan: plan, Pool: pool, Cluster: p.cluster.snapshot, Extras: p.cluster.extras})
	return plan, runs.ApplyWaivers(slices.Concat(findings, own), p.File.PolicyFor(p.Cluster, choice).Waive), err
}
