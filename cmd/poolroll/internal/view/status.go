package view

import (
	"fmt"
	"io"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Statuses writes a line for each upgrade.
func Statuses(out io.Writer, statuses []runs.Status) {
	if len(statuses) == 0 {
		line(out, "No upgrade has run.")
		return
	}
	rows := [][]string{{"UPGRADE", "PHASE", "POOLS DONE", "STARTED"}}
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
		rows = append(rows, []string{status.Name, phase, fmt.Sprintf("%d/%d", done, len(status.Pools)), status.Started.Local().Format(time.DateTime)})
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
	line(out, "%s", upgradeLine(status))
	orders(out, status)
	for _, pool := range status.Pools {
		line(out, "%s %s", pool.PoolRef, poolLine(pool))
		for _, node := range pool.Nodes {
			line(out, "  %s", nodeLine(node))
		}
		for _, note := range pool.Notes {
			line(out, "  note: %s", note)
		}
	}
}

// Result writes how an upgrade ended. What went wrong comes last, where a log is read.
func Result(out io.Writer, status runs.Status) {
	rows := [][]string{{"POOL", "RESULT", "FROM", "TO", "NODES", "TIME"}}
	for _, pool := range status.Pools {
		rows = append(rows, []string{pool.String(), resultOf(pool), pool.From.String(), pool.To.String(), fmt.Sprint(pool.Size), elapsed(pool.Started, pool.Ended)})
	}
	if len(status.Pools) > 0 {
		table(out, rows)
	}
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
	title := "Upgrade"
	if status.Rollback {
		title = "The rollback of"
	}
	line(out, "%s %s %s after %s%s.", title, status.Name, status.Phase, elapsed(status.Started, status.Ended), prefixed(": ", status.Message))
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
	if status.Cause != "" {
		line(out, "started by %s", status.Cause)
	}
	for _, order := range status.Orders {
		line(out, "%s", orderLine(order, order.At.Local().Format(time.DateTime)))
	}
}

func orderLine(order runs.GivenOrder, at string) string {
	return fmt.Sprintf("%s asked for %s at %s%s", order.By, order.Signal, at, prefixed(", in stage ", order.Stage))
}

func resultOf(pool runs.PoolStatus) string {
	switch {
	case pool.Parked:
		return string(pool.Phase) + ", parked"
	case pool.Phase.Ended() && pool.Started.IsZero() && pool.Found != nodepool.Unfenced:
		return string(pool.Phase) + ", as an earlier run left it"
	case pool.Unrestored() || pool.KeepsOurSettings():
		return string(pool.Phase) + ", not restored"
	case pool.Phase == runs.PhaseCancelled && pool.Started.IsZero():
		return string(pool.Phase) + ", not begun"
	case pool.Phase == runs.PhaseCancelled && pool.Strategy != spec.Native && len(pool.Quarantined) == 0:
		return string(pool.Phase) + ", restored"
	}
	return string(pool.Phase)
}

func upgradeLine(status runs.Status) string {
	return fmt.Sprintf("%s is %s%s%s", Title(status.Name, status.Rollback), status.Phase, prefixed(", stage ", status.Stage), prefixed("; waiting for ", status.Waiting))
}

func poolLine(pool runs.PoolStatus) string {
	doing := string(pool.Phase)
	if pool.Phase == runs.PhaseRunning && pool.Step != "" {
		doing = pool.Step
	}
	return fmt.Sprintf("[%d/%d] %s%s%s", pool.Done, pool.Total, doing, prefixed("; waiting for ", pool.Waiting), prefixed(": ", pool.Message))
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
