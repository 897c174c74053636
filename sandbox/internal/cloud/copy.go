package cloud

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
)

// PoolLabel is among the labels of a copied pool's settings, so that a spare's machines have it too.
const PoolLabel = "sandbox.poolroll.io/pool"

// cloudsLabels say which group and image a machine has. They stay the emulator's, or its API would disagree with the Node.
var cloudsLabels = []string{
	"agentpool", "kubernetes.azure.com/agentpool", "kubernetes.azure.com/mode", "kubernetes.azure.com/node-image-version",
	"cloud.google.com/gke-nodepool",
	"eks.amazonaws.com/nodegroup", "eks.amazonaws.com/nodegroup-image",
	"eks.amazonaws.com/sourceLaunchTemplateId", "eks.amazonaws.com/sourceLaunchTemplateVersion",
}

// Likenesses make a copy's machines look like the real cluster's.
type Likenesses interface {
	// TakeFirst hands out each of a pool's real Nodes in a zone once. It returns nil when none is left.
	TakeFirst(pool string, zone int) *corev1.Node
	// Later returns the Node that a new machine of this name becomes.
	Later(pool string, zone int, name string) *corev1.Node
}

// Copy makes the cluster the copy of a real one. Call it before any launch.
func (c *Cluster) Copy(likenesses Likenesses, shared *clock.Clock) {
	c.likenesses, c.clock, c.peaks = likenesses, shared, map[string]int{}
}

// disguise gives a first machine the name of its real Node.
func (c *Cluster) disguise(m *Machine) {
	pool := m.Labels[PoolLabel]
	if c.likenesses == nil || pool == "" {
		return
	}
	if m.Like != nil {
		m.likeness, m.Name = m.Like, m.Like.Name
	} else if c.started {
		m.likeness = c.likenesses.Later(pool, m.ZoneNumber, m.Name)
	} else if m.likeness = c.likenesses.TakeFirst(pool, m.ZoneNumber); m.likeness != nil {
		m.Name = m.likeness.Name
	}
	machines := 1
	for _, other := range c.machines {
		if other.Labels[PoolLabel] == pool {
			machines++
		}
	}
	c.peaks[pool] = max(c.peaks[pool], machines)
}

// liken lays a real Node's shape over the one that the emulator would register.
func liken(plain, likeness *corev1.Node) *corev1.Node {
	node := likeness.DeepCopy()
	node.Spec.ProviderID, node.Status.Addresses = plain.Spec.ProviderID, plain.Status.Addresses
	node.Status.NodeInfo = plain.Status.NodeInfo
	for _, key := range cloudsLabels {
		if value, has := plain.Labels[key]; has {
			node.Labels[key] = value
		}
	}
	return node
}

// FirstNodes returns the Nodes of the machines that were launched during start-up.
func (c *Cluster) FirstNodes() (nodes []*corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.machines {
		nodes = append(nodes, m.node())
	}
	return nodes
}

// Peaks returns the most machines that each copied pool has had, with its spare's.
func (c *Cluster) Peaks() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.peaks)
}

// AnyStays reports whether one of these Nodes has a machine that is not terminating.
func (c *Cluster) AnyStays(nodes []string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(nodes, func(name string) bool { return c.machines[name] != nil && c.machines[name].State() < Terminating })
}

// sleep waits for d, which a copy may skip.
func (c *Cluster) sleep(ctx context.Context, d time.Duration) error {
	if c.clock == nil {
		return Sleep(ctx, d)
	}
	return c.clock.Sleep(ctx, d)
}
