package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/doctor"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/text"
)

// The labels of the results that did not hold, in the order in which they are written.
const (
	labelUntested = "UNTESTED"
	labelOptional = "OPTIONAL"
	labelFailed   = "FAILED"
)

// Examination writes a line for each cluster, and then all that did not hold.
func Examination(out io.Writer, report doctor.Report) {
	rows := [][]string{{"CLUSTER", "POOLS", "CLOUD", "KUBERNETES", "SIGNED IN AS"}}
	for _, c := range report.Clusters {
		rows = append(rows, []string{c.Name, fmt.Sprint(len(c.Pools)), heldIn(c.Results, doctor.Cloud), heldIn(c.Results, doctor.Kubernetes), who(c)})
	}
	table(out, rows)
	if len(report.Checks) > 0 {
		line(out, "Health checks: %s", heldIn(report.Checks, doctor.Health))
	}
	for _, c := range report.Clusters {
		if len(c.Scratch) > 0 {
			line(out, "\nLEFTOVER %s: %s", c.Name, strings.Join(c.Scratch, ", "))
			line(out, "  poolroll doctor --prove made this, and has not deleted it.\n  Fix: unless that is still running, run poolroll cleanup with this file")
		}
	}
	for _, label := range []string{labelUntested, labelOptional, labelFailed} {
		for _, c := range report.Clusters {
			results(out, label, c.Name, c.Results)
		}
		results(out, label, "", report.Checks)
	}

	counts := map[string]int{}
	for _, result := range report.All() {
		counts[labelOfResult(result)]++
	}
	verdict := "A roll would be refused nothing"
	switch {
	case counts[labelFailed] > 0:
		verdict = "A roll would be stopped"
	case counts[labelUntested] > 0:
		verdict += " that was tested"
	}
	summary := fmt.Sprintf("%d held, %d failed, %d untested", counts[""], counts[labelFailed], counts[labelUntested])
	if counts[labelOptional] > 0 {
		summary += fmt.Sprintf(", %d missing that it can do without", counts[labelOptional])
	}
	line(out, "\n%s: %s.", verdict, summary)
}

func who(c doctor.ClusterReport) string {
	if strings.Contains(c.Identity, c.User) {
		return cmp.Or(c.Identity, "-")
	}
	return fmt.Sprintf("%s (to Kubernetes, %s)", cmp.Or(c.Identity, "-"), c.User)
}

func heldIn(all doctor.Results, area doctor.Area) string {
	counts := map[probe.Outcome]int{}
	for _, result := range all {
		if result.Area == area {
			counts[result.Outcome]++
		}
	}
	var parts []string
	for _, outcome := range []probe.Outcome{probe.Held, probe.Failed, probe.Untested} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}

func labelOfResult(r doctor.Result) string {
	switch {
	case r.Outcome == probe.Held:
		return ""
	case r.Outcome != probe.Failed:
		return labelUntested
	case r.Stops():
		return labelFailed
	}
	return labelOptional
}

// results writes those with a label. The ones that differ only in name share a paragraph.
func results(out io.Writer, label, cluster string, all doctor.Results) {
	var bodies []string
	names, pools := map[string][]string{}, map[string][]string{}
	for _, r := range all {
		if labelOfResult(r) != label {
			continue
		}
		body := prefixed("\n  ", r.Reason)
		if r.Outcome == probe.Failed {
			body += prefixed("\n  Without it: ", r.Without) + prefixed("\n  Fix: ", strings.Join(r.Fixes, "\n  Fix: "))
		}
		if names[body] == nil {
			bodies = append(bodies, body)
		}
		names[body] = append(names[body], r.Name)
		pools[body] = append(pools[body], r.Pools...)
	}
	for _, body := range bodies {
		where := cluster
		if concerned := slices.Compact(slices.Sorted(slices.Values(pools[body]))); len(concerned) > 0 {
			where += " (" + text.JoinNames(concerned) + ")"
		}
		line(out, "\n%s%s: %s%s", label, prefixed(" ", where), inLines(names[body]), body)
	}
}

// inLines lists names, and breaks a long list into lines.
func inLines(names []string) string {
	const width = 100
	text, used := "", 0
	for i, name := range names {
		switch {
		case i == 0:
		case used+len(name) > width:
			text, used = text+",\n    ", 0
		default:
			text += ", "
		}
		text, used = text+name, used+len(name)+2
	}
	return text
}
