package runs_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

var someTime = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func poolTo(name, version string) runs.PoolStatus {
	return runs.PoolStatus{PoolRef: nodepool.PoolRef{Cluster: "east", ClusterID: "east", Name: name}, To: spec.Release{Version: version}, Started: someTime}
}

func runOf(pools ...runs.PoolStatus) runs.Status {
	return runs.Status{Name: "patch", Phase: runs.PhaseSucceeded, Pools: pools}
}

// rollbackOf takes only the pool apps back from 1.36, though batch was changed too.
func rollbackOfApps() runs.Status {
	run := runOf(poolTo("apps", "1.35"))
	run.Rollback = true
	for _, id := range []string{"east/apps", "east/batch"} {
		run.Earlier = append(run.Earlier, runs.Origin{ID: id, To: spec.Release{Version: "1.36"}})
	}
	return run
}

func TestRunsWithoutANumberKeepTheirsAsTheOldestExpire(t *testing.T) {
	for _, c := range [][2][]int{
		{{0, 0}, {1, 2}},
		{{0, 0, 3, 0, 5}, {1, 2, 3, 4, 5}},
		{{0, 3}, {2, 3}},
	} {
		var all []runs.Status
		for _, number := range c[0] {
			all = append(all, runs.Status{Run: number})
		}
		runs.Number(all)
		if !slices.EqualFunc(all, c[1], func(run runs.Status, want int) bool { return run.Run == want }) {
			t.Errorf("%v are numbered %+v, want %v", c[0], all, c[1])
		}
	}
}

func TestAReportTellsOfTheRunsTowardItsTargetAndBack(t *testing.T) {
	earlier := []runs.Status{runOf(poolTo("apps", "1.35")), runOf(poolTo("apps", "1.36")), runOf(poolTo("batch", "1.36")), rollbackOfApps(), runOf(poolTo("apps", ""))}
	runs.Number(earlier)
	var got []int
	for _, run := range runs.TowardSameTarget(runOf(poolTo("apps", "1.36")), earlier) {
		got = append(got, run.Run)
	}
	if want := []int{2, 4}; !slices.Equal(got, want) {
		t.Errorf("it tells of %v, want %v", got, want)
	}
}

func TestAHoldLastsUntilARunBeginsThePoolTowardItsRelease(t *testing.T) {
	notBegun := poolTo("apps", "1.36")
	notBegun.Started = time.Time{}
	held := []runs.Hold{{Upgrade: "patch", PoolID: "east/apps", Release: spec.Release{Version: "1.36"}}}
	for name, c := range map[string]struct {
		next runs.Status
		want []runs.Hold
	}{
		"a blocked run":    {runOf(notBegun), held},
		"another pool's":   {runOf(poolTo("batch", "1.36")), held},
		"another release":  {runOf(poolTo("apps", "1.37")), held},
		"another rollback": {rollbackOfApps(), held},
		"that release":     {runOf(poolTo("apps", "1.36")), nil},
	} {
		if diff := cmp.Diff(c.want, runs.HoldsOf([]runs.Status{runOf(poolTo("apps", "1.36")), rollbackOfApps(), c.next})); diff != "" {
			t.Errorf("after %s (-want +got):\n%s", name, diff)
		}
	}
}

func TestEveryOldNodeHasAFateThatWasSeen(t *testing.T) {
	pool := poolTo("apps", "1.36")
	pool.Phase, pool.SkippedNodes, pool.Quarantined = runs.PhaseFailed, []string{"c"}, []string{"d"}
	roster := runs.Roster{Before: []string{"a", "b", "c", "d", "e", "f"}, After: []string{"c", "d", "e"}, Ended: true}
	record := func(node string, removed, forced bool) runs.NodeRecord {
		return runs.NodeRecord{Cluster: "east", Pool: "apps", Node: node, Removed: removed, Forced: forced}
	}
	records := []runs.NodeRecord{record("a", false, false), record("a", true, false), record("b", true, true), record("e", false, true), record("spare", true, false)}
	fates := func(records ...runs.NodeRecord) (fates []runs.Fate) {
		for _, node := range runs.OldNodesOf(runOf(pool), map[string]runs.Roster{"east/apps": roster}, records) {
			fates = append(fates, node.Fate)
		}
		return fates
	}
	want := []runs.Fate{runs.FateRemoved, runs.FateForced, runs.FateSkipped, runs.FateQuarantined, runs.FateLeft, runs.FateGone}
	if got := fates(records...); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	pool.Strategy = spec.Native
	if got := fates(); got[0] != runs.FateByCloud || got[4] != runs.FateLeft {
		t.Errorf("under native: %v", got)
	}
	roster.Ended = false
	if got := fates(); got[0] != runs.FateUnknown {
		t.Errorf("with no last look: %v", got)
	}
}

func TestACheckThatComesAndGoesKeepsItsRecordSmall(t *testing.T) {
	var failures []runs.CheckFailure
	spell := runs.CheckFailure{Check: "errors", From: someTime}
	for range 100 {
		failures = runs.WithCheckPassed(runs.WithCheckFailure(failures, spell), spell, someTime)
	}
	failures = runs.WithCheckFailure(failures, runs.CheckFailure{Check: "errors", Cluster: "west"})
	if len(failures) != 21 || failures[19].Spells != 80 || failures[19].To.IsZero() || failures[20].Cluster != "west" {
		t.Errorf("the record is %+v", failures)
	}
}

func TestProgressCountsNodesAndNotMachines(t *testing.T) {
	for done, want := range map[int][2]string{0: {"0/3", "round 1 of 2"}, 3: {"0/3", "round 2 of 2"}, 6: {"3/3", "round 2 of 2"}} {
		if count, round := runs.Progress(runs.PoolStatus{Strategy: spec.Reimage, Size: 3, Total: 6, Done: done}); [2]string{count, round} != want {
			t.Errorf("after %d machines it is %s, %s", done, count, round)
		}
	}
}

func TestAFailureStandsUntilARunHasFinishedItsPool(t *testing.T) {
	run := runOf(poolTo("apps", "1.36"), poolTo("batch", "1.36"))
	run.Pools[0].Phase, run.Pools[1].Phase = runs.PhaseSucceeded, runs.PhaseFailed
	run.Unmended = []string{"east/apps", "west/apps"}
	for whole, want := range map[bool][]string{false: {"east/batch", "west/apps"}, true: {"east/batch"}} {
		if got := runs.UnmendedAfter(run, whole); !slices.Equal(got, want) {
			t.Errorf("for the whole file %t: got %v, want %v", whole, got, want)
		}
	}
}
