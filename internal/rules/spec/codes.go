package spec

// Code names a kind of finding. Codes are stable, for scripts and waivers.
type Code string

// The codes of findings. docs/findings.md has the meaning and the fix of each.
const (
	// What keeps a pool from being planned at all.

	CodeUnreachable     Code = "cluster-unreachable"
	CodeUnknownPool     Code = "unknown-pool"
	CodeUnsupportedPool Code = "unsupported-pool"
	CodeTargetRefused   Code = "target-refused"
	CodeSettingRefused  Code = "setting-refused"

	// What the cloud has to say.

	CodeSettingIgnored       Code = "setting-ignored"
	CodeNativeRoll           Code = "native-roll"
	CodeAutoUpgrade          Code = "auto-upgrade"
	CodeMaintenanceExclusion Code = "maintenance-exclusion"
	CodeImageNotPinned       Code = "image-not-pinned"
	CodePoolBusy             Code = "pool-busy"
	CodePoolParked           Code = "pool-parked"
	CodePoolDegraded         Code = "pool-degraded"
	CodePatchAvailable       Code = "patch-available"
	CodeSettingNotCopied     Code = "setting-not-copied"
	CodeStackOwned           Code = "stack-owned"
	CodeCloudMovesMachines   Code = "cloud-moves-machines"
	CodeScratchPool          Code = "scratch-pool"
	CodeNotRead              Code = "not-read"

	// Nodes.

	CodeMachineWithoutNode Code = "machine-without-node"
	CodeNodeNotReady       Code = "node-not-ready"
	CodeNodeCordoned       Code = "node-cordoned"
	CodeNodeBehindPool     Code = "node-behind-pool"
	CodeDaemonSetBroken    Code = "daemonset-broken"
	CodeNodeDrifted        Code = "node-drifted"
	CodeNodesRenewed       Code = "nodes-renewed"

	// Karpenter.

	CodeNodeExpires    Code = "node-expires"
	CodeDriftNotHeld   Code = "drift-not-held"
	CodeNodePoolLimits Code = "nodepool-limits"

	// Budgets and evictions.

	CodeBudgetNeverAllows Code = "budget-never-allows"
	CodeBudgetsOverlap    Code = "budgets-overlap"
	CodeBudgetUnhealthy   Code = "budget-unhealthy"
	CodeEvictionWebhook   Code = "eviction-webhook"
	CodeBudgetStopsUpdate Code = "budget-stops-update"

	// What an eviction would lose.

	CodeLocalData Code = "local-data"
	CodeBarePod   Code = "bare-pod"
	CodeEmptyDir  Code = "empty-dir"
	CodeJobPod    Code = "job-pod"

	// How a workload takes its move.

	CodeNoBudget       Code = "no-budget"
	CodeLoneReplica    Code = "lone-replica"
	CodeDoNotDisrupt   Code = "do-not-disrupt"
	CodeFinalizer      Code = "finalizer"
	CodeSlowToStop     Code = "slow-to-stop"
	CodePodReturns     Code = "pod-returns"
	CodeHostsUs        Code = "hosts-poolroll"
	CodeGitOpsReplicas Code = "gitops-replicas"

	// Whether a workload would come back.

	CodeFailsOnTarget Code = "fails-on-target"
	CodeNoReplacement Code = "no-replacement"

	// The strategy direct.

	CodeDirectUnproven Code = "direct-unproven"
	CodeFailsOpen      Code = "fails-open"

	// Where pods would go.

	CodePinnedToPool Code = "pinned-to-pool"
	CodeUnplaceable  Code = "unplaceable"
	CodeNoRoom       Code = "no-room"
	CodeZoneBound    Code = "zone-bound"

	CodePlacementDeadlock Code = "placement-deadlock"
	CodeQuota             Code = "quota"

	// What new nodes would be like.

	CodeNewNodesDiffer Code = "new-nodes-differ"

	// The control plane.

	CodeRemovedAPI         Code = "removed-api"
	CodeSourceUnread       Code = "source-unread"
	CodeNodeSkew           Code = "node-skew"
	CodeAddOnIncompatible  Code = "add-on-incompatible"
	CodeSelfManagedAddOn   Code = "self-managed-add-on"
	CodeUpgradeInsight     Code = "upgrade-insight"
	CodeControlPlaneOutage Code = "control-plane-outage"
	CodeHookRefused        Code = "hook-refused"

	// The target.

	CodeDowngrade    Code = "downgrade"
	CodeRolledBack   Code = "rolled-back"
	CodeStageBlocked Code = "stage-blocked"

	// The file.

	CodeEmptyStage      Code = "empty-stage"
	CodeWaiverTooNarrow Code = "waiver-too-narrow"
)

// Codes lists every code.
func Codes() []Code {
	return []Code{
		CodeUnreachable, CodeUnknownPool, CodeUnsupportedPool, CodeTargetRefused, CodeSettingRefused,
		CodeSettingIgnored, CodeNativeRoll, CodeAutoUpgrade, CodeMaintenanceExclusion, CodeImageNotPinned, CodePoolBusy, CodePoolParked,
		CodePoolDegraded, CodePatchAvailable, CodeSettingNotCopied, CodeStackOwned, CodeCloudMovesMachines, CodeScratchPool, CodeNotRead,
		CodeMachineWithoutNode, CodeNodeNotReady, CodeNodeCordoned, CodeNodeBehindPool, CodeDaemonSetBroken, CodeNodeDrifted, CodeNodesRenewed,
		CodeNodeExpires, CodeDriftNotHeld, CodeNodePoolLimits,
		CodeBudgetNeverAllows, CodeBudgetsOverlap, CodeBudgetUnhealthy, CodeEvictionWebhook, CodeBudgetStopsUpdate,
		CodeLocalData, CodeBarePod, CodeEmptyDir, CodeJobPod,
		CodeNoBudget, CodeLoneReplica, CodeDoNotDisrupt, CodeFinalizer, CodeSlowToStop, CodePodReturns, CodeHostsUs,
		CodeFailsOnTarget, CodeNoReplacement,
		CodePinnedToPool, CodeUnplaceable, CodeNoRoom, CodeZoneBound, CodePlacementDeadlock, CodeQuota,
		CodeNewNodesDiffer,
		CodeDirectUnproven, CodeFailsOpen,
		CodeRemovedAPI, CodeSourceUnread, CodeNodeSkew, CodeAddOnIncompatible, CodeSelfManagedAddOn, CodeUpgradeInsight, CodeControlPlaneOutage, CodeHookRefused,
		CodeDowngrade, CodeRolledBack, CodeStageBlocked,
		CodeEmptyStage, CodeWaiverTooNarrow, CodeGitOpsReplicas,
	}
}
