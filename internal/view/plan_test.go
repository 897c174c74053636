package view

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// findingsOf makes so many findings of the Deployments shop/app0, shop/app1 and so on.
func findingsOf(count int, severity runs.Severity, code spec.Code, fix string) (findings []runs.Finding) {
	for i := range count {
		findings = append(findings, runs.Finding{
			Code: code, Severity: severity, Cluster: "east", Pool: "apps", Message: fmt.Sprintf("pod app%d-0 has a %s", i, code), Fix: fix,
			Object: spec.Object{Kind: "Deployment", Namespace: "shop", Name: fmt.Sprint("app", i)},
		})
	}
	return findings
}

func planText(plan runs.Plan, detail Detail) string {
	var out strings.Builder
	Plan(&out, plan, detail)
	return out.String()
}

func TestWarningsAreGroupedByCodeAndCountedBeforeARoll(t *testing.T) {
	lone := findingsOf(20, runs.Warning, spec.CodeLoneReplica, "add a replica")
	lone[19].Fix = "mind Flux"
	plan := runs.Plan{Findings: slices.Concat(
		lone, findingsOf(1, runs.Warning, spec.CodeZoneBound, "surge more"), findingsOf(2, runs.Warning, spec.CodeEmptyDir, "none needed"),
	)}
	const (
		zoneBound = "WARNING east/apps: Deployment shop/app0 [zone-bound]\n  pod app0-0 has a zone-bound\n  Fix: surge more\n"
		ending    = "\nNothing to do; 0 blockers, 23 warnings.\nFor every finding in full, run poolroll plan with --all.\n"
	)
	for detail, want := range map[Detail]string{
		Grouped: `
WARNING east/apps: Deployment shop/app0, Deployment shop/app1 [empty-dir] x2
  such as Deployment shop/app0: pod app0-0 has a empty-dir
  Fix: none needed
WARNING east/apps: Deployment shop/app0, Deployment shop/app1, Deployment shop/app2 and 17 more [lone-replica] x20
  such as Deployment shop/app0: pod app0-0 has a lone-replica
  Fix for Deployment shop/app0 and 18 more: add a replica
  Fix for Deployment shop/app19: mind Flux
` + zoneBound + ending,
		Brief: "\n" + zoneBound + "\nWarnings: 2 [empty-dir], 20 [lone-replica]\n" + ending,
	} {
		if diff := cmp.Diff(want, planText(plan, detail)); diff != "" {
			t.Errorf("at detail %d:\n%s", detail, diff)
		}
	}
	complete := planText(plan, Complete)
	for _, f := range plan.Findings {
		if whole := fmt.Sprintf("WARNING east/apps: %s [%s]\n  %s\n  Fix: %s\n", f.Object, f.Code, f.Message, f.Fix); !strings.Contains(complete, whole) {
			t.Errorf("the complete plan lacks %q", whole)
		}
	}
}

func TestAGroupSaysInWhichClustersItsObjectsAre(t *testing.T) {
	findings := slices.Repeat(findingsOf(1, runs.Warning, spec.CodeEmptyDir, "none needed"), 3)
	findings[1].Pool = "batch"
	findings[2].Cluster = "west"
	const want = "WARNING in 2 clusters: Deployment shop/app0 (east), Deployment shop/app0 (west) [empty-dir] x3\n  pod app0-0 has a empty-dir\n"
	if got := planText(runs.Plan{Findings: findings}, Grouped); !strings.Contains(got, want) {
		t.Errorf("got:\n%s", got)
	}
}

func TestNoBlockerIsLeftOut(t *testing.T) {
	plan := runs.Plan{Findings: slices.Concat(findingsOf(100, runs.Blocker, spec.CodeLocalData, "move it"), findingsOf(2, runs.Blocker, spec.CodeBarePod, "delete it"))}
	for _, detail := range []Detail{Grouped, Brief, Complete} {
		got := planText(plan, detail)
		for _, f := range plan.Findings {
			whole, listed := fmt.Sprintf("%s [%s]\n  %s\n", f.Object, f.Code, f.Message), fmt.Sprintf("east/apps: %s: %s\n", f.Object, f.Message)
			if !strings.Contains(got, whole) && !strings.Contains(got, listed) || !strings.Contains(got, "Fix: "+f.Fix) {
				t.Errorf("detail %d leaves out %+v", detail, f)
			}
		}
	}
}

func TestAPlanNamesWhatAWideWaiverWouldAcceptInOtherPools(t *testing.T) {
	plan := runs.Plan{Pools: make([]runs.PoolPlan, 1), Findings: findingsOf(2, runs.Blocker, spec.CodeLocalData, "move it")}
	plan.Findings[0].Waiver = spec.Waiver{Code: spec.CodeLocalData, Namespace: "shop"}
	plan.Findings[1].Pool = "db"
	_, after, _ := strings.Cut(planText(plan, Grouped), "that also accepts these")
	if !strings.Contains(after, "/db: "+plan.Findings[1].Object.String()) {
		t.Errorf("the other pool's data is not named in:\n%s", planText(plan, Grouped))
	}
}

func TestAPlanGivesEachWideWaiverOnceAndPointsOutOneThatMisses(t *testing.T) {
	advised := spec.Waiver{Code: spec.CodeLocalData, Namespace: "shop", OwnerKind: "Deployment"}
	plan := runs.Plan{Pools: make([]runs.PoolPlan, 1), Findings: findingsOf(2, runs.Blocker, spec.CodeLocalData, "move it")}
	plan.Pools[0].Policy.Waive = []spec.Waiver{{Code: spec.CodeLocalData, OwnerKind: "ReplicaSet"}}
	for i := range plan.Findings {
		plan.Findings[i].Waiver = advised
	}
	got := planText(plan, Grouped)
	for _, want := range []string{
		"\nwaive:\n  - {code: local-data, namespace: shop, ownerKind: Deployment}\n\n",
		"The waiver {code: local-data, ownerKind: ReplicaSet} accepts nothing here",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}

	plan.Pools[0].Policy.Waive = []spec.Waiver{advised}
	runs.ApplyWaivers(plan.Findings, plan.Pools[0].Policy.Waive)
	got = planText(plan, Grouped)
	if !strings.Contains(got, "WAIVED east/apps: Deployment shop/app0, Deployment shop/app1 [local-data] x2") || strings.Contains(got, "{code") {
		t.Errorf("once it is in the file:\n%s", got)
	}
}
