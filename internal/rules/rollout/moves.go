package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
)

// A lane is what pods queue in to be moved: their budget, or else their controller.
type lane struct {
	id types.UID
	// width is how many of its pods may be away at once, and open how many more may go now.
	width, open int
}

// A move is what evicting one pod is expected to cost. It only ever decides an order.
type move struct {
	pod  *corev1.Pod
	lane lane
	// drainTime is how long it keeps a drain from ending, and laneTime how long it keeps its place in the lane.
	drainTime, laneTime time.Duration
	// replicas is the size of its workload.
	replicas int
}

// forecast estimates moves from how each workload's pods have started and stopped.
type forecast struct {
	cluster *clusterstate.Snapshot
	starts  map[types.UID]time.Duration
}

func newForecast(cluster *clusterstate.Snapshot) forecast {
	return forecast{cluster, map[types.UID]time.Duration{}}
}

func (f forecast) movesOn(node *corev1.Node) []move {
	var moves []move
	for _, pod := range slices.SortedFunc(slices.Values(clusterstate.MovablePodsOn(f.cluster, node)), clusterstate.ComparePods) {
		start := f.startOf(pod)
		stop := f.cluster.Stops[clusterstate.ControllerOf(pod)]
		m := move{pod: pod, lane: laneOf(f.cluster, pod), drainTime: max(start, stop), laneTime: start, replicas: replicasOf(f.cluster, pod)}
		if clusterstate.OwnerKind(pod) == "StatefulSet" {
			// Its replacement is made only once it has stopped.
			m.drainTime = start + stop
			m.laneTime = start + stop
		}
		moves = append(moves, m)
	}
	return moves
}

func (f forecast) startOf(pod *corev1.Pod) time.Duration {
	owner := clusterstate.ControllerOf(pod)
	if f.starts[owner] == 0 {
		f.starts[owner] = clusterstate.StartTime(f.cluster, pod)
	}
	return f.starts[owner]
}

// replicasOf is how many pods a pod's controller wants, or 1 if nothing would replace it.
func replicasOf(cluster *clusterstate.Snapshot, pod *corev1.Pod) int {
	if wanted, known := clusterstate.ReplicaSpecOf(cluster, pod); known {
		return max(1, wanted.Count)
	}
	return max(1, clusterstate.ControllerByUID(cluster, clusterstate.ControllerOf(pod)).Replicas)
}

func laneOf(cluster *clusterstate.Snapshot, pod *corev1.Pod) lane {
	if budgets := clusterstate.BudgetsOf(cluster, pod); len(budgets) > 0 {
		status := budgets[0].Status
		open := int(status.DisruptionsAllowed)
		if status.DesiredHealthy == 0 && status.ExpectedPods > 0 {
			// It would let the last pod go too.
			open--
		}
		return lane{id: budgets[0].UID, width: max(1, int(status.ExpectedPods-status.DesiredHealthy)), open: open}
	}
	if !clusterstate.Replaceable(pod) {
		return lane{id: pod.UID, width: 1, open: 1}
	}
	replicas := replicasOf(cluster, pod)
	width := drains.UnbudgetedPace(replicas)
	away := max(0, replicas-lists.Count(clusterstate.SiblingsOf(cluster, pod), clusterstate.PodReady))
	return lane{id: clusterstate.ControllerOf(pod), width: width, open: width - away}
}

// drainTime is how long these moves take behind so many pods in each lane.
func drainTime(moves []move, ahead map[types.UID]int) (longest time.Duration) {
	for i, m := range moves {
		place := ahead[m.lane.id]
		for _, earlier := range moves[:i] {
			if earlier.lane.id == m.lane.id {
				place++
			}
		}
		longest = max(longest, time.Duration(place/m.lane.width)*m.laneTime+m.drainTime)
	}
	return longest
}
