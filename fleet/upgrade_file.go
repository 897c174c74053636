package fleet

import (
	"io"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Amount is a count of nodes, or a percentage of a pool.
type Amount = spec.Amount

// ParseAmount reads a count ("3") or a percentage ("10%").
func ParseAmount(text string) (Amount, error) { return spec.ParseAmount(text) }

// Code names a kind of finding.
type Code = spec.Code

// The codes of findings.
const (
	CodeUnreachable          = spec.CodeUnreachable
	CodeUnknownPool          = spec.CodeUnknownPool
	CodeUnsupportedPool      = spec.CodeUnsupportedPool
	CodeTargetRefused        = spec.CodeTargetRefused
	CodeSettingRefused       = spec.CodeSettingRefused
	CodeSettingIgnored       = spec.CodeSettingIgnored
	CodeNativeRoll           = spec.CodeNativeRoll
	CodeAutoUpgrade          = spec.CodeAutoUpgrade
	CodeMaintenanceExclusion = spec.CodeMaintenanceExclusion
	CodeImageNotPinned       = spec.CodeImageNotPinned
	CodePoolBusy             = spec.CodePoolBusy
	CodePoolParked           = spec.CodePoolParked
	CodeMachineWithoutNode   = spec.CodeMachineWithoutNode
	CodeNodeNotReady         = spec.CodeNodeNotReady
	CodeNodeCordoned         = spec.CodeNodeCordoned
	CodeNodeBehindPool       = spec.CodeNodeBehindPool
	CodeDaemonSetBroken      = spec.CodeDaemonSetBroken
	CodeBudgetNeverAllows    = spec.CodeBudgetNeverAllows
	CodeBudgetsOverlap       = spec.CodeBudgetsOverlap
	CodeBudgetUnhealthy      = spec.CodeBudgetUnhealthy
	CodeEvictionWebhook      = spec.CodeEvictionWebhook
	CodeLocalData            = spec.CodeLocalData
	CodeBarePod              = spec.CodeBarePod
	CodeEmptyDir             = spec.CodeEmptyDir
	CodeJobPod               = spec.CodeJobPod
	CodeNoBudget             = spec.CodeNoBudget
	CodeLoneReplica          = spec.CodeLoneReplica
	CodeDoNotDisrupt         = spec.CodeDoNotDisrupt
	CodeFinalizer            = spec.CodeFinalizer
	CodeSlowToStop           = spec.CodeSlowToStop
	CodePodReturns           = spec.CodePodReturns
	CodeHostsUs              = spec.CodeHostsUs
	CodePinnedToPool         = spec.CodePinnedToPool
	CodeUnplaceable          = spec.CodeUnplaceable
	CodeNoRoom               = spec.CodeNoRoom
	CodeZoneBound            = spec.CodeZoneBound
	CodeEmptyStage           = spec.CodeEmptyStage
)

// Codes lists every code.
func Codes() []Code { return spec.Codes() }

// Duration is a length of time, written with a unit: 90s, 30m, 1d.
type Duration = spec.Duration

// ParseDuration reads what time.ParseDuration reads, and days of 24 hours: 1d, 1d12h.
func ParseDuration(text string) (Duration, error) { return spec.ParseDuration(text) }

// EventSource is the way by which an Event came.
type EventSource = spec.EventSource

// The sources.
const (
	SourceNATS        = spec.SourceNATS
	SourceEventGrid   = spec.SourceEventGrid
	SourcePubSub      = spec.SourcePubSub
	SourceEventBridge = spec.SourceEventBridge
	SourceSchedule    = spec.SourceSchedule
)

// EventKind is what an Event announces.
type EventKind = spec.EventKind

// The kinds.
const (
	KindNewVersion           = spec.KindNewVersion
	KindNewImage             = spec.KindNewImage
	KindControlPlaneUpgraded = spec.KindControlPlaneUpgraded
	KindSecurityBulletin     = spec.KindSecurityBulletin
	KindEndOfSupport         = spec.KindEndOfSupport
)

// Event is a reason to see whether a fleet needs its upgrade.
type Event = spec.Event

// Object is what a finding is about: a Kubernetes object, a Pool or a Cluster.
type Object = spec.Object

// PoolObject is a pool as the object of a finding.
func PoolObject(name string) Object { return spec.PoolObject(name) }

// ClusterObject is a cluster as the object of a finding.
func ClusterObject(name string) Object { return spec.ClusterObject(name) }

// ControlPlane is what the cloud says of a cluster as a whole.
type ControlPlane = spec.ControlPlane

// Site is a cluster that a federated HPA reaches.
type Site = spec.Site

// Cloud names a managed Kubernetes service.
type Cloud = spec.Cloud

// The clouds that poolroll upgrades.
const (
	CloudAKS = spec.CloudAKS
	CloudGKE = spec.CloudGKE
	CloudEKS = spec.CloudEKS
)

// Location says where a cluster is, and how to reach it.
type Location = spec.Location

// AKS locates a cluster in Azure.
type AKS = spec.AKS

// GKE locates a cluster in Google Cloud.
type GKE = spec.GKE

// EKS locates a cluster in AWS.
type EKS = spec.EKS

// LocateAKS reads the resource ID of an AKS cluster, or of one of its pools.
func LocateAKS(id string) (Location, bool) { return spec.LocateAKS(id) }

// Maintenance says when nodes may start.
type Maintenance = spec.Maintenance

// Window is a weekly opening.
type Window = spec.MaintenanceWindow

// Hooks are the Jobs around a cluster or a stage.
type Hooks = spec.Hooks

// Hook is one such Job.
type Hook = spec.Hook

// AddOn pins or skips one of EKS's add-ons.
type AddOn = spec.AddOn

// Exclusion is a freeze.
type Exclusion = spec.Exclusion

// Calendar is all the maintenance rules of a cluster.
type Calendar = spec.Calendar

// Opening is how a calendar stands, and for how long.
type Opening = spec.Opening

// Parse reads and validates an upgrade file, in YAML or JSON.
func Parse(name string, r io.Reader) (Upgrade, error) { return spec.Parse(name, r) }

// Policy is the lists that a file gives at the top, for a cluster or for a pool.
type Policy = spec.Policy

// Waiver accepts the findings of one code, for one object or for all of a namespace or a kind.
type Waiver = spec.Waiver

// DefaultCheckTimeout is how long a check may fail, if the file does not say.
const DefaultCheckTimeout = spec.DefaultCheckTimeout

// CheckTokenPrefix starts the name of every variable that a check may send.
const CheckTokenPrefix = spec.CheckTokenPrefix

// Check is a test of health that must pass before a roll advances.
type Check = spec.Check

// HTTPCheck passes if a GET answers with a 2xx status.
type HTTPCheck = spec.HTTPCheck

// PrometheusCheck passes if a query has a result, all of it within the bounds.
type PrometheusCheck = spec.PrometheusCheck

// Release is what a machine runs.
type Release = spec.Release

// VersionAdmits reports whether actual is wanted or a more exact form of it: "1.36" admits "v1.36.3-eks-1a2b", and "1.3" does not.
func VersionAdmits(wanted, actual string) bool { return spec.VersionAdmits(wanted, actual) }

// Schema returns the upgrade file's JSON Schema.
func Schema() ([]byte, error) { return spec.Schema() }

// Strategy is how a pool's machines are exchanged.
type Strategy = spec.Strategy

// The strategies.
const (
	// Reimage keeps the pool's name, by way of a spare group where the cloud needs one.
	Reimage = spec.Reimage
	// Replace moves to a sibling group and deletes the original.
	Replace = spec.Replace
	// Native runs the cloud's own roll.
	Native = spec.Native
	// Direct keeps the pool's name and moves each pod once.
	Direct = spec.Direct
)

// ParseStrategy reads a strategy's name.
func ParseStrategy(text string) (Strategy, error) { return spec.ParseStrategy(text) }

// TimeoutAction is what follows a drain that runs out of time.
type TimeoutAction = spec.TimeoutAction

// The values of onDrainTimeout.
const (
	OnTimeoutFail       = spec.OnTimeoutFail
	OnTimeoutQuarantine = spec.OnTimeoutQuarantine
	OnTimeoutPause      = spec.OnTimeoutPause
	OnTimeoutForce      = spec.OnTimeoutForce
)

// BarePodAction is what becomes of a pod that has no controller.
type BarePodAction = spec.BarePodAction

// The values of barePods.
const (
	BarePodsBlock = spec.BarePodsBlock
	BarePodsEvict = spec.BarePodsEvict
	BarePodsWait  = spec.BarePodsWait
)

// Overrides are the settings given at one level: the file's defaults, a cluster, a pool or the command line.
type Overrides = spec.Overrides

// Settings are the values that one pool rolls with.
type Settings = spec.Settings

// DefaultSettings returns the settings of a file that gives none.
func DefaultSettings() Settings { return spec.DefaultSettings() }

// On says which events start a stored upgrade.
type On = spec.TriggerRules

// Allow is what an event may pick beyond the file's own target.
type Allow = spec.AllowedTargets

// The upgrade file's apiVersion and kind.
const (
	APIVersion  = spec.APIVersion
	KindUpgrade = spec.KindUpgrade
)

// Upgrade is an upgrade file.
type Upgrade = spec.Upgrade

// Cluster is one cluster of an upgrade file.
type Cluster = spec.Cluster

// PoolChoice names a pool in an upgrade file.
type PoolChoice = spec.PoolChoice

// Stage is a set of clusters that roll together.
type Stage = spec.Stage

// The words that a Target takes in place of a version or an image.
const (
	VersionControlPlane = spec.VersionControlPlane
	ImageLatest         = spec.ImageLatest
)

// Target is what a file asks for.
type Target = spec.Target
