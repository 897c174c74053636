// Package protocol is how the workflows find each other, and what they say. All of
// it is stored in histories, so no name or JSON key here may change.
package protocol

import (
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// The workflows that other workflows start.
const (
	PoolWorkflow         = memos.PoolWorkflow
	ControlPlaneWorkflow = memos.ControlPlaneWorkflow
	NodeWorkflow         = "Node"
	SemaphoreWorkflow    = "Semaphore"
)

// SemaphoreID is the ID of the one Semaphore.
const SemaphoreID = "semaphore"

// StatusQuery returns a workflow's status.
const StatusQuery = "status"

// UpgradeID is the ID of the Upgrade of this name.
func UpgradeID(name string) string { return "upgrade/" + name }

// PoolID is the ID of a pool's workflow, or a control plane's.
func PoolID(pool nodepool.PoolRef) string {
	if pool.ControlPlane {
		return "control-plane/" + pool.ClusterID
	}
	return "pool/" + pool.ID()
}

// WorkflowOf is the type of that workflow.
func WorkflowOf(pool nodepool.PoolRef) string {
	if pool.ControlPlane {
		return ControlPlaneWorkflow
	}
	return PoolWorkflow
}

// NodeID is the ID of a node's workflow.
func NodeID(pool nodepool.PoolRef, node string) string { return "node/" + pool.ID() + "/" + node }
