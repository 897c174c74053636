package view

import (
	"cmp"
	"io"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

// hopRows begins with the headings.
func hopRows(plan runs.Plan) [][]string {
	rows := [][]string{{"CLUSTER", "HOP", "POOLS ROLLED FIRST", "ADD-ONS AFTER IT", "TIME", "GOING BACK"}}
	for _, pool := range plan.Pools {
		for _, hop := range pool.Hops {
			var addOns []string
			for _, step := range hop.AddOns {
				addOns = append(addOns, step.Name+" "+step.To)
			}
			versions := hop.From + " → " + hop.To
			if hop.From == hop.To {
				versions = "stays at " + hop.To
			}
			rows = append(rows, []string{
				pool.Cluster, versions, cmp.Or(strings.Join(hop.PoolsFirst, ", "), "-"), cmp.Or(strings.Join(addOns, ", "), "-"), planned(hop.Estimate), hop.Undo,
			})
		}
	}
	return rows
}

func hopTable(out io.Writer, plan runs.Plan) {
	if rows := hopRows(plan); len(rows) > 1 {
		line(out, "")
		table(out, rows)
	}
}

func hookLines(hooks []runs.HookStatus) (lines []string) {
	for _, hook := range hooks {
		words := hook.String() + ", in " + hook.Cluster
		if hook.Phase != runs.PhasePending {
			words += ": " + string(hook.Phase) + prefixed(", as Job ", hook.Job)
		}
		if hook.Phase == runs.PhaseCancelled {
			words += "; " + hook.Message
		}
		lines = append(lines, flat(words))
	}
	return lines
}

func hooks(out io.Writer, all []runs.HookStatus) {
	for _, words := range hookLines(all) {
		line(out, "%s", words)
	}
}
