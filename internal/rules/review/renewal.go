package review

import (
	"fmt"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Drifted warns of the machines that no longer match their group, and that a plan keeps.
func Drifted(plan runs.PoolPlan, pool nodepool.Pool, members []nodepool.Member) []runs.Finding {
	goal := nodepool.Goal{Strategy: plan.Settings.Strategy, Target: plan.To}
	kept := lists.Filter(members, func(m nodepool.Member) bool { return m.Drift != "" && !m.Leaving && !nodepool.GivesUp(goal, pool, m) })
	if len(kept) == 0 || plan.To.Renewal.Reason == spec.RenewNamed {
		return nil
	}
	return []runs.Finding{{
		Code: spec.CodeNodeDrifted, Severity: runs.Warning, Object: spec.PoolObject(plan.Name),
		Message: fmt.Sprintf("the run keeps %s that the pool would not launch today (%s): %s", text.Plural(len(kept), "node"), kept[0].Drift, namesOf(kept)),
		Fix:     "set replaceDrifted: true to replace such nodes",
	}}
}

// reviewRenewal says why nodes go that run the target.
func (r *reviewer) reviewRenewal() {
	renewal := r.Plan.To.Renewal
	renewed := lists.Filter(r.members, func(m nodepool.Member) bool {
		return !m.Leaving && nodepool.IsRenewed(m, renewal) && (renewal.Reason == spec.RenewNamed || !nodepool.RunsAnother(m, r.Plan.To))
	})
	if len(renewed) == 0 || !r.Plan.To.Admits(r.Pool.Original.Release) {
		return
	}
	var causes []string
	byTime := slices.ContainsFunc(renewed, func(m nodepool.Member) bool {
		return nodepool.IsRenewed(m, spec.Renewal{Reason: renewal.Reason, MadeBy: renewal.MadeBy, Nodes: renewal.Nodes})
	})
	if byTime {
		causes = append(causes, map[spec.RenewalReason]string{
			spec.RenewNamed: "--node, which keeps the pool's release whatever the file's target",
			spec.RenewAll:   "--all-nodes",
			spec.RenewAged:  "maxNodeAge: " + r.Plan.Settings.MaxNodeAge.String(),
		}[renewal.Reason])
	}
	if i := slices.IndexFunc(renewed, func(m nodepool.Member) bool { return m.Drift != "" }); i >= 0 && renewal.Drifted {
		causes = append(causes, "drift ("+renewed[i].Drift+")")
	}
	if r.Pool.Original.Succession != nil && !renewal.Drifted && slices.ContainsFunc(renewed, func(m nodepool.Member) bool { return m.Drift != "" }) {
		r.add(runs.Warning, spec.CodeNodesRenewed, spec.PoolObject(r.Plan.Name),
			fmt.Sprintf("the run replaces %s, and the NodePool has drifted, so the new ones get whatever version and image its NodeClass gives now: %s",
				text.Plural(len(renewed), "node"), namesOf(renewed)),
			"put the NodeClass back first if you do not want that, since poolroll rollback does not undo this run")
		return
	}
	r.add(runs.Warning, spec.CodeNodesRenewed, spec.PoolObject(r.Plan.Name),
		fmt.Sprintf("the run replaces %s because of %s: %s", text.Plural(len(renewed), "node"), text.JoinNames(causes), namesOf(renewed)), "none needed")
}

// reviewSuccession looks at what a NodePool's limits and expiry mean for its roll.
func (r *reviewer) reviewSuccession() {
	succession := r.Pool.Original.Succession
	if succession == nil {
		return
	}
	pool := spec.PoolObject(r.Plan.Name)
	old := lists.Filter(r.members, func(m nodepool.Member) bool { return nodepool.GivesUp(r.goal(), r.Pool, m) })
	end := r.Now.Add(r.Plan.Estimate.Std())
	if expiring := lists.Filter(old, func(m nodepool.Member) bool { return !m.Expires.IsZero() && m.Expires.Before(end) }); len(expiring) > 0 {
		first := slices.MinFunc(expiring, func(a, b nodepool.Member) int { return a.Expires.Compare(b.Expires) })
		r.add(runs.Warning, spec.CodeNodeExpires, pool,
			fmt.Sprintf("%s may expire during the roll, from %s on; Karpenter then drains each itself, with no successor up first: %s",
				text.Plural(len(expiring), "node"), first.Expires.UTC().Format(time.RFC3339), namesOf(expiring)),
			"none can stop an expiry; replace those nodes first with --node")
	}

	// A successor that an earlier run has left has its room already.
	succeeded := map[string]bool{}
	for _, m := range r.members {
		succeeded[m.Succeeds] = !m.Leaving
	}
	room, fit, why := succession.Room.DeepCopy(), 0, ""
	for _, m := range old {
		if succeeded[m.ID] {
			fit++
		} else if lacking := nodepool.TakeRoom(room, succession.Capacities[m.ID]); lacking != "" {
			why = "its limit on " + string(lacking)
		} else {
			fit++
		}
	}
	switch {
	case fit >= min(r.Plan.Surge, len(old)):
	case fit == 0 && r.Plan.Settings.MaxUnavailable.Value == 0:
		r.add(runs.Blocker, spec.CodeNodePoolLimits, pool, why+" leaves no room for a successor",
			"raise the limit, or set maxUnavailable so that a node may go before its successor comes")
	default:
		r.add(runs.Warning, spec.CodeNodePoolLimits, pool,
			fmt.Sprintf("%s leaves room for %s at a time, and not for %d", why, text.Plural(fit, "successor"), r.Plan.Surge),
			"raise the limit for a faster roll")
	}
}

func namesOf(members []nodepool.Member) string {
	var names []string
	for _, m := range members {
		names = append(names, m.Name())
	}
	return text.JoinNames(names)
}

// NamedInUnfinishedRoll is the finding for --node on a pool whose roll has stopped part-way. To finish that would replace other nodes.
func NamedInUnfinishedRoll(pool string) runs.Finding {
	return runs.Finding{
		Code: spec.CodeUnsupportedPool, Severity: runs.Blocker, Object: spec.PoolObject(pool),
		Message: "another roll of it is under way or has stopped part-way, so --node cannot keep to the nodes that it names",
		Fix:     "finish that roll, or run poolroll rollback, first",
	}
}
