// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"cmp"
	"slices"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Scope returns the part of a file that a run with these options covers. A
// rollback covers the pools that were changed, all in one stage.
func (o Options) Scope(file spec.Upgrade) spec.Upgrade {
	named := lists.SetOf(o.Clusters)
	file.Clusters = slices.DeleteFunc(slices.Clone(file.Clusters), func(c spec.Cluster) bool {
		return len(o.Clusters) > 0 && !named[c.Name]
	})
	if !o.Rollback {
		return file
	}
	earlier := lists.GroupBy(o.Earlier, func(origin Origin) string { return origin.Cluster })
	var clusters []spec.Cluster
	for _, cluster := range file.Clusters {
		var pools []spec.PoolChoice
		for _, origin := range earlier[cluster.Name] {
			if origin.ControlPlane {
				continue
			}
			choice := spec.PoolChoiceOf(cluster, origin.Pool)
			choice.Name = origin.Pool
			// The cloud's own roll does not go backwards.
			if file.SettingsFor(cluster, origin.Pool).Strategy == spec.Native {
				choice.Strategy = spec.Reimage
			}
			pools = append(pools, choice)
		}
		cluster.Pools = pools
		cluster.Karpenter = nil
		cluster.GKEUpgradeConcurrency = nil
		if len(pools) > 0 {
			clusters = append(clusters, cluster)
		}
	}
	file.Clusters = clusters
	file.Stages = nil
	return file
}

// In returns the options as far as they concern one cluster.
func (o Options) In(cluster string) Options {
	o.Clusters = nil
	o.Holds = nil
	o.Earlier = lists.Filter(o.Earlier, func(origin Origin) bool { return origin.Cluster == cluster })
	return o
}

// Add puts another cluster's plan after this one's. If that turns out to be an
// EKS cluster that is here already under another name, both get a blocker.
func (p *Plan) Add(other Plan) {
	p.Findings = append(p.Findings, other.Findings...)
	p.Findings = append(p.Findings, p.listedTwice(other)...)
	p.Pools = append(p.Pools, other.Pools...)
	p.LeftOut = append(p.LeftOut, other.LeftOut...)
}

// Join is Add for each of many plans, without a search through all the pools for each.
func Join(plans []Plan) (joined Plan) {
	byClusterID := map[string][]PoolPlan{}
	for _, plan := range plans {
		joined.Findings = append(joined.Findings, plan.Findings...)
		if len(plan.Pools) > 0 {
			joined.Findings = append(joined.Findings, Plan{Pools: byClusterID[plan.Pools[0].ClusterID]}.listedTwice(plan)...)
		}
		joined.Pools = append(joined.Pools, plan.Pools...)
		joined.LeftOut = append(joined.LeftOut, plan.LeftOut...)
		for _, pool := range plan.Pools {
			byClusterID[pool.ClusterID] = append(byClusterID[pool.ClusterID], pool)
		}
	}
	return joined
}

// listedTwice blocks both entries, since either may be the one with the wrong credentials.
func (p Plan) listedTwice(other Plan) []Finding {
	if len(other.Pools) == 0 || !spec.AccountMayBeHidden(other.Pools[0].Location) {
		return nil
	}
	later := other.Pools[0]
	i := slices.IndexFunc(p.Pools, func(pool PoolPlan) bool { return pool.ClusterID == later.ClusterID && pool.Cluster != later.Cluster })
	if i < 0 {
		return nil
	}
	blocker := func(cluster, twin string) Finding {
		finding := Unreachable(cluster, "it is the same cluster as "+twin+": the credentials of both lead to "+later.ClusterID)
		finding.Fix = "correct the profile or role of one, or list the cluster once"
		return finding
	}
	earlier := p.Pools[i]
	return []Finding{blocker(earlier.Cluster, later.Cluster), blocker(later.Cluster, earlier.Cluster)}
}

// Blockers returns the findings that stop a run with these options.
func (p Plan) Blockers(options Options) []Finding {
	return slices.DeleteFunc(slices.Clone(p.Findings), func(f Finding) bool {
		return f.Severity != Blocker || f.Waived || options.IgnoreBlockers && !spec.IsFinal(f.Code) && !f.Firm
	})
}

// BlockersOf returns the blockers of one pool, its cluster's included.
func BlockersOf(pool nodepool.PoolRef, blockers []Finding) []Finding {
	return lists.Filter(blockers, func(f Finding) bool { return f.Cluster == pool.Cluster && cmp.Or(f.Pool, pool.Name) == pool.Name })
}

// Unreachable is the finding for a cluster that could not be planned.
func Unreachable(cluster, why string) Finding {
	return Finding{
		Code: spec.CodeUnreachable, Severity: Blocker, Cluster: cluster, Object: spec.ClusterObject(cluster), Message: why,
		Fix: "check the cluster's entry in the file, your credentials and the network",
	}
}

// DescribeFindings puts findings in one line for a message.
func DescribeFindings(findings []Finding) string {
	var clauses []string
	for _, f := range findings {
		clauses = append(clauses, f.Object.String()+": "+f.Message+" ("+f.Fix+")")
	}
	return text.JoinClauses(clauses)
}

// DescribeAcrossFleet is DescribeFindings with the cluster and the pool of each.
func DescribeAcrossFleet(findings []Finding) string {
	var clauses []string
	for _, f := range findings {
		place := ""
		if f.Pool != "" {
			place = f.Cluster + "/" + f.Pool + ": "
		}
		clauses = append(clauses, place+DescribeFindings([]Finding{f}))
	}
	return text.JoinClauses(clauses)
}
