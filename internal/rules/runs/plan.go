package runs

import (
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Plan is what an upgrade would do, and what stands in its way.
type Plan struct {
	Name string `json:"name"`
	// Rollback is set if the plan goes back to what an upgrade found.
	Rollback bool `json:"rollback,omitempty"`
	// Pools are in the order in which they ask for their permits.
	Pools    []PoolPlan `json:"pools"`
	Findings []Finding  `json:"findings"`
	// Hooks are those that it would run.
	Hooks []HookStatus `json:"hooks,omitempty"`
	// Leg is set on the plan of only the next part of a cluster's way.
	Leg Leg `json:"leg,omitempty"`
	// LeftOut is what the clusters have besides Pools.
	LeftOut []LeftOut `json:"leftOut,omitempty"`
	// Estimate is roughly how long it takes.
	Estimate spec.Duration `json:"estimate"`
}

// PoolPlan is what an upgrade will do to one pool.
type PoolPlan struct {
	nodepool.PoolRef
	Stage    string        `json:"stage,omitempty"`
	Settings spec.Settings `json:"settings"`
	Policy   spec.Policy   `json:"policy,omitzero"`
	From     spec.Release  `json:"from"`
	// To is empty if the target was refused.
	To   spec.Release `json:"to"`
	Size int          `json:"size"`
	// Outdated counts the nodes that are not at the target, and Exchanges the
	// machines that the roll gives up to get them there.
	Outdated  int `json:"outdated"`
	Exchanges int `json:"exchanges"`
	// Named are the pool's nodes among those that the run names, and Replaced those that an unfinished run of it was given.
	Named    []string `json:"named,omitempty"`
	Replaced []string `json:"replaced,omitempty"`
	// Surge is how many extra machines the roll takes.
	Surge int `json:"surge"`
	// Moves is how many times a pod is moved. It is 0 where the cloud decides.
	Moves int `json:"movesPerPod"`
	// Found is how an earlier run has left the pool, if it stopped part-way.
	Found nodepool.FenceState `json:"found,omitempty"`
	// UpToDate is set if there is nothing to do.
	UpToDate bool `json:"upToDate"`
	// LeaseLeft is set if a pool that is up to date still has a run's Lease or ledger.
	LeaseLeft bool `json:"leaseLeft,omitempty"`
	// Estimate is roughly how long the roll takes.
	Estimate spec.Duration `json:"estimate"`
	// Hops are a control plane's, and AddOns the file's choices for them. Exchanges counts them.
	Hops   []Hop        `json:"hops,omitempty"`
	AddOns []spec.AddOn `json:"addOns,omitempty"`
	// HoldsPools is set if a hop keeps the cloud from upgrading the pools by itself.
	HoldsPools bool `json:"holdsPools,omitempty"`
	// Provisional is set if the target is not on offer yet. It is resolved again once the control plane has arrived.
	Provisional bool `json:"provisional,omitempty"`
	// Via are the versions that the pool is rolled to on the way. Exchanges, Moves and Estimate count those rolls too.
	Via []string `json:"via,omitempty"`
	// Strategies are those that can roll the pool, where they were compared.
	Strategies []Cost `json:"strategies,omitempty"`
}

// Cost is what a pool's roll takes under one strategy. Its fields are as in PoolPlan.
type Cost struct {
	Strategy spec.Strategy `json:"strategy"`
	Estimate spec.Duration `json:"estimate"`
	Moves    int           `json:"movesPerPod"`
	Surge    int           `json:"surge"`
}

// CostOf returns the cost of a plan's own strategy.
func CostOf(plan PoolPlan) Cost {
	return Cost{plan.Settings.Strategy, plan.Estimate, plan.Moves, plan.Surge}
}

// NewPoolPlan plans a pool's roll to a release.
func NewPoolPlan(ref nodepool.PoolRef, pool nodepool.Pool, members []nodepool.Member, settings spec.Settings, to spec.Release) PoolPlan {
	goal := nodepool.Goal{Strategy: settings.Strategy, Target: to}
	plan := PoolPlan{
		PoolRef:   ref,
		Settings:  settings,
		From:      startingPoint(pool, members, to),
		To:        to,
		Size:      pool.Size(),
		Found:     pool.Original.Fence.State,
		Outdated:  goal.Outdated(pool, members),
		Exchanges: goal.Remaining(pool, members),
		UpToDate:  goal.UpToDate(pool, members),
	}
	if !plan.UpToDate {
		plan.Surge = spec.SurgeOf(settings, plan.Size)
		if settings.Strategy != spec.Native {
			plan.Moves = goal.Rollouts(pool)
		}
		plan.Estimate = plan.estimate()
		if nodepool.WayAhead(goal, pool) != "" {
			plan.Estimate += spec.Duration(assumedSetUp)
		}
	}
	return plan
}

// LeftOutBy says which of a plan's pools and clusters are not known to be at their target, or among those on their way there.
func (p Plan) LeftOutBy(underWay []PoolStatus) (left []string) {
	targets := map[string]spec.Release{}
	for _, pool := range underWay {
		if !pool.FallsShort() {
			targets[pool.ID()] = pool.To
		}
	}
	for _, pool := range p.Pools {
		if to, covered := targets[pool.ID()]; !pool.UpToDate && (!covered || !pool.To.Admits(to) || renewsMore(pool.To.Renewal, to.Renewal)) {
			left = append(left, pool.String()+" is not at its target")
		}
	}
	for _, cluster := range p.Unreached() {
		left = append(left, "cluster "+cluster+" cannot be read")
	}
	return left
}

func renewsMore(asked, underWay spec.Renewal) bool {
	return asked.Drifted && !underWay.Drifted || asked.Reason != "" && asked.Reason != underWay.Reason && underWay.Reason != spec.RenewAll
}

// startingPoint is the original group's release, unless that is the target
// already, and the pool's ledger or some of its nodes show another.
func startingPoint(pool nodepool.Pool, members []nodepool.Member, to spec.Release) spec.Release {
	from := pool.Original.Release
	if to.Admits(from) && pool.Earlier != (spec.Release{}) && !to.Admits(pool.Earlier) {
		return pool.Earlier
	}
	i := slices.IndexFunc(members, func(m nodepool.Member) bool { return m.Node != nil && nodepool.IsOutdated(m, to) })
	if i < 0 && from.Unseen {
		i = slices.IndexFunc(members, func(m nodepool.Member) bool { return m.Node != nil })
	}
	if i < 0 || !to.Admits(from) {
		return from
	}
	// A kubelet's version is more exact than EKS states a group's.
	runs := members[i].Runs
	if parts := strings.SplitN(runs.Version, ".", 3); (from.Unseen || strings.Count(from.Version, ".") == 1) && len(parts) == 3 {
		runs.Version = parts[0] + "." + parts[1]
	}
	return runs
}

// RefusedRun is the status of a run that its plan's blockers have kept from starting at all.
func RefusedRun(plan Plan, blockers []Finding) Status {
	status := Status{
		Name: plan.Name, Rollback: plan.Rollback, Phase: PhaseFailed, Blocked: true, Pools: []PoolStatus{}, LeftOut: FewLeftOut(plan.LeftOut),
		Message: "nothing was changed, because of blockers: " + DescribeAcrossFleet(blockers),
	}
	for _, pool := range plan.Pools {
		left := pool.Status(plan.Name)
		if !pool.UpToDate {
			left.Phase = PhaseSkipped
		}
		left.Blocked = len(BlockersOf(pool.PoolRef, blockers)) > 0
		status.Pools = append(status.Pools, left)
	}
	return status
}
