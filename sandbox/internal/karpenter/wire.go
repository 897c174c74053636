package karpenter

import "time"

// These are the messages between the sandbox and poolroll-karpenter. The two modules share no
// code, so sandbox/karpenter/wire.go has the same types.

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
