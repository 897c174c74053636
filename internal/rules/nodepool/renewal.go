package nodepool

import (
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// RenewalAsk is what a run and a pool's settings ask for beyond a release.
type RenewalAsk struct {
	// Nodes and All are the run's flags.
	Nodes    []string
	All      bool
	Settings spec.Settings
	// NoTarget is set if the file gives the pool none.
	NoTarget bool
	// Unfinished is the renewal of a run that this one carries on, if there is one.
	Unfinished spec.Renewal
	Now        time.Time
}

// Reason is "" if only a release and drift decide.
func (a RenewalAsk) Reason() spec.RenewalReason {
	switch {
	case len(a.Nodes) > 0:
		return spec.RenewNamed
	case a.All:
		return spec.RenewAll
	case a.Settings.MaxNodeAge > 0:
		return spec.RenewAged
	}
	return ""
}

// CarriesOn reports whether the nodes that have come since the unfinished run began are its work.
func (a RenewalAsk) CarriesOn() bool {
	if a.Reason() != a.Unfinished.Reason || a.Unfinished.Since.IsZero() {
		return false
	}
	// One more name is a new request, and may be that of a node which has come since.
	for _, name := range a.Nodes {
		if !a.Unfinished.Nodes.Has(name) {
			return false
		}
	}
	return true
}

// For returns the renewal of a pool. It has no Reason if that would take no node.
func (a RenewalAsk) For(pool Pool, members []Member) spec.Renewal {
	renewal := spec.Renewal{Reason: a.Reason(), Nodes: spec.NodeNamesOf(a.Nodes), Since: a.Now.UTC().Truncate(time.Second)}
	if a.CarriesOn() {
		renewal.Since = a.Unfinished.Since
	}
	for _, m := range members {
		if m.Node != nil && a.takes(m) && m.Node.CreationTimestamp.After(renewal.MadeBy) {
			renewal.MadeBy = m.Node.CreationTimestamp.UTC()
		}
	}
	switch {
	case renewal.Reason == spec.RenewNamed:
		return renewal
	case renewal.MadeBy.IsZero() && (!a.CarriesOn() || !pool.Touched()):
		renewal = spec.Renewal{}
	}
	// A NodePool's drift is its upgrade, which a file with no target does not ask for. Where it has none, a run for another reason is only a renewal.
	hasDrift := slices.ContainsFunc(members, func(m Member) bool { return m.Drift != "" })
	renewal.Drifted = a.Settings.ReplaceDrifted
	if pool.Original.Succession != nil && (!a.NoTarget || a.Settings.ReplaceDrifted) {
		renewal.Drifted = hasDrift || renewal.Reason == ""
	}
	return renewal
}

func (a RenewalAsk) takes(m Member) bool {
	made := m.Node.CreationTimestamp.Time
	if a.CarriesOn() && made.After(a.Unfinished.Since) {
		return false
	}
	switch a.Reason() {
	case spec.RenewNamed:
		return spec.NodeNamesOf(a.Nodes).Has(m.Node.Name)
	case spec.RenewAged:
		return a.Now.Sub(made) > a.Settings.MaxNodeAge.Std()
	}
	return a.All
}

// IsRenewed reports whether a renewal gives up a machine.
func IsRenewed(m Member, renewal spec.Renewal) bool {
	if renewal.Drifted && m.Drift != "" {
		return true
	}
	if m.Node == nil || renewal.Reason == "" || m.Node.CreationTimestamp.After(renewal.MadeBy) {
		return false
	}
	return renewal.Reason != spec.RenewNamed || renewal.Nodes.Has(m.Node.Name)
}

// RunsAnother reports whether the member is known to run something other than release.
func RunsAnother(m Member, release spec.Release) bool {
	if m.Node == nil || m.Runs.Version == "" {
		return m.Runs.Image != "" && !spec.Release{Image: release.Image}.Admits(m.Runs)
	}
	return !release.Admits(m.Runs)
}

// IsOutdated reports whether a roll to this target gives the member up.
func IsOutdated(m Member, target spec.Release) bool {
	return IsRenewed(m, target.Renewal) || target.Renewal.Reason != spec.RenewNamed && RunsAnother(m, target)
}
