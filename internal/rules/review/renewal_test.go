package review_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

func TestWhatAPlanSaysOfDriftAndRenewal(t *testing.T) {
	const (
		keeps    = "warning node-drifted: the run keeps 1 node that the pool would not launch today (other disks): n1"
		replaces = "warning nodes-renewed: the run replaces "
	)
	for name, c := range map[string]struct {
		ask      nodepool.RenewalAsk
		upgrades bool
		want     []string
	}{
		"drift alone":     {want: says(keeps)},
		"an upgrade":      {upgrades: true},
		"an upgrade, all": {upgrades: true, ask: nodepool.RenewalAsk{All: true}},
		"the key":         {ask: nodepool.RenewalAsk{Settings: spec.Settings{ReplaceDrifted: true}}, want: says(replaces + "1 node because of drift (other disks): n1")},
		"all":             {ask: nodepool.RenewalAsk{All: true}, want: says(replaces + "2 nodes because of --all-nodes: n0, n1")},
		"age": {
			ask:  nodepool.RenewalAsk{Settings: spec.Settings{MaxNodeAge: spec.Duration(time.Hour)}},
			want: says(replaces + "2 nodes because of maxNodeAge: 1h: n0, n1"),
		},
		"a name": {
			ask:  nodepool.RenewalAsk{Nodes: []string{"n0"}},
			want: says(replaces + "1 node because of --node, which keeps the pool's release whatever the file's target: n0"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := rulestest.NewScenario(2, "a", "b")
			e.Pool.Original.Machines[1].Drift = "other disks"
			e.Settings.MaxNodeAge = c.ask.Settings.MaxNodeAge
			c.ask.Now = e.Nodes[1].CreationTimestamp.Add(2 * time.Hour)
			members := e.Pool.Members(e.Nodes)
			to := members[0].Runs
			e.Pool.Original.Release = to
			if c.upgrades {
				to = spec.Release{Version: "1.99"}
			}
			to.Renewal = c.ask.For(e.Pool, members)
			plan := runs.NewPoolPlan(nodepool.PoolRef{Name: "apps"}, e.Pool, members, e.Settings, to)
			findings := review.Review{Plan: plan, Pool: e.Pool, Cluster: e.Snapshot(), Now: c.ask.Now}.Findings()
			var got []string
			for _, f := range append(findings, review.Drifted(plan, e.Pool, members)...) {
				if f.Code == spec.CodeNodeDrifted || f.Code == spec.CodeNodesRenewed || f.Code == spec.CodeNodeBehindPool {
					got = append(got, string(f.Severity)+" "+string(f.Code)+": "+f.Message)
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
