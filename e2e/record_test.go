package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func (in installation) report(name string, flags ...string) (report fleet.Report) {
	in.t.Helper()
	check(in.t, json.Unmarshal([]byte(in.run(append([]string{"report", name, "-o", "json"}, flags...)...).expect(0).stdout), &report))
	return report
}

// history has each run as its number, kind, phase and starter.
func (in installation) history(args ...string) (lines []string) {
	in.t.Helper()
	var history struct{ Runs []runs.Summary }
	check(in.t, json.Unmarshal([]byte(in.run(append([]string{"history", "-o", "json"}, args...)...).expect(0).stdout), &history))
	for _, run := range history.Runs {
		lines = append(lines, fmt.Sprint(run.Run, " ", run.Kind, " ", run.Phase, " ", run.StartedBy))
	}
	return lines
}

// lastStatus wants nothing but a JSON object on each line.
func (r result) lastStatus() (status fleet.Status) {
	r.t.Helper()
	for line := range strings.Lines(r.stdout) {
		status = fleet.Status{}
		check(r.t, json.Unmarshal([]byte(line), &status))
	}
	return status
}

func TestAFleetsRunsAreGatedAndEachKeepsItsRecord(t *testing.T) {
	t.Parallel()
	production := gke.cluster(1)
	// A cloud's limits on its own roll shrink with the boot.
	production.Timings.Boot = 2 * time.Second
	w := newWorld(t, selfManaged.cluster(1, onePodEach(t, 1)...), production)
	var sick atomic.Bool
	health := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		if sick.Load() && in.URL.Path == "/asg/staging" {
			out.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(health.Close)
	notices, folder := newReceivers(t), t.TempDir()
	w.installation = w.with(notices.env...).with("POOLROLL_REPORT_DIR="+folder, "POOLROLL_BY=starter")
	w.Fleet = w.file(func(file *fleet.Upgrade) {
		file.AllowDowngrade = new(false)
		file.Checks = []fleet.Check{{Name: "up", HTTP: &fleet.HTTPCheck{URL: health.URL + "/{{cluster}}/{{labels.env}}"}, Timeout: *lasting(2 * time.Second)}}
		file.Stages = []fleet.Stage{
			{Name: "canary", Selector: "env=staging", Wait: *lasting(time.Hour)}, {Name: "rest", Approval: true, AllowSelfApproval: new(false)},
		}
		file.Clusters[0].Labels, file.Clusters[1].Labels = map[string]string{"env": "staging"}, map[string]string{"env": "production"}
		file.Clusters[1].Strategy = fleet.Native
	})
	old := []string{w.nodes("asg")[0].Name, w.nodes("gke")[0].Name}
	w.awaitPods("asg")
	w.run("plan", "-f", w.Fleet, "-o", "markdown").expect(0, "| canary | asg/apps |")

	// A check that fails in the wait ends the run, and the next one waits again.
	first := w.startUpgrade("--reason", "CHG-1", "-o", "json")
	first.awaitOutput("the end of the wait after stage canary")
	w.run("skip-soak", "sandbox").expect(0, "Nothing was skipped", "poolroll skip-wait sandbox")
	sick.Store(true)
	w.run("skip-wait", "sandbox").expect(0)
	if last := first.wait().expect(1).lastStatus(); last.Phase != fleet.PhaseFailed || !strings.Contains(last.Message, "health check up of asg has failed") {
		t.Errorf("the last line is %+v", last)
	}
	expectPool(t, w.Show().Pools("gke"), "apps", 1, oldVersion)
	sick.Store(false)

	second := w.startUpgrade("--no-wait")
	second.awaitOutput("the end of the wait after stage canary")
	w.run("skip-wait", "sandbox").expect(0)
	second.wait().expect(4, "waits for a person: approval of stage rest")
	w.serve()
	w.run("status").expect(0, "approval of stage rest (poolroll approve sandbox)")
	w.run("approve", "sandbox").expect(2, "starter started this run")
	w.run("approve", "sandbox", "--by", "reviewer").expect(0)
	w.upgrade("--no-wait").expect(0, "reviewer asked for approve")
	if notices.told("approval of stage rest", "gke/apps to 1.36", "Stage canary has ended with 1 of 1 pool") != 1 || len(notices.open()) > 0 {
		t.Errorf("the pager has %q, and the chat:\n%s", notices.open(), notices)
	}

	stale := w.file(func(file *fleet.Upgrade) { file.Target.Version = oldVersion })
	blocked := w.run("upgrade", "-f", stale, "--cluster", "asg", "--ignore-blockers", "-o", "json").expect(3, "BLOCKER asg/apps: Pool apps [downgrade]")
	if last := blocked.lastStatus(); !last.Blocked {
		t.Errorf("the last line is %+v", last)
	}
	w.run("rollback", "sandbox", "--cluster", "asg", "--dry-run").expect(0, "WARNING asg/apps: Pool apps [downgrade]", "1 pool to roll back")
	expectPool(t, w.Show().Pools("asg"), "apps", 1, newVersion)
	w.run("rollback", "sandbox", "--cluster", "asg", "--by", "on-call").expect(0)
	w.run("status").expect(0, "rollback succeeded")
	if notices.told("the rollback of sandbox: succeeded") != 1 {
		t.Errorf("the chat has:\n%s", notices)
	}

	// No trigger undoes it, whatever its name.
	w.run("trigger", "add", "-f", w.file(func(file *fleet.Upgrade) { file.Name, file.On.Schedule = "monthly", "@every 1s" })).expect(0)
	w.awaitTrigger("monthly", "held: asg/apps: Pool apps: the rollback of sandbox took it back")
	w.run("trigger", "remove", "monthly").expect(0)
	expectPool(t, w.Show().Pools("asg"), "apps", 1, oldVersion)

	if got, want := w.history(), []string{"1 upgrade failed starter", "2 upgrade succeeded starter", "3 rollback succeeded on-call"}; !slices.Equal(got, want) {
		t.Errorf("the history is %q, want %q", got, want)
	}
	w.run("report", "sandbox", "--run", "4").expect(2, "runs 1 to 3")
	one, two := w.report("sandbox", "--run", "1"), w.report("sandbox", "--run", "2")
	if one.Reason != "CHG-1" || one.File.Digest != fmt.Sprintf("%x", sha256.Sum256([]byte(readFile(t, w.Fleet)))) || len(one.Nodes) != 1 ||
		len(one.CheckFailures) != 1 || !slices.Equal(one.OldNodes, []runs.OldNode{{Cluster: "asg", Pool: "apps", Node: old[0], Fate: runs.FateRemoved}}) {
		t.Errorf("the first report is %+v", one)
	}
	if len(two.EarlierRuns) != 1 || !slices.Equal(two.OldNodes, []runs.OldNode{{Cluster: "gke", Pool: "apps", Node: old[1], Fate: runs.FateByCloud}}) {
		t.Errorf("the second report is %+v", two)
	}
	kept, err := filepath.Glob(filepath.Join(folder, "sandbox", "*"))
	check(t, err)
	if len(kept) != 6 || readFile(t, kept[1]) != w.run("report", "sandbox", "--run", "1", "-o", "json").stdout {
		t.Errorf("the folder has %v, and the first:\n%s", kept, readFile(t, kept[1]))
	}
}

func TestAWorkloadThatFailsInAStagesWaitEndsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, selfManaged.cluster(1, manifests(t, deployment("web", 1))...), gke.cluster(1))
	w.awaitPods("asg")
	w.Fleet = w.file(func(file *fleet.Upgrade) {
		file.Stages = []fleet.Stage{{Name: "canary", Selector: "env=staging", Wait: *lasting(time.Hour)}, {Name: "rest"}}
		file.Clusters[0].Labels = map[string]string{"env": "staging"}
	})
	upgrade := w.startUpgrade()
	upgrade.awaitOutput("the end of the wait after stage canary")
	w.run("set", "sandbox", "--drain-timeout", "2s").expect(0)
	hands := drainWorld{world: w, kube: w.Client("asg")}
	hands.change(podsPath+hands.podsOf("web")[0].Name, setting(readyAnnotation, "False"))
	upgrade.wait().expect(1, "in the wait after stage canary, a workload of asg/apps has failed", "Deployment default/web")
	expectPool(t, w.Show().Pools("gke"), "apps", 1, oldVersion)
}

func TestATriggerRollsAroundABlockedPoolAndTellsOfItOnce(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Cluster{Name: "eks", Cloud: "eks", Timings: quick, Manifests: manifests(t, ownerlessPod("debug", requiring(tenantLabel, "production")))}
	for _, pool := range []string{"staging", "production"} {
		addTenantPool(&cluster, sandboxtest.Pool{Name: pool, Nodes: 1, SelfManaged: true})
	}
	w := newWorld(t, cluster)
	w.awaitPods("eks")
	notices := newReceivers(t)
	w.installation = w.with(notices.env...)
	w.serve()
	w.run("trigger", "add", "-f", w.file(func(file *fleet.Upgrade) { file.On.Schedule, file.On.SkipBlockedPools = "@every 1s", true })).expect(0)

	const blocked = "blocked, so no pool began: eks/production: Pod default/debug"
	seen := w.awaitTrigger("sandbox", blocked)
	eventually(t, "another tick has come", func(context.Context) (bool, error) { return w.awaitTrigger("sandbox", blocked).Last != seen.Last, nil })
	pools := w.Show().Pools("eks")
	if !strings.HasPrefix(pools["staging"][0].Version, newVersion) || !strings.HasPrefix(pools["production"][0].Version, oldVersion) {
		t.Errorf("the cloud has %+v", pools)
	}
	if history := w.history("sandbox"); len(history) != 1 || notices.told("eks/production", "Pod default/debug") != 1 {
		t.Errorf("the history is %q, and the chat has:\n%s", history, notices)
	}
}
