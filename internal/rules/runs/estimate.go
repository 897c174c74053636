package runs

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// What an estimate assumes of a real cloud.
const (
	AssumedBoot   = 3 * time.Minute
	assumedDrain  = 2 * time.Minute
	AssumedDelete = time.Minute
	// assumedSetUp is the time to make, update and delete a spare, or for the steps that direct has in their place.
	assumedSetUp = 5 * time.Minute
)

// estimate is roughly how long the pool's roll takes, in rounds of a full window.
func (p PoolPlan) estimate() spec.Duration {
	window := max(1, p.Surge+p.Settings.MaxUnavailable.Of(p.Size))
	rounds := (p.Exchanges + window - 1) / window
	round := AssumedBoot + max(assumedDrain+p.Settings.Soak.Std(), p.Settings.LoadBalancerDelay.Std()) + AssumedDelete
	total := time.Duration(rounds) * round
	if p.Moves > 1 || p.Settings.Strategy == spec.Replace {
		total += assumedSetUp
	}
	return spec.Duration(total)
}

// stageLength is how long clusters with so much to do take under the default limits.
func stageLength(byCluster map[string]spec.Duration) spec.Duration {
	var longest, sum spec.Duration
	for _, length := range byCluster {
		longest = max(longest, length)
		sum += length
	}
	return max(longest, sum/permits.DefaultPools)
}

// TimeLeft is roughly how long the pools still need, without waits, windows and approvals.
// It goes by the pace of those that have begun, and by the plan until any has exchanged a machine.
func (s Status) TimeLeft(now time.Time) (left time.Duration) {
	share := func(pool PoolStatus) float64 { return min(1, float64(pool.Done)/float64(max(1, pool.Total))) }
	spent := func(pool PoolStatus) float64 { return float64(cmp.Or(pool.Ended, now).Sub(pool.Started)) }
	var actual, planned float64
	for _, pool := range s.Pools {
		if pool.Done > 0 {
			actual += spent(pool)
			planned += share(pool) * float64(pool.Estimate)
		}
	}
	stages := map[string]map[string]spec.Duration{}
	for _, pool := range s.Pools {
		if pool.Phase.Ended() {
			continue
		}
		whole := float64(pool.Estimate)
		if pool.Done > 0 {
			whole = spent(pool) / share(pool)
		} else if planned > 0 {
			whole *= actual / planned
		}
		if stages[pool.Stage] == nil {
			stages[pool.Stage] = map[string]spec.Duration{}
		}
		stages[pool.Stage][pool.Cluster] += spec.Duration(whole * (1 - share(pool)))
	}
	for _, byCluster := range stages {
		left += stageLength(byCluster).Std()
	}
	return left
}

// Conclude adds what follows from the plan as a whole: its length under the
// default limits, without approvals and windows, and the stages that are empty. It puts downgrades first.
func (p *Plan) Conclude(file spec.Upgrade, narrowed bool) {
	slices.SortStableFunc(p.Findings, func(a, b Finding) int {
		return lists.FalseFirst(a.Code != spec.CodeDowngrade, b.Code != spec.CodeDowngrade)
	})
	staging := spec.StagingOf(file)
	selectsSome := map[int]bool{}
	for _, cluster := range file.Clusters {
		selectsSome[staging.Of(cluster)] = true
	}
	var wait spec.Duration
	for i, stage := range file.AllStages() {
		byCluster := map[string]spec.Duration{}
		for _, pool := range p.Pools {
			if pool.Stage == stage.Name {
				byCluster[pool.Cluster] += pool.Estimate
			}
		}
		p.listHooks(file, stage, byCluster)
		if length := stageLength(byCluster); length > 0 {
			p.Estimate += wait + length
			wait = stage.Wait
		}

		if !selectsSome[i] && !narrowed && stage.Selector != "" {
			p.Findings = append(p.Findings, Finding{
				Code: spec.CodeEmptyStage, Severity: Warning, Object: spec.Object{Kind: "Stage", Name: stage.Name},
				Message: "its selector " + stage.Selector + " picks no cluster, so the next stage starts at once",
				Fix:     "check the selector and the clusters' labels",
			})
		}
	}
}

// listHooks adds those of a stage, and of its clusters that have something to do.
func (p *Plan) listHooks(file spec.Upgrade, stage spec.Stage, work map[string]spec.Duration) {
	if p.Rollback || stageLength(work) == 0 {
		return
	}
	add := func(hooks []spec.Hook, when, cluster string) {
		for _, hook := range hooks {
			p.Hooks = append(p.Hooks, HookStatus{Name: hook.Name, When: when, Cluster: cmp.Or(hook.Cluster, cluster), Phase: PhasePending})
		}
	}
	add(spec.HooksOf(stage).Before, "before stage "+stage.Name, file.Clusters[0].Name)
	for _, cluster := range file.Clusters {
		if hooks := spec.HooksFor(file, cluster); work[cluster.Name] > 0 {
			add(hooks.Before, "before cluster "+cluster.Name, cluster.Name)
			add(hooks.After, "after cluster "+cluster.Name, cluster.Name)
		}
	}
	add(spec.HooksOf(stage).After, "after stage "+stage.Name, file.Clusters[0].Name)
}
