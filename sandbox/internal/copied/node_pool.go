package copied

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// NodePool is what a copy has of one of Karpenter's, beside its Nodes.
type NodePool struct {
	Name   string
	Labels map[string]string
	Taints []corev1.Taint
	// Choices are labels that each node has one of these values for.
	Choices map[string][]string
	Limits  corev1.ResourceList
	Types   []InstanceType
	// Zones have the labels that each gives a node.
	Zones []map[string]string
	// Outdated are the Nodes that start as drifted.
	Outdated []string
}

// InstanceType is on offer in each of its NodePool's zones.
type InstanceType struct {
	Name string
	// Labels are known to Karpenter before a launch, and AgentsLabels are not.
	Labels, AgentsLabels  map[string]string
	CapacityTypes         []string
	Capacity, Allocatable corev1.ResourceList
}

// NodesOf returns the real Nodes of a pool.
func (c *Copy) NodesOf(pool string) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(node *corev1.Node) bool { return node.Labels[cloud.PoolLabel] != pool })
}

// Moved returns labels with the sandbox's names for their zones.
func (c *Copy) Moved(labels map[string]string) map[string]string {
	moved := maps.Clone(labels)
	for key, value := range labels {
		if renamed, isZone := c.renamed[value]; isZone {
			moved[key] = renamed
		}
	}
	return moved
}

// makeKnown gives a provider ID to a Node of a NodePool that is not copied. Karpenter launches nothing until each has one.
func makeKnown(node *corev1.Node) {
	if node.Spec.ProviderID == "" && node.Labels["karpenter.sh/nodepool"] != "" {
		node.Spec.ProviderID = "copy://" + node.Name
	}
}
