package runs_test

import (
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

func triggerOf(t *testing.T, more string) runs.Trigger {
	t.Helper()
	file, err := spec.Parse("f", strings.NewReader(rulestest.TriggerFile+more))
	if err != nil {
		t.Fatal(err)
	}
	return runs.Trigger{File: file}
}

func TestOnFiltersEvents(t *testing.T) {
	east := []spec.Location{{AKS: spec.AKS{Subscription: "s", ResourceGroup: "GROUP", Cluster: "c"}}}
	west := func(project string) []spec.Location {
		return []spec.Location{{GKE: spec.GKE{Project: project, Location: "us-west1", Cluster: "C"}}}
	}
	for _, c := range []struct {
		on    string
		event spec.Event
		want  string
	}{
		{"{}", spec.Event{Source: spec.SourceNATS}, ""},
		{"{}", spec.Event{Source: spec.SourceEventGrid, Locations: east}, ""},
		{"{}", spec.Event{Source: spec.SourcePubSub, Locations: west("123456")}, ""},
		{"{}", spec.Event{Source: spec.SourcePubSub, Locations: west("other")}, "it is about no cluster of the file"},
		{"{}", spec.Event{Source: spec.SourceNATS, Cluster: "north"}, "it is about no cluster of the file"},
		{"{sources: [pubSub]}", spec.Event{Source: spec.SourceNATS}, "on.sources leaves it out"},
		{"{sources: [pubSub]}", spec.Event{Source: spec.SourceSchedule}, ""},
		{"{kinds: [newImage]}", spec.Event{Source: spec.SourcePubSub, Kind: spec.KindNewVersion}, "on.kinds leaves it out"},
		{"{kinds: [newImage], clusters: [west]}", spec.Event{Source: spec.SourceNATS}, ""},
		{"{clusters: [west]}", spec.Event{Source: spec.SourceEventGrid, Locations: east}, "on.clusters leaves it out"},
		{"{clusters: [west]}", spec.Event{Source: spec.SourceNATS, Cluster: "west"}, ""},
	} {
		if got := triggerOf(t, "target: {image: latest}\non: "+c.on).Ignores(c.event); got != c.want {
			t.Errorf("on: %s, %+v: got %q, want %q", c.on, c.event, got, c.want)
		}
	}
}

func TestAnEventPicksOnlyWhatTheFileAllows(t *testing.T) {
	const patchOrNext = "target: {version: 1.36}\non: {allow: {versions: [1.37, latestPatch]}}"
	type target = spec.Target
	version := func(v string) target { return target{Version: v} }
	image := func(name string) target { return target{Image: name} }
	for _, c := range []struct {
		file           string
		asked          []target
		want, unproven target
	}{
		{"target: {version: 1.36}", []target{{}}, version("1.36"), target{}},
		{"target: {version: 1.36}", []target{version("v1.36.4")}, version("1.36.4"), target{}},
		{"target: {version: 1.36}", []target{version("1.36.10"), version("1.36.9"), {}}, version("1.36.10"), target{}},
		{"target: {version: 1.36}", []target{version("1.36.3-gke.200"), version("1.36.3-gke.90")}, version("1.36.3-gke.200"), target{}},
		{"target: {version: 1.36}", []target{version("1.37")}, version("1.36"), version("1.37")},
		{"target: {version: 1.36}", []target{version("controlPlane")}, version("1.36"), version("controlPlane")},
		{"target: {version: 1.36}\non: {allow: {versions: [1.37]}}", []target{version("1.37.1"), version("1.36.9")}, version("1.37.1"), target{}},
		{"target: {version: controlPlane}", []target{version("1.36")}, version("controlPlane"), version("1.36")},
		{"target: {version: controlPlane}\non: {allow: {versions: [1.36]}}", []target{version("1.36.1"), {}}, version("controlPlane"), target{}},
		{"target: {version: latestPatch}", []target{{}, version("latestPatch")}, version("latestPatch"), target{}},
		{"target: {version: latestPatch}", []target{version("1.36")}, version("latestPatch"), version("1.36")},
		{"target: {version: latestPatch}", []target{version("controlPlane")}, version("latestPatch"), version("controlPlane")},
		{"target: {version: latestPatch}\non: {allow: {versions: [1.36]}}", []target{version("1.36.1")}, version("1.36.1"), target{}},
		{"target: {version: latestPatch}\non: {allow: {versions: [1.36]}}", []target{version("1.36.1"), {}}, version("latestPatch"), target{}},
		{"target: {version: 1.36}", []target{version("latestPatch")}, version("1.36"), version("latestPatch")},
		{"target: {version: 1.36}\non: {allow: {versions: [latestPatch]}}", []target{version("latestPatch")}, version("latestPatch"), target{}},
		// The file's own version would take the patched pools back.
		{
			"target: {version: 1.36.1}\non: {allow: {versions: [latestPatch]}}",
			[]target{version("latestPatch"), {}},
			version("latestPatch"),
			target{},
		},
		{
			patchOrNext,
			[]target{version("1.37.1"), version("latestPatch"), version("latestPatch"), version("1.36.9")},
			version("latestPatch"),
			target{},
		},
		{patchOrNext, []target{version("latestPatch"), version("1.37.1")}, version("1.37.1"), target{}},
		{"target: {image: latest}", []target{version("1.36")}, image("latest"), version("1.36")},
		{"target: {image: latest}", []target{image("ami-any")}, image("latest"), image("ami-any")},
		{"target: {image: ami-1}", []target{image("latest")}, image("ami-1"), image("latest")},
		{"target: {image: ami-1}\non: {allow: {images: [ami-*]}}", []target{image("ami-3"), image("ami-2"), {}}, image("ami-2"), target{}},
		{"target: {image: latest}\non: {allow: {images: [ami-*]}}", []target{image("ami-3"), {}}, image("latest"), target{}},
	} {
		trigger, unproven := triggerOf(t, c.file), target{}
		for _, asked := range c.asked {
			trigger, unproven = trigger.Pick(asked)
		}
		if got := trigger.Upgrade().Target; got != c.want || unproven != c.unproven {
			t.Errorf("%s, asked %v: got %v with %v unproven, want %v with %v", c.file, c.asked, got, unproven, c.want, c.unproven)
		}
	}
}

func TestATargetThatWasGivenUpNeedsAPerson(t *testing.T) {
	apps := nodepool.PoolRef{Cluster: "east", ClusterID: "east", Name: "apps"}
	bad, good := spec.Release{Image: "bad"}, spec.Release{Image: "good"}
	ended := func(phase runs.Phase) []runs.PoolStatus {
		return []runs.PoolStatus{{PoolRef: apps, Phase: phase, To: bad}}
	}
	for name, c := range map[string]struct {
		last runs.Status
		to   spec.Release
		held bool
	}{
		"no run yet":   {runs.Status{}, bad, false},
		"succeeded":    {runs.Status{Pools: ended(runs.PhaseSucceeded)}, bad, false},
		"failed":       {runs.Status{Pools: ended(runs.PhaseFailed)}, bad, true},
		"cancelled":    {runs.Status{Pools: ended(runs.PhaseSkipped)}, bad, true},
		"terminated":   {runs.Status{Pools: ended(runs.PhaseRunning)}, bad, true},
		"rolled back":  {runs.Status{Rollback: true, Earlier: []runs.Origin{{ID: apps.ID(), To: bad}}}, bad, true},
		"only blocked": {runs.Status{Blocked: true, Pools: ended(runs.PhaseSkipped)}, bad, false},
		"a new target": {runs.Status{Pools: ended(runs.PhaseFailed)}, good, false},
	} {
		if got := c.last.LastRun().Objection(runs.Plan{Pools: []runs.PoolPlan{{PoolRef: apps, To: c.to}}}); (got != "") != c.held {
			t.Errorf("%s: got %q, want held %v", name, got, c.held)
		}
	}
}

func TestATargetStaysGivenUpWhileItsPoolCannotBePlanned(t *testing.T) {
	apps := nodepool.PoolRef{Cluster: "east", ClusterID: "east", Name: "apps"}
	last := runs.Status{Pools: []runs.PoolStatus{{PoolRef: apps, Phase: runs.PhaseCancelled, To: spec.Release{Image: "bad"}}}}.LastRun()
	for name, c := range map[string]struct {
		plan runs.Plan
		held bool
	}{
		"its cluster is unreachable": {runs.Plan{Findings: []runs.Finding{{Code: spec.CodeUnreachable, Cluster: "east"}}}, true},
		"its target is unresolved":   {runs.Plan{Pools: []runs.PoolPlan{{PoolRef: apps}}}, true},
		"it has left the file":       {runs.Plan{}, false},
	} {
		if got := last.Objection(c.plan); (got != "") != c.held {
			t.Errorf("%s: got %q, want held %v", name, got, c.held)
		}
	}
}

func TestATriggerThatSkipsPoolsGoesPastNoStageThatCouldNotTryTheRelease(t *testing.T) {
	file := spec.Upgrade{
		On: spec.TriggerRules{SkipBlockedPools: true}, Stages: []spec.Stage{{Name: "canary", Selector: "env=staging"}, {Name: "rest"}},
		Clusters: []spec.Cluster{{Name: "staging", Labels: map[string]string{"env": "staging"}}, {Name: "production"}},
	}
	var plan runs.Plan
	for _, ref := range [][2]string{{"staging", "a"}, {"staging", "b"}, {"production", "a"}} {
		plan.Pools = append(plan.Pools, runs.PoolPlan{PoolRef: nodepool.PoolRef{Cluster: ref[0], ClusterID: ref[0], Name: ref[1]}, To: spec.Release{Version: "1.36"}})
	}
	for name, c := range map[string]struct {
		blockers []runs.Finding
		holds    []runs.Hold
		stops    bool
	}{
		"one of two is blocked": {blockers: []runs.Finding{{Cluster: "staging", Pool: "a"}}},
		"production is blocked": {blockers: []runs.Finding{{Cluster: "production", Pool: "a"}}},
		"staging is blocked":    {blockers: []runs.Finding{{Cluster: "staging"}}, stops: true},
		"one was rolled back":   {holds: []runs.Hold{{PoolID: "staging/a", Release: spec.Release{Version: "1.36"}}}, stops: true},
	} {
		plan.Findings = c.blockers
		got := runs.BlockersOf(plan.Pools[2].PoolRef, runs.TriggerBlockers(file, plan, c.holds))
		if len(got) > 0 != c.stops {
			t.Errorf("if %s, production also has %+v", name, got)
		}
	}
}
