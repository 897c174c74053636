package spec

// The upgrade file's apiVersion and kind.
const (
	APIVersion  = "poolroll/v1"
	KindUpgrade = "Upgrade"
)

// Upgrade is an upgrade file. Its JSON form has the file's keys, so that it
// can be handed to Temporal as it stands.
type Upgrade struct {
	APIVersion  string    `json:"apiVersion" yaml:"apiVersion"`
	Kind        string    `json:"kind" yaml:"kind"`
	Name        string    `json:"name" yaml:"name"`
	Target      Target    `json:"target,omitzero" yaml:"target"`
	Defaults    Overrides `json:"defaults,omitzero" yaml:"defaults"`
	Policy      `yaml:",inline"`
	Clusters    []Cluster   `json:"clusters" yaml:"clusters"`
	Maintenance Maintenance `json:"maintenance,omitzero" yaml:"maintenance"`
	// Stages run in order. With none, every cluster is in one stage.
	Stages []Stage `json:"stages,omitempty" yaml:"stages"`
	// FailureBudget is how many pools of a stage may fail before no more of its
	// pools begin. Any failure stops the later stages.
	FailureBudget int `json:"failureBudget,omitempty" yaml:"failureBudget"`
	// AllowDowngrade is for the pools that do not say so among their settings.
	AllowDowngrade *bool `json:"allowDowngrade,omitempty" yaml:"allowDowngrade"`
	// MaxNodeAge and ReplaceDrifted are so too.
	MaxNodeAge     *Duration `json:"maxNodeAge,omitempty" yaml:"maxNodeAge"`
	ReplaceDrifted *bool     `json:"replaceDrifted,omitempty" yaml:"replaceDrifted"`
	// Karpenter is for the clusters that do not say so themselves.
	Karpenter bool `json:"karpenter,omitempty" yaml:"karpenter"`
	// UpgradeControlPlane is so too. AddOns and Hooks come before a cluster's own.
	UpgradeControlPlane bool    `json:"upgradeControlPlane,omitempty" yaml:"upgradeControlPlane"`
	AddOns              []AddOn `json:"addOns,omitempty" yaml:"addOns"`
	Hooks               Hooks   `json:"hooks,omitzero" yaml:"hooks"`
	// On says which events start the upgrade once poolroll trigger add has stored it.
	On TriggerRules `json:"on,omitzero" yaml:"on"`
}

// Cluster is one cluster of an upgrade file.
type Cluster struct {
	Name        string            `json:"name" yaml:"name"`
	Labels      map[string]string `json:"labels,omitempty" yaml:"labels"`
	Location    `yaml:",inline"`
	Target      Target `json:"target,omitzero" yaml:"target"`
	Overrides   `yaml:",inline"`
	Policy      `yaml:",inline"`
	Maintenance Maintenance `json:"maintenance,omitzero" yaml:"maintenance"`
	// GKEUpgradeConcurrency sets GKE's own cap on concurrent automatic pool
	// upgrades, for good. Absent changes nothing, and 0 clears it.
	GKEUpgradeConcurrency *int `json:"gkeUpgradeConcurrency,omitempty" yaml:"gkeUpgradeConcurrency"`
	// UpgradeControlPlane brings the control plane to the target's version before the pools.
	UpgradeControlPlane *bool   `json:"upgradeControlPlane,omitempty" yaml:"upgradeControlPlane"`
	AddOns              []AddOn `json:"addOns,omitempty" yaml:"addOns"`
	Hooks               Hooks   `json:"hooks,omitzero" yaml:"hooks"`
	// Karpenter has a cluster with no Pools take in its Karpenter NodePools.
	Karpenter *bool `json:"karpenter,omitempty" yaml:"karpenter"`
	// Pools lists the pools to upgrade. Absent means every pool of the cloud's.
	Pools []PoolChoice `json:"pools,omitzero" yaml:"pools"`
	// Terraform has the address of each pool's resource, by the pool's name, for
	// the advice that follows a run. It chooses no pools.
	Terraform map[string]string `json:"terraform,omitempty" yaml:"terraform"`
}

// PoolChoice names a pool in an upgrade file.
type PoolChoice struct {
	Name      string `json:"name" yaml:"name"`
	Target    Target `json:"target,omitzero" yaml:"target"`
	Overrides `yaml:",inline"`
	Policy    `yaml:",inline"`
}

// Stage is a set of clusters that roll together.
type Stage struct {
	Name string `json:"name" yaml:"name"`
	// Selector is a Kubernetes label selector over the clusters' labels. A
	// cluster belongs to the first stage that selects it; empty selects all.
	Selector string `json:"selector,omitempty" yaml:"selector"`
	// Wait is how long the next stage is held after this one ends, while its clusters are watched.
	Wait Duration `json:"wait,omitzero" yaml:"wait"`
	// Approval holds this stage until a person approves it.
	Approval bool `json:"approval,omitempty" yaml:"approval"`
	// AllowSelfApproval, if false, refuses the approval of whoever started the run.
	AllowSelfApproval *bool `json:"allowSelfApproval,omitempty" yaml:"allowSelfApproval"`
	// FailureBudget takes the place of the file's.
	FailureBudget *int `json:"failureBudget,omitempty" yaml:"failureBudget"`
	// Hooks is a pointer so that a Stage can be compared.
	Hooks *Hooks `json:"hooks,omitempty" yaml:"hooks"`
}

// The words that a Target takes in place of a version or an image.
const (
	VersionControlPlane = "controlPlane"
	// VersionLatestPatch is the newest patch and build of the pool's own minor.
	VersionLatestPatch = "latestPatch"
	ImageLatest        = "latest"
)

// Target is what a file asks for. A provider resolves it to a Release.
type Target struct {
	// Version is a minor ("1.36"), an exact version with no leading v,
	// VersionControlPlane or VersionLatestPatch. Empty keeps the pool's version.
	Version string `json:"version,omitempty" yaml:"version"`
	// Image is ImageLatest or an image's name. Empty keeps the pool's image if
	// the version stays, and takes the new version's latest image otherwise.
	Image string `json:"image,omitempty" yaml:"image"`
}
