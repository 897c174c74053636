package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

const (
	// fewNames is how many objects stand for a group of warnings, and fewFixes how many of its fixes are given.
	fewNames = 3
	fewFixes = 6
	// Of many blockers with one code and one fix, wholeBlockers are written out, and the rest get a line each.
	wholeBlockers = 3
	lineWidth     = 120
)

// findingsPage writes findings, and remembers whether it has left anything out.
type findingsPage struct {
	out      io.Writer
	abridged bool
}

// groupBy keeps the order in which each key first comes.
func groupBy[K comparable](findings []runs.Finding, key func(runs.Finding) K) (groups [][]runs.Finding) {
	places := map[K]int{}
	for _, f := range findings {
		place, known := places[key(f)]
		if !known {
			place = len(groups)
			places[key(f)] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], f)
	}
	return groups
}

func byCode(findings []runs.Finding) [][]runs.Finding {
	groups := groupBy(findings, func(f runs.Finding) spec.Code { return f.Code })
	slices.SortFunc(groups, func(a, b []runs.Finding) int { return cmp.Compare(a[0].Code, b[0].Code) })
	return groups
}

func clusterOf(f runs.Finding) string { return f.Cluster }

func placeOf(f runs.Finding) string { return f.Cluster + prefixed("/", f.Pool) }

func (p *findingsPage) whole(f runs.Finding) {
	line(p.out, "%s%s: %s [%s]", strings.ToUpper(labelOf(f)), prefixed(" ", placeOf(f)), f.Object, f.Code)
	line(p.out, "  %s\n  Fix: %s", f.Message, f.Fix)
}

func (p *findingsPage) each(findings []runs.Finding) {
	for _, f := range findings {
		line(p.out, "")
		p.whole(f)
	}
}

// waived gives a line to each code: its fix is no longer of interest.
func (p *findingsPage) waived(findings []runs.Finding) {
	for i, group := range byCode(findings) {
		if i == 0 {
			line(p.out, "")
		}
		p.abridged = true
		p.heading(group)
	}
}

func (p *findingsPage) heading(group []runs.Finding) {
	where := prefixed(" ", placeOf(group[0]))
	if clusters := groupBy(group, clusterOf); len(clusters) > 1 {
		where = " in " + text.Plural(len(clusters), "cluster")
	} else if len(groupBy(group, placeOf)) > 1 {
		where = prefixed(" ", group[0].Cluster)
	}
	count := ""
	if len(group) > 1 {
		count = fmt.Sprintf(" x%d", len(group))
	}
	line(p.out, "%s%s: %s [%s]%s", strings.ToUpper(labelOf(group[0])), where, someNames(group, fewNames), group[0].Code, count)
}

// someNames counts an object once, in however many of a cluster's pools it was found.
func someNames(findings []runs.Finding, limit int) string {
	clusters := len(groupBy(findings, clusterOf))
	objects := groupBy(findings, func(f runs.Finding) [2]string { return [2]string{f.Cluster, f.Object.String()} })
	var names []string
	for _, same := range objects[:min(limit, len(objects))] {
		name := same[0].Object.String()
		if clusters > 1 && same[0].Cluster != "" && same[0].Object != spec.ClusterObject(same[0].Cluster) {
			name += " (" + same[0].Cluster + ")"
		}
		names = append(names, name)
	}
	if more := len(objects) - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

// warnings gives each code its count, a few names, one example and its fixes.
func (p *findingsPage) warnings(findings []runs.Finding) {
	for i, group := range byCode(findings) {
		if i == 0 {
			line(p.out, "")
		}
		if len(group) == 1 {
			p.whole(group[0])
			continue
		}
		p.abridged = true
		p.heading(group)
		if len(groupBy(group, func(f runs.Finding) string { return f.Message })) == 1 {
			line(p.out, "  %s", group[0].Message)
		} else {
			line(p.out, "  such as %s: %s", group[0].Object, group[0].Message)
		}
		p.fixes(group)
	}
}

func (p *findingsPage) fixes(group []runs.Finding) {
	fixes := groupBy(group, func(f runs.Finding) string { return f.Fix })
	if len(fixes) == 1 {
		line(p.out, "  Fix: %s", group[0].Fix)
		return
	}
	for _, same := range fixes[:min(fewFixes, len(fixes))] {
		line(p.out, "  Fix for %s: %s", someNames(same, 1), same[0].Fix)
	}
	if more := len(fixes) - fewFixes; more > 0 {
		line(p.out, "  The others have fixes of their own.")
	}
}

// counts gives warnings by their codes alone, but for those that foresee the roll stopping.
func (p *findingsPage) counts(findings []runs.Finding) {
	p.warnings(lists.Filter(findings, mayStopRoll))
	var counts []string
	for _, group := range byCode(slices.DeleteFunc(slices.Clone(findings), mayStopRoll)) {
		counts = append(counts, fmt.Sprintf("%d [%s]", len(group), group[0].Code))
	}
	if len(counts) > 0 {
		p.abridged = true
		line(p.out, "")
		p.wrapped("Warnings:", counts)
	}
}

func mayStopRoll(f runs.Finding) bool {
	switch f.Code {
	case spec.CodeZoneBound, spec.CodeMachineWithoutNode, spec.CodeWaiverTooNarrow, spec.CodeGitOpsReplicas,
		spec.CodePlacementDeadlock, spec.CodeBudgetNeverAllows, spec.CodeBudgetsOverlap,
		spec.CodeNewNodesDiffer, spec.CodeUnplaceable, spec.CodeFailsOnTarget, spec.CodeSlowToStop:
		return true
	}
	return false
}

// blockers leaves nothing out, but does not repeat one code and one fix many times over.
func (p *findingsPage) blockers(findings []runs.Finding) {
	for _, group := range groupBy(findings, func(f runs.Finding) [2]string { return [2]string{string(f.Code), f.Fix} }) {
		// A list of one or two more would save nothing.
		if len(group) <= wholeBlockers+2 {
			p.each(group)
			continue
		}
		p.each(group[:wholeBlockers])
		line(p.out, "\nBLOCKER [%s] for %d more, with the same fix:", group[0].Code, len(group)-wholeBlockers)
		for _, f := range group[wholeBlockers:] {
			line(p.out, "  %s: %s: %s", placeOf(f), f.Object, f.Message)
		}
	}
}

func (p *findingsPage) wrapped(start string, items []string) {
	row := start
	for i, item := range items {
		if i < len(items)-1 {
			item += ","
		}
		if i > 0 && len(row)+1+len(item) > lineWidth {
			line(p.out, "%s", row)
			row = "   "
		}
		row += " " + item
	}
	line(p.out, "%s", row)
}
