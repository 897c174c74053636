package runs_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

func TestOnlyTheSameKindOfRunCarriesOnAStoppedRenewal(t *testing.T) {
	since := time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	all := spec.Renewal{Reason: spec.RenewAll, Since: since}
	last := runs.Status{Phase: runs.PhaseFailed, Ended: since, Pools: []runs.PoolStatus{{}, {To: spec.Release{Renewal: all}}}}
	last.Pools[1].To.Renewal.MadeBy = since.Add(-time.Hour)
	if got := runs.UnfinishedRenewal(last, true, nil, since); got != all {
		t.Errorf("got %+v, want %+v", got, all)
	}
	done := last
	done.Phase = runs.PhaseSucceeded
	for what, got := range map[string]spec.Renewal{
		"a plain run":     runs.UnfinishedRenewal(last, false, nil, since),
		"named nodes":     runs.UnfinishedRenewal(last, false, []string{"n"}, since),
		"a month later":   runs.UnfinishedRenewal(last, true, nil, since.AddDate(0, 1, 0)),
		"after a success": runs.UnfinishedRenewal(done, true, nil, since),
	} {
		if got != (spec.Renewal{}) {
			t.Errorf("%s carries on %+v", what, got)
		}
	}
}

func TestARunThatOnlyRenewsLeavesNothingToRollBack(t *testing.T) {
	pool := func(name, from, to string, renewal spec.Renewal) runs.PoolStatus {
		return runs.PoolStatus{
			PoolRef: nodepool.PoolRef{Cluster: "c", Name: name}, Phase: runs.PhaseSucceeded, Started: time.Unix(1, 0),
			From: spec.Release{Version: from}, To: spec.Release{Version: to, Renewal: renewal},
		}
	}
	status := runs.Status{Pools: []runs.PoolStatus{
		pool("named", "1.34", "1.35", spec.Renewal{Reason: spec.RenewNamed}),
		pool("drifted", "1.35", "1.35", spec.Renewal{Drifted: true}),
		pool("upgraded", "1.35", "1.36", spec.Renewal{Reason: spec.RenewAll}),
	}}
	if origins := status.Origins(); len(origins) != 1 || origins[0].Pool != "upgraded" {
		t.Errorf("the origins are %+v", origins)
	}
	if got := status.Unchanged(); !slices.Equal(got, []string{"c/named", "c/drifted"}) {
		t.Errorf("unchanged are %v", got)
	}
}

func TestAnUnclearChoiceOfNodesIsRefused(t *testing.T) {
	pools := []runs.PoolPlan{
		{PoolRef: nodepool.PoolRef{Cluster: "east", Name: "apps"}, Named: []string{"one", "twin"}, Replaced: []string{"ledgered"}},
		{PoolRef: nodepool.PoolRef{Cluster: "west", Name: "apps"}, Named: []string{"twin"}},
	}
	for _, c := range []struct {
		options runs.Options
		want    string
	}{
		{runs.Options{Nodes: []string{"one", "ledgered", "done"}, Unfinished: spec.Renewal{Nodes: "done"}}, "<nil>"},
		{runs.Options{Nodes: []string{"one", "twin"}}, `east/apps, west/apps each have a node "twin"; say which with --cluster`},
		{runs.Options{Nodes: []string{"one", "done"}}, `no pool that this run covers has a node "done"`},
		{runs.Options{Nodes: []string{"one"}, AllNodes: true}, "name some nodes or ask for all"},
		{runs.Options{AllNodes: true, Rollback: true}, "a rollback takes whole pools"},
		{runs.Options{Nodes: slices.Repeat([]string{"one"}, 201)}, "201 nodes are named"},
		{runs.Options{Nodes: []string{"one,twin"}}, `"one,twin" is not a node's name`},
		{runs.Options{Nodes: []string{""}}, `"" is not a node's name`},
	} {
		err := runs.CheckNodeOptions(c.options)
		if err == nil {
			err = runs.CheckNamedNodes(pools, c.options)
		}
		if got := fmt.Sprint(err); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestANodePoolGoesBackToWhereItsLatestRollBegan(t *testing.T) {
	var earlier []runs.Origin
	after := func(from string, renewal spec.Renewal, phase runs.Phase) string {
		pool := runs.PoolStatus{Phase: phase, Started: time.Now(), From: spec.Release{Version: "1.36", Image: from}, To: spec.Release{Version: "1.36", Renewal: renewal}}
		pool.Karpenter = true
		earlier = runs.Status{Earlier: earlier, Pools: []runs.PoolStatus{pool}}.Origins()
		if len(earlier) != 1 {
			t.Fatalf("the record is %+v", earlier)
		}
		return earlier[0].From.Image
	}
	drift := spec.Renewal{Drifted: true}
	got := after("a", drift, runs.PhaseFailed) + after("b", drift, runs.PhaseSucceeded) +
		after("c", spec.Renewal{Reason: spec.RenewAll}, runs.PhaseSucceeded) + after("c", drift, runs.PhaseFailed)
	if got != "aaac" {
		t.Errorf("after a failure, its second try, a renewal and the next roll, it would go back to %q", got)
	}
}
