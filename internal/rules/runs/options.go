package runs

import (
	"slices"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Options are what belongs to one run of an upgrade, and not to its file.
type Options struct {
	// IgnoreBlockers tries a roll that the plan expects to fail. It waives nothing.
	IgnoreBlockers bool `json:"ignoreBlockers,omitempty"`
	// SkipBlockedPools rolls the pools that have no blocker, and leaves the rest.
	SkipBlockedPools bool `json:"skipBlockedPools,omitempty"`
	// Priority orders the wait for permits, highest first.
	Priority int `json:"priority,omitempty"`
	// IgnoreWindows starts nodes whatever the file's windows and exclusions say.
	IgnoreWindows bool `json:"ignoreWindows,omitempty"`
	// Clusters and Pools narrow the run to those of these names.
	Clusters []string `json:"clusters,omitempty"`
	Pools    []string `json:"pools,omitempty"`
	// Nodes are the only ones to replace, and AllNodes asks for every one. Neither need be outdated.
	Nodes    []string `json:"nodes,omitempty"`
	AllNodes bool     `json:"allNodes,omitempty"`
	// Unfinished is what the run before this one had yet to renew. The nodes that have come since it began stay.
	Unfinished spec.Renewal `json:"unfinished,omitzero"`
	// By is who started the run, in their own words, and Reason why, such as a ticket.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	Source Source `json:"source,omitzero"`
	// Holds are the releases that this run, a trigger's, must not take pools to.
	Holds []Hold `json:"holds,omitempty"`
	// Cause names the event that started the run, if one did.
	Cause string `json:"cause,omitempty"`
	// Earlier is what earlier runs of the upgrade found on the pools they changed.
	Earlier []Origin `json:"earlier,omitempty"`
	// Rollback takes the pools of Earlier back to what was found.
	Rollback bool `json:"rollback,omitempty"`
}

// ReasonLimit is how many characters of a reason are kept.
const ReasonLimit = 500

// Source is the file that an upgrade was read from.
type Source struct {
	Path string `json:"path,omitempty"`
	// Digest is the SHA-256 of its bytes, in hex.
	Digest string `json:"digest,omitempty"`
}

// Origin is what a pool ran before an upgrade first changed it.
type Origin struct {
	// Cluster and Pool are the file's names, and ID the cloud's.
	Cluster string       `json:"cluster"`
	Pool    string       `json:"pool"`
	ID      string       `json:"id"`
	From    spec.Release `json:"from"`
	To      spec.Release `json:"to"`
	// Reached is set once a NodePool has got there, so that its next roll starts a record of its own.
	Reached bool `json:"reached,omitempty"`
	// ControlPlane is set if it is one, which no rollback takes back.
	ControlPlane bool `json:"controlPlane,omitempty"`
}

// Origins returns what a rollback of this upgrade goes back to. A run that only
// carries on to the same target keeps the first run's record: by then the pool
// may show the target as its own. One that sets out for a new target forgets
// the pools that it has not begun, which may have run well for months.
func (s Status) Origins() []Origin {
	if s.Rollback {
		return s.Earlier
	}
	recorded := map[string]Origin{}
	for _, origin := range s.Earlier {
		recorded[origin.ID] = origin
	}
	var begun []Origin
	newTarget := false
	for _, pool := range s.Pools {
		origin, known := recorded[pool.ID()]
		if !known || !origin.To.Admits(pool.To) {
			origin = Origin{Cluster: pool.Cluster, Pool: pool.Name, ID: pool.ID(), From: pool.From, To: pool.To, ControlPlane: pool.ControlPlane}
			newTarget = newTarget || known && pool.To != spec.Release{}
		}
		// A NodePool's target is the same from one image to the next.
		if origin.Reached {
			origin = Origin{Cluster: pool.Cluster, Pool: pool.Name, ID: pool.ID(), From: pool.From, To: pool.To}
		}
		origin.Reached = pool.Karpenter && pool.Phase == PhaseSucceeded
		if !pool.Started.IsZero() && pool.Phase != PhaseUpToDate && !pool.onlyRenews() {
			begun = append(begun, origin)
		}
	}
	if newTarget && len(begun) > 0 {
		return begun
	}
	added := lists.Filter(begun, func(origin Origin) bool { return recorded[origin.ID] != origin })
	isOutdated := func(old Origin) bool {
		return slices.ContainsFunc(added, func(origin Origin) bool { return origin.ID == old.ID })
	}
	return append(slices.DeleteFunc(slices.Clone(s.Earlier), isOutdated), added...)
}

// Unchanged names the pools that an upgrade found up to date, and that no earlier run on record has changed.
func (s Status) Unchanged() (pools []string) {
	changed := map[string]bool{}
	for _, origin := range s.Earlier {
		changed[origin.ID] = true
	}
	for _, pool := range s.Pools {
		if (pool.Phase == PhaseUpToDate || pool.onlyRenews()) && !changed[pool.ID()] {
			pools = append(pools, pool.String())
		}
	}
	return pools
}

// Includes reports whether a run with these options takes in all that the other's would.
func (o Options) Includes(other Options) bool {
	includes := func(ours, theirs []string) bool {
		set := lists.SetOf(ours)
		return len(ours) == 0 || len(theirs) > 0 && !slices.ContainsFunc(theirs, func(name string) bool { return !set[name] })
	}
	sameNodes := includes(o.Nodes, other.Nodes) && (len(o.Nodes) > 0 || len(other.Nodes) == 0) && (o.AllNodes || !other.AllNodes)
	return sameNodes && includes(o.Clusters, other.Clusters) && includes(o.Pools, other.Pools)
}

// SameFlags reports whether a person would ask for both runs in the same way.
func (o Options) SameFlags(other Options) bool {
	return o.Includes(other) && other.Includes(o) && o.Priority == other.Priority &&
		o.IgnoreBlockers == other.IgnoreBlockers && o.SkipBlockedPools == other.SkipBlockedPools && o.IgnoreWindows == other.IgnoreWindows
}

// Covers reports whether the run takes in a pool that goes by any of these names.
func (o Options) Covers(names ...string) bool {
	return len(o.Pools) == 0 || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(o.Pools, name) })
}
