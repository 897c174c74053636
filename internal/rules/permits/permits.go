package permits

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// The limits that apply where Limits has a zero.
const (
	DefaultPools           = 10
	DefaultPoolsPerCluster = 1
)

// Limits bound how much of the fleet rolls at once. A zero is the default,
// which for PoolsPerCloud and SurgeNodes is no limit.
type Limits struct {
	Pools           int `json:"pools"`
	PoolsPerCloud   int `json:"poolsPerCloud"`
	PoolsPerCluster int `json:"poolsPerCluster"`
	SurgeNodes      int `json:"surgeNodes"`
}

// Effective returns the limits with their defaults filled in.
func (l Limits) Effective() Limits {
	l.Pools = cmp.Or(l.Pools, DefaultPools)
	l.PoolsPerCluster = cmp.Or(l.PoolsPerCluster, DefaultPoolsPerCluster)
	return l
}

// LimitsChange sets the limits that it gives, and leaves the others.
type LimitsChange struct {
	Pools           *int `json:"pools,omitempty"`
	PoolsPerCloud   *int `json:"poolsPerCloud,omitempty"`
	PoolsPerCluster *int `json:"poolsPerCluster,omitempty"`
	SurgeNodes      *int `json:"surgeNodes,omitempty"`
}

// Apply returns the limits after the change. A negative number changes nothing.
func (c LimitsChange) Apply(l Limits) Limits {
	or := func(given *int, old int) int {
		if given == nil || *given < 0 {
			return old
		}
		return *given
	}
	return Limits{
		Pools:           or(c.Pools, l.Pools),
		PoolsPerCloud:   or(c.PoolsPerCloud, l.PoolsPerCloud),
		PoolsPerCluster: or(c.PoolsPerCluster, l.PoolsPerCluster),
		SurgeNodes:      or(c.SurgeNodes, l.SurgeNodes),
	}
}

// Claim is a pool's request for a permit.
type Claim struct {
	// ID is the ID of the pool's workflow.
	ID        string     `json:"id"`
	Upgrade   string     `json:"upgrade"`
	Pool      string     `json:"pool"`
	Cloud     spec.Cloud `json:"cloud"`
	ClusterID string     `json:"clusterID"`
	Surge     int        `json:"surge"`
	// ControlPlane is set on a claim that needs its cluster to itself.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// Priority orders waiters, highest first.
	Priority int `json:"priority,omitempty"`
	// Attempt counts the permits that the pool has given back unused.
	Attempt int `json:"attempt,omitempty"`
	// Overtaken counts the later claims that were put ahead of this one.
	Overtaken int `json:"overtaken,omitempty"`
}

// overtakeLimit is how often a waiter yields to a higher priority. After that
// it keeps its place, so a stream of urgent claims cannot starve it.
const overtakeLimit = 100

// State is the semaphore's whole state.
type State struct {
	Limits  Limits  `json:"limits"`
	Holders []Claim `json:"holders"`
	// Waiters are in the order in which they are served.
	Waiters []Claim `json:"waiters"`
	// MoreWaiters counts those that a Summary leaves out.
	MoreWaiters int `json:"moreWaiters,omitempty"`
	// HaltedBy is who has paused the whole fleet, if anybody has.
	HaltedBy string `json:"haltedBy,omitempty"`
}

// Summary returns a copy that stays small however long the queue is.
func (p *State) Summary() State {
	const shown = 100
	summary := *p
	summary.Holders = append([]Claim{}, p.Holders...)
	summary.Waiters = append([]Claim{}, p.Waiters[:min(len(p.Waiters), shown)]...)
	summary.MoreWaiters += len(p.Waiters) - len(summary.Waiters)
	return summary
}

// Shown is Summary with the default limits filled in.
func (p *State) Shown() State {
	summary := p.Summary()
	summary.Limits = summary.Limits.Effective()
	return summary
}

// Request queues a claim, and reports whether it holds a permit already.
// Asking again keeps its place.
func (p *State) Request(claim Claim) (held bool) {
	if i := slices.IndexFunc(p.Holders, claim.same); i >= 0 {
		if claim.Surge <= p.Holders[i].Surge {
			p.Holders[i] = claim
			return true
		}
		// A new run of the pool wants more than its dead predecessor was given.
		p.Release(claim.ID)
	}
	if i := slices.IndexFunc(p.Waiters, claim.same); i >= 0 {
		claim.Overtaken = p.Waiters[i].Overtaken
		p.Waiters[i] = claim
		return false
	}
	place := len(p.Waiters)
	for place > 0 && p.Waiters[place-1].Priority < claim.Priority && p.Waiters[place-1].Overtaken < overtakeLimit {
		place--
		p.Waiters[place].Overtaken++
	}
	p.Waiters = slices.Insert(p.Waiters, place, claim)
	return false
}

// Release ends a claim, held or waiting.
func (p *State) Release(id string) {
	p.Holders = slices.DeleteFunc(p.Holders, Claim{ID: id}.same)
	p.Waiters = slices.DeleteFunc(p.Waiters, Claim{ID: id}.same)
}

// Grant gives permits to all who can have one now, and drops the waiters whose
// surge could never fit.
func (p *State) Grant() (granted, refused []Claim) {
	var waiters []Claim
	// Once a waiter lacks something that the whole fleet shares, nobody passes
	// it: small claims would otherwise starve a large one.
	blocked := p.HaltedBy != ""
	// So too within a cluster, whose control plane would never get its turn.
	awaited := map[string]bool{}
	for _, claim := range p.Waiters {
		if limit := p.Limits.SurgeNodes; limit > 0 && claim.Surge > limit {
			refused = append(refused, claim)
			continue
		}
		if !blocked && !awaited[claim.ClusterID] {
			limit, _ := p.obstacle(claim)
			if limit == noLimit {
				p.Holders = append(p.Holders, claim)
				granted = append(granted, claim)
				continue
			}
			blocked = limit == fleetLimit || limit == surgeLimit
		}
		if claim.ControlPlane {
			awaited[claim.ClusterID] = true
		}
		waiters = append(waiters, claim)
	}
	p.Waiters = waiters
	return granted, refused
}

// Why says what a waiter is waiting for.
func (p *State) Why(claim Claim) string {
	if p.HaltedBy != "" {
		return "the fleet is paused by " + p.HaltedBy + ", until poolroll resume --all"
	}
	limit, holders := p.obstacle(claim)
	if limit == noLimit {
		return "earlier claims go first"
	}
	var names []string
	for _, holder := range holders {
		names = append(names, holder.Pool+" (upgrade "+holder.Upgrade+")")
	}
	if limit == planeLimit {
		return "no pool rolls while its control plane does, and the cluster is taken up by " + text.JoinNames(names)
	}
	return fmt.Sprintf("the limit on %s is taken up by %s", limit, text.JoinNames(names))
}

type limitName string

const (
	noLimit      limitName = ""
	planeLimit   limitName = "control plane"
	clusterLimit limitName = "pools per cluster"
	cloudLimit   limitName = "pools per cloud"
	fleetLimit   limitName = "pools"
	surgeLimit   limitName = "surge nodes"
)

// obstacle returns the narrowest limit that a claim would break, and who fills it.
func (p *State) obstacle(claim Claim) (limitName, []Claim) {
	limits := p.Limits.Effective()
	var inCluster, inCloud []Claim
	surge := claim.Surge
	for _, holder := range p.Holders {
		surge += holder.Surge
		if holder.ClusterID == claim.ClusterID {
			inCluster = append(inCluster, holder)
		}
		if holder.Cloud == claim.Cloud {
			inCloud = append(inCloud, holder)
		}
	}
	switch {
	case len(inCluster) > 0 && (claim.ControlPlane || inCluster[0].ControlPlane):
		return planeLimit, inCluster
	case len(inCluster) >= limits.PoolsPerCluster:
		return clusterLimit, inCluster
	case limits.PoolsPerCloud > 0 && len(inCloud) >= limits.PoolsPerCloud:
		return cloudLimit, inCloud
	case len(p.Holders) >= limits.Pools:
		return fleetLimit, p.Holders
	case limits.SurgeNodes > 0 && surge > limits.SurgeNodes:
		return surgeLimit, p.Holders
	}
	return noLimit, nil
}

func (c Claim) same(other Claim) bool { return c.ID == other.ID }

// Widen raises a holder's surge toward a claim's, as far as the fleet's limit allows.
func Widen(p *State, claim Claim) {
	i := slices.IndexFunc(p.Holders, claim.same)
	if i < 0 {
		return
	}
	surge := claim.Surge
	if limit := p.Limits.SurgeNodes; limit > 0 {
		for _, holder := range p.Holders {
			limit -= holder.Surge
		}
		surge = min(surge, p.Holders[i].Surge+limit)
	}
	p.Holders[i].Surge = max(p.Holders[i].Surge, surge)
}
