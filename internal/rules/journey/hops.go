package journey

import (
	"fmt"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// What an estimate assumes of a real cloud.
const (
	assumedHop   = spec.Duration(15 * time.Minute)
	assumedAddOn = spec.Duration(2 * time.Minute)
)

// Hops returns those of a route. addOns has the steps after each of its versions or, with an empty route, those that are due now.
func Hops(cloud spec.Cloud, from string, route []string, addOns [][]runs.AddOnStep) (hops []runs.Hop) {
	for _, to := range route {
		hop := runs.Hop{From: from, To: to, RaisesMinor: spec.MinorOf(to) > spec.MinorOf(from), Estimate: assumedHop, Undo: runs.Undoing(cloud)}
		if !hop.RaisesMinor && cloud == spec.CloudGKE {
			hop.Undo = "GKE can take a patch back, on your own request"
		}
		hops = append(hops, hop)
		from = to
	}
	if len(hops) == 0 && len(slices.Concat(addOns...)) > 0 {
		hops = []runs.Hop{{From: from, To: from, Undo: "poolroll takes no add-on back"}}
	}
	for i := range min(len(hops), len(addOns)) {
		hops[i].AddOns = addOns[i]
		hops[i].Estimate += assumedAddOn * spec.Duration(len(addOns[i]))
	}
	return hops
}

// Plan returns the entry of a control plane among a plan's pools.
func Plan(ref nodepool.PoolRef, version string, hops []runs.Hop, settings spec.Settings) runs.PoolPlan {
	settings.Strategy = ""
	plan := runs.PoolPlan{
		PoolRef: ref, Settings: settings, From: spec.Release{Version: version}, To: spec.Release{Version: version},
		Hops: hops, Exchanges: len(hops), UpToDate: len(hops) == 0,
	}
	for _, hop := range hops {
		plan.Estimate += hop.Estimate
		plan.To.Version = hop.To
	}
	return plan
}

// FirstLeg returns the hops before the next that needs pools rolled first.
func FirstLeg(hops []runs.Hop) []runs.Hop {
	if i := slices.IndexFunc(hops, func(hop runs.Hop) bool { return len(hop.PoolsFirst) > 0 }); i >= 0 {
		return hops[:i]
	}
	return hops
}

// Trailer is a pool, or some nodes in none, that a control plane's hops leave behind.
type Trailer struct {
	Name    string
	Manager nodepool.Manager
	// Minor is the oldest that it has.
	Minor int
	// Ceiling is the minor of its target. It is 0 if the run does not roll it.
	Ceiling int
	// Unfinished is set if a roll of it has stopped part-way.
	Unfinished bool
}

// lag is how many minors a pool may be behind after a hop.
func (t Trailer) lag(cloud spec.Cloud) int {
	switch {
	case t.Manager == nodepool.Manager(spec.CloudEKS):
		// EKS has refused a hop while a managed node group was behind the control plane.
		return 1
	case cloud == spec.CloudGKE:
		return 2
	}
	return 3
}

// OrderRolls has each pool rolled as late as its lag allows, and so as few times as it can be. It returns the hops with their
// PoolsFirst, and a blocker for what no roll of this run keeps close enough.
func OrderRolls(cloud spec.Cloud, hops []runs.Hop, trailers []Trailer) ([]runs.Hop, []runs.Finding) {
	hops = slices.Clone(hops)
	var findings []runs.Finding
	for _, t := range trailers {
		for i, hop := range hops {
			tooFar := func() bool { return hop.RaisesMinor && t.Minor > 0 && spec.MinorOf(hop.To)-t.Minor > t.lag(cloud) }
			if hop.From == hop.To || !tooFar() && !t.Unfinished {
				continue
			}
			had := t.Minor
			t.Minor = max(t.Minor, min(t.Ceiling, spec.MinorOf(hop.From)))
			if t.Ceiling == 0 || tooFar() {
				findings = append(findings, t.blocker(cloud, hop, had))
				break
			}
			t.Unfinished = false
			hops[i].PoolsFirst = append(slices.Clone(hop.PoolsFirst), t.Name)
		}
	}
	return hops, findings
}

func (t Trailer) blocker(cloud spec.Cloud, hop runs.Hop, minor int) runs.Finding {
	finding := runs.Finding{
		Code: spec.CodeNodeSkew, Severity: runs.Blocker, Object: spec.PoolObject(t.Name), Firm: true,
		Message: fmt.Sprintf("it is at 1.%d, and a control plane at %s takes none older than 1.%d", minor, hop.To, spec.MinorOf(hop.To)-t.lag(cloud)),
		Fix:     "upgrade it first, or have this run cover it",
	}
	switch {
	case t.Unfinished && t.Ceiling == 0:
		finding.Message = "a roll of it is under way or has stopped part-way, and no control plane is upgraded over that"
		finding.Fix = "finish that roll first, or have this run cover the pool"
	case t.Ceiling > 0:
		finding.Fix = "raise its own target"
	case t.Manager == nodepool.OtherManager:
		finding.Object.Kind = "Node"
		finding.Fix = "replace it, and any others like it, first; poolroll nodes lists them"
	}
	return finding
}

// Via returns the control plane's versions at which a pool is rolled on the way.
func Via(hops []runs.Hop, pool string) (versions []string) {
	for _, hop := range hops {
		if slices.Contains(hop.PoolsFirst, pool) {
			versions = append(versions, hop.From)
		}
	}
	return versions
}

// WithVia returns a pool's plan with the cost of those rolls. One that ends at its own target on the way has no more.
func WithVia(plan runs.PoolPlan, via []string) runs.PoolPlan {
	if !plan.Provisional {
		return plan
	}
	rolls := len(via) + 1
	plan.Via = via
	plan.Exchanges *= rolls
	plan.Moves *= rolls
	plan.Estimate *= spec.Duration(rolls)
	return plan
}
