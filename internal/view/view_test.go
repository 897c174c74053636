package view

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

const oddName = "<script>|*日本*\x1b[2J\n"

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func busyStatus(pools int) runs.Status {
	status := runs.Status{Name: "spring", Phase: runs.PhaseRunning, Started: noon, Stages: []string{"canary", oddName}, Stage: "canary"}
	for i := range pools {
		pool := runs.PoolStatus{PoolRef: nodepool.PoolRef{Cluster: oddName, Name: fmt.Sprint("pool", i)}, Phase: runs.PhaseSucceeded, Done: 4, Total: 4, Started: noon, Ended: noon.Add(time.Minute)}
		if i == pools-1 {
			pool.Phase, pool.Ended, pool.Done, pool.Step = runs.PhaseRunning, time.Time{}, 1, "shifting"
			for n := range 12 {
				pool.Nodes = append(pool.Nodes, runs.NodeStatus{Name: fmt.Sprint("node", n), Step: runs.NodeDrain, Waiting: "pod web-1 is held by " + oddName})
			}
		}
		status.Pools = append(status.Pools, pool)
	}
	return status
}

func TestAFrameFitsItsWindowAndKeepsThePoolThatRolls(t *testing.T) {
	for _, size := range [][2]int{{200, 60}, {80, 24}, {40, 12}, {20, 10}} {
		frame := Scene{Status: busyStatus(30), Now: noon.Add(time.Minute)}.Frame(size[0], size[1])
		lines := strings.Split(frame, "\n")
		for _, line := range lines {
			if ansi.StringWidth(line) > size[0] {
				t.Errorf("%q is wider than %d", line, size[0])
			}
		}
		if len(lines) >= size[1] || !strings.Contains(frame, "1/4") || strings.Contains(frame, "\x1b[2J") {
			t.Errorf("in %v:\n%s", size, frame)
		}
	}
	frame := ansi.Strip(Scene{Status: busyStatus(1), Now: noon.Add(time.Minute), Permits: permits.State{Holders: make([]permits.Claim, 1)}}.Frame(120, 40))
	for _, want := range []string{"about 3m left", "permits 1/10", "▶ canary", "██████░", "node11 drain   pod web-1 is held by"} {
		if !strings.Contains(frame, want) {
			t.Errorf("no %q in:\n%s", want, frame)
		}
	}
}

func TestTimesAreAsExactAsTheyAreKnown(t *testing.T) {
	for d, want := range map[time.Duration][2]string{
		240 * time.Millisecond:   {"1s", "200ms"},
		42400 * time.Millisecond: {"42s", "42s"},
		100 * time.Second:        {"2m", "1m40s"},
		time.Hour:                {"1h", "1h"},
	} {
		if got := [2]string{estimated(d), measured(d)}; got != want {
			t.Errorf("%s is estimated and measured as %q, want %q", d, got, want)
		}
	}
}

func TestNamesStayTextInAReport(t *testing.T) {
	status := busyStatus(2)
	status.Message, status.Pools[0].Forced, status.Orders = oddName, []string{oddName}, []runs.GivenOrder{{By: oddName, Signal: "approve"}}
	report := runs.NewReport(status, spec.Upgrade{}, runs.Options{}, []runs.NodeRecord{{
		Cluster: oddName, Node: `"` + oddName, Costs: []drains.WaitTime{{Object: oddName}},
		Spans: []runs.Span{{Step: runs.NodeDrain, From: noon.Add(15 * time.Second), To: noon.Add(45 * time.Second)}},
	}}, noon.Add(time.Minute))
	report.StartedBy, report.Reason, report.File.Path, report.File.Content.Name = oddName, oddName, oddName, oddName
	report.CheckFailures = []runs.CheckFailure{{Check: oddName, Why: oddName}}
	report.OldNodes = []runs.OldNode{{Cluster: oddName, Fate: runs.FateLeft}}
	report.EarlierRuns = []runs.Summary{runs.SummaryOf(status)}
	var page, markdown strings.Builder
	if err := ReportPage(&page, report); err != nil {
		t.Fatal(err)
	}
	if got := page.String(); strings.Contains(got, "<script") || !strings.Contains(got, `class="drain" style="left: 25%; width: 50%"`) {
		t.Errorf("the page:\n%s", got)
	}
	ReportMarkdown(&markdown, report)
	if got := markdown.String(); strings.Count(got, "script") != strings.Count(got, `\<script\>\|\*日本\*`) || strings.Contains(got, "\x1b") {
		t.Errorf("the Markdown:\n%s", got)
	}
}

func TestTerraformAdviceIsInEveryFormOfAResult(t *testing.T) {
	status := runs.Status{Phase: runs.PhaseSucceeded, Pools: []runs.PoolStatus{{
		PoolRef: nodepool.PoolRef{Cluster: "east", Name: "apps", Location: spec.Location{EKS: spec.EKS{Cluster: "east"}}},
		Phase:   runs.PhaseSucceeded, To: spec.Release{Version: "1.36", Pin: "1.36.3-1"}, Group: "apps-2",

		TerraformAddress: "module.eks.module.eks_managed_node_group[\"<script>`\"].aws_eks_node_group.this[0]",
	}}}
	report := runs.NewReport(status, spec.Upgrade{}, runs.Options{}, nil, noon)
	var result, markdown, page strings.Builder
	Result(&result, status)
	ReportMarkdown(&markdown, report)
	if err := ReportPage(&page, report); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{result.String(), markdown.String(), page.String()} {
		for _, want := range []string{"use_latest_ami_release_version = false", " of module.eks", "version 21", "now named apps-2"} {
			if !strings.Contains(text, want) || strings.Contains(text, "ignore_changes") {
				t.Errorf("want %q and no ignore_changes in:\n%s", want, text)
			}
		}
	}
	if reports := markdown.String() + page.String(); strings.Contains(reports, "<script>") {
		t.Errorf("the address is markup in:\n%s", reports)
	}
}

func TestAWaitShowsItsTimeSpentAndLeft(t *testing.T) {
	status := busyStatus(1)
	pool := &status.Pools[0]
	pool.Step, pool.Group, pool.Size, pool.Done, pool.Total = runs.StepShifting+"apps-6a6c", "apps", 3, 0, 6
	pool.Nodes = []runs.NodeStatus{{Name: "n1", Step: runs.NodeDrain, Wait: runs.Wait{Since: noon, Until: noon.Add(30 * time.Minute)}}}
	var lines strings.Builder
	progress := NewProgress(&lines)
	for _, waited := range []time.Duration{time.Minute, 2 * time.Minute, 6 * time.Minute} {
		progress.Show(Scene{Status: status, Now: noon.Add(waited)})
	}
	got := lines.String()
	for _, want := range []string{
		"[0/3 nodes, round 1 of 2] moving pods to new nodes in the temporary pool apps-6a6c", "n1: drain (1m so far, 29m left)", "n1: drain (6m so far, 24m left)",
	} {
		if !strings.Contains(got, want) || strings.Contains(got, "2m so far") {
			t.Errorf("want %q, and no line for the second minute, in:\n%s", want, got)
		}
	}
}

func TestAPlanInMarkdownFitsACommentAndHasItsDowngradeFirst(t *testing.T) {
	plan := runs.Plan{Name: "spring", Pools: []runs.PoolPlan{{PoolRef: nodepool.PoolRef{Cluster: oddName}}}}
	for range 2000 {
		plan.Findings = append(plan.Findings, runs.Finding{Code: spec.CodeNoBudget, Severity: runs.Warning, Message: "@team " + oddName})
	}
	plan.Findings = append(plan.Findings, runs.Finding{Code: spec.CodeDowngrade, Severity: runs.Warning})
	var markdown, text strings.Builder
	PlanMarkdown(&markdown, plan)
	if got := markdown.String(); len(got) > 65536 || strings.Contains(got, "@team") || !strings.Contains(got[:200], "## Downgrades") {
		t.Errorf("it has %d bytes, and begins:\n%.900s", len(got), got)
	}
	if Plan(&text, plan, Brief); !strings.Contains(strings.Split(text.String(), "\n")[0], "[downgrade]") {
		t.Errorf("the plan begins:\n%.300s", text.String())
	}
}
