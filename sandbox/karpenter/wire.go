package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// These are the messages between poolroll-karpenter and the sandbox. The two modules share no
// code, so sandbox/internal/karpenter/wire.go has the same types.

// Seed is what the cluster starts with.
type Seed struct {
	Zones []string
	// Image is the one that every NodeClass names.
	Image Image
	Pools []SeedPool
}

// SeedPool is a NodePool, with the running machines that its first NodeClaims take over.
type SeedPool struct {
	Name         string
	Zones        []string
	InstanceType string
	CPU          int
	Static       bool
	// ExpireAfter is for the first NodeClaims only. Zero leaves them the NodePool's.
	ExpireAfter time.Duration
	Machines    []Machine
	// Copy is set for the copy of a real NodePool, which has no InstanceType and CPU.
	Copy *PoolCopy
}

// PoolCopy is the shape of a real NodePool.
type PoolCopy struct {
	Labels map[string]string
	Taints []corev1.Taint
	// Choices are labels that each node has one of these values for.
	Choices map[string][]string
	Limits  corev1.ResourceList
	Types   []InstanceType
	// Zones have the labels that each gives a node.
	Zones []map[string]string
	// FirstLabels are those of the real Nodes, by NodeClaim.
	FirstLabels map[string]map[string]string
}

// InstanceType is on offer in each of its NodePool's zones.
type InstanceType struct {
	Name string
	// Labels are known to Karpenter before a launch, and AgentsLabels are not.
	Labels, AgentsLabels  map[string]string
	CapacityTypes         []string
	Capacity, Allocatable corev1.ResourceList
}

// Image is what a machine boots.
type Image struct{ ID, KubeletVersion string }

// Order asks for the machine of a NodeClaim.
type Order struct {
	Claim, Pool        string
	Zone, InstanceType string
	Image              Image
	Labels             map[string]string
}

// Launch answers an Order with a machine, or with why there is no capacity for one.
type Launch struct {
	Machine Machine
	Refusal string
}

// Machine is a machine that is not yet gone.
type Machine struct{ Claim, ProviderID, Zone, ImageID string }
