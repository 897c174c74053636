package inventory

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

const day = 24 * time.Hour

var now = time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)

func member(version, image string, changes ...func(*nodepool.Member)) nodepool.Member {
	m := nodepool.Member{
		Machine: nodepool.Machine{ID: "machine"}, Runs: spec.Release{Version: version, Image: image},
		Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", CreationTimestamp: metav1.NewTime(now.Add(-10 * day))}},
	}
	for _, change := range changes {
		change(&m)
	}
	return m
}

func drifted(m *nodepool.Member)   { m.Drift = "instance type" }
func noMachine(m *nodepool.Member) { m.ID = "" }

func TestOutdatedIsFalseOnlyWhenAllWasSeen(t *testing.T) {
	plane := spec.Target{Version: spec.VersionControlPlane}
	covered := PoolReading{Manager: "eks", Covered: true, Asked: plane, Resolved: &spec.Release{Version: "1.36", Image: "new"}}
	uncovered := covered
	uncovered.Covered = false
	aging := covered
	aging.Settings.MaxNodeAge = spec.Duration(9 * day)
	replacing := covered
	replacing.Settings.ReplaceDrifted = true
	unresolved := PoolReading{Manager: nodepool.Karpenter, Asked: plane}
	refused := PoolReading{Manager: "gke", Covered: true, Refused: true, Asked: spec.Target{Version: "1.30"}}
	other := func(asked spec.Target) PoolReading { return PoolReading{Manager: nodepool.OtherManager, Asked: asked} }

	for name, c := range map[string]struct {
		pool PoolReading
		node nodepool.Member
		want string
	}{
		"at the target":             {covered, member("1.36.3-eks-1", "new"), "false []"},
		"behind in both":            {covered, member("1.35.2-eks-1", "old"), "true [version image]"},
		"image not known":           {covered, member("1.36.3", ""), "unknown []"},
		"version not known":         {covered, member("", "new"), "unknown []"},
		"machine not seen":          {covered, member("1.36.3", "new", noMachine), "unknown []"},
		"drift, not opted in":       {covered, member("1.36.3", "new", drifted), "true [drift]"},
		"drift is no age":           {replacing, member("1.36.3", "new", drifted), "true [drift]"},
		"too old":                   {aging, member("1.36.3", "new"), "true [maxNodeAge]"},
		"ahead, and would go back":  {covered, member("1.37.0", "newer"), "true [version image]"},
		"ahead, and left alone":     {uncovered, member("1.37.0", "newer"), "false []"},
		"claims unread, behind":     {unresolved, member("1.33.2-eks-1", "", noMachine), "true [version]"},
		"claims unread, at version": {unresolved, member("1.36.1-eks-1", "", noMachine), "unknown []"},
		"refused":                   {refused, member("1.35.6-gke.1", "COS"), "unknown []"},
		"by hand, behind":           {other(plane), member("1.9.0", "", noMachine), "true [version]"},
		"by hand, an earlier patch": {other(plane), member("1.36.0", "", noMachine), "false []"},
		"by hand, an exact target":  {other(spec.Target{Version: "1.36.10"}), member("1.36.9", "", noMachine), "true [version]"},
		"by hand, no version":       {other(plane), member("custom", "", noMachine), "unknown []"},
		"by hand, latest image":     {other(spec.Target{Version: "1.36", Image: spec.ImageLatest}), member("1.36.3", "", noMachine), "unknown []"},
		"by hand, latest patch":     {other(spec.Target{Version: spec.VersionLatestPatch}), member("1.36.3", "", noMachine), "unknown []"},
	} {
		c.pool.Members = []nodepool.Member{c.node}
		row := Reading{ControlPlane: "1.36.3", Pools: []PoolReading{c.pool}, Now: now}.Inventory().Nodes[0]
		verdict := "unknown"
		if row.Outdated != nil {
			verdict = fmt.Sprint(*row.Outdated)
		}
		if got := fmt.Sprint(verdict, " ", row.Reasons); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAPoolShowsItsWorstNode(t *testing.T) {
	got := Reading{
		Cluster: "east", ControlPlane: "1.10", Now: now,
		Pools: []PoolReading{{
			Name: "apps", Manager: "eks", Covered: true, Resolved: &spec.Release{Version: "1.10"},
			Members: []nodepool.Member{member("1.10.1", "new", drifted), member("1.9.4", "old"), member("1.10.1", "new", noMachine)},
		}},
		Support:    map[string]Support{"1.9": {Standard: new(Day("2026-03-01"))}, "1.10": {new(Day("2026-07-01")), new(Day("2027-07-01"))}},
		ImageDates: map[string]time.Time{"old": now.Add(-100 * day), "new": now.Add(time.Hour)},
	}.Inventory()
	want := Pool{
		Cluster: "east", Pool: "apps", Manager: "eks", Count: 3, Outdated: 2, Unknown: 1, Reasons: []Reason{ByVersion, ByDrift},
		Target:  Target{Covered: true, TargetVersion: new("1.10")},
		Version: new("1.9.4"), NodeAgeDays: new(10), ImageAgeDays: new(100), Support: Support{Standard: new(Day("2026-03-01"))},
	}
	if diff := cmp.Diff([]Pool{want}, got.Pools); diff != "" {
		t.Error(diff)
	}
	if *got.Nodes[1].MinorsBehind != 1 || *got.Nodes[0].ImageAgeDays != 0 || len(got.Notes) != 1 {
		t.Errorf("want a node one minor behind, no negative age, and a note on replaceDrifted; got %+v", got)
	}
}

func TestEveryNodeIsAMemberOnce(t *testing.T) {
	node := func(name, providerID string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"image": "labelled"}}, Spec: corev1.NodeSpec{ProviderID: providerID}}
	}
	pool := nodepool.Pool{Original: nodepool.Group{ImageLabel: "image", Machines: []nodepool.Machine{{ID: "one", ProviderID: "P1"}, {ID: "unregistered", ProviderID: "p2"}}}}
	var got []string
	for _, m := range MembersOf(pool, []*corev1.Node{node("c", ""), node("stale", "p1"), node("a", "p1")}) {
		got = append(got, m.Name()+" "+m.ID+" "+m.Runs.Image)
	}
	if diff := cmp.Diff([]string{"a one labelled", "c  labelled", "stale  labelled"}, got); diff != "" {
		t.Error(diff)
	}
}
