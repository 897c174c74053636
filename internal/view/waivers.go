package view

import (
	"io"
	"slices"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// wideWaivers writes the waivers that findings advise, as they go in the file.
func wideWaivers(out io.Writer, findings []runs.Finding) {
	advising := lists.Filter(findings, func(f runs.Finding) bool { return !f.Waived && spec.IsWide(f.Waiver) })
	if len(advising) == 0 {
		return
	}
	line(out, "\nSome of these are made for each node, so a waiver cannot name them all. To accept them, now and on new nodes, add:\n\nwaive:")
	var advised []spec.Waiver
	for _, same := range groupBy(advising, func(f runs.Finding) spec.Waiver { return f.Waiver }) {
		advised = append(advised, same[0].Waiver)
		line(out, "  - %s", spec.WaiverYAML(same[0].Waiver))
	}
	swept := lists.Filter(findings, func(f runs.Finding) bool {
		return !f.Waived && !spec.IsWide(f.Waiver) && spec.Waived(advised, f.Code, f.Object)
	})
	if len(swept) > 0 {
		line(out, "\nAt the top of the file, that also accepts these. Under a pool, it holds only for that pool.")
	}
	for _, f := range swept {
		line(out, "  %s: %s [%s]", placeOf(f), f.Object, f.Code)
	}
}

// idleWaivers points out a wide waiver that accepts nothing while findings of its code are left, as a misspelt one would.
func idleWaivers(out io.Writer, plan runs.Plan) {
	seen := map[spec.Waiver]bool{}
	for _, pool := range plan.Pools {
		for _, waiver := range pool.Policy.Waive {
			if pool.UpToDate || !spec.IsWide(waiver) || seen[waiver] {
				continue
			}
			seen[waiver] = true
			accepts := func(f runs.Finding) bool { return spec.Waived([]spec.Waiver{waiver}, f.Code, f.Object) }
			left := lists.Filter(plan.Findings, func(f runs.Finding) bool { return f.Code == waiver.Code && !f.Waived })
			if len(left) > 0 && !slices.ContainsFunc(plan.Findings, accepts) {
				line(out, "\nThe waiver %s accepts nothing here. It goes by the kind and the namespace of a finding's object, as in %s.",
					spec.WaiverYAML(waiver), left[0].Object)
			}
		}
	}
}
