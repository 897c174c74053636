package drains

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// A cordoned Node still counts in a topology spread, and its successor comes only once it has
// gone. So a replacement can be Pending until the roll's own next step. The drain does not wait
// for such a pod, and if that pod keeps the node from being emptied, the drain is deadlocked.

// deadlockTime is how long a deadlock must last to be believed, since controllers take a moment to catch up.
const deadlockTime = 5 * time.Second

// Window is what a drain must know of its rollout to tell which machines are still to come.
type Window struct {
	Size  int `json:"size"`
	Surge int `json:"surge"`
	// Spread is how many machines each zone should end with.
	Spread map[string]int `json:"spread,omitempty"`
	// Levels is set if the rollout launches past its size for a zone that the cloud has left empty.
	Levels bool `json:"levels,omitempty"`
	// MayGrow is set if the pool would get more machines for Pending pods.
	MayGrow bool `json:"mayGrow,omitempty"`
	// OthersMayGrow is the same for any other pool of the cluster.
	OthersMayGrow bool `json:"othersMayGrow,omitempty"`
}

// poolNodes are the Nodes of a drain's pool, by their marks.
type poolNodes struct {
	fresh, draining []*corev1.Node
	total           int
	zones           map[string]bool
}

func (p *pass) poolNodes() poolNodes {
	nodes := poolNodes{zones: map[string]bool{}}
	for _, node := range p.cluster.Nodes {
		if !p.inPool(node) {
			continue
		}
		nodes.total++
		nodes.zones[node.Labels[corev1.LabelTopologyZone]] = true
		switch clusterstate.MarkingOf(node) {
		case clusterstate.Shielded:
			nodes.fresh = append(nodes.fresh, node)
		case clusterstate.Draining:
			nodes.draining = append(nodes.draining, node)
		}
	}
	return nodes
}

func (p *pass) inPool(node *corev1.Node) bool {
	return node != nil && clusterstate.MarksOf(node).Pool == clusterstate.MarksOf(p.node).Pool
}

// on reports whether a pod is on one of the pool's nodes that has this marking.
func (p *pass) on(pod *corev1.Pod, marking clusterstate.Marking) bool {
	node := p.cluster.Node(pod.Spec.NodeName)
	return p.inPool(node) && clusterstate.MarkingOf(node) == marking
}

// roomNow is the cluster once the pods that are stopping have gone.
func (p *pass) roomNow() *clusterstate.Room {
	room := clusterstate.NewRoom(p.cluster, lists.Filter(p.cluster.Nodes, clusterstate.Serving))
	for _, pod := range p.cluster.Pods {
		if pod.DeletionTimestamp != nil {
			room.Lift(pod)
		}
	}
	return room
}

// roomAfter is the cluster as pod would find it once these draining nodes have gone, and the machines that are then due have come.
func (p *pass) roomAfter(goes func(*corev1.Node) bool, pod *corev1.Pod) *clusterstate.Room {
	room := p.roomNow()
	nodes := p.poolNodes()
	gone := lists.Filter(nodes.draining, goes)
	for _, node := range gone {
		room.Remove(node)
	}
	for _, node := range nodes.fresh {
		if !clusterstate.Serving(node) && !node.Spec.Unschedulable {
			room.Add(clusterstate.ReplacementNode(p.cluster, node))
		}
	}
	due := min(p.Window.Size-len(nodes.fresh), p.Window.Size+p.Window.Surge-nodes.total+len(gone))
	if due <= 0 && p.leavesOwedZone(nodes) && slices.Contains(gone, p.node) {
		room.Add(clusterstate.ReplacementNode(p.cluster, p.node))
	}
	for i := range due {
		predecessor := p.node
		if i < len(gone) {
			predecessor = gone[i]
		}
		room.Add(clusterstate.ReplacementNode(p.cluster, likeness(predecessor, nodes.fresh)))
	}
	if due > 0 {
		// A cloud that picks the zones gets to these with the next machine, or with a later one.
		for _, zone := range p.emptyZones(nodes) {
			machine := clusterstate.ReplacementNode(p.cluster, p.node)
			clusterstate.MoveToZone(machine, p.node.Labels[corev1.LabelTopologyZone], zone)
			room.Add(machine)
		}
	}
	room.Place(lists.Filter(p.cluster.PodsOn(""), func(other *corev1.Pod) bool { return p.servedFirst(other, pod) }))
	return room
}

// leavesOwedZone reports whether this node's zone has no new machine, and is sure to get one.
func (p *pass) leavesOwedZone(nodes poolNodes) bool {
	shares := slices.Collect(maps.Values(p.Window.Spread))
	sameZone := func(node *corev1.Node) bool {
		return node.Labels[corev1.LabelTopologyZone] == p.node.Labels[corev1.LabelTopologyZone]
	}
	even := len(shares) > 0 && slices.Min(shares) > 0 && slices.Max(shares)-slices.Min(shares) <= 1
	return p.Window.Levels && even && !slices.ContainsFunc(nodes.fresh, sameZone)
}

// emptyZones returns those that the pool should end with a machine in, and has no Node in.
func (p *pass) emptyZones(nodes poolNodes) []string {
	return lists.Filter(slices.Sorted(maps.Keys(p.Window.Spread)), func(zone string) bool {
		return p.Window.Spread[zone] > 0 && !nodes.zones[zone]
	})
}

// likeness is the node that shows best what an old node's successor will be like.
func likeness(old *corev1.Node, fresh []*corev1.Node) *corev1.Node {
	for _, node := range fresh {
		if clusterstate.Serving(node) && node.Labels[corev1.LabelTopologyZone] == old.Labels[corev1.LabelTopologyZone] {
			return node
		}
	}
	return old
}

// servedFirst reports whether another workload's pod has been Pending since before the roll, and would take new room before pod.
func (p *pass) servedFirst(other, pod *corev1.Pod) bool {
	return lacksNode(other) && !p.madeInThisRoll(other) && clusterstate.ByPriority(other, pod) <= 0 &&
		clusterstate.ControllerOf(other) != clusterstate.ControllerOf(pod)
}

// lacksNode reports whether the scheduler has found no node for a live pod, not even by preemption.
func lacksNode(pod *corev1.Pod) bool {
	return clusterstate.Live(pod) && clusterstate.Unschedulable(pod) && pod.Status.NominatedNodeName == ""
}

// prospect is what keeps a pod from having a node: now, and once the draining nodes have been exchanged.
type prospect struct{ now, after string }

func (p *pass) prospectOf(pod *corev1.Pod) prospect {
	// Pods of one controller differ only in their volumes.
	key := clusterstate.ControllerOf(pod)
	if len(clusterstate.VolumesOf(p.cluster, pod)) > 0 || clusterstate.CustomController(p.cluster, pod) {
		key = pod.UID
	}
	found, known := p.prospects[key]
	if !known {
		everyNode := func(*corev1.Node) bool { return true }
		found = prospect{now: p.roomNow().Obstacle(pod), after: p.roomAfter(everyNode, pod).Obstacle(pod)}
		p.prospects[key] = found
	}
	return found
}

// deferred reports whether a pod, which may be nil, will get a node once the draining nodes have gone, and not before.
func (p *pass) deferred(pod *corev1.Pod) bool {
	if pod == nil || !lacksNode(pod) {
		return false
	}
	if p.Window.Size == 0 {
		// The first release began this drain, and told it nothing of the rollout.
		return p.Rules.MayWaitForRoom
	}
	outlook := p.prospectOf(pod)
	return outlook.after == "" && (outlook.now != "" || p.Rules.MayWaitForRoom)
}

// deadlock says how a pod waits for itself, or returns "". It needs so many of the unready
// pods to get Ready, and too many of those can get a node only once it has left its own.
func (o occupant) deadlock(unready []*corev1.Pod, needed int) string {
	if o.Window.Size == 0 {
		return ""
	}
	holdsNone := func(node *corev1.Node) bool {
		return node != o.node && !slices.ContainsFunc(clusterstate.MovablePodsOn(o.cluster, node), o.sharesLane)
	}
	stuck := lists.Filter(unready, func(pod *corev1.Pod) bool {
		return o.deferred(pod) && o.roomAfter(holdsNone, pod).Obstacle(pod) != "" && !o.othersMayHost(pod)
	})
	if len(stuck) == 0 || len(unready)-len(stuck) >= needed || slices.ContainsFunc(o.poolNodes().fresh, o.isStarting) {
		return ""
	}
	return "It waits for " + stuck[0].Name + ", which can be placed only once this node has gone: " + o.prospectOf(stuck[0]).now
}

// isStarting reports whether a new node has yet to offer what this one does: it may then have room that does not show.
func (p *pass) isStarting(node *corev1.Node) bool {
	if node.Spec.Unschedulable {
		return false
	}
	for name, amount := range p.node.Status.Allocatable {
		if !amount.IsZero() && node.Status.Allocatable.Name(name, amount.Format).IsZero() {
			return true
		}
	}
	return !clusterstate.NodeReady(node) || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		onOldNode := slices.ContainsFunc(p.node.Spec.Taints, func(old corev1.Taint) bool { return old.Key == taint.Key })
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !onOldNode
	})
}

// othersMayHost reports whether an autoscaler might bring a machine for a pod, in this pool or in another.
func (p *pass) othersMayHost(pod *corev1.Pod) bool {
	return p.Window.MayGrow || slices.ContainsFunc(p.cluster.Nodes, func(node *corev1.Node) bool {
		return (p.Window.OthersMayGrow || clusterstate.ByKarpenter(node)) && !p.inPool(node) && clusterstate.CanRunOn(p.cluster, node, pod)
	})
}

// sharesLane reports whether another pod queues behind the same controller or budget.
func (o occupant) sharesLane(other *corev1.Pod) bool {
	return clusterstate.ControllerOf(other) == clusterstate.ControllerOf(o.pod) ||
		slices.Contains(clusterstate.BudgetsOf(o.cluster, other), o.budget())
}

// lastingDeadlock returns a deadlock once it has lasted.
func (p *pass) lastingDeadlock(deadlock string) string {
	if deadlock == "" || p.Force {
		p.Deadlocked = time.Time{}
		return ""
	}
	if p.Deadlocked.IsZero() {
		p.Deadlocked = p.now
	}
	if p.now.Sub(p.Deadlocked) < deadlockTime {
		return ""
	}
	return deadlock
}
