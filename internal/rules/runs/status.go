package runs

import (
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Phase is where an upgrade or a pool stands.
type Phase string

// The phases.
const (
	// PhasePending has not begun: its stage or its permit is still to come.
	PhasePending Phase = "pending"
	PhaseRunning Phase = "running"
	// PhasePaused starts no new node.
	PhasePaused Phase = "paused"
	// PhaseRestoring is putting back what was changed, after a failure or a cancel.
	PhaseRestoring Phase = "restoring"
	PhaseSucceeded Phase = "succeeded"
	// PhaseUpToDate is a pool that needed nothing.
	PhaseUpToDate  Phase = "up-to-date"
	PhaseFailed    Phase = "failed"
	PhaseCancelled Phase = "cancelled"
	// PhaseSkipped is a pool that the upgrade did not start.
	PhaseSkipped Phase = "skipped"
)

// StoppedFromOutside is the message of a pool whose workflow was terminated.
const StoppedFromOutside = "its workflow was stopped from outside, so nothing was restored. " +
	"The same command carries on from there, and poolroll cleanup restores it"

// Status is an upgrade's progress or result.
type Status struct {
	Name string `json:"name"`
	// Run counts the runs of this name from 1. It is 0 in one that the first release began.
	Run   int    `json:"run,omitempty"`
	Phase Phase  `json:"phase"`
	Stage string `json:"stage,omitempty"`
	// Stages are all the file's, in order.
	Stages []string `json:"stages,omitempty"`
	// Waiting says what the upgrade itself waits for, apart from its pools.
	Waiting string `json:"waiting,omitempty"`
	Wait    Wait   `json:"wait,omitzero"`
	// AwaitsApproval is set while Stage waits for a person.
	AwaitsApproval bool `json:"awaitsApproval,omitempty"`
	// AwaitsPerson is set by poolroll's commands, to what the upgrade or one of its pools needs a person for.
	AwaitsPerson string `json:"awaitsPerson,omitempty"`
	// Stuck and CheckFailures are those of the stages' waits. The pools have their own.
	Stuck         []Stuck        `json:"stuck,omitempty"`
	CheckFailures []CheckFailure `json:"checkFailures,omitempty"`
	// FailedWait is a stage in whose wait something has failed, in this run or an earlier one. No later stage begins before that wait has passed.
	FailedWait string `json:"failedWait,omitempty"`
	// Unmended are the pools that this run or an earlier one has failed on, and that none has finished since.
	Unmended []string `json:"unmended,omitempty"`
	// Hooks are those that have been started. HooksOwed are the clusters and stages that this run
	// or an earlier one has begun, and whose after hooks have yet to pass.
	Hooks     []HookStatus `json:"hooks,omitempty"`
	HooksOwed []string     `json:"hooksOwed,omitempty"`
	// Notes are what a person should know even though the run went on.
	Notes []string `json:"notes,omitempty"`
	// Unattended is set by poolroll status if no worker is carrying the upgrade on.
	Unattended bool `json:"unattended,omitempty"`
	// Message says why it failed.
	Message string       `json:"message,omitempty"`
	Started time.Time    `json:"started,omitzero"`
	Ended   time.Time    `json:"ended,omitzero"`
	Pools   []PoolStatus `json:"pools"`
	// LeftOut is what the run's clusters have besides Pools.
	LeftOut []LeftOut `json:"leftOut,omitempty"`
	// Orders are what people have asked of it.
	Orders []GivenOrder `json:"orders,omitempty"`
	// Blocked is set if blockers kept it, or some of its pools, from starting.
	Blocked bool `json:"blocked,omitempty"`
	// OnlySkips is set if it has done all but some nodes that a person skipped.
	OnlySkips bool `json:"onlySkips,omitempty"`
	// StartedBy is the person's own word for who they are, or else the Cause.
	StartedBy string `json:"startedBy,omitempty"`
	// Reason, Cause, Rollback and Earlier are as in the run's Options.
	Reason   string   `json:"reason,omitempty"`
	Cause    string   `json:"cause,omitempty"`
	Rollback bool     `json:"rollback,omitempty"`
	Earlier  []Origin `json:"earlier,omitempty"`
	// Abridged is set if Pools, Orders and Earlier were left out for their size. Only a large
	// upgrade's memo, query and result can be so. poolroll's own commands show the whole.
	Abridged bool `json:"abridged,omitempty"`
}

// GivenOrder records who asked an upgrade for what.
type GivenOrder struct {
	// Signal is the order's name, such as pause.
	Signal string    `json:"signal"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	// Stage is the stage that the upgrade was at.
	Stage string `json:"stage,omitempty"`
	// Node is the one that it is about, and Change the settings that it gives.
	Node   string `json:"node,omitempty"`
	Change string `json:"change,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Pending is set until the node's pool has answered.
	Pending bool `json:"pending,omitempty"`
	// Refused says why it did nothing.
	Refused string `json:"refused,omitempty"`
}

// Wait is when a wait began, and when it ends or times out, if it does.
type Wait struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Stuck is a node's drain, a check or a pool's workloads, which people have been told of.
type Stuck struct {
	Node  string    `json:"node,omitempty"`
	Check string    `json:"check,omitempty"`
	Since time.Time `json:"since"`
}

// CheckFailure is one spell in which a health check failed.
type CheckFailure struct {
	Check   string `json:"check"`
	Cluster string `json:"cluster"`
	// Pool is the one that it held, and Stage the one in whose wait it failed.
	Pool  string    `json:"pool,omitempty"`
	Stage string    `json:"stage,omitempty"`
	From  time.Time `json:"from"`
	// To is zero if it was not seen to pass again.
	To  time.Time `json:"to,omitzero"`
	Why string    `json:"why"`
	// Spells counts the later ones that were joined to this one, for want of room.
	Spells int `json:"moreSpells,omitempty"`
}

// PoolStatus is one pool's progress or result.
type PoolStatus struct {
	nodepool.PoolRef
	Upgrade  string        `json:"upgrade"`
	Phase    Phase         `json:"phase"`
	Strategy spec.Strategy `json:"strategy"`
	From     spec.Release  `json:"from"`
	To       spec.Release  `json:"to"`
	Size     int           `json:"size"`
	Stage    string        `json:"stage,omitempty"`
	// Estimate is the plan's.
	Estimate spec.Duration `json:"estimate,omitzero"`
	// Group is the cloud's name for the pool, which strategy replace changes.
	Group       string `json:"group,omitempty"`
	SelfManaged bool   `json:"selfManaged,omitempty"`
	// TerraformAddress is the pool's resource, if the file names it.
	TerraformAddress string `json:"terraformAddress,omitempty"`
	// Permitted is set while it holds a permit.
	Permitted bool `json:"permitted,omitempty"`
	// Step is what the pool is doing, and Waiting what that waits for.
	Step    string `json:"step,omitempty"`
	Waiting string `json:"waiting,omitempty"`
	Wait    Wait   `json:"wait,omitzero"`
	// OutsideWindow is set if it is paused by its maintenance windows, and not for a person.
	OutsideWindow bool    `json:"outsideWindow,omitempty"`
	Stuck         []Stuck `json:"stuck,omitempty"`
	// Done and Total count machines given up. A pool that goes by way of a spare
	// gives up twice its size.
	Done  int `json:"done"`
	Total int `json:"total"`
	// Nodes are the nodes in flight.
	Nodes []NodeStatus `json:"nodes,omitempty"`
	// Parked is set if the run stopped where the pool could not be handed back, as with pods on extra machines.
	Parked bool `json:"parked,omitempty"`
	// Found is as in the pool's plan.
	Found nodepool.FenceState `json:"found,omitempty"`
	// Blocked is set if blockers kept the pool from starting.
	Blocked bool `json:"blocked,omitempty"`
	// Forced are the pods that were deleted at a drain's timeout, and Quarantined the
	// nodes that were left cordoned at one.
	Forced      []string `json:"forced,omitempty"`
	Quarantined []string `json:"quarantined,omitempty"`
	// SkippedNodes stay as they are, on a person's order. OnlySkips is set if nothing else made the pool fail.
	SkippedNodes  []string       `json:"skippedNodes,omitempty"`
	OnlySkips     bool           `json:"onlySkips,omitempty"`
	CheckFailures []CheckFailure `json:"checkFailures,omitempty"`
	// Message says why the pool failed, and what to do.
	Message string `json:"message,omitempty"`
	// Notes are what a person should know even though the roll went on.
	Notes   []string  `json:"notes,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

// These begin the sentences of a pool's message that say that it was not restored.
const (
	RestoreFailed = "The pool could not be restored"
	LeftToAnother = "The pool is left to its new holder"
)

// Unrestored reports whether a pool has ended neither restored nor parked. It goes
// by the message, which every release has written.
func (p PoolStatus) Unrestored() bool {
	stillHeld := p.Started.IsZero() && p.Found == nodepool.Fenced
	return stillHeld || p.Message == StoppedFromOutside || strings.Contains(p.Message, RestoreFailed) || strings.Contains(p.Message, LeftToAnother)
}

// SettingsStay begins the note of a native roll whose cloud would take any change as the order to resume it.
const SettingsStay = "its upgrade settings stay poolroll's until the roll is finished: "

// KeepsOurSettings reports whether a pool has that note.
func (p PoolStatus) KeepsOurSettings() bool {
	return slices.ContainsFunc(p.Notes, func(note string) bool { return strings.HasPrefix(note, SettingsStay) })
}

// FallsShort reports whether a pool has ended, or is ending, short of its target.
func (p PoolStatus) FallsShort() bool {
	return p.Phase == PhaseRestoring || p.Phase.Ended() && !AtTarget(p)
}

// NodeStep is a line of a node's runbook.
type NodeStep string

// The steps of a node, in order.
const (
	NodeCordon  NodeStep = "cordon"
	NodeDrain   NodeStep = "drain"
	NodeSoak    NodeStep = "soak"
	NodeReimage NodeStep = "reimage"
)

// NodeStatus is the progress of a node in flight.
type NodeStatus struct {
	Name    string   `json:"name"`
	Step    NodeStep `json:"step,omitempty"`
	Waiting string   `json:"waiting,omitempty"`
	Wait    Wait     `json:"wait,omitzero"`
}

// PersonAwaited says what a run, or else one of its pools, needs a person for.
func PersonAwaited(s Status) string {
	switch {
	case s.Phase.Ended():
		return ""
	case s.Phase == PhasePaused || s.AwaitsApproval:
		return s.Waiting
	}
	for _, pool := range s.Pools {
		if pool.Phase == PhasePaused && !pool.OutsideWindow {
			return pool.String() + ": " + pool.Waiting
		}
	}
	return ""
}
