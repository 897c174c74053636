package activities

import (
	"context"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// reviewPlan returns what the cloud and the cluster have to say against a pool's plan.
func reviewPlan(
	ctx context.Context, cloud cloudView, cluster clusterView, plan runs.PoolPlan, pool nodepool.Pool, rollback bool,
) ([]runs.Finding, error) {
	drifted := review.Drifted(plan, pool, pool.Members(cluster.snapshot.Nodes))
	if plan.UpToDate {
		return runs.ApplyWaivers(append(review.LeftHurt(plan.PoolRef, cluster.snapshot, time.Now()), drifted...), plan.Policy.Waive), nil
	}
	findings, err := cloud.provider.Review(ctx, pool.Original.Name, plan.To, plan.Settings)
	// What the cloud refuses of a release that is not on offer yet says nothing. The pool is reviewed again before its roll.
	if err != nil && (!plan.Provisional || providers.KindOf(err) != providers.Refused) {
		return nil, err
	}
	subject := review.Review{
		Plan: plan, Pool: pool, ControlPlane: cloud.controlPlane, Cluster: cluster.snapshot, Extras: cluster.extras, Now: time.Now(),
		Rollback: rollback,
	}
	_, subject.MayGrow = scalerOf(ctx, cluster.connection, pool, plan.Size)
	subject.OthersMayGrow = anyMayGrow(ctx, cluster.connection, groupsBesides(cloud.groups, plan.Name))
	return runs.ApplyWaivers(slices.Concat(review.WithDowngrade(subject, findings), subject.Findings(), drifted), plan.Policy.Waive), nil
}

// ReplanRequest asks whether a pool can still be rolled to the target that was planned.
type ReplanRequest struct {
	Pool           nodepool.PoolRef `json:"pool"`
	Settings       spec.Settings    `json:"settings"`
	Waive          []spec.Waiver    `json:"waive,omitempty"`
	To             spec.Release     `json:"to"`
	IgnoreBlockers bool             `json:"ignoreBlockers,omitempty"`
	Rollback       bool             `json:"rollback,omitempty"`
}

// Replan describes a pool's blockers as things stand now, or returns "" if it has none.
func (a *Activities) Replan(ctx context.Context, request ReplanRequest) (string, error) {
	ctx = calls.Look(ctx, nil)
	cloud, err := a.readCloud(ctx, request.Pool)
	if err != nil {
		return "", err
	}
	cluster, err := a.readCluster(ctx, request.Pool.Location)
	if err != nil {
		return "", err
	}
	switch holder, err := a.otherHolder(ctx, nodepool.ControlPlaneOf(request.Pool)); {
	case err != nil:
		return "", err
	case holder != "":
		return "", providers.Errorf(providers.Busy, "no pool rolls while its control plane does, and that is held by %s", holder)
	}
	kept, err := peekAtLedger(ctx, cluster.connection, request.Pool.ID())
	if err != nil {
		return "", err
	}
	pool, err := findPool(ctx, cloud.provider, kept.FillAll(request.Pool.Name, cloud.groups), request.Pool.Name)
	if err != nil {
		return "", err
	}
	pool = withLedger(ctx, cluster.connection, kept, request.Pool.Name, pool, cloud.began)
	findings := review.Unsupported(pool, request.Settings.Strategy)
	if len(findings) == 0 {
		plan := runs.NewPoolPlan(request.Pool, pool, pool.Members(cluster.snapshot.Nodes), request.Settings, request.To)
		plan.Policy.Waive = request.Waive
		findings, err = reviewPlan(ctx, cloud, cluster, plan, pool, request.Rollback)
		if err != nil {
			return "", err
		}
	}
	return describeBlockers(findings, request.IgnoreBlockers), nil
}

// describeBlockers is "" if none of the findings stops the run.
func describeBlockers(findings []runs.Finding, ignoreBlockers bool) string {
	blockers := runs.Plan{Findings: findings}.Blockers(runs.Options{IgnoreBlockers: ignoreBlockers})
	if len(blockers) == 0 {
		return ""
	}
	return runs.DescribeFindings(blockers)
}
