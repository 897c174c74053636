package view

import (
	"io"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

const terraformLead = "Where Terraform has these pools, set the new values before its next apply, or that may roll the nodes again."

// A way is one place where a pool's new values may belong.
type way struct {
	Place        string
	Set          []string
	Ignore, Note string
}

// waysOf puts the modules' inputs first, and the resource that they lead to last.
func waysOf(change runs.TerraformChange) (ways []way) {
	for _, module := range change.Modules {
		ways = append(ways, way{Place: module.Source + ", " + module.In, Set: module.Set, Note: module.Note})
	}
	return append(ways, way{Place: resourceOf(change), Set: change.Set, Ignore: change.Ignore})
}

func resourceOf(change runs.TerraformChange) string {
	place := change.Address
	switch {
	case place == "":
		return "your own " + change.Resource
	// The state that named the group lacked its launch template.
	case !strings.Contains("."+place, "."+change.Resource+"."):
		place = "the " + change.Resource + " of " + place
	}
	if strings.HasPrefix(change.Address, "module.") {
		place += ", by way of its module"
	}
	return place
}

// terraform says each note once, since the pools of one cloud share them.
func terraform(out io.Writer, status runs.Status) {
	said := map[string]bool{"": true}
	say := func(note string) {
		if !said[note] {
			said[note] = true
			line(out, "      %s", note)
		}
	}
	for i, change := range status.TerraformChanges() {
		if i == 0 {
			line(out, terraformLead)
		}
		line(out, "  %s", change.Pool)
		for _, way := range waysOf(change) {
			line(out, "    in %s: %s%s", way.Place, strings.Join(way.Set, ", "), prefixed("; or ", way.Ignore))
			say(way.Note)
		}
		say(change.Note)
	}
}
