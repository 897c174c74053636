package inventory

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// Inventory is some clusters' Nodes. In all its parts, nil stands for what is not known.
type Inventory struct {
	Nodes []Node `json:"nodes"`
	Pools []Pool `json:"pools"`
	// Notes say why a value is not known, or why an upgrade would not reach a target.
	Notes []Note `json:"notes"`
	// Unread are the clusters whose Nodes are missing.
	Unread []Note `json:"unread"`
}

// Node is one Node's row.
type Node struct {
	Cluster string `json:"cluster"`
	// Pool is empty for a Node that is in none.
	Pool    string           `json:"pool"`
	Node    string           `json:"node"`
	Manager nodepool.Manager `json:"manager"`
	// Version is the kubelet's, with no leading v.
	Version *string `json:"version"`
	// Outdated is false only if all that the file asks for is known to hold.
	Outdated *bool    `json:"outdated"`
	Reasons  []Reason `json:"reasons"`
	Drift    string   `json:"drift,omitempty"`
	Target
	// MinorsBehind counts from the control plane, whatever the target is.
	MinorsBehind *int      `json:"minorsBehind"`
	Image        *string   `json:"image"`
	OSImage      *string   `json:"osImage"`
	Created      time.Time `json:"created"`
	NodeAgeDays  int       `json:"nodeAgeDays"`
	ImageDate    *Day      `json:"imageDate"`
	ImageAgeDays *int      `json:"imageAgeDays"`
	Support
}

// Target is what the file makes of a pool.
type Target struct {
	// Covered is set if an upgrade with this file takes in the pool.
	Covered       bool    `json:"covered"`
	TargetVersion *string `json:"targetVersion"`
	TargetImage   *string `json:"targetImage"`
	// Refused is set if the pool cannot be brought there as things stand.
	Refused bool `json:"targetRefused"`
}

// Pool sums up a pool's Nodes, or those of a cluster that are in none.
type Pool struct {
	Cluster string           `json:"cluster"`
	Pool    string           `json:"pool"`
	Manager nodepool.Manager `json:"manager"`
	// FoundBy are the names after --pool that lead to it.
	FoundBy []string `json:"-"`
	Count   int      `json:"count"`
	// Outdated and Unknown count the Nodes that are outdated, and those that may be.
	Outdated int      `json:"outdatedCount"`
	Unknown  int      `json:"unknownCount"`
	Reasons  []Reason `json:"reasons"`
	Target
	// The rest is the worst among the Nodes. One Node that is not known leaves it unknown, since that may be the worst.
	Version      *string `json:"oldestVersion"`
	NodeAgeDays  *int    `json:"nodeAgeDays"`
	ImageAgeDays *int    `json:"imageAgeDays"`
	Support
}

// Reason is why a Node is outdated.
type Reason string

// The reasons, in the order in which they are listed.
const (
	ByVersion Reason = "version"
	ByImage   Reason = "image"
	ByAge     Reason = "maxNodeAge"
	ByDrift   Reason = "drift"
)

// Note is a line about a cluster, or one of its pools.
type Note struct {
	Cluster string `json:"cluster"`
	Pool    string `json:"pool,omitempty"`
	Message string `json:"message"`
}

// Join puts inventories end to end. None of its lists is nil.
func Join(parts ...Inventory) Inventory {
	all := Inventory{Nodes: []Node{}, Pools: []Pool{}, Notes: []Note{}, Unread: []Note{}}
	for _, part := range parts {
		all.Nodes = append(all.Nodes, part.Nodes...)
		all.Pools = append(all.Pools, part.Pools...)
		all.Notes = append(all.Notes, part.Notes...)
		all.Unread = append(all.Unread, part.Unread...)
	}
	return all
}

// known is nil for an empty text.
func known(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
