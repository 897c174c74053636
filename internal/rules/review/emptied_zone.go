package review

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// reviewEmptiedZone looks at a roll that must give up a zone's last node before any machine comes, where the cloud
// may put that machine in another zone. The zone's pods are then away while the other zones' have to move.
func (r *reviewer) reviewEmptiedZone(s *setting) {
	original := r.Pool.Original
	if r.Plan.Surge > 0 || original.SizedByZone || len(original.Zones) < 2 || !r.needsSibling() {
		return
	}
	serving := lists.Filter(r.Cluster.Nodes, clusterstate.Serving)
	stranded := map[spec.Object][]*corev1.Pod{}
	for _, node := range r.leaving {
		bound := r.tiedToZone(node, s.residents[node], serving)
		left := clusterstate.NewRoom(r.Cluster, serving).Vacate(node, bound)
		if len(left) == 0 {
			// The roll begins with this node.
			return
		}
		for _, pod := range left {
			stranded[s.partOf(pod).workload] = append(stranded[s.partOf(pod).workload], pod)
		}
	}
	for workload, pods := range stranded {
		part := s.partOf(pods[0])
		together := lists.Count(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == pods[0].Spec.NodeName })
		mayBeAway := part.replicas - 1
		budget := part.budget
		if budgets := clusterstate.BudgetsOf(r.Cluster, pods[0]); clusterstate.Expendable(pods[0]) && len(budgets) == 1 && s.allowance[budgets[0]] > 0 {
			// No drain waits for such a pod, but its budget holds the next one all the same.
			budget, mayBeAway = budgets[0], s.allowance[budgets[0]]
		}
		if budget != nil {
			mayBeAway = min(mayBeAway, s.allowance[budget])
		}
		if clusterstate.MadeInOrder(r.Cluster, pods[0]) {
			// Those behind the Pending one are not made again.
			mayBeAway = 0
		}
		if !part.matters && budget == nil || together == len(pods) || together < mayBeAway || r.hasFinding(spec.CodePlacementDeadlock, workload) {
			continue
		}
		r.add(runs.Blocker, spec.CodePlacementDeadlock, workload,
			"its pods are tied to their zones, and the cloud picks each new machine's: if the first comes in another zone than "+
				"the one that was emptied, a replica stays Pending, and no other may move", "set maxSurge to 1 or more")
	}
}

// tiedToZone returns those of a node's pods that a machine in another zone would not take: for their
// volumes, or since their anti-affinity finds the other zones taken.
func (r *reviewer) tiedToZone(node *corev1.Node, pods []*corev1.Pod, serving []*corev1.Node) []*corev1.Pod {
	elsewhere := sync.OnceValue(func() *clusterstate.Room {
		room := clusterstate.NewRoom(r.Cluster, serving)
		room.Remove(node)
		zone := node.Labels[corev1.LabelTopologyZone]
		if i := slices.IndexFunc(r.leaving, func(other *corev1.Node) bool { return other.Labels[corev1.LabelTopologyZone] != zone }); i >= 0 {
			room.Add(clusterstate.ReplacementNode(r.Cluster, r.leaving[i]))
		}
		return room
	})
	return lists.Filter(pods, func(pod *corev1.Pod) bool {
		return clusterstate.ZoneBound(r.Cluster, pod, node) || keepsApartByZone(pod) && elsewhere().Obstacle(twinOf(pod)) != ""
	})
}

func keepsApartByZone(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	byZone := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey == corev1.LabelTopologyZone }
	return affinity != nil && affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, byZone)
}
