package poolflow

import (
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// State is a Pool's input, and all that it carries when it continues as new. In JSON
// it is one flat object, so a field may move between parts if it keeps its key.
type State struct {
	Job
	flow.WorkClock
	ReportState
	NewsState
	GateState
	PermitState
	LeaseState
	NodeEventsState
	HealthState
	WorkloadsState
	PatienceState
	WriterState
	ReaderState
	EditsState
	NodesState
	SurgeState
	WindowState
	OwnRollState
	CloudRollState
	PlaneState
}

// Job is what the Pool was asked to do. Only an order changes it, and only its Settings.
type Job struct {
	Settings       spec.Settings `json:"settings"`
	Policy         spec.Policy   `json:"policy,omitzero"`
	Calendar       spec.Calendar `json:"calendar,omitempty"`
	IgnoreBlockers bool          `json:"ignoreBlockers,omitempty"`
	SkipIfBlocked  bool          `json:"skipIfBlocked,omitempty"`
	Rollback       bool          `json:"rollback,omitempty"`
	// Hops are those of a control plane, and AddOns the file's choices for them.
	Hops   []runs.Hop   `json:"hops,omitempty"`
	AddOns []spec.AddOn `json:"addOns,omitempty"`
	// Cleanup is set if the pool is only to be restored.
	Cleanup bool `json:"cleanup,omitempty"`
	// ClearLeases is set if the pool is up to date, and only the Leases of a lost run are left.
	ClearLeases bool `json:"clearLeases,omitempty"`
	// PackResult is set by an Upgrade whose history has no room for its Pools' plain results.
	PackResult bool `json:"packResult,omitempty"`
}
