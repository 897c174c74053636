package review

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

func (r *reviewer) reviewZones(zoneBound []string) {
	zones := len(nodepool.CountByZone(r.members))
	if len(zoneBound) == 0 || zones < 2 {
		return
	}
	slices.Sort(zoneBound)
	fix := "none needed"
	if r.Plan.Surge < zones {
		fix = fmt.Sprintf("set maxSurge to %d or more: "+
			"where the cloud picks the zones, a smaller surge may miss one, and its pods are then down for a boot, or the roll stops", zones)
	}
	r.add(runs.Warning, spec.CodeZoneBound, spec.PoolObject(r.Plan.Name),
		"some pods are tied to their zone, so their nodes wait until that zone has room: "+text.JoinNames(zoneBound), fix)
}

// reviewRoom tries the worst moment of a roll with maxUnavailable: the fullest
// nodes are draining, and only the surge has come.
func (r *reviewer) reviewRoom(staying []*corev1.Node) {
	short := min(r.Plan.Settings.MaxUnavailable.Of(r.Plan.Size), len(r.leaving))
	if short == 0 {
		return
	}
	requested := map[*corev1.Node]int64{}
	for _, node := range r.leaving {
		for _, pod := range clusterstate.MovablePodsOn(r.Cluster, node) {
			needs := clusterstate.RequestsOf(pod)
			requested[node] += needs.Cpu().MilliValue()
		}
	}
	fullest := slices.SortedStableFunc(slices.Values(r.leaving), func(a, b *corev1.Node) int {
		return cmp.Compare(requested[b], requested[a])
	})
	away := min(short+r.Plan.Surge, len(fullest))
	open := slices.Concat(staying, lists.Filter(fullest[away:], clusterstate.Serving))
	// An expendable pod is meant to be Pending when room is short.
	needsRoom := func(pod *corev1.Pod) bool { return clusterstate.OwnerKind(pod) != "" && !clusterstate.Expendable(pod) }
	var pods []*corev1.Pod
	for i, node := range fullest[:away] {
		pods = append(pods, lists.Filter(clusterstate.MovablePodsOn(r.Cluster, node), needsRoom)...)
		if i < r.Plan.Surge {
			open = append(open, clusterstate.ReplacementNode(r.Cluster, node))
		}
	}
	room := clusterstate.NewRoom(r.Cluster, open)
	for _, node := range fullest[:away] {
		room.Close(node)
	}
	var left []*corev1.Pod
	// A pod that finds no free room preempts others, which then need room themselves.
	queue := slices.SortedStableFunc(slices.Values(room.Place(pods)), clusterstate.ByPriority)
	for ; len(queue) > 0; queue = queue[1:] {
		placed, victims := room.Schedule(queue[0], nil)
		if !placed {
			left = append(left, queue[0])
		}
		queue = append(queue, lists.Filter(victims, needsRoom)...)
	}
	if len(left) > 0 {
		r.add(runs.Warning, spec.CodeNoRoom, spec.PoolObject(r.Plan.Name),
			fmt.Sprintf("with %s out of service there is no room for %s, which would be Pending until a new machine has joined (%s: %s)",
				text.Plural(short, "node"), clusterstate.PodNames(left), left[0].Name, room.Obstacle(left[0])),
			"set maxUnavailable to 0, and surge instead")
	}
}
