package runs

import (
	"fmt"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// MilestoneLevel is the part of an upgrade that a Milestone is about.
type MilestoneLevel string

// The levels.
const (
	LevelUpgrade MilestoneLevel = "upgrade"
	LevelPool    MilestoneLevel = "pool"
	LevelNode    MilestoneLevel = "node"
)

// Change is what happened at a Milestone. An upgrade or a pool also reports each
// Phase but PhasePending and PhaseRunning, under that phase's name.
type Change string

// The changes that are not phases.
const (
	ChangeStarted        Change = "started"
	ChangeResumed        Change = "resumed"
	ChangeAwaitsApproval Change = "awaits-approval"
	// ChangeAwaitsPerson is a pool that has paused itself.
	ChangeAwaitsPerson Change = "awaits-person"
	ChangeDrained      Change = "drained"
	ChangeRemoved      Change = "removed"
	ChangeQuarantined  Change = "quarantined"
	// ChangeStuck is a drain or a check that does not get on, and ChangeUnstuck its getting on again.
	ChangeStuck   Change = "stuck"
	ChangeUnstuck Change = "unstuck"
	// ChangeCleared only closes a pager's alert, and is no event.
	ChangeCleared Change = "cleared"
)

// ChangesAt lists the changes that are published of an upgrade, a pool or a node.
func ChangesAt(level MilestoneLevel) []Change {
	shared := []Change{
		ChangeStarted, Change(PhasePaused), ChangeResumed, ChangeStuck, ChangeUnstuck, Change(PhaseSucceeded), Change(PhaseFailed), Change(PhaseCancelled),
	}
	switch level {
	case LevelUpgrade:
		return append(shared, ChangeAwaitsApproval)
	case LevelPool:
		return append(shared, ChangeAwaitsPerson, Change(PhaseRestoring), Change(PhaseUpToDate), Change(PhaseSkipped))
	}
	return []Change{ChangeStarted, ChangeDrained, ChangeRemoved, ChangeQuarantined}
}

// Milestone is one step in the life of an upgrade, a pool or a node.
type Milestone struct {
	// ID and At are the CloudEvent's id and time.
	ID      string         `json:"id"`
	At      time.Time      `json:"at"`
	Level   MilestoneLevel `json:"level"`
	Change  Change         `json:"change"`
	Upgrade string         `json:"upgrade"`
	Stage   string         `json:"stage,omitempty"`
	Cluster string         `json:"cluster,omitempty"`
	Pool    string         `json:"pool,omitempty"`
	Node    string         `json:"node,omitempty"`
	From    spec.Release   `json:"from,omitzero"`
	To      spec.Release   `json:"to,omitzero"`
	// Message says why it failed, or what it waits for.
	Message string `json:"message,omitempty"`
	// Check is the health check that is stuck.
	Check string `json:"check,omitempty"`
	// Mended is set at the end of a run that leaves no failure of its name standing.
	Mended bool `json:"mended,omitempty"`
	// Rollback, Blocked, OnlySkips and OutsideWindow are as in the status.
	Rollback      bool `json:"rollback,omitempty"`
	Blocked       bool `json:"blocked,omitempty"`
	OnlySkips     bool `json:"onlySkips,omitempty"`
	OutsideWindow bool `json:"outsideWindow,omitempty"`
	// Summary says how the pools have ended. Before an approval, it has the targets and the last stage's result.
	Summary string `json:"summary,omitempty"`
	// Urgency, Next and Link are set in a notice. Next is the command to run.
	Urgency Urgency `json:"severity,omitempty"`
	Next    string  `json:"next,omitempty"`
	Link    string  `json:"link,omitempty"`
}

// Notable reports whether people should be told: a failure, an end, something stuck, or a wait for one of them.
func (m Milestone) Notable() bool {
	switch m.Change {
	case Change(PhaseFailed), ChangeAwaitsApproval, ChangeAwaitsPerson, ChangeQuarantined, ChangeStuck, ChangeUnstuck:
		return true
	case Change(PhaseSucceeded), Change(PhaseCancelled):
		return m.Level == LevelUpgrade
	}
	return false
}

func (m Milestone) String() string {
	text := Title(m.Upgrade, m.Rollback)
	if m.Level != LevelUpgrade {
		text += fmt.Sprintf(", pool %s/%s", m.Cluster, m.Pool)
	}
	if m.Level == LevelNode {
		text += ", node " + m.Node
	}
	text += ": " + describeChange(m)
	if m.Message != "" {
		text += ": " + m.Message
	}
	return text
}

func describeChange(m Milestone) string {
	switch {
	// The list of events keeps the subject's word for an approval, and a notice does not.
	case m.Change == ChangeAwaitsPerson, m.Change == ChangeAwaitsApproval && m.Urgency != "":
		return "waits for a person"
	case m.OnlySkips:
		return "done but for what was skipped"
	case m.Change == ChangeUnstuck:
		return "no longer stuck"
	case m.OutsideWindow:
		return "waits for its maintenance window"
	}
	return string(m.Change)
}
