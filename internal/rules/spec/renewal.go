package spec

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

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

// NodeNames is a set of Nodes' names, which have no comma. It is text so that a Release can be compared, and a list in JSON.
type NodeNames string

// NodeNamesOf returns the set of these names.
func NodeNamesOf(names []string) NodeNames {
	return NodeNames(strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ","))
}

// List returns the names in order.
func (n NodeNames) List() []string {
	return strings.FieldsFunc(string(n), func(r rune) bool { return r == ',' })
}

// Has reports whether a name is in the set.
func (n NodeNames) Has(name string) bool { return slices.Contains(n.List(), name) }

// MarshalJSON writes a list.
func (n NodeNames) MarshalJSON() ([]byte, error) { return json.Marshal(n.List()) }

// UnmarshalJSON reads a list.
func (n *NodeNames) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	*n = NodeNamesOf(names)
	return err
}

// IncludesKarpenter reports whether a cluster's "every pool" takes in its Karpenter NodePools.
func IncludesKarpenter(u Upgrade, cluster Cluster) bool {
	if cluster.Karpenter != nil {
		return *cluster.Karpenter
	}
	return u.Karpenter
}
