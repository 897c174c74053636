package rollout

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// needLimit keeps a baseline small, since every survey carries it.
const needLimit = 64

// needsOf returns what the pods that a rollout moves need of its new nodes.
func (r Rollout) needsOf(pool nodepool.Pool, members []nodepool.Member, cluster *clusterstate.Snapshot) []clusterstate.Need {
	old := lists.Filter(members, func(m nodepool.Member) bool { return !m.Leaving && r.isOld(m) })
	needs := clusterstate.NeedsOn(cluster, pool.Original, nodesOf(old))
	return needs[:min(len(needs), needLimit)]
}

// WaiversOfNeeds returns those of a pool's waivers that let a workload go without what it needs of a node.
func WaiversOfNeeds(waivers []spec.Waiver) []spec.Waiver {
	return lists.Filter(waivers, func(w spec.Waiver) bool { return w.Code == spec.CodeUnplaceable })
}

func (b Baseline) unmetBy(node *corev1.Node) []clusterstate.Need {
	return lists.Filter(b.Needs, func(need clusterstate.Need) bool { return !clusterstate.Meets(node, need) })
}

// discountLacking waits for the new nodes that lack something, for as long as a pod that has to move would have no place without it.
// It waits for one that an earlier run left too, or maxUnavailable would evict pods that have nowhere to go.
func (r Rollout) discountLacking(machines *classified, cluster *clusterstate.Snapshot) {
	if !slices.ContainsFunc(machines.counted, func(m nodepool.Member) bool { return len(r.Baseline.unmetBy(m.Node)) > 0 }) {
		return
	}
	old := nodesOf(slices.Concat(machines.waiting, machines.inFlight))
	pods := r.podsToPlace(old, cluster)
	refuges := clusterstate.RefugesOf(cluster, append(old, nodesOf(machines.leaving)...), nodesOf(machines.fresh))
	// New nodes mostly lack the same.
	known := map[string][]clusterstate.Lack{}
	machines.counted = lists.Filter(machines.counted, func(m nodepool.Member) bool {
		unmet := r.Baseline.unmetBy(m.Node)
		key := fmt.Sprint(unmet)
		lacks, isKnown := known[key]
		if !isKnown {
			lacks = clusterstate.LacksOf(cluster, m.Node, unmet, pods, refuges)
			known[key] = lacks
		}
		if len(lacks) > 0 {
			machines.pending = append(machines.pending, describeLack(m, lacks[0], cluster))
		}
		return len(lacks) == 0
	})
}

// podsToPlace are those on the old nodes, and those that have been Pending only since the rollout began.
func (r Rollout) podsToPlace(old []*corev1.Node, cluster *clusterstate.Snapshot) []*corev1.Pod {
	pending := lists.Filter(cluster.PodsOn(""), func(pod *corev1.Pod) bool {
		return clusterstate.Live(pod) && clusterstate.Movable(pod) && clusterstate.Unschedulable(pod) &&
			clusterstate.MadeSince(pod, r.Began)
	})
	return lists.Filter(append(clusterstate.Dependants(cluster, old), pending...), func(pod *corev1.Pod) bool {
		return !spec.Waived(r.Baseline.Waive, spec.CodeUnplaceable, clusterstate.WorkloadOf(cluster, pod))
	})
}

func describeLack(m nodepool.Member, lack clusterstate.Lack, cluster *clusterstate.Snapshot) Pending {
	return Pending{
		Key:  m.ID,
		What: fmt.Sprintf("%s lacks %s (needed by %s)", m.Name(), clusterstate.DescribeNeed(lack.Need), clusterstate.PodNames(lack.Pods)),
		Fix: fmt.Sprintf("Make it part of the pool's own settings, or raise provisionTimeout if an agent is slow to add it. "+
			"To go on without it, waive %s for %s", spec.CodeUnplaceable, clusterstate.WorkloadOf(cluster, lack.Pods[0])),
	}
}

func nodesOf(members []nodepool.Member) (nodes []*corev1.Node) {
	for _, m := range members {
		if m.Node != nil {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}
