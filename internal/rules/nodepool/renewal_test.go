package nodepool_test

import (
	"slices"
	"testing"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

func TestWhichNodesARenewalTakes(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	release := spec.Release{Version: "1.36.3"}
	member := func(name string, age time.Duration, runs spec.Release, drift string) nodepool.Member {
		return nodepool.Member{Machine: nodepool.Machine{ID: name, Drift: drift}, Node: rulestest.ReadyNode(name, runs, now.Add(-age)), Runs: runs}
	}
	members := []nodepool.Member{
		member("old", 40*day, release, ""),
		member("behind", 20*day, spec.Release{Version: "1.35.1"}, ""),
		member("drifted", 10*day, release, "other disks"),
		member("young", time.Minute, release, ""),
		{Machine: nodepool.Machine{ID: "booting"}},
	}
	aged := func(age time.Duration) spec.Settings { return spec.Settings{MaxNodeAge: spec.Duration(age)} }
	stopped := func(reason spec.RenewalReason, names ...string) spec.Renewal {
		return spec.Renewal{Reason: reason, Nodes: spec.NodeNamesOf(names), Since: now.Add(-time.Hour)}
	}
	type ask = nodepool.RenewalAsk
	for name, c := range map[string]struct {
		ask  ask
		want []string
	}{
		"nothing asked":           {ask{}, []string{"behind"}},
		"drift":                   {ask{Settings: spec.Settings{ReplaceDrifted: true}}, []string{"behind", "drifted"}},
		"age":                     {ask{Settings: aged(30 * day)}, []string{"old", "behind"}},
		"an age that none has":    {ask{Settings: aged(40 * day)}, []string{"behind"}},
		"all":                     {ask{All: true, Settings: aged(30 * day)}, []string{"old", "behind", "drifted", "young"}},
		"a name, and no other":    {ask{Nodes: []string{"young"}, Settings: spec.Settings{ReplaceDrifted: true, MaxNodeAge: 1}}, []string{"young"}},
		"all again":               {ask{All: true, Unfinished: stopped(spec.RenewAll)}, []string{"old", "behind", "drifted"}},
		"age again":               {ask{Settings: aged(time.Second), Unfinished: stopped(spec.RenewAged)}, []string{"old", "behind", "drifted"}},
		"all after another kind":  {ask{All: true, Unfinished: stopped(spec.RenewAged)}, []string{"old", "behind", "drifted", "young"}},
		"a name that was reused":  {ask{Nodes: []string{"old", "young"}, Unfinished: stopped(spec.RenewNamed, "old", "young")}, []string{"old"}},
		"a name that is new here": {ask{Nodes: []string{"old", "young"}, Unfinished: stopped(spec.RenewNamed, "old")}, []string{"old", "young"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.ask.Now = now
			target := release
			target.Renewal = c.ask.For(nodepool.Pool{}, members)
			var got []string
			// A successor may have the name of the node that it replaces.
			for _, m := range append(slices.Clone(members), member("old", -time.Second, release, "")) {
				if nodepool.IsOutdated(m, target) {
					got = append(got, m.Name())
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%+v takes %v, want %v", target.Renewal, got, c.want)
			}
		})
	}
}

func TestARenewalWithNothingToTakeLastsOnlyForAnUnfinishedPool(t *testing.T) {
	since := time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	ask := nodepool.RenewalAsk{All: true, Now: since.Add(time.Hour), Unfinished: spec.Renewal{Reason: spec.RenewAll, Since: since}}
	if got := ask.For(nodepool.Pool{}, nil); got != (spec.Renewal{}) {
		t.Errorf("a finished pool has %+v", got)
	}
	parked := nodepool.Pool{Original: nodepool.Group{Fence: nodepool.Fence{State: nodepool.Parked}}}
	if got := ask.For(parked, nil); got != ask.Unfinished {
		t.Errorf("a parked pool has %+v, want %+v", got, ask.Unfinished)
	}
}
