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

	managers := map[string]nodepool.Manager{}
	others := lists.Filter(p.cloud.groups, func(group nodepool.Group) bool { return !chosen[group.Pool] })
	for _, group := range others {
		managers[group.Pool] = cmp.Or(managers[group.Pool], nodepool.ManagerOf(p.Cluster.Cloud(), group))
	}
	poolOf := p.poolFinder(ctx, others, len(nodes) > 0)
	byPool := lists.GroupBy(nodes, poolOf)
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

// poolFinder returns a way to tell a Node's pool, among these groups and Karpenter's. Only a group with no label of its name costs a call.
func (p *planner) poolFinder(ctx context.Context, groups []nodepool.Group, needed bool) func(*corev1.Node) string {
	byMachine := map[string]string{}
	for _, listed := range groups {
		if listed.NameLabel != "" || !needed {
			continue
		}
		// If it cannot be read, its nodes are still named, as those of no pool.
		group, _ := p.cloud.provider.Group(ctx, listed.Name)
		for _, machine := range group.Machines {
			byMachine[strings.ToLower(machine.ProviderID)] = listed.Pool
		}
	}
	return func(node *corev1.Node) string {
		if pool := nodepool.NodePoolOf(node, p.cloud.groups); pool != "" {
			return pool
		}
		for _, group := range groups {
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
