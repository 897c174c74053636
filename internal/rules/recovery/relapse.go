package recovery

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// Roll is what tells a rollout's own harm from the rest.
type Roll struct {
	// Pool is the ID in the nodes' marks.
	Pool       string
	Began      time.Time
	Shortfalls clusterstate.Shortfalls
	Suspects   []types.UID
	// Markings are those that nodes are about to get.
	Markings map[string]clusterstate.Marking
}

// relapseLook is one look at a rollout's new nodes.
type relapseLook struct {
	Roll
	cluster *clusterstate.Snapshot
	now     time.Time
	// room is that of the new nodes.
	room func() *clusterstate.Room
}

// Relapses returns the injuries that stand on a pool's new nodes, whether or not a drain is waiting for them.
// A pod that crashes a minute after it was Ready has outlasted its drain.
func Relapses(cluster *clusterstate.Snapshot, roll Roll, now time.Time) (injuries []Injury) {
	l := relapseLook{Roll: roll, cluster: cluster, now: now}
	fresh := lists.Filter(cluster.Nodes, l.isNew)
	l.room = sync.OnceValue(func() *clusterstate.Room {
		return clusterstate.NewRoom(cluster, lists.Filter(fresh, clusterstate.Serving))
	})
	pods := slices.Clone(cluster.PodsOn(""))
	for _, node := range fresh {
		pods = append(pods, cluster.PodsOn(node.Name)...)
	}
	culprits := map[types.UID][]*corev1.Pod{}
	for _, pod := range lists.Filter(pods, l.holdsRoll) {
		owner := clusterstate.ControllerOf(pod)
		culprits[owner] = append(culprits[owner], pod)
	}
	for owner, pods := range culprits {
		injuries = append(injuries, injuryBy(cluster, clusterstate.ControllerByUID(cluster, owner), pods, l.onNewNode, now))
	}
	return inOrder(injuries)
}

func (l relapseLook) isNew(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	shielded := clusterstate.MarkingOf(node) == clusterstate.Shielded && clusterstate.MarksOf(node).Pool == l.Pool
	return shielded || l.Markings[node.Name] == clusterstate.Shielded
}

func (l relapseLook) onNewNode(pod *corev1.Pod) bool {
	return l.isNew(l.cluster.Node(pod.Spec.NodeName))
}

func (l relapseLook) holdsRoll(pod *corev1.Pod) bool {
	if !clusterstate.Live(pod) || clusterstate.Steady(pod, l.now) || !clusterstate.Replaceable(pod) {
		return false
	}
	owner := clusterstate.ControllerOf(pod)
	if !clusterstate.MadeSince(pod, l.Began) {
		// The roll has not moved it. In a rollback it may be waiting for a pod on a node that has yet to go.
		return slices.Contains(l.Suspects, owner) && l.onNewNode(pod)
	}
	failing := func(sibling *corev1.Pod) bool { return clusterstate.Failing(l.cluster, sibling, l.now) }
	if l.onNewNode(pod) && failing(pod) {
		return lists.Count(clusterstate.SiblingsOf(l.cluster, pod), failing) > l.Shortfalls[owner]
	}
	return l.Shortfalls[owner] == 0 && l.lateCanary(pod)
}

// lateCanary reports whether a pod had to wait for a machine, so that its drain ended
// without it, and now has to show that its workload runs on a new node.
func (l relapseLook) lateCanary(pod *corev1.Pod) bool {
	proves := func(sibling *corev1.Pod) bool { return l.onNewNode(sibling) && clusterstate.PodReady(sibling) }
	if clusterstate.Expendable(pod) {
		return false
	}
	if node := l.cluster.Node(pod.Spec.NodeName); node != nil {
		return !node.CreationTimestamp.Before(&pod.CreationTimestamp) && !slices.ContainsFunc(clusterstate.SiblingsOf(l.cluster, pod), proves)
	}
	// If it stays Pending where we see room, the scheduler knows something that we do not, whatever its siblings show.
	return clusterstate.Unschedulable(pod) && l.room().Obstacle(pod) == ""
}
