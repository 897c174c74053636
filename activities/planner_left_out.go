package activities

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// glanceLimit bounds the look at a cluster in which the run has nothing to do.
const glanceLimit = 10 * time.Second

// leftOut names what the cluster has besides the pools that were planned. No failure to read that stops a plan.
func (p *planner) leftOut(ctx context.Context) (left []runs.LeftOut) {
	if p.Options.Rollback {
		return nil
	}
	nodes, err := p.nodes(ctx)
	if err != nil {
		left = append(left, runs.LeftOut{Cluster: p.Cluster.Name, Why: "its nodes cannot be read: " + err.Error()})
	}
	nodes = lists.Filter(nodes, func(node *corev1.Node) bool { return !p.planned[strings.ToLower(node.Spec.ProviderID)] })
	chosen := map[string]bool{}
	for _, choice := range p.choices() {
		chosen[p.refOf(choice).Name] = true
	}

	others := lists.Filter(p.cloud.groups, func(group nodepool.Group) bool { return !chosen[group.Pool] })
	managers := managersOf(p.Cluster.Cloud(), others)
	if len(nodes) > 0 {
		// If a group cannot be read, its nodes are still named, as those of no pool.
		others, _ = withMachinesIfUnlabelled(ctx, p.cloud.provider, others)
	}
	byPool := lists.GroupBy(nodes, poolFinder(p.cloud.groups, others))
	for pool := range byPool {
		// A NodePool's node may have come since the pool was read.
		if pool != "" && !chosen[pool] {
			managers[pool] = cmp.Or(managers[pool], nodepool.Karpenter)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(managers)) {
		entry := runs.LeftOut{Cluster: p.Cluster.Name, Pool: pool, Manager: managers[pool], Why: p.whyLeftOut(pool, managers[pool])}
		left = append(left, entry.With(byPool[pool]))
	}
	if strays := byPool[""]; len(strays) > 0 {
		entry := runs.LeftOut{Cluster: p.Cluster.Name, Manager: nodepool.OtherManager, Why: "in no pool that poolroll can roll"}
		left = append(left, entry.With(strays))
	}
	return left
}

func (p *planner) nodes(ctx context.Context) ([]*corev1.Node, error) {
	if p.cluster.snapshot != nil {
		return p.cluster.snapshot.Nodes, nil
	}
	ctx, cancel := context.WithTimeout(ctx, glanceLimit)
	defer cancel()
	api, err := p.acts.apis.Get(ctx, p.Cluster.Location)
	if err != nil {
		return nil, err
	}
	return api.Nodes(ctx)
}

// managersOf returns the manager of each pool that these groups make up.
func managersOf(cloud spec.Cloud, groups []nodepool.Group) map[string]nodepool.Manager {
	managers := map[string]nodepool.Manager{}
	for _, group := range groups {
		managers[group.Pool] = cmp.Or(managers[group.Pool], nodepool.ManagerOf(cloud, group))
	}
	return managers
}

// withMachinesIfUnlabelled reads whole the groups whose Nodes have no label of their name. One that cannot be read stays as listed.
func withMachinesIfUnlabelled(ctx context.Context, cloud providers.Reader, listed []nodepool.Group) (groups []nodepool.Group, failure error) {
	groups = slices.Clone(listed)
	for i, group := range listed {
		if group.NameLabel != "" {
			continue
		}
		switch whole, err := cloud.Group(ctx, group.Name); {
		case err == nil:
			groups[i] = whole
		case providers.KindOf(err) != providers.Gone:
			failure = cmp.Or(failure, err)
		}
	}
	return groups, failure
}

// poolFinder returns a way to tell a Node's pool, among some of the cloud's groups and Karpenter's.
func poolFinder(all, among []nodepool.Group) func(*corev1.Node) string {
	byMachine := map[string]string{}
	for _, group := range among {
		for _, machine := range group.Machines {
			byMachine[strings.ToLower(machine.ProviderID)] = group.Pool
		}
	}
	// A Node with no provider's ID is nobody's machine.
	delete(byMachine, "")
	return func(node *corev1.Node) string {
		if pool := nodepool.KarpenterPoolOf(node, all); pool != "" {
			return pool
		}
		for _, group := range among {
			if group.NameLabel != "" && node.Labels[group.NameLabel] == group.Name {
				return group.Pool
			}
		}
		return byMachine[strings.ToLower(node.Spec.ProviderID)]
	}
}

func (p *planner) whyLeftOut(pool string, manager nodepool.Manager) string {
	everyPool := p.Cluster.Pools == nil
	switch {
	case everyPool && manager == nodepool.Karpenter && p.nodePools[pool] == nil:
		return "a Karpenter NodePool; to roll it, set karpenter: true or name it under pools"
	case !p.Options.Covers(pool):
		return "--pool does not name it"
	}
	return "the file's pools do not name it"
}
