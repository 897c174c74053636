package view

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

// ReportMarkdown writes a report for a ticket.
func ReportMarkdown(out io.Writer, report runs.Report) {
	line(out, "# %s: %s\n", escaped(runs.Title(report.Name, report.Rollback)), report.Phase)
	line(out, "From %s to %s, %s.%s\n", stamp(report.Started), stamp(report.At), elapsed(report.Started, report.At), escaped(prefixed(" ", report.Message)))
	for _, fact := range factsOf(report) {
		line(out, "- **%s:** %s", fact[0], escaped(fact[1]))
	}

	var pools, costs, nodes [][]string
	var orders []string
	notes := slices.Clone(report.Notes)
	for _, pool := range report.Pools {
		pools = append(pools, resultRow(pool))
		for _, note := range append([]string{pool.Message}, pool.Notes...) {
			if note != "" {
				notes = append(notes, pool.String()+": "+note)
			}
		}
	}
	for _, cost := range slices.Concat(report.Budgets, report.Waits) {
		costs = append(costs, []string{cost.Object, measured(cost.Time.Std())})
	}
	for _, order := range report.Orders {
		orders = append(orders, orderLine(order, stamp(order.At)))
	}
	for _, node := range report.Nodes {
		var steps []string
		for _, span := range node.Spans {
			steps = append(steps, string(span.Step)+" "+measured(cmp.Or(span.To, report.At).Sub(span.From)))
		}
		nodes = append(nodes, []string{node.Cluster + "/" + node.Pool, node.Node, elapsed(report.Started, node.Spans[0].From), strings.Join(steps, ", ")})
	}
	markdownTable(out, "Pools", []string{"Pool", "Result", "Before", "Target", "Nodes", "Time"}, pools)
	markdownList(out, "Notes", notes)
	markdownList(out, "Forced, skipped or waived", report.Exceptions)
	markdownList(out, "Approvals and other orders", orders)
	for _, section := range recordOf(report) {
		markdownTable(out, section.Title, section.Headings, section.Rows)
	}
	markdownTable(out, "What cost the most time", []string{"Kept drains from ending", "For"}, costs)
	if len(report.Terraform) > 0 {
		line(out, "\n## Terraform\n\n%s", terraformLead)
	}
	for _, change := range report.Terraform {
		line(out, "\n**%s**%s", escaped(change.Pool), prefixed(". ", escaped(change.Note)))
		for _, way := range waysOf(change) {
			line(out, "\nIn %s:\n", escaped(way.Place))
			line(out, "    %s%s", strings.Join(way.Set, "\n    "), prefixed("\n    # or leave it to poolroll:\n    ", way.Ignore))
			if way.Note != "" {
				line(out, "\n%s", escaped(way.Note))
			}
		}
	}
	markdownTable(out, "Timeline", []string{"Pool", "Node", "Began after", "Steps"}, nodes)
}
