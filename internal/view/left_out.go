package view

import (
	"fmt"
	"io"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
)

// LeftOut writes a line for each part of the fleet that a run does not roll.
func LeftOut(out io.Writer, all []runs.LeftOut) {
	for _, words := range leftOutLines(all) {
		line(out, "left out: %s", words)
	}
}

func leftOutLines(all []runs.LeftOut) (lines []string) {
	for _, left := range all {
		what := left.Cluster + prefixed("/", left.Pool)
		if left.Count > 0 {
			names := text.JoinNames(left.Nodes[:min(len(left.Nodes), 3)])
			if more := left.Count - 3; more > 0 {
				names += fmt.Sprintf(" and %d more", more)
			}
			what += fmt.Sprintf(", %s%s (%s)", text.Plural(left.Count, "node"), prefixed(", the oldest at ", left.Oldest), names)
		}
		if what != "" {
			what += ": "
		}
		lines = append(lines, flat(what+left.Why))
	}
	return lines
}
