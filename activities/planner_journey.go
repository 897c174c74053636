package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// way is what a planner knows of a control plane's route, and of the pools that follow it.
type way struct {
	upgrader poolkind.PlaneUpgrader
	route    poolkind.Route
	trailers []journey.Trailer
	// choices and pools are by the pools' names.
	choices map[string]string
	pools   map[string]nodepool.Pool
	// poolsFirst is set while the pools are planned to the control plane's present version, and not to their targets.
	poolsFirst bool
	// ahead are the choices whose targets are beyond that.
	ahead map[string]bool
}

func (w *way) add(cloud spec.Cloud, choice string, pool nodepool.Pool, members []nodepool.Member, plan runs.PoolPlan) {
	if w.choices == nil {
		return
	}
	w.choices[plan.Name], w.pools[plan.Name] = choice, pool
	w.ahead[choice] = w.ahead[choice] || plan.Provisional
	// One that has been refused has its blocker already.
	if plan.To != (spec.Release{}) {
		w.trailers = append(w.trailers, journey.TrailerOf(cloud, pool, members, plan.To))
	}
}

// upgradesControlPlane is false in a run that is narrowed to pools or nodes: nobody expects that to do what cannot be undone.
func (p *planner) upgradesControlPlane() bool {
	return spec.UpgradesControlPlane(p.File, p.Cluster) && !p.Options.Rollback && len(p.Options.Nodes) == 0 && p.Options.Covers(nodepool.ControlPlaneName)
}

func (p *planner) planeLeftOut() []runs.LeftOut {
	if !spec.UpgradesControlPlane(p.File, p.Cluster) || p.Options.Rollback || p.upgradesControlPlane() {
		return nil
	}
	return []runs.LeftOut{{Cluster: p.Cluster.Name, Pool: nodepool.ControlPlaneName, Why: "the run is narrowed to some pools or nodes"}}
}

// planJourney plans the control plane, and the pools as they will follow it.
func (p *planner) planJourney(ctx context.Context) error {
	ref := nodepool.ControlPlaneOf(p.refOf(""))
	p.way = way{choices: map[string]string{}, pools: map[string]nodepool.Pool{}, ahead: map[string]bool{}}
	refusal := p.findRoute(ctx)
	if refusal != nil && providers.KindOf(refusal) != providers.Refused {
		return refusal
	}
	if err := p.addEach(ctx, p.choices()); err != nil {
		return err
	}
	if refusal != nil {
		p.reportOnCluster(runs.Finding{
			Code: spec.CodeTargetRefused, Severity: runs.Blocker, Object: spec.ClusterObject(p.Cluster.Name),
			Message: "its control plane cannot be upgraded: " + refusal.Error(), Fix: "change that, or the target, or remove upgradeControlPlane",
		})
		refused := runs.PoolPlan{PoolRef: ref, From: spec.Release{Version: p.cloud.controlPlane.Version}, Stage: p.stage()}
		p.plan.Pools = slices.Insert(p.plan.Pools, 0, refused)
		return nil
	}

	choices := spec.AddOnsFor(p.File, p.Cluster)
	hops, findings, err := reviewRoute(ctx, p.cloud, p.cluster, ref, p.way.route, choices)
	if err != nil {
		return err
	}
	hops, skews := journey.OrderRolls(p.Cluster.Cloud(), hops, append(p.way.trailers, p.bystanders()...))
	p.reportOnCluster(slices.Concat(findings, skews, review.LeftHurt(ref, p.cluster.snapshot, time.Now()))...)
	if err := p.planRollsOnTheWay(ctx, hops); err != nil {
		return err
	}
	if p.NextLeg {
		if hops, err = p.narrowToLeg(ctx, hops); err != nil || p.plan.Leg != runs.LegControlPlane {
			return err
		}
	}
	plane := journey.Plan(ref, p.way.route.From, hops, p.File.SettingsFor(p.Cluster, ""))
	plane.Stage, plane.Policy, plane.AddOns = p.stage(), p.File.PolicyFor(p.Cluster, ""), choices
	_, plane.HoldsPools = poolkind.Find[poolkind.PoolHolder](p.cloud.provider)
	if plane.UpToDate {
		plane.LeaseLeft = p.hasLease(ctx, ref)
	}
	p.plan.Pools = slices.Insert(p.plan.Pools, 0, plane)
	return nil
}

func (p *planner) stage() string { return p.File.AllStages()[p.File.StageOf(p.Cluster)].Name }

// findRoute also counts a hop as still to come if the cloud reports it done and the API server does not serve it.
func (p *planner) findRoute(ctx context.Context) (err error) {
	upgrader, has := poolkind.Find[poolkind.PlaneUpgrader](p.cloud.provider)
	if !has {
		return providers.Errorf(providers.Refused, "its provider upgrades only pools")
	}
	route, err := upgrader.Route(ctx, cmp.Or(p.PlaneVersion, spec.ControlPlaneTarget(p.File, p.Cluster)))
	if err != nil {
		return err
	}
	served, err := p.cluster.connection.ServedVersion(ctx)
	if err != nil {
		return err
	}
	if spec.MinorOf(served) < spec.MinorOf(route.From) {
		// A cloud that hides the version before a hop under way gives that hop's own minor as From.
		if len(route.Via) == 0 || !spec.VersionAdmits(route.From, route.Via[0]) {
			route.Via = slices.Insert(route.Via, 0, route.From)
		}
		route.From = served
	}
	p.way.upgrader, p.way.route = upgrader, route
	return nil
}

// bystanders are the groups and nodes that the run does not cover.
func (p *planner) bystanders() []journey.Trailer {
	groups := lists.Filter(p.cloud.groups, func(group nodepool.Group) bool { return p.way.choices[group.Pool] == "" })
	nodes := lists.Filter(p.cluster.snapshot.Nodes, func(node *corev1.Node) bool { return !p.planned[strings.ToLower(node.Spec.ProviderID)] })
	return journey.Bystanders(p.Cluster.Cloud(), groups, nodes)
}

// targetOf is a pool's target for this plan.
func (p *planner) targetOf(choice string) spec.Target {
	if p.way.poolsFirst && p.way.ahead[choice] {
		return spec.Target{Version: spec.VersionControlPlane}
	}
	return p.File.TargetFor(p.Cluster, choice)
}

// resolveOnArrival is resolve under the control plane's last version. The release is provisional if that is not on offer yet.
func (p *planner) resolveOnArrival(
	ctx context.Context, ref nodepool.PoolRef, pool nodepool.Pool, choice string, strategy spec.Strategy,
) (release spec.Release, provisional bool, err error) {
	via := p.way.route.Via
	if len(via) == 0 || p.way.poolsFirst {
		release, err = p.resolve(ctx, ref, pool, choice, strategy)
		return release, false, err
	}
	release, err = p.resolveUnder(ctx, via[len(via)-1], ref, pool, p.targetOf(choice), strategy)
	return release, spec.Lowers(release, spec.Release{Version: p.way.route.From}), err
}

func (p *planner) resolveUnder(
	ctx context.Context, controlPlane string, ref nodepool.PoolRef, pool nodepool.Pool, target spec.Target, strategy spec.Strategy,
) (spec.Release, error) {
	if !ref.Karpenter {
		return p.way.upgrader.ResolveUnder(ctx, controlPlane, pool.Original.Name, target, strategy)
	}
	// A NodeClass can show what it gives under a control plane only once that is there.
	switch target.Version {
	case spec.VersionControlPlane:
		return spec.Release{Version: fmt.Sprintf("1.%d", spec.MinorOf(controlPlane))}, nil
	case spec.VersionLatestPatch:
		return spec.Release{}, nil
	}
	return spec.Release{Version: target.Version}, nil
}

// planRollsOnTheWay adds their cost to the pools' plans, and blocks one that the cloud would refuse.
func (p *planner) planRollsOnTheWay(ctx context.Context, hops []runs.Hop) error {
	for i, plan := range p.plan.Pools {
		via := journey.Via(hops, plan.Name)
		p.plan.Pools[i] = journey.WithVia(plan, via)
		for _, version := range p.plan.Pools[i].Via {
			_, err := p.resolveUnder(ctx, version, plan.PoolRef, p.way.pools[plan.Name], spec.Target{Version: spec.VersionControlPlane}, plan.Settings.Strategy)
			if providers.KindOf(err) == providers.Refused {
				finding := review.TargetRefused(plan.Name, fmt.Errorf("it has to be rolled to %s on the way: %w", version, err))
				finding.Fix = "go one minor at a time, with a target for each"
				p.report(plan.PoolRef, finding)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// narrowToLeg keeps the pools that can be rolled now, and returns the hops that can be made now. The findings of the whole way stay.
func (p *planner) narrowToLeg(ctx context.Context, hops []runs.Hop) ([]runs.Hop, error) {
	if len(hops) == 0 {
		p.plan.Leg = runs.LegLast
		return nil, nil
	}
	p.plan.Pools = nil
	if leg := journey.FirstLeg(hops); len(leg) > 0 {
		p.plan.Leg = runs.LegControlPlane
		return leg, nil
	}
	p.plan.Leg = runs.LegPoolsFirst
	p.way.poolsFirst = true
	var choices []string
	for _, name := range hops[0].PoolsFirst {
		choices = append(choices, p.way.choices[name])
	}
	p.plan.Findings = slices.DeleteFunc(p.plan.Findings, func(f runs.Finding) bool { return slices.Contains(hops[0].PoolsFirst, f.Pool) && !spec.IsFinal(f.Code) })
	return nil, p.addEach(ctx, choices)
}

func (p *planner) targetRefused(pool, choice string, why error) runs.Finding {
	finding := review.TargetRefused(pool, why)
	ahead := spec.Lowers(spec.Release{Version: p.targetOf(choice).Version}, spec.Release{Version: p.cloud.controlPlane.Version})
	switch {
	case p.Options.Rollback:
		finding.Fix = "name a target that is on offer with poolroll upgrade, or leave the pool out"
	case ahead && !spec.UpgradesControlPlane(p.File, p.Cluster):
		finding.Fix = "set upgradeControlPlane: true to have poolroll do that, or lower the target"
	}
	return finding
}

// reviewAhead examines the workloads of a pool whose target is refused because the control plane is not there yet.
// What would block its roll is worth knowing before the control plane is upgraded, which cannot be undone.
func (p *planner) reviewAhead(ctx context.Context, refused runs.PoolPlan, pool nodepool.Pool, choice string) ([]runs.Finding, error) {
	to := spec.Release{Version: p.targetOf(choice).Version}
	if p.Options.Rollback || !spec.Lowers(to, spec.Release{Version: p.cloud.controlPlane.Version}) {
		return nil, nil
	}
	plan := runs.NewPoolPlan(refused.PoolRef, pool, pool.Members(p.cluster.snapshot.Nodes), refused.Settings, to)
	plan.Policy = p.File.PolicyFor(p.Cluster, choice)
	plan.Provisional = true
	return reviewPlan(ctx, *p.viewOf(refused.Name), p.cluster, plan, pool, false)
}
