package view

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// estimated writes a guess, in whole minutes once it has any.
func estimated(d time.Duration) string {
	if d < time.Minute {
		return rounded(max(d, time.Second), time.Second)
	}
	return rounded(d, time.Minute)
}

// planned writes a guess made before any machine has booted, which is no finer than a minute.
func planned(d spec.Duration) string { return estimated(max(d.Std(), time.Minute)) }

// measured writes how long a step took, with tenths of a second if it was short.
func measured(d time.Duration) string {
	if d < 10*time.Second {
		return rounded(d, 100*time.Millisecond)
	}
	return rounded(d, time.Second)
}

func rounded(d, unit time.Duration) string { return spec.Duration(d.Round(unit)).String() }

// elapsed always ends in seconds, so that a running clock keeps its width.
func elapsed(from, to time.Time) string {
	if from.IsZero() || to.IsZero() {
		return "-"
	}
	return to.Sub(from).Round(time.Second).String()
}

// clock says how long a wait has lasted, and how long it still may.
func clock(wait runs.Wait, now time.Time) string {
	if wait.Since.IsZero() {
		return ""
	}
	spent := rounded(max(0, now.Sub(wait.Since)), time.Second) + " so far"
	switch left := wait.Until.Sub(now); {
	case wait.Until.IsZero():
		return " (" + spent + ")"
	case left < 0:
		return " (" + spent + ", no time left)"
	default:
		return " (" + spent + ", " + rounded(left, time.Second) + " left)"
	}
}

func stamp(at time.Time) string { return at.UTC().Format(time.DateTime) + " UTC" }
