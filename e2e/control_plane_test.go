package e2e

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

const firstVersion = "1.34"

// behind is a cluster whose control plane is two minors old. Its cloud's operations last long enough to be interrupted.
func (f flavour) behind(nodes int, manifests ...string) sandboxtest.Cluster {
	cluster := f.cluster(nodes, manifests...)
	cluster.Version = firstVersion
	cluster.Timings.Boot = time.Second
	return cluster
}

func wholeClusters(file *fleet.Upgrade) {
	file.UpgradeControlPlane = true
	file.Target = fleet.Target{Version: newVersion}
}

func (w *world) auditAcrossRestarts(cluster string) witness {
	w.t.Helper()
	w.awaitPods(cluster)
	recorder, err := audit.StartAcrossRestarts(w.t.Context(), w.Client(cluster))
	check(w.t, err)
	return witness{w.t, cluster, recorder}
}

func TestOneFileUpgradesThreeCloudsByTwoMinorsThroughAKillInEachKindOfStep(t *testing.T) {
	t.Parallel()
	const size = 2
	workloads := onePodEach(t, size)
	w := newWorld(t, aks.behind(size, workloads...), gke.behind(size, workloads...), eks.behind(size, workloads...))
	all := witnesses{w.auditAcrossRestarts("aks"), w.auditAcrossRestarts("gke"), w.auditAcrossRestarts("eks")}
	file := w.file(func(file *fleet.Upgrade) {
		wholeClusters(file)
		file.Defaults.MaxSurge = &fleet.Amount{Value: size}
		// It suits only the last minor, and must not block the hop before.
		file.AddOns = []fleet.AddOn{{Name: "kube-proxy", Version: "v1.36.3-eksbuild.2"}}
		file.Hooks = fleet.Hooks{Before: []fleet.Hook{hookTaking("backup", "3s")}}
		for i := range file.Clusters {
			file.Clusters[i].Labels = map[string]string{"cloud": file.Clusters[i].Name}
		}
		charts := hookTaking("charts", "3s")
		charts.Cluster = "eks"
		file.Stages = []fleet.Stage{{Name: "first", Selector: "cloud=eks", Hooks: &fleet.Hooks{After: []fleet.Hook{charts}}}, {Name: "rest"}}
	})
	w.run("doctor", "-f", file).expect(0, "0 failed, 0 untested")
	w.run("plan", "-f", file).expect(0, "3 control planes to upgrade and 3 pools to roll", "by way of 1.35", "AKS cannot take", "kube-proxy v1.36", "source-unread")

	steps := []*regexp.Regexp{
		regexp.MustCompile(`hook backup before cluster eks \(Job`),
		regexp.MustCompile(`eks/controlPlane .* upgrading it to`),
		regexp.MustCompile(`eks/controlPlane .* updating add-on`),
		regexp.MustCompile(`eks/apps .* (adding new nodes|moving pods)`),
		regexp.MustCompile(`hook charts after stage first \(Job`),
		regexp.MustCompile(`aks/controlPlane .* upgrading it to`),
		regexp.MustCompile(`gke/controlPlane .* upgrading it to`),
		regexp.MustCompile(`(aks|gke)/apps .* (adding new nodes|moving pods)`),
	}
	for len(steps) > 0 {
		host := w.start("upgrade", "-f", file)
		eventually(t, "the run is at one of "+regexp.QuoteMeta(steps[0].String())+" and the later steps", func(context.Context) (bool, error) {
			if host.hasEnded() {
				t.Fatalf("the run has ended, and was never seen at %v", steps)
			}
			i := slices.IndexFunc(steps, func(step *regexp.Regexp) bool { return step.MatchString(host.output()) })
			if i >= 0 {
				steps = slices.Delete(steps, i, i+1)
			}
			return i >= 0, nil
		})
		host.kill()
	}
	w.run("upgrade", "-f", file).expect(0, "Rejoining", "Upgrade sandbox succeeded", "min_master_version")

	figures := all.verify(audit.Expect{Size: size, MaxSurge: size, Version: newVersion})
	// Each roll goes by way of a spare. Only EKS needs one between the hops.
	for cluster, rolls := range map[string]int{"aks": 1, "gke": 1, "eks": 2} {
		expectPool(t, w.Show().Pools(cluster), "apps", size, newVersion)
		served, err := w.Client(cluster).Discovery().ServerVersion()
		check(t, err)
		if moves := slices.Collect(maps.Values(figures[cluster].Moves)); served.EmulationMinor != "36" || !slices.Equal(moves, slices.Repeat([]int{2 * rolls}, size)) {
			t.Errorf("%s serves 1.%s, and its pods moved %v times; want 1.36, and %d each", cluster, served.EmulationMinor, moves, 2*rolls)
		}
	}
	for cluster, want := range map[string][]string{"aks": {"backup"}, "gke": {"backup"}, "eks": {"backup", "charts"}} {
		if got := w.hookJobs(cluster); !slices.Equal(got, want) {
			t.Errorf("%s has run the hooks %v, want %v", cluster, got, want)
		}
	}

	w.run("plan", "-f", file).expect(0, "Nothing to do")
	w.run("report", "sandbox", "-o", "markdown").expect(0, "its API server went from 1.35 to 1.36", "backup before cluster gke")
	back := w.run("rollback", "sandbox", "--dry-run")
	if !strings.Contains(back.stdout, "gke/controlPlane: its upgrade from 1.34") || !strings.Contains(back.stdout, "GKE cannot take a minor back") ||
		!strings.Contains(back.stdout, "GKE will by itself take the pool up again") {
		t.Errorf("the rollback does not say what stays:\n%s", back.stdout)
	}
}

func TestAControlPlaneIsNotTouchedWhileAnythingStandsAgainstTheWholeWay(t *testing.T) {
	t.Parallel()
	cluster := eks.behind(2, manifests(t, deployment("web", 2, spread), budget("web", 0))...)
	cluster.Pools = append(cluster.Pools, sandboxtest.Pool{Name: "other", Nodes: 1})
	cluster.DeprecatedAPIs = []sandboxtest.DeprecatedAPI{
		{Group: "example.io", Version: "v1beta1", Resource: "widgets", RemovedRelease: "1.35", UserAgent: "widget-operator"},
		{Group: "example.io", Version: "v1beta1", Resource: "gadgets", RemovedRelease: "1.36", UserAgent: "gadget-operator"},
		{Group: "example.io", Version: "v1beta1", Resource: "gizmos", RemovedRelease: "1.37", UserAgent: "gizmo-operator"},
	}
	w := newWorld(t, cluster)
	w.awaitPods("eks")
	blockersOf := func(file string) map[string]string {
		t.Helper()
		var plan fleet.Plan
		check(t, json.Unmarshal([]byte(w.run("plan", "-f", file, "-o", "json").expect(3).stdout), &plan))
		found := map[string]string{}
		for _, blocker := range plan.Blockers(fleet.Options{}) {
			found[string(blocker.Code)+" "+blocker.Object.Name] = blocker.Message
		}
		return found
	}

	withoutKey := blockersOf(w.file(func(file *fleet.Upgrade) { file.Target = fleet.Target{Version: newVersion} }))
	if withoutKey["target-refused apps"] == "" || withoutKey["budget-never-allows web-budget"] == "" {
		t.Errorf("without the key, want the refusal and the budget that lies behind it; got %v", withoutKey)
	}

	file := w.file(func(file *fleet.Upgrade) {
		wholeClusters(file)
		file.Clusters[0].Pools = []fleet.PoolChoice{{Name: "apps"}}
	})
	found := blockersOf(file)
	widgets, gadgets := found["removed-api widgets.v1beta1.example.io"], found["removed-api gadgets.v1beta1.example.io"]
	if !strings.Contains(widgets, "widget-operator") || !strings.Contains(gadgets, "the API server's metric") ||
		found["node-skew other"] == "" || found["budget-never-allows web-budget"] == "" || len(found) != 4 {
		t.Errorf("want the two APIs that the hops remove, the pool that is left behind, and the budget; got %v", found)
	}
	w.run("upgrade", "-f", file, "--ignore-blockers").expect(3, "nothing was changed")
	// The group's budget would stop the way after its first hop.
	w.run("upgrade", "--skip-blocked-pools", "-f", w.file(func(file *fleet.Upgrade) {
		wholeClusters(file)
		file.Waive = []fleet.Waiver{
			{Code: spec.CodeRemovedAPI, Object: "widgets.v1beta1.example.io", Reason: "mended"},
			{Code: spec.CodeRemovedAPI, Object: "gadgets.v1beta1.example.io", Reason: "mended"},
		}
	})).expect(3, "pool apps has to be rolled on the control plane's way, and was skipped")
	if version := w.Show().Version("eks"); version != firstVersion {
		t.Errorf("the control plane is at %s", version)
	}
}
