package runs

import (
	"fmt"
	"slices"
	"strings"
)

// Urgency is how soon a notice needs a person. Its values are PagerDuty's severities.
type Urgency string

// The urgencies.
const (
	UrgencyInfo     Urgency = "info"
	UrgencyWarning  Urgency = "warning"
	UrgencyCritical Urgency = "critical"
)

// Urgencies lists them from the least.
func Urgencies() []Urgency { return []Urgency{UrgencyInfo, UrgencyWarning, UrgencyCritical} }

// AtLeast compares urgencies.
func (u Urgency) AtLeast(other Urgency) bool {
	return slices.Index(Urgencies(), u) >= slices.Index(Urgencies(), other)
}

// AsNotice adds to a milestone what a person needs to act on it.
func AsNotice(m Milestone, link string) Milestone {
	m.Urgency = urgencyOf(m)
	m.Next = nextCommand(m)
	m.Link = link
	return m
}

func urgencyOf(m Milestone) Urgency {
	switch {
	case m.OnlySkips:
	case m.Change == Change(PhaseFailed) && !m.Blocked, m.Change == ChangeAwaitsPerson:
		return UrgencyCritical
	case m.Change == Change(PhaseFailed), m.Change == ChangeQuarantined, m.Change == ChangeStuck, m.Change == ChangeUnstuck:
		return UrgencyWarning
	}
	return UrgencyInfo
}

// nextCommand has only the names of the upgrade and the node, which are safe in a shell.
func nextCommand(m Milestone) string {
	switch {
	case m.Change == ChangeAwaitsApproval:
		return "poolroll approve " + m.Upgrade
	case m.Change == ChangeQuarantined:
		return fmt.Sprintf("poolroll status %[1]s, and once the cause is mended, poolroll node retry %[1]s %[2]s or, if the run has ended, the same upgrade", m.Upgrade, m.Node)
	case m.Change == ChangeStuck && m.Node != "":
		return fmt.Sprintf("poolroll status %[1]s, and if the cause cannot be mended, poolroll node skip %[1]s %[2]s", m.Upgrade, m.Node)
	case m.Change == ChangeStuck:
		return fmt.Sprintf("poolroll status %[1]s, and if the new release is at fault, poolroll cancel %[1]s", m.Upgrade)
	case m.Change == ChangeAwaitsPerson:
		return fmt.Sprintf("poolroll status %[1]s, and once the pool may go on, poolroll resume %[1]s", m.Upgrade)
	case m.Change == Change(PhaseSucceeded):
		return "poolroll report " + m.Upgrade
	}
	return "poolroll status " + m.Upgrade
}

// Alerts names the alert that a milestone opens, if any, and those that it closes. A name stays the same from run to run.
func Alerts(m Milestone) (opens string, closes []string) {
	name := func(parts ...string) string { return m.Upgrade + "\n" + strings.Join(parts, "\n") }
	// A failed pool and its upgrade are one alert, since the run that mends it may not touch that pool.
	failed, blocked := name("failed"), name("blocked")
	// An approval is about no cluster.
	waits, paused := name("waits", m.Cluster, m.Pool, m.Check), name("paused", m.Cluster, m.Pool)
	if m.Mended {
		closes = []string{failed}
	}
	switch change := m.Change; {
	case m.Mended && !m.Blocked:
		closes = append(closes, blocked)
	case m.OnlySkips:
	case change == Change(PhaseFailed) && m.Blocked:
		opens = blocked
	case change == Change(PhaseFailed):
		opens = failed
	case change == ChangeStuck, change == ChangeQuarantined, change == ChangeAwaitsApproval:
		opens = waits
	case change == ChangeAwaitsPerson:
		opens = paused
	case change == ChangeUnstuck, change == ChangeCleared:
		closes = []string{waits}
	case m.Level == LevelPool && change == ChangeStarted:
		// A workflow that was terminated has closed nothing.
		closes = []string{waits, paused}
	case m.Level == LevelPool && (change == ChangeResumed || change == Change(PhaseRestoring)):
		closes = []string{paused}
	}
	return opens, closes
}
