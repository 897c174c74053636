package rehearsal

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
)

const (
	nodePoolChoices    gap = "These NodePools launch only the instance types, zones and capacity types that their nodes have now, whatever their requirements and NodeClasses say: %s."
	nodePoolDisruption gap = "These NodePools have no consolidation, disruption budgets, expiry, interruptions, startup taints or weight: %s."
)

const capacityTypeLabel = "karpenter.sh/capacity-type"

// nodePoolCopy is a Karpenter NodePool, as far as its template and its Nodes show it.
type nodePoolCopy struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Taints []corev1.Taint    `json:"taints,omitempty"`
	// Choices are the owner's labels that differ among its nodes, with their values.
	Choices map[string][]string `json:"choices,omitempty"`
	Limits  corev1.ResourceList `json:"limits,omitempty"`
	Types   []instanceType      `json:"types"`
	// Zones have the labels that each gives a node.
	Zones []map[string]string `json:"zones"`
	// Outdated are the Nodes that start as drifted.
	Outdated []string `json:"outdated"`
}

type instanceType struct {
	Name string `json:"name"`
	// Labels are known to Karpenter before a launch, and AgentsLabels are not.
	Labels        map[string]string   `json:"labels"`
	AgentsLabels  map[string]string   `json:"agentsLabels,omitempty"`
	CapacityTypes []string            `json:"capacityTypes"`
	Capacity      corev1.ResourceList `json:"capacity"`
	Allocatable   corev1.ResourceList `json:"allocatable"`
}

// NeedsKarpenter reports whether any of its pools is a NodePool.
func (s Script) NeedsKarpenter() bool {
	return slices.ContainsFunc(s.Sandbox, func(cluster SandboxCluster) bool {
		return slices.ContainsFunc(cluster.Pools, func(pool sandboxPool) bool { return pool.Karpenter })
	})
}

func (p PoolReading) asNodePool() sandboxPool {
	return sandboxPool{Name: nodepool.WithoutPrefix(p.Plan.Name), CopiedAs: labelOf(p.Plan.Name), Karpenter: true, Static: p.Pool.Original.Succession.Static}
}

// addNodePool takes the real Nodes that are copied as the pool's.
func (c *copier) addNodePool(p PoolReading, nodes []*corev1.Node) {
	template := p.Pool.Original.NewNodes
	pool := nodePoolCopy{Name: nodepool.WithoutPrefix(p.Plan.Name), Labels: map[string]string{}, Taints: template.Taints, Choices: map[string][]string{}}
	subject := review.Review{Plan: p.Plan, Pool: p.Pool, Cluster: c.Snapshot, Extras: c.Extras, Now: c.Now}
	modelFor := func(like []*corev1.Node) *corev1.Node {
		started := clusterstate.FullyStarted(c.Snapshot, like)
		youngest := slices.MaxFunc(started, func(a, b *corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		model := review.NewNodeLike(subject, withoutOddities(youngest, started))
		maps.DeleteFunc(model.Labels, func(key, _ string) bool { return !isInherited(key) || hasKey(template.Labels, key) })
		return model
	}
	byType, byZone := lists.GroupBy(nodes, typeOf), lists.GroupBy(nodes, zoneOf)
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		pool.Types = append(pool.Types, newInstanceType(byType[name], modelFor(byType[name])))
	}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		labels := labelsOf(modelFor(byZone[zone]), ofZone)
		labels[corev1.LabelTopologyZone] = zone
		pool.Zones = append(pool.Zones, labels)
	}
	for key := range labelsOf(modelFor(nodes), ofOwner) {
		pool.addOwnersLabel(key, nodes)
	}
	maps.Copy(pool.Labels, template.Labels)
	pool.Labels[poolLabel] = labelOf(p.Plan.Name)
	pool.Limits = limitsLeaving(p.Pool.Original.Succession.Room, pool.Types, byType)
	for _, m := range p.Pool.Members(nodes) {
		if m.Node != nil && nodepool.IsOutdated(m, p.Plan.To) {
			pool.Outdated = append(pool.Outdated, m.Node.Name)
		}
	}
	c.NodePools = append(c.NodePools, pool)
	c.gaps.add(nodePoolChoices, p.Plan.Name)
	c.gaps.add(nodePoolDisruption, p.Plan.Name)
}

func hasKey(labels map[string]string, key string) bool {
	_, has := labels[key]
	return has
}

func typeOf(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], placeholder)
}

// isInherited is false for the labels that the kubelet and Karpenter give each node afresh.
func isInherited(key string) bool {
	return key != corev1.LabelHostname && !strings.HasPrefix(key, "karpenter.sh/")
}

// A labelSource is what a label's value follows from.
type labelSource int

const (
	ofZone labelSource = iota
	ofType
	ofAgent
	ofOwner
)

func sourceOf(node *corev1.Node, key string) labelSource {
	describesMachine := clusterstate.IsCloudsLabel(key) || strings.HasPrefix(key, "karpenter.")
	switch {
	case node.Labels[key] == zoneOf(node) || describesMachine && strings.Contains(key, "zone"):
		return ofZone
	case describesMachine:
		return ofType
	case clusterstate.IsAgentsLabel(key):
		return ofAgent
	}
	return ofOwner
}

func labelsOf(node *corev1.Node, source labelSource) map[string]string {
	labels := maps.Clone(node.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return sourceOf(node, key) != source })
	return labels
}

func newInstanceType(nodes []*corev1.Node, model *corev1.Node) instanceType {
	t := instanceType{
		Name: typeOf(nodes[0]), Labels: labelsOf(model, ofType), AgentsLabels: labelsOf(model, ofAgent),
		Capacity: model.Status.Capacity, Allocatable: model.Status.Allocatable,
	}
	// A reservation is the old machine's, so its successor is on demand.
	isSpot := lists.GroupBy(nodes, func(node *corev1.Node) bool { return node.Labels[capacityTypeLabel] == "spot" })
	if isSpot[false] != nil {
		t.CapacityTypes = append(t.CapacityTypes, "on-demand")
	}
	if isSpot[true] != nil {
		t.CapacityTypes = append(t.CapacityTypes, "spot")
	}
	return t
}

// addOwnersLabel takes a label that every node has and the template lacks for one of the NodePool's requirements.
func (p *nodePoolCopy) addOwnersLabel(key string, nodes []*corev1.Node) {
	if slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return !metav1.HasLabel(node.ObjectMeta, key) }) {
		return
	}
	values := slices.Sorted(maps.Keys(lists.GroupBy(nodes, func(node *corev1.Node) string { return node.Labels[key] })))
	if len(values) == 1 {
		p.Labels[key] = values[0]
	} else {
		p.Choices[key] = values
	}
}

// limitsLeaving returns those that leave the copy's nodes as much room as the real ones have.
func limitsLeaving(room corev1.ResourceList, types []instanceType, byType map[string][]*corev1.Node) corev1.ResourceList {
	limits := room.DeepCopy()
	for name, limit := range limits {
		for _, t := range types {
			each := t.Capacity[name]
			if name == nodepool.NodesResource {
				each = *resource.NewQuantity(1, resource.DecimalSI)
			}
			for range byType[t.Name] {
				limit.Add(each)
			}
		}
		if limit.Sign() < 0 {
			limit.Set(0)
		}
		limits[name] = limit
	}
	return limits
}
