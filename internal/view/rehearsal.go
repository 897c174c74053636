package view

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
)

// shownWorkloads is how many fit on a screen. The report and the JSON have all.
const shownWorkloads = 15

// Copied says what a rehearsal has copied, and where it is kept, if it is.
func Copied(out io.Writer, copies []rehearsal.Copy, folder string) {
	nodes, pods := 0, 0
	for _, copied := range copies {
		nodes += len(copied.Nodes)
		pods += lists.Count(copied.Objects, func(object runtime.Object) bool {
			_, isPod := object.(*corev1.Pod)
			return isPod
		})
	}
	if len(copies) > 0 {
		line(out, "Copied %s and %s%s.", text.Plural(nodes, "node"), text.Plural(pods, "pod"), prefixed(" to ", folder))
	}
}

// RehearsalProgress returns a way to write a line for each quarter of a pool's machines.
func RehearsalProgress(out io.Writer) func(runs.Status) {
	quarters := map[string]int{}
	return func(status runs.Status) {
		for _, pool := range status.Pools {
			reached := 1 + 4*pool.Done/max(1, pool.Total)
			if pool.Phase == runs.PhaseRunning && pool.Total > 0 && reached > quarters[pool.String()] {
				quarters[pool.String()] = reached
				line(out, "Rehearsing %s: %d of %s exchanged.", pool.PoolRef, pool.Done, text.Plural(pool.Total, "machine"))
			}
		}
	}
}

// Rehearsal writes a result. What matters most comes last, where a log is read.
func Rehearsal(out io.Writer, result rehearsal.Result) {
	if len(result.Pools) > 0 || result.Time > 0 {
		line(out, "\nNot rehearsed:")
		for _, sentence := range result.NotCopied {
			line(out, "  %s", sentence)
		}
	}
	if workloads := workloadsOf(result); len(workloads.Rows) > 0 {
		line(out, "")
		table(out, append([][]string{upper(workloads.Headings)}, workloads.Rows[:min(len(workloads.Rows), shownWorkloads)]...))
		if more := len(workloads.Rows) - shownWorkloads; more > 0 {
			line(out, "The report has %s.", text.Plural(more, "more workload"))
		}
	}
	if pools := rehearsedPools(result); len(pools.Rows) > 0 {
		line(out, "")
		table(out, append([][]string{upper(pools.Headings)}, pools.Rows...))
	}
	line(out, "")
	for _, pool := range result.Pools {
		if pool.Message != "" {
			line(out, "%s/%s would stop, and the upgrade would then say: %s", pool.Cluster, pool.Name, pool.Message)
		}
		for _, note := range pool.Notes {
			line(out, "%s/%s: note: %s", pool.Cluster, pool.Name, note)
		}
	}
	if result.Report != "" {
		line(out, "Report: %s", result.Report)
	}
	for _, sentence := range verdictOf(result) {
		line(out, "%s", sentence)
	}
}

func upper(headings []string) (shouted []string) {
	for _, heading := range headings {
		shouted = append(shouted, strings.ToUpper(heading))
	}
	return shouted
}

func verdictOf(result rehearsal.Result) (sentences []string) {
	if tempo := result.Tempo; len(result.Pools) > 0 {
		sentences = append(sentences, fmt.Sprintf("The times take a machine to join in %s and to go in %s; --boot and --delete change that.", tempo.Boot, tempo.Delete))
	}
	length, moves := estimated(result.Time.Std()), text.Plural(result.Moves, "pod move")
	var verdict string
	switch {
	case result.Outcome == rehearsal.Sticks:
		verdict = fmt.Sprintf("would not finish. It would stop after about %s and %s: %s", length, moves, result.Message)
	case result.Outcome == rehearsal.Blocked && result.Message != "":
		verdict = "would end with status 3, and say: " + result.Message
	case result.Outcome == rehearsal.Blocked && len(result.Pools) > 0:
		verdict = fmt.Sprintf("would skip the pools that have blockers, and finish the others in about %s, with %s", length, moves)
	case result.Outcome == rehearsal.Blocked:
		verdict = "would not start, because of blockers: " + text.JoinClauses(result.Blockers)
	case len(result.Pools) == 0:
		verdict = "has no node to replace, so there was nothing to rehearse"
	default:
		verdict = fmt.Sprintf("would finish in about %s, with %s", length, moves)
	}
	return slices.Concat(sentences, result.Doubts, []string{fmt.Sprintf("Upgrade %s %s. Nothing real was changed.", result.Name, strings.TrimSuffix(verdict, "."))})
}

func rehearsedPools(result rehearsal.Result) section {
	pools := section{Title: "Machines", Headings: []string{"Pool", "Result", "Nodes", "Peak machines", "Time"}}
	for _, pool := range result.Pools {
		pools.Rows = append(pools.Rows, []string{
			pool.Cluster + "/" + pool.Name, string(pool.Phase), strconv.Itoa(pool.Size), strconv.Itoa(pool.PeakMachines), measured(pool.Time.Std()),
		})
	}
	return pools
}

func workloadsOf(result rehearsal.Result) section {
	workloads := section{Title: "Workloads that lose a pod", Headings: []string{"Workload", "Cluster", "Moves", "Fewest ready", "Short for", "Longest"}}
	for _, w := range result.Workloads {
		short, longest := measured(w.Short.Std()), measured(w.Longest.Std())
		if !rehearsal.HasShortages(w) {
			short, longest = "-", "-"
		} else if w.ReadyAfter < w.ReadyBefore {
			longest += fmt.Sprintf(", and ends with %d Ready", w.ReadyAfter)
		}
		workloads.Rows = append(workloads.Rows, []string{
			w.String(), w.Cluster, strconv.Itoa(w.Moves), fmt.Sprintf("%d of %d", w.ReadyFewest, w.ReadyBefore), short, longest,
		})
	}
	return workloads
}

// RehearsalPage writes the usual page, with what only a rehearsal knows.
func RehearsalPage(out io.Writer, report runs.Report, result rehearsal.Result) error {
	missing := section{Title: "Not rehearsed", Headings: []string{"What the copy lacks"}}
	for _, sentence := range result.NotCopied {
		missing.Rows = append(missing.Rows, []string{sentence})
	}
	report.Notes = slices.Concat([]string{"This is a rehearsal on a copy, with its times at real speed."}, verdictOf(result), report.Notes)
	return writePage(out, report, pageParts{
		Title: "Rehearsal of " + report.Name, File: "The settings that were rehearsed, with a target that suits the sandbox",
		Sections: append([]section{rehearsedPools(result), workloadsOf(result), missing}, recordOf(report)...),
	})
}
