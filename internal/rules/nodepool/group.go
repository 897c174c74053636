package nodepool

import (
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Group is a cloud's set of like machines: an agent pool, a node pool, a
// managed node group or an Auto Scaling group. A pool is one group, or two
// while it has a spare.
type Group struct {
	Name string `json:"name"`
	// Pool is the name by which an upgrade file finds this group: its own, or
	// for a clone the Pool of the group that it copies.
	Pool string `json:"pool"`
	// Generation is 0 for a group that poolroll did not make, and one more than
	// its original's for a clone. Of a pool's two groups the later is the spare.
	Generation int `json:"generation,omitempty"`
	// Scratch is set on a group that the doctor made for a proof, and on its clones.
	Scratch bool `json:"scratch,omitempty"`
	// Release is what a new machine of this group gets.
	Release spec.Release `json:"release"`
	// InPlace is set if the release can change while the group has machines,
	// and leave them alone.
	InPlace bool `json:"inPlace,omitempty"`
	// Direct is how the strategy of that name rolls the group, unless it is InPlace.
	Direct Direct `json:"direct,omitzero"`
	// Holder and BlueGreen are set while a roll under direct has made the group a holder, or has it in a blue-green upgrade.
	Holder    *Holder    `json:"holder,omitempty"`
	BlueGreen *BlueGreen `json:"blueGreen,omitempty"`
	// Succession is set on a Karpenter NodePool.
	Succession *Succession `json:"succession,omitempty"`
	// Unsupported says why poolroll cannot roll this group safely, if it cannot.
	Unsupported string `json:"unsupported,omitempty"`
	// DamagedRecord is set if poolroll's record on the group cannot be read. Unsupported then says why.
	DamagedRecord bool `json:"damagedRecord,omitempty"`
	// Busy names an operation in progress on the group, if there is one.
	Busy string `json:"busy,omitempty"`
	// Scaling is the owner's own setting, also while a fence overrides it.
	Scaling Scaling `json:"scaling"`
	// Overruled is what the record says of Scaling, if the owner has set other limits since.
	Overruled *Scaling `json:"overruled,omitempty"`
	// Slipped is set on a Fenced group whose owner has undone a part of the fence.
	Slipped bool `json:"slipped,omitempty"`
	// LosesMachines is set if the cloud may lower Desired by itself, as AKS does when it evicts a spot machine.
	LosesMachines bool `json:"losesMachines,omitempty"`
	// Rebalances is set if the cloud evens out the zones of the free group, by removing machines without a drain.
	Rebalances bool `json:"rebalances,omitempty"`
	// AutoscalerInCluster is set if the autoscaler is not the cloud's but a workload, which may not exist whatever Scaling says.
	AutoscalerInCluster bool `json:"autoscalerInCluster,omitempty"`
	// Fence is what poolroll has recorded on the group.
	Fence Fence `json:"fence,omitzero"`
	// Record is all that poolroll has recorded on the group, in a form that only its provider reads.
	// For an Unfenced group it is what a fence would record.
	Record string `json:"record,omitempty"`
	// RecordParts name those parts of the record that it can be read without, and that poolroll never takes off a Fenced group.
	RecordParts []string `json:"recordParts,omitempty"`
	// RecordLost is set if the group no longer has its whole record, and Fence and Scaling come from the pool's ledger.
	RecordLost bool `json:"recordLost,omitempty"`
	// Zones are where the group may put machines, spelt as in Machine.Zone.
	Zones []string `json:"zones,omitempty"`
	// SizedByZone is set if a resize can say which zones get the machines. Elsewhere the cloud picks the emptiest.
	SizedByZone bool `json:"sizedByZone,omitempty"`
	// NameLabel is the Node label that holds the group's name, if there is one.
	NameLabel string `json:"nameLabel,omitempty"`
	// SpareLabels are the other Node labels that a spare's nodes would have
	// another value for: that value, or where it is not known yet, one that no pod selects.
	SpareLabels map[string]string `json:"spareLabels,omitempty"`
	// ImageLabel is the Node label that holds Release.Image. Where it is empty,
	// Machine.Image is used.
	ImageLabel string `json:"imageLabel,omitempty"`
	// NewNodes is what the group's settings give a new Node, as far as the cloud says.
	NewNodes NodeTemplate `json:"newNodes,omitzero"`
	// Settings are the owner's settings that shape a machine, by their names in
	// the cloud's API, to notice an edit in mid-roll. None of poolroll's own
	// changes alters them, and none holds a secret: user data is a digest.
	Settings map[string]string `json:"settings,omitempty"`
	// OwnerSettings are the keys of Settings, or their parts up to a dot, that the cloud
	// never changes by itself. A change to any other during one of poolroll's own
	// writes is taken for the cloud's. Nil means all keys.
	OwnerSettings []string `json:"ownerSettings,omitempty"`

	// Desired is how many machines the cloud is aiming for. It leaves out
	// leaving machines, and includes any that are not launched yet.
	Desired int `json:"desired"`
	// Machines are all that exist, until they are wholly gone.
	Machines []Machine `json:"machines,omitempty"`
	// LaunchFailure is the cloud's latest failure to launch a machine, however old.
	LaunchFailure LaunchFailure `json:"launchFailure,omitzero"`
}

// Scaling is a group's size limits.
type Scaling struct {
	// Auto is set if an autoscaler may resize the group.
	Auto bool `json:"auto,omitempty"`
	// Min and Max are totals over all zones. Both are 0 if the group has none.
	Min int `json:"min,omitempty"`
	Max int `json:"max,omitempty"`
}

// Machine is one virtual machine of a group.
type Machine struct {
	// ID is the name by which the cloud removes it.
	ID string `json:"id"`
	// ProviderID equals its Node's spec.providerID, but for letter case.
	ProviderID string `json:"providerID"`
	// Zone is spelt as in the Node label topology.kubernetes.io/zone.
	Zone string `json:"zone,omitempty"`
	// Image is what this machine was started from, if the cloud says.
	Image string `json:"image,omitempty"`
	// Leaving is set once the cloud has begun to delete it.
	Leaving bool `json:"leaving,omitempty"`
	// Blue is set, in a group with a BlueGreen, on the machines that the cloud deletes when that is completed.
	Blue bool `json:"blue,omitempty"`
	// Drift says how it differs from what its group would launch now, apart from the release, if it is known to.
	Drift string `json:"drift,omitempty"`

	// The rest is set only in a group with a Succession.

	// Succeeds is the ID of the old machine that it was launched for.
	Succeeds string `json:"succeeds,omitempty"`
	// Expires is when the group's controller removes it, whatever holds the group.
	Expires time.Time `json:"expires,omitzero"`
}

// LaunchFailure is a launch that the cloud accepted and then could not make.
type LaunchFailure struct {
	// ID tells one failure from the next, and stays the same between reads.
	ID string `json:"id"`
	// Message is the cloud's own code and words.
	Message string `json:"message"`
}

// FenceState is how far poolroll has taken over a group.
type FenceState string

// The states of a fence.
const (
	// Unfenced is a group with its owner's settings and no record of ours.
	Unfenced FenceState = ""
	// Fenced is a group that only poolroll resizes: its autoscaler and zone
	// rebalancing are off, and its limits allow 0 to Ceiling machines.
	Fenced FenceState = "held"
	// Parked is a group whose run stopped part-way. It autoscales as its owner
	// set it to, but its limits are as wide as its machines need, so that the
	// cloud neither removes nor adds one. The record stays.
	Parked FenceState = "parked"
	// Delegated is a group that the cloud's own roll has been given. Only its
	// upgrade settings are ours.
	Delegated FenceState = "delegated"
)

// Fence is poolroll's record on a group. It is kept in the cloud, beside the
// owner's original settings, so that it outlives Temporal's data.
type Fence struct {
	State FenceState `json:"state,omitempty"`
	// Size is the pool's true size, over both its groups and without surge.
	Size int `json:"size,omitempty"`
}

// OwnerSets reports whether only an owner changes this key of Settings.
func (g Group) OwnerSets(key string) bool {
	return g.OwnerSettings == nil || slices.ContainsFunc(g.OwnerSettings, func(owned string) bool {
		return key == owned || strings.HasPrefix(key, owned+".")
	})
}

// Sizing is the number of machines that a group should aim for.
type Sizing struct {
	Group   string         `json:"group"`
	Total   int            `json:"total"`
	PerZone map[string]int `json:"perZone,omitempty"`
	// Succeed are, in a group with a Succession, the old machines that the new ones are for.
	Succeed []string `json:"succeed,omitempty"`
}
