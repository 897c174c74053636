package rehearsal

import (
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

func lasting(d time.Duration) *spec.Duration { return new(spec.Duration(d)) }

func at(seconds int) time.Time { return now.Add(time.Duration(seconds) * time.Second) }

func scriptWith(settings spec.Overrides) Script {
	return Script{
		Format: Format, Sandbox: []SandboxCluster{{Name: "cluster-1", Copy: "cluster-1.json"}}, Pools: []ScriptedPool{{Cluster: "east", Name: "apps"}},
		File: spec.Upgrade{Name: "spring", Clusters: []spec.Cluster{{Name: "east", Pools: []spec.PoolChoice{{Name: "apps", Overrides: settings}}}}},
	}
}

func judged(t *testing.T, s Script, phase runs.Phase, seconds int, record Record, spans ...[]runs.Span) Result {
	t.Helper()
	tempo, err := TempoOf(s, Timings{}, DefaultSpeed)
	if err != nil {
		t.Fatal(err)
	}
	pool := runs.PoolStatus{PoolRef: nodepool.PoolRef{Cluster: "east", Name: "apps"}, Phase: phase, Started: at(0), Ended: at(seconds), Message: "no room in here-1"}
	report := runs.Report{At: at(seconds), Status: runs.Status{Phase: phase, Started: at(0), Ended: at(seconds), Pools: []runs.PoolStatus{pool}}}
	for _, each := range spans {
		report.Nodes = append(report.Nodes, runs.NodeRecord{Cluster: "east", Pool: "apps", Node: "a", Spans: each})
	}
	result, page := Judge(s, tempo, report, record)
	if shown := page.At.Sub(page.Started); shown != result.Time.Std() {
		t.Errorf("the report lasts %s, and the result %s", shown, result.Time)
	}
	return result
}

func TestSoaksThatOverlapCountOnce(t *testing.T) {
	soak := func(from int) []runs.Span {
		return []runs.Span{{Step: runs.NodeSoak, From: at(from), To: at(from + 10)}}
	}
	record := Record{Skips: []Skip{{at(1), 3 * time.Minute}}}
	result := judged(t, scriptWith(spec.Overrides{Soak: lasting(10 * time.Minute)}), runs.PhaseSucceeded, 40, record, soak(5), soak(6), soak(20))
	if want := 3*time.Minute + 20*time.Minute + 20*time.Second; result.Time.Std() != want || result.Outcome != Finishes {
		t.Errorf("it %s in %s, want %s", result.Outcome, result.Time, want)
	}
}

func TestADrainThatRunsOutCountsItsRealTimeoutAndIsDoubtedIfItWasGettingOn(t *testing.T) {
	for lastMove, doubts := range map[int]int{2: 0, 58: 1} {
		record := Record{Clusters: map[string]clusterRecord{"cluster-1": {
			LastMoves: map[string]time.Time{"a": at(lastMove)}, RealZones: map[string]string{"here-1": "west-2c"},
		}}}
		result := judged(t, scriptWith(spec.Overrides{}), runs.PhaseFailed, 62, record, []runs.Span{{Step: runs.NodeDrain, From: at(1), To: at(61)}})
		if pool := result.Pools[0]; result.Outcome != Sticks || result.Time.Std() != 30*time.Minute+2*time.Second || len(result.Doubts) != doubts ||
			pool.Message != "no room in west-2c" || !strings.Contains(pool.Notes[0], "1m stands for the drainTimeout of 30m") {
			t.Errorf("with a last move at %ds: %+v", lastMove, result)
		}
	}
}

func TestAnAssumedBootFitsTheTimeoutsAndAGivenOneMust(t *testing.T) {
	hasty := scriptWith(spec.Overrides{ProvisionTimeout: lasting(30 * time.Second), DrainTimeout: lasting(30 * time.Second)})
	tempo, err := TempoOf(hasty, Timings{}, DefaultSpeed)
	if err != nil || tempo.Boot.Std() != 10*time.Second || tempo.Delete.Std() != 3*time.Second || !tempo.Hopeful || tempo.Speed != (Speed{Idle: DefaultSpeed, Draining: 1}) {
		t.Errorf("the tempo is %+v (%v)", tempo, err)
	}
	if _, err := TempoOf(hasty, Timings{Boot: *lasting(time.Minute)}, DefaultSpeed); err == nil {
		t.Error("a boot past the provisionTimeout was taken")
	}
}

func TestAnEditedScriptStillLeadsOnlyToTheSandbox(t *testing.T) {
	s := scriptWith(spec.Overrides{})
	outside := spec.Policy{Checks: []spec.Check{{Name: "errors", HTTP: &spec.HTTPCheck{URL: "https://example.com"}}}}
	hooks := spec.Hooks{Before: []spec.Hook{{Name: "backup"}}}
	cluster := &s.File.Clusters[0]
	s.File.Policy, cluster.Policy, cluster.Pools[0].Policy = outside, outside, outside
	s.File.Hooks, cluster.Hooks, cluster.Context = hooks, hooks, "production"
	sandbox := spec.Location{EKS: spec.EKS{Cluster: "cluster-1"}}

	file := Tempo{Speed: Speed{1, 1}}.UpgradeFile(s, []spec.Location{sandbox})
	if c := file.Clusters[0]; c.Location != sandbox || len(file.PolicyFor(c, "apps").Checks)+len(spec.HooksFor(file, c).Before) > 0 {
		t.Errorf("the rehearsed file is %+v", file)
	}
	if s.Sandbox[0].Copy = "../../other.json"; s.Check() == nil {
		t.Error("a copy outside the folder was taken")
	}
}

func TestASizePastALimitIsRefused(t *testing.T) {
	for size, want := range map[Size]string{{1, MostNodes + 1, 0}: "301 nodes", {2, 1, MostPods + 1}: "--cluster"} {
		if err := size.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %s", size, err, want)
		}
	}
	if err := (Size{MostClusters, MostNodes, MostPods}).Check(); err != nil {
		t.Error(err)
	}
}

func TestASavedScriptKeepsTheBlockersThatNoFlagLifts(t *testing.T) {
	plan := runs.Plan{Findings: []runs.Finding{runs.Unreachable("west", "no route"), {Code: spec.CodeUnplaceable, Severity: runs.Blocker}}}
	for options, want := range map[*runs.Options]int{{}: 1, {SkipBlockedPools: true}: 2} {
		s, _ := NewScript(spec.Upgrade{}, *options, plan, nil, now)
		if s.IgnoreBlockers(); len(s.Blockers) != want || Unplayed(s).Outcome != Blocked {
			t.Errorf("with %+v it keeps %v", options, s.Blockers)
		}
	}
}

func TestEachStagesControlPlaneAndWaitCount(t *testing.T) {
	hour := spec.Duration(time.Hour)
	file := spec.Upgrade{Stages: []spec.Stage{{Name: "a", Wait: 10 * hour}, {Name: "b", Wait: 100 * hour}, {Name: "c", Wait: 1000 * hour}}}
	plane := func(stage string) runs.PoolPlan {
		return runs.PoolPlan{PoolRef: nodepool.PoolRef{ControlPlane: true}, Stage: stage, Estimate: hour}
	}
	plan := runs.Plan{Pools: []runs.PoolPlan{plane("a"), plane("a"), plane("b"), {Stage: "b", Exchanges: 1}, {Stage: "c", Exchanges: 1}}}
	// The wait after b is played, and none follows the last stage.
	if got := unrehearsed(file, plan); got != 12*hour {
		t.Errorf("%s are left out, want 12h", got)
	}
}
