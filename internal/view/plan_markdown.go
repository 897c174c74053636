package view

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// commentLimit leaves some of the 65,536 characters that GitHub allows a comment.
const commentLimit = 60_000

// PlanMarkdown writes a plan for a pull request. What matters least comes last, and is left out if it is too long.
func PlanMarkdown(out io.Writer, plan runs.Plan) {
	var whole strings.Builder
	line(&whole, "# The plan of %s\n\n**%s**", escaped(runs.Title(plan.Name, plan.Rollback)), conclusion(plan))
	others := slices.DeleteFunc(slices.Clone(plan.Findings), isDowngrade)
	markdownFindings(&whole, "Downgrades", lists.Filter(plan.Findings, isDowngrade))
	markdownFindings(&whole, "Blockers", labelled(others, string(runs.Blocker)))
	rows := planRows(plan)
	markdownTable(&whole, "Pools", rows[0], rows[1:])
	hops := hopRows(plan)
	markdownTable(&whole, "Hops of control planes", hops[0], hops[1:])
	markdownList(&whole, "Hooks", hookLines(plan.Hooks))
	markdownList(&whole, "Left out", leftOutLines(plan.LeftOut))
	markdownFindings(&whole, "Warnings", labelled(others, string(runs.Warning)))
	markdownFindings(&whole, "Waived", labelled(others, "waived"))

	page := whole.String()
	if len(page) > commentLimit {
		page = page[:strings.LastIndex(page[:commentLimit], "\n")] + "\n\nThe rest is too long for a comment. `poolroll plan --all` has it.\n"
	}
	fmt.Fprint(out, page)
}

func markdownFindings(out io.Writer, title string, findings []runs.Finding) {
	var rows [][]string
	for _, f := range slices.Concat(byCode(findings)...) {
		rows = append(rows, []string{labelOf(f), string(f.Code), placeOf(f), f.Object.String(), f.Message, f.Fix})
	}
	markdownTable(out, title, []string{"Severity", "Code", "Where", "Object", "Why", "Fix"}, rows)
}
