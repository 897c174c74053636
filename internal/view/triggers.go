package view

import (
	"cmp"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Triggers writes a line for each trigger.
func Triggers(out io.Writer, triggers []runs.TriggerStatus) {
	if len(triggers) == 0 {
		line(out, "There is no trigger. Store one with poolroll trigger add -f FILE.")
		return
	}
	rows := [][]string{{"NAME", "CLUSTERS", "TARGET", "SCHEDULE", "RUNS", "LATEST"}}
	for _, trigger := range triggers {
		latest := trigger.Last
		if trigger.Waiting != "" {
			latest = "waiting for " + trigger.Waiting
		}
		target := spec.Release{Version: trigger.Target.Version, Image: trigger.Target.Image}
		rows = append(rows, []string{
			trigger.Name, strconv.Itoa(trigger.Clusters), cmp.Or(target.String(), "-"), cmp.Or(trigger.On.Schedule, "-"), strconv.Itoa(trigger.Runs), cmp.Or(latest, "-"),
		})
	}
	table(out, rows)
}

// Stamped writes an event on one line, after its time.
func Stamped(out io.Writer, at time.Time, text string) {
	line(out, "%s  %s", at.Local().Format(time.DateTime), strings.ReplaceAll(text, "\n", " "))
}
