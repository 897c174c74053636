package spec

import "time"

// Renewal says which machines a roll gives up although they run its release.
type Renewal struct {
	// Reason says why the Nodes that were made at or before MadeBy go. That time is a Node's
	// own, so no other clock has a say in it, and a node that replaces one is never taken for it.
	Reason RenewalReason `json:"reason,omitempty"`
	MadeBy time.Time     `json:"madeBy,omitzero"`
	// Nodes are, under RenewNamed, the only ones that go, whatever the others run.
	Nodes NodeNames `json:"nodes,omitempty"`
	// Since is when the first run began, of those that have carried on from each other.
	Since time.Time `json:"since,omitzero"`
	// Drifted takes in the machines that no longer match their group's settings.
	Drifted bool `json:"drifted,omitempty"`
}

// RenewalReason is what has asked for a Renewal.
type RenewalReason string

// The reasons: --node, --all-nodes and maxNodeAge.
const (
	RenewNamed RenewalReason = "named"
	RenewAll   RenewalReason = "all"
	RenewAged  RenewalReason = "age"
)

// IncludesKarpenter reports whether a cluster's "every pool" takes in its Karpenter NodePools.
func IncludesKarpenter(u Upgrade, cluster Cluster) bool {
	if cluster.Karpenter != nil {
		return *cluster.Karpenter
	}
	return u.Karpenter
}
