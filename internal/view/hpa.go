package view

import (
	"cmp"
	"io"
	"strconv"
	"time"

	"github.com/poolroll/poolroll/internal/rules/hpa"
	"github.com/poolroll/poolroll/internal/text"
)

// HPAs writes a table for each federated HPA.
func HPAs(out io.Writer, statuses []hpa.Status) {
	if len(statuses) == 0 {
		line(out, "There is no federated HPA. Make one with poolroll hpa apply -f FILE HPA_FILE.")
	}
	for i, status := range statuses {
		if i > 0 {
			line(out, "")
		}
		line(out, "%s: %d to %d replicas", status.Name, status.Global.Min, status.Global.Max)
		rows := [][]string{{"CLUSTER", "MIN", "MAX", "CURRENT", "DESIRED", "NOTE"}}
		for _, c := range status.Clusters {
			rows = append(rows, []string{c.Name, strconv.Itoa(c.Min), strconv.Itoa(c.Max), strconv.Itoa(c.Current), strconv.Itoa(c.Desired), cmp.Or(c.Note, "-")})
		}
		table(out, rows)
		if status.LastMove != "" {
			line(out, "Last move, at %s: %s", status.Moved.Local().Format(time.DateTime), status.LastMove)
		}
	}
}

// HPAObstacles names the clusters that a deletion waits for.
func HPAObstacles(status hpa.Status) string {
	var left []string
	for _, c := range status.Clusters {
		left = append(left, c.Name+" ("+c.Note+")")
	}
	if !status.Deleting || len(left) == 0 {
		return ""
	}
	return "waiting for " + text.JoinNames(left)
}
