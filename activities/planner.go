package activities

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/rules/ledger"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// planner builds one cluster's plan, a pool at a time.
type planner struct {
	PlanRequest
	acts  *Activities
	cloud cloudView
	// nodePools has the view of each Karpenter NodePool that the file asks for, by the file's name for it.
	nodePools map[string]*cloudView
	// nodePoolNames are all the cluster's, if they were listed, and nodePoolsUnread says why they could not be.
	nodePoolNames   []string
	nodePoolsUnread error
	// cluster is read only if there is a pool to plan.
	cluster clusterView
	// ledgers are by pool.
	ledgers map[string]*ledger.Ledger
	// planned are the providers' IDs of the Nodes that the plan's pools have, in lower case.
	planned map[string]bool
	// way is set if the control plane is upgraded too.
	way  way
	plan runs.Plan
}

// newPlanner reads the cloud, and pins the request's location to the account that answered.
func (a *Activities) newPlanner(ctx context.Context, request PlanRequest) (*planner, error) {
	cloud, err := a.readCloud(ctx, nodepool.PoolRef{Location: request.Cluster.Location})
	if err != nil {
		return nil, err
	}
	request.Cluster.Location = request.Cluster.Pinned(cloud.controlPlane)
	p := &planner{PlanRequest: request, acts: a, cloud: cloud, planned: map[string]bool{}}
	p.leaveOutScratch()
	return p, p.findNodePools(ctx)
}

// choices returns the names by which the file asks for pools.
func (p *planner) choices() []string {
	var names []string
	for _, choice := range p.Cluster.Pools {
		names = append(names, choice.Name)
	}
	if p.Cluster.Pools == nil {
		names = append(nodepool.Names(p.cloud.groups), slices.Sorted(maps.Keys(p.nodePools))...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !p.Options.Covers(name, nodepool.ResolveName(p.cloud.groups, name)) })
}

// viewOf returns the listing that has a pool's groups.
func (p *planner) viewOf(pool string) *cloudView { return cmp.Or(p.nodePools[pool], &p.cloud) }

// readLedgers gives the listed groups back the records that they have lost.
func (p *planner) readLedgers(ctx context.Context, cluster *kube.Cluster) error {
	p.ledgers = map[string]*ledger.Ledger{}
	for _, choice := range p.choices() {
		ref := p.refOf(choice)
		kept, err := peekAtLedger(ctx, cluster, ref.ID())
		if err != nil {
			return err
		}
		p.ledgers[ref.Name] = kept
		view := p.viewOf(ref.Name)
		view.groups = kept.FillAll(ref.Name, view.groups)
	}
	return nil
}

// readPool reads a pool whole, with what its ledger knows.
func (p *planner) readPool(ctx context.Context, cluster *kube.Cluster, name string) (nodepool.Pool, error) {
	view := p.viewOf(name)
	pool, err := findPool(ctx, view.provider, view.groups, name)
	if err != nil {
		return pool, err
	}
	return withLedger(ctx, cluster, cmp.Or(p.ledgers[name], &ledger.Ledger{}), name, pool, view.began), nil
}

// refOf names the pool that a choice leads to.
func (p *planner) refOf(choice string) nodepool.PoolRef {
	return nodepool.PoolRef{
		Cluster:   p.Cluster.Name,
		Name:      nodepool.ResolveName(p.cloud.groups, choice),
		ClusterID: p.cloud.controlPlane.ID,
		Location:  p.Cluster.Location,
		Karpenter: p.nodePools[choice] != nil,
	}
}

// add puts a pool and its findings into the plan.
func (p *planner) add(ctx context.Context, choice string) error {
	ref := p.refOf(choice)
	if slices.ContainsFunc(p.plan.Pools, func(other runs.PoolPlan) bool { return other.ID() == ref.ID() }) {
		p.report(ref, review.UnknownPool(choice, fmt.Errorf("it is a group of pool %q, which the file lists too", ref.Name)))
		return nil
	}
	if _, err := nodepool.Find(p.viewOf(ref.Name).groups, ref.Name); err != nil {
		p.report(ref, review.UnknownPool(choice, p.withNodePools(err)))
		return nil
	}
	// The reading empties our copy of a ledger that has done its job.
	hadLedger := len(p.ledgers[ref.Name].Groups) > 0
	pool, err := p.readPool(ctx, p.cluster.connection, ref.Name)
	if err != nil {
		return err
	}
	for _, m := range pool.Members(nil) {
		p.planned[strings.ToLower(m.ProviderID)] = true
	}
	named, replaced := p.namedIn(ref, pool)
	if len(p.Options.Nodes) > 0 && len(named)+len(replaced) == 0 {
		return nil
	}
	plan, findings, err := p.planPool(ctx, ref, pool, choice)
	if err != nil {
		return err
	}
	plan.Named, plan.Replaced = named, replaced
	p.way.add(p.Cluster.Cloud(), choice, pool, pool.Members(p.cluster.snapshot.Nodes), plan)
	if p.Compare && !plan.UpToDate && !plan.Provisional && !staysWithin(pool, plan.To) {
		plan.Strategies = p.costs(ctx, plan, pool, choice, findings)
	}
	if plan.UpToDate {
		plan.LeaseLeft = p.hasLease(ctx, ref) || hadLedger
	}
	plan.Stage = p.stage()
	p.plan.Pools = append(p.plan.Pools, plan)
	p.report(ref, findings...)
	return nil
}

// hasLease is false for one that cannot be read: a plan's role may not cover Leases, and one that is left keeps nobody out.
func (p *planner) hasLease(ctx context.Context, ref nodepool.PoolRef) bool {
	lease, _ := p.cluster.connection.Lease(ctx, ref.ID())
	return lease.Installation != ""
}

// planPool gives a pool that cannot be rolled a plan with no target, and findings that say why.
func (p *planner) planPool(
	ctx context.Context, ref nodepool.PoolRef, pool nodepool.Pool, choice string,
) (runs.PoolPlan, []runs.Finding, error) {
	settings := p.File.SettingsFor(p.Cluster, choice)
	noTarget := runs.PoolPlan{PoolRef: ref, Settings: settings, From: pool.Original.Release, Size: pool.Size()}
	if ref.Karpenter || len(p.Options.Nodes) > 0 {
		settings.Strategy = spec.Reimage
	}
	// Whether the file's strategy has a say is known only once the target is.
	if unsupported := review.Unsupported(pool, spec.Reimage); len(unsupported) > 0 {
		return noTarget, unsupported, nil
	}
	if len(p.Options.Nodes) > 0 && pool.Touched() && p.ledgers[ref.Name].Renewal.Reason != spec.RenewNamed {
		return noTarget, []runs.Finding{review.NamedInUnfinishedRoll(ref.Name)}, nil
	}
	release, provisional, err := p.resolveOnArrival(ctx, ref, pool, choice, settings.Strategy)
	if providers.KindOf(err) == providers.Refused {
		findings, reviewErr := p.reviewAhead(ctx, noTarget, pool, choice)
		return noTarget, append([]runs.Finding{p.targetRefused(ref.Name, choice, err)}, findings...), reviewErr
	}
	if err != nil {
		return runs.PoolPlan{}, nil, err
	}

	if fixed, has := p.Targets[ref.Name]; has {
		release = fixed
	}
	members := pool.Members(p.cluster.snapshot.Nodes)
	release.Renewal = p.renewalOf(pool, members, settings, p.File.TargetFor(p.Cluster, choice))
	if renewsWithin(pool, members, release) {
		// No cloud's own roll replaces a machine that has its release.
		settings.Strategy = spec.Reimage
	}
	if unsupported := review.Unsupported(pool, settings.Strategy); len(unsupported) > 0 {
		return noTarget, unsupported, nil
	}
	plan := runs.NewPoolPlan(ref, pool, members, settings, release)
	plan.Policy = p.File.PolicyFor(p.Cluster, choice)
	plan.Provisional = provisional
	findings, err := reviewPlan(ctx, *p.viewOf(ref.Name), p.cluster, plan, pool, p.Options.Rollback)
	if err != nil {
		return runs.PoolPlan{}, nil, err
	}
	patches, err := p.patchOnOffer(ctx, plan, pool.Original.Name, p.File.TargetFor(p.Cluster, choice))
	if err != nil {
		return runs.PoolPlan{}, nil, err
	}
	return plan, append(findings, patches...), nil
}

// resolve returns the release that a pool should run: the file's target or, in a rollback, the one that it had.
func (p *planner) resolve(
	ctx context.Context, ref nodepool.PoolRef, pool nodepool.Pool, choice string, strategy spec.Strategy,
) (spec.Release, error) {
	provider, target := p.viewOf(ref.Name).provider, p.targetOf(choice)
	switch {
	case p.Options.Rollback:
	case len(p.Options.Nodes) > 0 || target == spec.Target{}:
		own := pool.Original.Release
		own.Unseen = false
		return own, nil
	default:
		return provider.Resolve(ctx, pool.Original.Name, target, strategy)
	}
	for _, origin := range p.Options.Earlier {
		switch {
		case origin.ID != ref.ID():
		case origin.To.Admits(origin.From) && !ref.Karpenter:
			return spec.Release{}, providers.Errorf(providers.Refused,
				"the release that it had before %s is not known, since the run that is on record found it there already; "+
					"name the earlier one as the target of an upgrade", origin.To)
		default:
			return provider.ResolveRollback(ctx, pool.Original.Name, origin.From, strategy)
		}
	}
	return spec.Release{}, providers.Errorf(providers.Refused,
		"these credentials lead to %s, which is not the pool that was upgraded", ref.ID())
}

func (p *planner) report(ref nodepool.PoolRef, findings ...runs.Finding) {
	for _, finding := range findings {
		finding.Cluster, finding.Pool = ref.Cluster, ref.Name
		p.plan.Findings = append(p.plan.Findings, finding)
	}
}
