package workflows

import "github.com/poolroll/poolroll/workflows/internal/protocol"

// Order is a person's signal. By is who gave it, in their own words.
type Order = protocol.Order

// The signals that hold an Upgrade or one Pool, and let it go on. Each carries an Order.
const (
	SignalPause  = protocol.SignalPause
	SignalResume = protocol.SignalResume
)

// SignalSkipSoak ends the soaks in progress of an Upgrade, a Pool or a Node. It carries an Order.
const SignalSkipSoak = protocol.SignalSkipSoak

// SignalApprove lets the stage that waits for approval begin. It carries an Order.
const SignalApprove = "approve"

// SignalCancel stops an Upgrade and restores its pools, as Temporal's own cancel
// does. It carries an Order, and so records who asked.
const SignalCancel = "cancel"

// SignalWake tells a Pool that a node of its cluster has changed. It has no
// payload: the Pool looks for itself.
const SignalWake = protocol.SignalWake

// SignalSkipWait ends a stage's wait. It carries an Order.
const SignalSkipWait = "skip-wait"

// NodeOrder is a person's order about one node of an Upgrade.
type NodeOrder = protocol.NodeOrder

// The signals to an Upgrade that carry a NodeOrder.
const (
	// SignalSkipNode leaves a node as it is, and lets the others go on.
	SignalSkipNode = protocol.SignalSkipNode
	// SignalRetryNode gives a drain its time again, also one that was given up.
	SignalRetryNode = protocol.SignalRetryNode
	// SignalForceNode deletes the pods that hold a drain, whatever their budgets. It gives up no local data.
	SignalForceNode = protocol.SignalForceNode
)

// SetOrder is a person's change to the surge and the timeouts of an Upgrade.
type SetOrder = protocol.SetOrder

// SignalSet carries a SetOrder.
const SignalSet = protocol.SignalSet
