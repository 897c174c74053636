package view

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Statuses writes a line for each upgrade.
func Statuses(out io.Writer, statuses []runs.Status) {
	if len(statuses) == 0 {
		line(out, "No upgrade has run.")
		return
	}
	rows := [][]string{{"UPGRADE", "PHASE", "POOLS DONE", "STARTED", "WAITS FOR A PERSON"}}
	for _, status := range statuses {
		done := 0
		for _, pool := range status.Pools {
			if pool.Phase == runs.PhaseSucceeded || pool.Phase == runs.PhaseUpToDate {
				done++
			}
		}
		phase := string(status.Phase)
		if status.Unattended {
			phase += ", with no worker"
		}
		if status.Rollback {
			phase = "rollback " + phase
		}
		rows = append(rows, []string{
			status.Name, phase, fmt.Sprintf("%d/%d", done, len(status.Pools)), status.Started.Local().Format(time.DateTime),
			ansi.Truncate(flat(cmp.Or(status.AwaitsPerson, "-")), lineWidth, "…"),
		})
	}
	table(out, rows)
}

// History writes a line for each run.
func History(out io.Writer, summaries []runs.Summary) {
	if len(summaries) == 0 {
		line(out, "No upgrade has run.")
		return
	}
	rows := [][]string{{"UPGRADE", "RUN", "KIND", "PHASE", "STARTED", "TIME", "BY", "REASON"}}
	for _, run := range summaries {
		rows = append(rows, []string{
			run.Name, fmt.Sprint(run.Run), string(run.Kind), string(run.Phase), run.Started.Local().Format(time.DateTime),
			elapsed(run.Started, run.Ended), flat(cmp.Or(run.StartedBy, notRecorded)), flat(cmp.Or(run.Reason, "-")),
		})
	}
	table(out, rows)
}

// Status writes one upgrade in full.
func Status(out io.Writer, status runs.Status) {
	if status.Phase.Ended() {
		Result(out, status)
		if status.Unattended {
			line(out, "Its pools wait for %s.", status.Waiting)
		}
		return
	}
	now := time.Now()
	line(out, "%s%s", upgradeLine(status), clock(status.Wait, now))
	for _, pool := range status.Pools {
		line(out, "%s %s%s", pool.PoolRef, poolLine(pool), clock(pool.Wait, now))
		for _, node := range pool.Nodes {
			line(out, "  %s%s", nodeLine(node), clock(node.Wait, now))
		}
		for _, node := range pool.SkippedNodes {
			line(out, "  %s: skipped", node)
		}
		for _, note := range pool.Notes {
			line(out, "  note: %s", note)
		}
	}
	orders(out, status)
}

// Result writes how an upgrade ended. What went wrong comes last, where a log is read.
func Result(out io.Writer, status runs.Status) {
	rows := [][]string{{"POOL", "RESULT", "FROM", "TO", "NODES", "TIME"}}
	for _, pool := range status.Pools {
		rows = append(rows, resultRow(pool))
	}
	if len(status.Pools) > 0 {
		table(out, rows)
	}
	LeftOut(out, status.LeftOut)
	hooks(out, status.Hooks)
	terraform(out, status)
	orders(out, status)
	for _, pool := range status.Pools {
		for _, note := range pool.Notes {
			line(out, "%s: note: %s", pool.PoolRef, note)
		}
		for _, pod := range pool.Forced {
			line(out, "%s: forced out: %s", pool.PoolRef, pod)
		}
	}
	for _, pool := range status.Pools {
		if pool.Message != "" {
			line(out, "%s: %s", pool.PoolRef, pool.Message)
		}
		if pool.Started.IsZero() && pool.Found != nodepool.Unfenced {
			line(out, "%s: an earlier run has left it %s, and you still pay for any extra machines. poolroll plan counts them.", pool.PoolRef, pool.Found)
		}
	}
	line(out, "%s %s after %s%s.", Capital(runs.Title(status.Name, status.Rollback)), status.Phase, elapsed(status.Started, status.Ended), prefixed(": ", status.Message))
}

// Unfinished writes how a run has left the pools that it began and did not finish.
func Unfinished(out io.Writer, status runs.Status) {
	for _, pool := range status.Pools {
		if pool.Message != "" && !pool.Started.IsZero() {
			line(out, "%s: %s: %s", pool.PoolRef, resultOf(pool), pool.Message)
		}
	}
}

func orders(out io.Writer, status runs.Status) {
	if status.StartedBy != "" {
		line(out, "started by %s%s", flat(status.StartedBy), prefixed(": ", flat(status.Reason)))
	}
	idle := 0
	for i, order := range status.Orders {
		if order.Refused != "" && i < len(status.Orders)-1 {
			idle++
			continue
		}
		line(out, "%s", flat(orderLine(order, order.At.Local().Format(time.DateTime))))
	}
	if idle > 0 {
		line(out, "%s did nothing; poolroll report %s has every order", text.Plural(idle, "other order"), status.Name)
	}
	for _, note := range status.Notes {
		line(out, "note: %s", note)
	}
}

func orderLine(order runs.GivenOrder, at string) string {
	words := fmt.Sprintf("%s asked for %s%s at %s%s%s%s", order.By, order.Signal, prefixed(" ", cmp.Or(order.Node, order.Change)), at,
		prefixed(", in stage ", order.Stage), prefixed("; reason: ", order.Reason), prefixed("; it did nothing: ", order.Refused))
	if order.Pending {
		words += "; its pool has yet to answer"
	}
	return words
}

func resultRow(pool runs.PoolStatus) []string {
	return []string{pool.String(), resultOf(pool), pool.From.String(), pool.To.String(), fmt.Sprint(pool.Size), elapsed(pool.Started, pool.Ended)}
}

func resultOf(pool runs.PoolStatus) string {
	switch {
	case runs.NewName(pool) != "":
		return string(pool.Phase) + ", now named " + runs.NewName(pool)
	case pool.Parked && pool.OnlySkips:
		return describeSkips(pool) + ", parked"
	case pool.Parked:
		return string(pool.Phase) + ", parked"
	case pool.Phase.Ended() && pool.Started.IsZero() && pool.Found != nodepool.Unfenced:
		return string(pool.Phase) + ", as an earlier run left it"
	case pool.Unrestored() || pool.KeepsOurSettings():
		return string(pool.Phase) + ", not restored"
	case pool.OnlySkips:
		return describeSkips(pool)
	case pool.Phase == runs.PhaseCancelled && pool.Started.IsZero():
		return string(pool.Phase) + ", not begun"
	case pool.Phase == runs.PhaseSkipped && !pool.Started.IsZero():
		return "stopped part of the way"
	case pool.Phase == runs.PhaseCancelled && pool.Strategy != spec.Native && !pool.ControlPlane && len(pool.Quarantined) == 0:
		return string(pool.Phase) + ", restored"
	}
	return string(pool.Phase)
}

func describeSkips(pool runs.PoolStatus) string {
	return "done but for " + text.Plural(len(pool.SkippedNodes), "skipped node")
}

func upgradeLine(status runs.Status) string {
	return fmt.Sprintf("%s is %s%s%s", runs.Title(status.Name, status.Rollback), status.Phase, prefixed(", stage ", status.Stage), prefixed("; waiting for ", status.Waiting))
}

func poolLine(pool runs.PoolStatus) string {
	count, round := runs.Progress(pool)
	return fmt.Sprintf("[%s %s%s] %s%s%s", count, runs.Unit(pool), prefixed(", ", round), runs.Doing(pool), prefixed("; waiting for ", pool.Waiting), prefixed(": ", pool.Message))
}

func nodeLine(node runs.NodeStatus) string {
	return fmt.Sprintf("%s: %s%s", node.Name, node.Step, prefixed("; ", node.Waiting))
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
