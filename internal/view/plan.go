package view

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Detail is how much a plan says of its findings.
type Detail int

const (
	// Grouped gives warnings by code, with counts and a few names.
	Grouped Detail = iota
	// Complete gives every finding whole.
	Complete
	// Brief counts the warnings, for a command that goes on to roll.
	Brief
)

// Plan writes any downgrades, then what an upgrade will do, then its warnings, then its blockers.
func Plan(out io.Writer, plan runs.Plan, detail Detail) {
	page := findingsPage{out: out}
	for _, downgrade := range lists.Filter(plan.Findings, isDowngrade) {
		page.whole(downgrade)
		line(out, "")
	}
	poolTable(out, plan)
	if detail == Complete {
		LeftOut(out, plan.LeftOut)
	} else {
		LeftOut(out, runs.FewLeftOut(plan.LeftOut))
	}
	hopTable(out, plan)
	hooks(out, plan.Hooks)
	costTable(out, plan)
	others := slices.DeleteFunc(slices.Clone(plan.Findings), isDowngrade)
	waived, warnings, blockers := labelled(others, "waived"), labelled(others, string(runs.Warning)), labelled(others, string(runs.Blocker))
	switch detail {
	case Complete:
		page.each(slices.Concat(waived, warnings, blockers))
	case Grouped:
		page.waived(waived)
		page.warnings(warnings)
		page.blockers(blockers)
	case Brief:
		page.waived(waived)
		page.counts(warnings)
		page.blockers(blockers)
	}
	idleWaivers(out, plan)
	wideWaivers(out, plan.Findings)

	line(out, "\n%s", conclusion(plan))
	if page.abridged {
		line(out, "For every finding in full, run poolroll plan with --all.")
	}
}

func isDowngrade(f runs.Finding) bool { return f.Code == spec.CodeDowngrade }

func labelled(findings []runs.Finding, label string) []runs.Finding {
	return lists.Filter(findings, func(f runs.Finding) bool { return labelOf(f) == label })
}

func conclusion(plan runs.Plan) string {
	due := lists.Filter(plan.Pools, func(pool runs.PoolPlan) bool { return pool.To != spec.Release{} && !pool.UpToDate })
	planes := lists.Count(due, func(pool runs.PoolPlan) bool { return pool.ControlPlane })
	toRoll := len(due)
	warnings, blockers := len(labelled(plan.Findings, string(runs.Warning))), len(labelled(plan.Findings, string(runs.Blocker)))
	summary := "Nothing to do"
	switch {
	case toRoll > 0 && plan.Rollback:
		summary = fmt.Sprintf("%s to roll back in about %s", text.Plural(toRoll, "pool"), planned(plan.Estimate))
	case planes > 0:
		summary = fmt.Sprintf("%s to upgrade and %s to roll in about %s",
			text.Plural(planes, "control plane"), text.Plural(toRoll-planes, "pool"), planned(plan.Estimate))
	case toRoll > 0:
		summary = fmt.Sprintf("%s to roll in about %s", text.Plural(toRoll, "pool"), planned(plan.Estimate))
	case blockers > 0:
		summary = "No pool can be rolled"
	}
	if toRoll+blockers == 0 && len(plan.LeftOut) > 0 {
		summary += " in the pools that this covers"
	}
	return fmt.Sprintf("%s; %s, %s.", summary, text.Plural(blockers, "blocker"), text.Plural(warnings, "warning"))
}

func poolTable(out io.Writer, plan runs.Plan) {
	if len(plan.Pools) > 0 {
		table(out, planRows(plan))
	}
}

// planRows begins with the headings.
func planRows(plan runs.Plan) [][]string {
	rows := [][]string{{"STAGE", "POOL", "FROM", "TO", "NODES", "STRATEGY", "EXTRA", "MOVES/POD", "TIME"}}
	for _, pool := range plan.Pools {
		row := []string{pool.Stage, pool.String(), pool.From.String(), "up to date", strconv.Itoa(pool.Size), "-", "-", "-", "-"}
		switch {
		case pool.To == spec.Release{}:
			row[3] = "refused"
		case pool.ControlPlane && pool.UpToDate:
			row[4] = "-"
		case pool.ControlPlane:
			row[3], row[4], row[8] = pool.To.String(), "-", planned(pool.Estimate)
		case !pool.UpToDate:
			extra, moves := strconv.Itoa(pool.Surge), strconv.Itoa(pool.Moves)
			if pool.Settings.Strategy == spec.Native {
				extra, moves = "the cloud's", "the cloud's"
			}
			row = append(row[:3], pool.To.String()+prefixed(", by way of ", strings.Join(pool.Via, ", ")), fmt.Sprintf("%d of %d", pool.Outdated, pool.Size),
				string(pool.Settings.Strategy), extra, moves, planned(pool.Estimate))
		}
		rows = append(rows, row)
	}
	if len(plan.Pools) > 0 && plan.Pools[0].Stage == "" {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	return rows
}

func labelOf(f runs.Finding) string {
	if f.Waived {
		return "waived"
	}
	return string(f.Severity)
}
