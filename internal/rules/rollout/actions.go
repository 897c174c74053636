package rollout

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
)

// Actions are what a rollout needs now.
type Actions struct {
	// Old and New count the machines still to give up, and the new ones that count.
	Old int `json:"old"`
	New int `json:"new"`
	// Resize is set if a group should aim for another number of machines.
	Resize *nodepool.Sizing `json:"resize,omitempty"`
	// Grow is set if Pending pods need the pool to be larger.
	Grow *Growth `json:"grow,omitempty"`
	// MayGrow is as in Rollout, as of now.
	MayGrow bool `json:"mayGrow,omitempty"`
	// LookAgainIn is set if a Pending pod will then have waited long enough for the pool to grow.
	LookAgainIn time.Duration `json:"lookAgainIn,omitempty"`
	// Note says why the pool does not grow for its Pending pods. It stays the same for as long as the reason does.
	Note string `json:"note,omitempty"`
	// Start are the nodes whose turn has come.
	Start []nodepool.InFlightNode `json:"start,omitempty"`
	// KeepDrained is set while drained machines must wait for the others, since the cloud deletes them together.
	KeepDrained bool `json:"keepDrained,omitempty"`
	// Next are the nodes after those, if their pods may leave early.
	Next []string `json:"next,omitempty"`
	// Skipped are those of the rollout's that still exist.
	Skipped []string `json:"skipped,omitempty"`
	// Gone are the removed machines that no longer exist, Node and all.
	Gone []string `json:"gone,omitempty"`
	// Orphans are Nodes that have outlived a machine that we removed.
	Orphans []nodepool.InFlightNode `json:"orphans,omitempty"`
	// Lingering names the orphans, each with the finalizers that keep it.
	Lingering []string `json:"lingering,omitempty"`
	// Leaving are the machines that the cloud is deleting.
	Leaving []string `json:"leaving,omitempty"`
	// Lags are what must be put right within the provision timeout.
	Lags []Pending `json:"lags,omitempty"`
	// Markings are, by node name, those that nodes should have and have not.
	Markings map[string]clusterstate.Marking `json:"markings,omitempty"`
	// Surged is set if the first batch counts, now or earlier.
	Surged bool `json:"surged,omitempty"`
	// Unlaunched counts machines that the cloud owes.
	Unlaunched int `json:"unlaunched,omitempty"`
	// LaunchFailure is the destination's latest, which may be an old one.
	LaunchFailure nodepool.LaunchFailure `json:"launchFailure,omitzero"`
	// Edits are what somebody else has changed on the pool.
	Edits      []string            `json:"edits,omitempty"`
	Comparison nodepool.Comparison `json:"comparison,omitzero"`
	// Injuries are the workloads that fail on the new nodes.
	Injuries []recovery.Injury `json:"injuries,omitempty"`
	// Fault is set if waiting cannot help.
	Fault string `json:"fault,omitempty"`
	Done  bool   `json:"done,omitempty"`
}

// Pending is something that a rollout is waiting for.
type Pending struct {
	// Key stays the same for as long as the same wait lasts.
	Key  string `json:"key"`
	What string `json:"what"`
	// Fix is what a person can do if the wait runs out, where that is known.
	Fix string `json:"fix,omitempty"`
}
