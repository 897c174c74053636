package karpenter

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/copied"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// addCopiedPool gives each real Node a machine. Only the outdated ones have the earlier image.
func (c *Cloud) addCopiedPool(pool spec.Pool, from *copied.Copy) error {
	at := slices.IndexFunc(from.NodePools, func(p copied.NodePool) bool { return p.Name == pool.Name })
	if at < 0 || len(from.NodePools[at].Types) == 0 {
		return errors.New("the copy has no such NodePool, or no instance type for it")
	}
	source := from.NodePools[at]
	seed := SeedPool{Name: pool.Name, Static: pool.Static, Copy: &PoolCopy{
		Labels: from.Moved(source.Labels), Taints: source.Taints, Choices: source.Choices, Limits: source.Limits,
		FirstLabels: map[string]map[string]string{},
	}}
	for _, t := range source.Types {
		seed.Copy.Types = append(seed.Copy.Types, InstanceType(t))
	}
	for _, labels := range source.Zones {
		labels = from.Moved(labels)
		seed.Zones = append(seed.Zones, labels[corev1.LabelTopologyZone])
		seed.Copy.Zones = append(seed.Copy.Zones, labels)
	}
	for i, node := range from.NodesOf(pool.CopiedAs) {
		labels := from.Moved(node.Labels)
		order := Order{
			Claim: fmt.Sprintf("%s-%d", pool.Name, i), Pool: pool.Name, Image: c.seed.Image, Labels: labels,
			Zone: labels[corev1.LabelTopologyZone], InstanceType: labels[corev1.LabelInstanceTypeStable],
		}
		if slices.Contains(source.Outdated, node.Name) {
			order.Image = c.earlierImage()
		}
		machine, err := c.launchAs(order, node)
		if err != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
		seed.Machines = append(seed.Machines, machine)
		seed.Copy.FirstLabels[order.Claim] = labels
	}
	c.seed.Pools = append(c.seed.Pools, seed)
	return nil
}

// newNode returns what a copied NodePool's new machine registers, and nil for any other's.
func (c *Cloud) newNode(order Order, s cloud.MachineSpec) *corev1.Node {
	at := slices.IndexFunc(c.seed.Pools, func(pool SeedPool) bool { return pool.Name == order.Pool && pool.Copy != nil })
	if at < 0 {
		return nil
	}
	pool := c.seed.Pools[at].Copy
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{}}, Spec: corev1.NodeSpec{Taints: s.Taints}}
	for _, t := range pool.Types {
		if t.Name == order.InstanceType {
			node.Status = corev1.NodeStatus{Capacity: t.Capacity, Allocatable: t.Allocatable}
			maps.Copy(node.Labels, t.Labels)
			maps.Copy(node.Labels, t.AgentsLabels)
		}
	}
	for _, labels := range pool.Zones {
		if labels[corev1.LabelTopologyZone] == order.Zone {
			maps.Copy(node.Labels, labels)
		}
	}
	maps.Copy(node.Labels, order.Labels)
	node.Labels[corev1.LabelHostname] = s.Name
	return node
}
