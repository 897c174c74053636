package runs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Report is the account of one run of an upgrade.
type Report struct {
	Status
	// At is when the run ended, or else when the report was made.
	At    time.Time    `json:"at"`
	Nodes []NodeRecord `json:"nodes"`
	// Budgets and Waits are what cost the most time: budgets, and then pods and volumes.
	Budgets []drains.WaitTime `json:"budgets"`
	Waits   []drains.WaitTime `json:"waits"`
	// Exceptions are what was forced, skipped, waived or ignored.
	Exceptions []string          `json:"exceptions"`
	Terraform  []TerraformChange `json:"terraform"`
	Kind       Kind              `json:"kind"`
	File       ReportedFile      `json:"file"`
	// Names says what the names of those who started and steered the run are worth.
	Names    string    `json:"names"`
	OldNodes []OldNode `json:"oldNodes"`
	// EarlierRuns are those toward the same target, the oldest first.
	EarlierRuns []Summary `json:"earlierRuns"`
}

// ReportedFile is what a run was asked to do. Without a path, the digest is that of the content as compact JSON.
type ReportedFile struct {
	Source
	// Content has the command's flags laid over it.
	Content spec.Upgrade `json:"content"`
}

const namesAreOwnWord = "Names are the callers' own word. poolroll has checked none of them against a sign-in."

const reportedCosts = 10

// NewReport gathers what a run was given and what its workflows recorded.
func NewReport(status Status, file spec.Upgrade, options Options, nodes []NodeRecord, now time.Time) Report {
	r := Report{
		Status: status, At: cmp.Or(status.Ended, now), Nodes: append([]NodeRecord{}, nodes...),
		Exceptions: exceptions(status, file, options), Terraform: append([]TerraformChange{}, status.TerraformChanges()...),
		Kind: KindOf(status), File: ReportedFile{options.Source, file}, Names: namesAreOwnWord, OldNodes: []OldNode{}, EarlierRuns: []Summary{},
	}
	r.CheckFailures = slices.Clone(status.CheckFailures)
	began := map[[2]string]time.Time{}
	for _, pool := range status.Pools {
		r.CheckFailures = append(r.CheckFailures, pool.CheckFailures...)
		began[[2]string{pool.Cluster, pool.Name}] = pool.Started
	}
	slices.SortStableFunc(r.CheckFailures, func(a, b CheckFailure) int { return a.From.Compare(b.From) })
	slices.SortFunc(r.Nodes, func(a, b NodeRecord) int {
		return cmp.Or(began[[2]string{a.Cluster, a.Pool}].Compare(began[[2]string{b.Cluster, b.Pool}]),
			cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Pool, b.Pool), a.Spans[0].From.Compare(b.Spans[0].From), cmp.Compare(a.Node, b.Node))
	})
	budgets := map[string]spec.Duration{}
	waits := map[string]spec.Duration{}
	for _, node := range nodes {
		for _, cost := range node.Costs {
			totals := waits
			if strings.HasPrefix(cost.Object, clusterstate.BudgetPrefix) {
				totals = budgets
			}
			totals[cost.Object+" in "+node.Cluster] += cost.Time
		}
	}
	r.Budgets = longestOf(budgets)
	r.Waits = longestOf(waits)
	return r
}

func longestOf(totals map[string]spec.Duration) []drains.WaitTime {
	var costs []drains.WaitTime
	for object, total := range totals {
		costs = append(costs, drains.WaitTime{Object: object, Time: total})
	}
	return append([]drains.WaitTime{}, drains.LongestWaits(costs, reportedCosts)...)
}

func exceptions(status Status, file spec.Upgrade, options Options) []string {
	all := []string{}
	add := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	if options.IgnoreBlockers {
		add("Blockers were ignored.")
	}
	if options.IgnoreWindows {
		add("Maintenance windows were ignored.")
	}
	waive := func(where string, waivers []spec.Waiver) {
		for _, w := range waivers {
			add("Waived%s: %s for %s (%s).", where, w.Code, spec.WaiverScope(w), cmp.Or(w.Reason, "no reason given"))
		}
	}
	waive("", file.Waive)
	for _, cluster := range options.Scope(file).Clusters {
		waive(" in "+cluster.Name, cluster.Waive)
		for _, pool := range cluster.Pools {
			waive(" in "+cluster.Name+"/"+pool.Name, pool.Waive)
		}
	}
	return append(all, poolExceptions(status)...)
}

func poolExceptions(status Status) (all []string) {
	add := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	for _, pool := range status.Pools {
		if !status.Rollback && !pool.Started.IsZero() && spec.Lowers(pool.From, pool.To) {
			add("Downgraded: %s, from %s to %s.", pool.PoolRef, pool.From, pool.To)
		}
		if pool.Phase == PhaseSkipped {
			add("Skipped: %s. %s", pool.PoolRef, cmp.Or(pool.Message, "The run stopped before its turn."))
		}
		for _, pod := range pool.Forced {
			add("Forced out of %s: %s.", pool.PoolRef, pod)
		}
		for _, node := range pool.Quarantined {
			add("Quarantined in %s: node %s.", pool.PoolRef, node)
		}
		for _, node := range pool.SkippedNodes {
			add("Skipped in %s, on an order: node %s.", pool.PoolRef, node)
		}
	}
	return all
}
