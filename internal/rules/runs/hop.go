package runs

import "github.com/poolroll/poolroll/internal/rules/spec"

// Hop is one step of a control plane's way: to the next minor, or to a patch. From and To are the same where only add-ons are due.
type Hop struct {
	From string `json:"from"`
	To   string `json:"to"`
	// RaisesMinor is unset for a patch.
	RaisesMinor bool `json:"raisesMinor,omitempty"`
	// PoolsFirst are rolled before it, since it would leave them too far behind.
	PoolsFirst []string `json:"poolsFirst,omitempty"`
	// AddOns are updated after it.
	AddOns   []AddOnStep   `json:"addOns,omitempty"`
	Estimate spec.Duration `json:"estimate"`
	// Undo says whether it can be taken back.
	Undo string `json:"undo"`
}

// AddOnStep is the update of one add-on.
type AddOnStep struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Leg is the part of a cluster's way that can be done now.
type Leg string

// The legs.
const (
	// LegControlPlane has the hops up to the next one that needs pools rolled first, and LegPoolsFirst has those pools.
	LegControlPlane Leg = "controlPlane"
	LegPoolsFirst   Leg = "poolsFirst"
	// LegLast takes the pools to their targets, under a control plane that has arrived.
	LegLast Leg = "last"
)
