package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
)

// Scene is all that the live view shows.
type Scene struct {
	Status  runs.Status
	Permits permits.State
	// Notice is about poolroll itself.
	Notice string
	Now    time.Time
}

var (
	bold  = lipgloss.NewStyle().Bold(true)
	faint = lipgloss.NewStyle().Faint(true)
)

func coloured(phase runs.Phase, text string) string {
	style := lipgloss.NewStyle()
	switch phase {
	case runs.PhaseSucceeded, runs.PhaseUpToDate:
		style = style.Foreground(lipgloss.Green)
	case runs.PhaseFailed, runs.PhaseCancelled, runs.PhaseRestoring:
		style = style.Foreground(lipgloss.Red)
	case runs.PhasePaused:
		style = style.Foreground(lipgloss.Yellow)
	case runs.PhaseRunning:
		style = style.Foreground(lipgloss.Cyan)
	default:
		style = faint
	}
	return style.Render(text)
}

func flat(text string) string { return strings.ReplaceAll(Plain(text), "\n", " ") }

// Frame draws the scene within a window. What does not fit gives way: first the
// pools that have ended or are yet to begin, and then the nodes.
func (s Scene) Frame(width, height int) string {
	head := s.heading(width)
	pools, room := s.Status.Pools, max(2, height-1-len(head))
	body := s.poolRows(pools, len(pools)*room, width)
	if len(body) > room {
		pools = slices.DeleteFunc(slices.Clone(pools), func(p runs.PoolStatus) bool { return !active(p) })
		for nodes := room; nodes >= 0 && len(body) >= room; nodes-- {
			body = s.poolRows(pools, nodes, width)
		}
		body = append(body[:min(len(body), room-1)], faint.Render("poolroll status "+s.Status.Name+" shows every pool and node"))
	}
	lines := slices.Concat(head, body)
	for i := range lines {
		lines[i] = ansi.Truncate(lines[i], width, "…")
	}
	return strings.Join(lines, "\n")
}

func active(pool runs.PoolStatus) bool {
	return pool.Phase == runs.PhaseFailed || !pool.Phase.Ended() && pool.Phase != runs.PhasePending
}

func (s Scene) heading(width int) []string {
	status, done := s.Status, 0
	for _, pool := range status.Pools {
		if pool.Phase.Ended() {
			done++
		}
	}
	times := elapsed(status.Started, s.Now)
	if left := status.TimeLeft(s.Now); left > 0 {
		times += ", about " + estimated(left) + " left"
	}
	lines := []string{
		bold.Render(runs.Title(status.Name, status.Rollback)) + " " + coloured(status.Phase, string(status.Phase)) + "  " + times,
		fmt.Sprintf("pools %d/%d  permits %d/%d, %d waiting", done, len(status.Pools), len(s.Permits.Holders), s.Permits.Limits.Effective().Pools, len(s.Permits.Waiters)+s.Permits.MoreWaiters),
	}
	if current := slices.Index(status.Stages, status.Stage); len(status.Stages) > 0 {
		var stages []string
		for i, name := range status.Stages {
			switch {
			case i < current:
				stages = append(stages, coloured(runs.PhaseSucceeded, "✓ "+flat(name)))
			case i == current:
				stages = append(stages, coloured(status.Phase, "▶ "+flat(name)))
			default:
				stages = append(stages, faint.Render("· "+flat(name)))
			}
		}
		lines = append(lines, strings.Split(ansi.Wrap("stages "+strings.Join(stages, "  "), width, ""), "\n")...)
	}
	for _, text := range []string{s.waiting(status.Waiting, status.Wait), s.Notice} {
		if text != "" {
			lines = append(lines, strings.Split(ansi.Wrap(flat(text), width, ""), "\n")...)
		}
	}
	return append(lines, "")
}

// poolRows has a bar for each pool, and at most so many of its nodes.
func (s Scene) poolRows(pools []runs.PoolStatus, nodes, width int) (rows []string) {
	nameWidth, barWidth := 0, min(max(width/5, 5), 24)
	for _, pool := range pools {
		nameWidth = min(max(nameWidth, ansi.StringWidth(flat(pool.String()))), width/3)
	}
	for _, pool := range pools {
		full := barWidth * min(pool.Done, pool.Total) / max(1, pool.Total)
		if pool.Phase == runs.PhaseSucceeded || pool.Phase == runs.PhaseUpToDate {
			full = barWidth
		}
		count, round := runs.Progress(pool)
		doing := runs.Doing(pool)
		if !pool.Phase.Ended() {
			doing += prefixed(", ", round)
		}
		rows = append(rows, fmt.Sprintf("%s %s%s %5s %s", padded(pool.String(), nameWidth),
			coloured(pool.Phase, strings.Repeat("█", full)), faint.Render(strings.Repeat("░", barWidth-full)), count, coloured(pool.Phase, flat(doing))))
		if text := cmp.Or(pool.Message, s.waiting(pool.Waiting, pool.Wait)); text != "" {
			rows = append(rows, indented(text, width)...)
		}
		for _, node := range pool.Nodes[:min(nodes, len(pool.Nodes))] {
			row := "  " + padded(node.Name, min(ansi.StringWidth(node.Name), max(width-11, 5))) + " " + bold.Render(fmt.Sprintf("%-7s", node.Step))
			row += faint.Render(clock(node.Wait, s.Now))
			if width < wide && node.Waiting != "" {
				rows = append(rows, row, "    "+faint.Render(flat(node.Waiting)))
			} else {
				rows = append(rows, row+" "+faint.Render(flat(node.Waiting)))
			}
		}
		if more := len(pool.Nodes) - nodes; more > 0 {
			rows = append(rows, faint.Render("  and "+text.Plural(more, "more node")))
		}
	}
	return rows
}

// waiting has the times first, since the end of a long line is cut off.
func (s Scene) waiting(what string, wait runs.Wait) string {
	return prefixed("waiting"+clock(wait, s.Now)+" for ", what)
}

// wide is the width from which a node and what it waits for share a line.
const wide = 110

func padded(text string, width int) string {
	text = ansi.Truncate(flat(text), width, "…")
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

// indented gives a text two lines at most.
func indented(text string, width int) (rows []string) {
	lines := strings.Split(ansi.Wrap(flat(text), max(1, width-2), ""), "\n")
	if len(lines) > 2 {
		lines = []string{lines[0], strings.Join(lines[1:], " ")}
	}
	for _, text := range lines {
		rows = append(rows, "  "+faint.Render(text))
	}
	return rows
}
