package view

import (
	"io"

	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// Leftovers writes what a clean-up would do.
func Leftovers(out io.Writer, leftovers []rollout.Leftovers) {
	if len(leftovers) == 0 {
		line(out, "poolroll has left nothing on these pools.")
	}
	for _, left := range leftovers {
		line(out, "%s:", left.PoolRef)
		for _, action := range left.Actions {
			line(out, "  %s", action)
		}
	}
}

// Cleaned writes how a clean-up went, and reports whether it went well.
func Cleaned(out io.Writer, pools []runs.PoolStatus) bool {
	well := true
	for _, pool := range pools {
		switch {
		case pool.Phase != runs.PhaseSucceeded:
			well = false
			line(out, "%s: not cleaned up: %s", pool.PoolRef, pool.Message)
		case pool.KeepsOurSettings():
			well = false
			line(out, "%s: stopped, but not restored", pool.PoolRef)
		case pool.Parked:
			line(out, "%s: parked; poolroll upgrade finishes it. %s", pool.PoolRef, pool.Message)
		default:
			line(out, "%s: clean", pool.PoolRef)
		}
		for _, note := range pool.Notes {
			line(out, "%s: note: %s", pool.PoolRef, note)
		}
	}
	return well
}
