package rehearsal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// The sandbox has neither the real versions nor the real drift. Where only some nodes go, or the pool's release
// stays, the copy makes those nodes older than this, and the rehearsed file replaces nodes by their age.
const outdatedAge = 10 * 365 * 24 * time.Hour

// goesByAge reports whether the roll exchanges some of the pool's machines within its group.
func (p PoolReading) goesByAge() bool {
	wholeGroup := p.Pool.Original.InPlace && p.Plan.Outdated >= p.Plan.Size && p.Plan.To.Renewal.Reason == ""
	strategy := p.Plan.Settings.Strategy
	within := strategy == spec.Reimage && p.Plan.Moves == 1 || strategy == spec.Direct && p.Pool.Original.InPlace
	return !p.Plan.Karpenter && within && !wholeGroup
}

func (c *copier) copyNodes() {
	copies := map[string]*corev1.Node{}
	for _, source := range inOrder(c.Snapshot.Nodes) {
		copies[source.Name] = copyNode(source)
		c.Nodes = append(c.Nodes, copies[source.Name])
	}
	for _, p := range c.Pools {
		var nodes []*corev1.Node
		for _, m := range p.Pool.Members(c.Snapshot.Nodes) {
			if m.Node == nil || m.Leaving {
				c.gaps.add(unjoined, m.Name())
				continue
			}
			nodes = append(nodes, m.Node)
			c.rolled[m.Node.Name] = true
			node := copies[m.Node.Name]
			metav1.SetMetaDataLabel(&node.ObjectMeta, poolLabel, labelOf(p.Plan.Name))
			if p.goesByAge() && nodepool.IsOutdated(m, p.Plan.To) {
				node.CreationTimestamp.Time = node.CreationTimestamp.Add(-2 * outdatedAge)
			}
		}
		c.addModels(p, nodes)
		if group := p.Pool.Original.Name; group != p.Plan.Name && !p.Plan.Karpenter {
			c.Aliases[group] = p.Plan.Name
		}
	}
}

// copyNode leaves out the provider's ID and the addresses, which tell of the account and its network.
func copyNode(source *corev1.Node) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: copyMeta(source.ObjectMeta),
		Spec:       corev1.NodeSpec{Unschedulable: source.Spec.Unschedulable, Taints: source.Spec.Taints},
		Status: corev1.NodeStatus{
			Phase: corev1.NodeRunning, Capacity: source.Status.Capacity, Allocatable: source.Status.Allocatable,
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: source.Status.NodeInfo.KubeletVersion},
		},
	}
	node.OwnerReferences = nil
	for _, condition := range source.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}}
		}
	}
	if !clusterstate.NodeReady(source) {
		node.Annotations = map[string]string{readyAnnotation: string(corev1.ConditionFalse)}
	}
	return node
}

// addModels takes each zone's youngest node for what a new one becomes there.
func (c *copier) addModels(p PoolReading, nodes []*corev1.Node) {
	if len(nodes) == 0 {
		return
	}
	sizes := slices.CompactFunc(slices.Clone(nodes), func(a, b *corev1.Node) bool {
		return equality.Semantic.DeepEqual(a.Status.Capacity.Cpu(), b.Status.Capacity.Cpu()) &&
			a.Labels[corev1.LabelInstanceTypeStable] == b.Labels[corev1.LabelInstanceTypeStable]
	})
	if p.Plan.Karpenter {
		c.addNodePool(p, nodes)
	} else if len(sizes) > 1 {
		c.gaps.add(mixedSizes, p.Plan.Name)
	}
	started := clusterstate.FullyStarted(c.Snapshot, nodes)
	byZone := lists.GroupBy(started, zoneOf)
	zones := slices.Concat(p.Pool.Original.Zones, slices.Collect(maps.Keys(lists.GroupBy(nodes, zoneOf))))
	slices.Sort(zones)
	subject := review.Review{Plan: p.Plan, Pool: p.Pool, Cluster: c.Snapshot, Extras: c.Extras, Now: c.Now}
	for _, zone := range slices.Compact(zones) {
		candidates := byZone[zone]
		if candidates == nil {
			candidates = started
		}
		youngest := slices.MaxFunc(candidates, func(a, b *corev1.Node) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		model := modelOf(review.NewNodeLike(subject, withoutOddities(youngest, started)), zone)
		model.Status.Allocatable = c.besideStaticPods(youngest)
		model.Labels[poolLabel] = labelOf(p.Plan.Name)
		c.NewNodes = append(c.NewNodes, model)
	}
}

// besideStaticPods is the room that a node's static pods leave, since no kubelet makes them on a new node of the copy.
func (c *copier) besideStaticPods(node *corev1.Node) corev1.ResourceList {
	room := node.Status.Allocatable.DeepCopy()
	for _, pod := range c.Snapshot.PodsOn(node.Name) {
		if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; !static || !clusterstate.Live(pod) {
			continue
		}
		taken := clusterstate.RequestsOf(pod).DeepCopy()
		taken[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
		for name, left := range room {
			left.Sub(taken[name])
			room[name] = left
		}
	}
	return room
}

// CheckZones refuses a copy whose pools span more zones than the sandbox has. A number is Azure's for a fault domain.
func (c Copy) CheckZones() error {
	const mostZones = 6
	zones := lists.GroupBy(c.NewNodes, zoneOf)
	maps.DeleteFunc(zones, func(zone string, _ []*corev1.Node) bool { return strings.Trim(zone, "0123456789") == "" })
	if len(zones) > mostZones {
		return fmt.Errorf("its pools span %d zones, and a rehearsal takes at most %d; choose fewer pools with --pool", len(zones), mostZones)
	}
	return nil
}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

// withoutOddities drops the labels and taints that only some of a pool's nodes have, and those of a node's state.
func withoutOddities(node *corev1.Node, pool []*corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	for _, other := range pool {
		maps.DeleteFunc(node.Labels, func(key, _ string) bool {
			return !metav1.HasLabel(other.ObjectMeta, key) && !clusterstate.IsCloudsLabel(key)
		})
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasSuffix(taint.Key, "ClusterAutoscaler") ||
				!slices.ContainsFunc(other.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
		})
	}
	return node
}

func modelOf(like *corev1.Node, zone string) *corev1.Node {
	labels := map[string]string{}
	for key, value := range like.Labels {
		if labels[key] = value; value != "" && value == zoneOf(like) {
			labels[key] = zone
		}
	}
	// The sandbox puts each new node's name wherever the model has its own.
	labels[corev1.LabelHostname] = like.Name
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: like.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: like.Spec.Taints},
		Status:     corev1.NodeStatus{Capacity: like.Status.Capacity},
	}
}
