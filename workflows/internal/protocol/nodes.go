package protocol

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/drains"
)

// SignalNodeReport carries a NodeReport from a Node to its Pool.
const SignalNodeReport = "node-report"

// ReportKind is what a Node has to say.
type ReportKind string

// The kinds of report. Only NodeDrained asks for the machine's removal.
const (
	NodeDrained     ReportKind = "drained"
	NodeFailed      ReportKind = "failed"
	NodeTimedOut    ReportKind = "timedOut"
	NodeQuarantined ReportKind = "quarantined"
	NodeForcing     ReportKind = "forcing"
)

// NodeReport is a Node's word to its Pool. Each kind has fields of its own, by which
// the released workers, which know no Kind, tell them apart.
type NodeReport struct {
	Kind      ReportKind `json:"kind,omitempty"`
	MachineID string     `json:"machine"`

	// Notes, Recovered, ByForce and Unreplaced go with NodeDrained.
	Notes []string `json:"notes,omitempty"`
	// Recovered is set if the node had pods, and they have come up elsewhere.
	Recovered bool `json:"recovered,omitempty"`
	// ByForce is set if the drain ended under onDrainTimeout: force.
	ByForce bool `json:"byForce,omitempty"`
	// Unreplaced are the custom controllers that made no replacement.
	Unreplaced []drains.OwnerKey `json:"unreplaced,omitempty"`

	Failure string `json:"failure,omitempty"`
	// TimedOut and Quarantined say what held the drain.
	TimedOut    string `json:"held,omitempty"`
	Quarantined string `json:"quarantined,omitempty"`
	// Forced are the pods that NodeForcing deletes.
	Forced []string `json:"forced,omitempty"`
}

// SignalStuck carries a StuckReport from a Node to its Pool. It is no NodeReport, which a released worker would take for NodeDrained.
const SignalStuck = "node-stuck"

// StuckReport tells of a drain that does not get on. With no Why, the drain has ended.
type StuckReport struct {
	Node  string    `json:"node"`
	Why   string    `json:"why,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// SignalRemoval carries a Removal from a Pool to a Node.
const SignalRemoval = "removal"

// Removal answers NodeDrained. The machine stays if a pod got onto it meanwhile.
type Removal struct {
	Removed bool `json:"removed"`
}
