// Package workflows orchestrates an upgrade: an Upgrade runs a Pool for each
// pool, a Pool runs a Node for each old node, and one Semaphore decides how
// many Pools roll at once.
package workflows

import (
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/nodeflow"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// TaskQueue is the queue of every workflow and activity.
const TaskQueue = "poolroll"

// The workflows' names.
const (
	UpgradeWorkflow      = memos.UpgradeWorkflow
	PoolWorkflow         = protocol.PoolWorkflow
	ControlPlaneWorkflow = protocol.ControlPlaneWorkflow
	NodeWorkflow         = protocol.NodeWorkflow
	SemaphoreWorkflow    = protocol.SemaphoreWorkflow
	CleanupWorkflow      = "Cleanup"
	TriggerWorkflow      = "Trigger"
	TickWorkflow         = "Tick"
	FederatedHPAWorkflow = "FederatedHPA"
)

// SemaphoreID is the ID of the one Semaphore.
const SemaphoreID = protocol.SemaphoreID

// StatusQuery returns a workflow's status. Its memo of the same name holds that
// too, and can be read with no worker running.
const StatusQuery = protocol.StatusQuery

// UpgradeID is the ID of the Upgrade of this name.
func UpgradeID(name string) string { return protocol.UpgradeID(name) }

// TriggerID is the ID of the Trigger of this name, and of its Schedule.
func TriggerID(name string) string { return "trigger/" + name }

// FederatedHPAID is the ID of the FederatedHPA of this NAMESPACE/NAME.
func FederatedHPAID(name string) string { return "hpa/" + name }

// PoolID is the ID of a pool's workflow. It comes from the cloud's name for the
// pool, so Temporal itself keeps two upgrades from sharing one.
func PoolID(pool nodepool.PoolRef) string { return protocol.PoolID(pool) }

// NodeID is the ID of a node's workflow.
func NodeID(pool nodepool.PoolRef, node string) string { return protocol.NodeID(pool, node) }

// SearchAttributes returns the Keyword attributes that the workflows set.
func SearchAttributes() []string { return flow.SearchAttributes() }

// acts only names the activities' methods.
var acts *activities.Activities

// Register adds the workflows and their activities to a worker.
func Register(registry worker.Registry, acts *activities.Activities) {
	registry.RegisterWorkflowWithOptions(runUpgrade, workflow.RegisterOptions{Name: UpgradeWorkflow})
	registry.RegisterWorkflowWithOptions(poolflow.Run, workflow.RegisterOptions{Name: PoolWorkflow})
	registry.RegisterWorkflowWithOptions(poolflow.RunControlPlane, workflow.RegisterOptions{Name: ControlPlaneWorkflow})
	registry.RegisterWorkflowWithOptions(nodeflow.Run, workflow.RegisterOptions{Name: NodeWorkflow})
	registry.RegisterWorkflowWithOptions(runSemaphore, workflow.RegisterOptions{Name: SemaphoreWorkflow})
	registry.RegisterWorkflowWithOptions(runCleanup, workflow.RegisterOptions{Name: CleanupWorkflow})
	registry.RegisterWorkflowWithOptions(runTrigger, workflow.RegisterOptions{Name: TriggerWorkflow})
	registry.RegisterWorkflowWithOptions(runTick, workflow.RegisterOptions{Name: TickWorkflow})
	registry.RegisterWorkflowWithOptions(runFederatedHPA, workflow.RegisterOptions{Name: FederatedHPAWorkflow})
	// Close is a method too, and no activity.
	registry.RegisterActivityWithOptions(acts, activity.RegisterOptions{SkipInvalidStructFunctions: true})
}
