package protocol

import (
	"cmp"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// The signals that carry an Order, from a person down to the Nodes.
const (
	SignalPause    = "pause"
	SignalResume   = "resume"
	SignalSkipSoak = "skip-soak"
)

// Order is a person's signal.
type Order struct {
	// By is who gave it, in their own words.
	By string `json:"by,omitempty"`
	// At is when it was sent. It is optional, and tells which of a pause and a resume that arrive together came last.
	At time.Time `json:"at,omitzero"`
	// Reason is for the record.
	Reason string `json:"reason,omitempty"`
}

// The orders about one node. An Upgrade takes them as a NodeOrder, and a Node the last two as an Order.
const (
	SignalSkipNode  = "skip-node"
	SignalRetryNode = "retry-node"
	SignalForceNode = "force-node"
)

// NodeOrder is a person's order about one node.
type NodeOrder struct {
	Order
	// Node is its name, with its cluster's and a slash before it if several have one of that name.
	Node string `json:"node"`
}

// SignalNodeOrder carries a RoutedOrder from an Upgrade to a Pool, and SignalAnswer the Answer back.
const (
	SignalNodeOrder = "node-order"
	SignalAnswer    = "order-answer"
)

// RoutedOrder is a NodeOrder whose pool has been found.
type RoutedOrder struct {
	NodeOrder
	Signal string `json:"signal"`
	// Number is its place among the Upgrade's orders.
	Number int `json:"number"`
}

// Answer says why a RoutedOrder did nothing, if it did not.
type Answer struct {
	Number  int    `json:"number"`
	Refused string `json:"refused,omitempty"`
}

// SignalSet carries a SetOrder to an Upgrade, which passes all its amendments so far on to its Pools and their Nodes.
const SignalSet = "set"

// SetOrder is a person's change of settings.
type SetOrder struct {
	Order
	spec.Amendment
}

// Sender is who gave an order.
func Sender(order Order) string { return cmp.Or(order.By, "somebody") }

// SignalWake tells a workflow that its cluster has changed. It has no payload.
const SignalWake = "wake"

// SignalSkip tells a Pool not to begin. One that has begun carries on.
const SignalSkip = "skip"

// SignalPoolFailed tells an Upgrade the ID of a pool that has begun to restore after a failure.
const SignalPoolFailed = "pool-failed"
