package view

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
)

// What an auditor reads, in the same words on the page and in Markdown.

const notRecorded = "not recorded"

// factsOf returns pairs of a label and a value.
func factsOf(report runs.Report) [][2]string {
	file := report.File.Path + ", SHA-256 " + report.File.Digest
	if report.File.Path == "" {
		file = "its path is " + notRecorded + "; as compact JSON it has the SHA-256 " + report.File.Digest
	}
	return [][2]string{
		{"Run", fmt.Sprintf("%d of %s, %s", report.Run, report.Name, describeKind(report.Kind))},
		{"Started by", cmp.Or(report.StartedBy, notRecorded)},
		{"Reason", cmp.Or(report.Reason, "none given")},
		{"File", file},
		{"Names", report.Names},
	}
}

func describeKind(kind runs.Kind) string {
	if kind == runs.KindRollback {
		return "a rollback"
	}
	return "an upgrade"
}

type section struct {
	Title    string
	Headings []string
	Rows     [][]string
}

func recordOf(report runs.Report) []section {
	earlier := section{Title: "Earlier runs toward the same target", Headings: []string{"Run", "Kind", "Result", "Started", "By", "What it did"}}
	for _, run := range report.EarlierRuns {
		earlier.Rows = append(earlier.Rows, []string{
			strconv.Itoa(run.Run), string(run.Kind), string(run.Phase), stamp(run.Started), cmp.Or(run.StartedBy, notRecorded), describeRun(run),
		})
	}
	checks := section{Title: "Failures of health checks", Headings: []string{"Check", "Where", "From", "For", "Why"}}
	for _, failure := range report.CheckFailures {
		checks.Rows = append(checks.Rows, []string{
			failure.Check, failure.Cluster + prefixed("/", failure.Pool) + prefixed(", in the wait after stage ", failure.Stage),
			stamp(failure.From), describeSpell(failure), failure.Why,
		})
	}
	nodes := section{Title: "Old nodes of the pools that began", Headings: []string{"Pool", "Node", "Fate"}}
	for _, node := range report.OldNodes {
		nodes.Rows = append(nodes.Rows, []string{node.Cluster + "/" + node.Pool, node.Node, fates[node.Fate]})
	}
	left := section{Title: "Left out of the run", Headings: []string{"What, and why"}}
	for _, words := range leftOutLines(report.LeftOut) {
		left.Rows = append(left.Rows, []string{words})
	}
	hooks := section{Title: "Hooks", Headings: []string{"Hook", "Cluster", "Job", "Result", "Started", "Time"}}
	for _, hook := range report.Hooks {
		hooks.Rows = append(hooks.Rows, []string{
			hook.Name + " " + hook.When, hook.Cluster, hook.Job, string(hook.Phase) + prefixed(": ", hook.Message), stamp(hook.Started), elapsed(hook.Started, hook.Ended),
		})
	}
	return []section{hooks, left, earlier, checks, nodes}
}

var fates = map[runs.Fate]string{
	runs.FateRemoved:     "drained and removed",
	runs.FateForced:      "removed after its pods were forced out",
	runs.FateByCloud:     "replaced by the cloud's own roll",
	runs.FateGone:        "gone, without poolroll seeing its removal through",
	runs.FateQuarantined: "quarantined, and still there",
	runs.FateSkipped:     "skipped on an order, and still there",
	runs.FateLeft:        "not upgraded, and still there",
	runs.FatePending:     "its pool is still rolling",
	runs.FateUnknown:     "unknown, since its pool ended without a last look",
}

func describeRun(run runs.Summary) string {
	var clauses []string
	for _, pool := range run.Pools {
		if pool.Phase != runs.PhaseUpToDate {
			clauses = append(clauses, fmt.Sprintf("%s/%s, %s → %s: %s, with %s removed",
				pool.Cluster, pool.Pool, pool.From, pool.To, pool.Phase, text.Plural(pool.Done, "machine")))
		}
	}
	what := "It found nothing to do"
	if len(clauses) > 0 || run.Message != "" {
		what = text.JoinClauses(clauses) + prefixed(". ", run.Message)
	}
	return what + prefixed(". Reason: ", run.Reason) + prefixed(". ", strings.Join(run.Exceptions, " "))
}

func describeSpell(failure runs.CheckFailure) string {
	length := "not seen to pass again"
	if !failure.To.IsZero() {
		length = elapsed(failure.From, failure.To)
	}
	if failure.Spells > 0 {
		length += ", and it failed " + text.Plural(failure.Spells, "more time")
	}
	return length
}
