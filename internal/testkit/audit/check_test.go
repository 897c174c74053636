package audit_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolroll/poolroll/internal/testkit/audit"
)

type (
	objects = []metav1.Object
	changes = []audit.Change
)

func put(object metav1.Object) audit.Change  { return audit.Change{Object: object} }
func gone(object metav1.Object) audit.Change { return audit.Change{Object: object, Deleted: true} }

func wantViolations(t *testing.T, violations []audit.Violation, want ...string) {
	t.Helper()
	var got []string
	for _, violation := range violations {
		got = append(got, violation.String())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("violations (-want +got):\n%s", diff)
	}
}

func TestACleanRoll(t *testing.T) {
	replica, daemon := ownedBy("ReplicaSet"), ownedBy("DaemonSet")
	record := audit.Record{
		Start: objects{
			node("a", oldVersion), node("b", oldVersion), budget(intstr.FromInt(1), 1),
			pod("w1", "a", replica), pod("w2", "b", replica), pod("logs", "a", daemon, unbudgeted),
		},
		Changes: changes{
			put(node("c", newVersion, notReady)), put(node("c", newVersion)),
			put(pod("logs-c", "c", daemon, unbudgeted)), put(node("a", oldVersion, cordoned, tainted)),
			put(pod("w1", "a", replica, evicted)), put(pod("w1", "a", replica, evicted, terminating(30))),
			put(pod("w3", "b", replica)), gone(pod("w1", "a", replica, evicted, terminating(0))),
			gone(node("a", oldVersion, cordoned)), gone(pod("logs", "a", daemon, unbudgeted)),
			put(node("d", newVersion)), put(node("b", oldVersion, cordoned)),
			gone(pod("w2", "b", replica, evicted)), put(pod("w4", "c", replica)),
			gone(pod("w3", "b", replica, evicted)), put(pod("w5", "d", replica)),
			gone(node("b", oldVersion, cordoned)),
		},
	}
	wantViolations(t, record.Check(audit.Expect{Size: 2, MaxSurge: 1, Version: "1.36"}))

	want := audit.Figures{
		PeakNodes: 3, LeastServing: 2, Evictions: 3, Cordoned: []string{"a", "b"},
		Moves: map[string]int{"default/w1": 2, "default/w2": 1},
	}
	got := record.Figures(nil)
	if diff := cmp.Diff(want, got); diff != "" || got.MostMoves() != 2 {
		t.Errorf("most moves %d, figures (-want +got):\n%s", got.MostMoves(), diff)
	}
}

func TestHarmToWorkloads(t *testing.T) {
	const (
		bypassed = "promise 1: pod default/w1: deleted without an eviction, bypassing budget default/web"
		breached = "promise 1: budget default/web: 1 ready of the 2 needed once w1 left"
		lostPod  = "promise 1: node b: deleted with pod default/p on it"
		lostDisk = "promise 1: node b: deleted with local volume data in use on it"
	)
	deleteB, evictW1 := gone(node("b", oldVersion)), gone(pod("w1", "a", evicted))
	for name, c := range map[string]struct {
		changes changes
		want    []string
	}{
		"eviction":              {changes{evictW1}, nil},
		"deletion":              {changes{put(pod("w1", "a", terminating(30))), gone(pod("w1", "a", terminating(0)))}, []string{bypassed}},
		"forced deletion":       {changes{gone(pod("w1", "a"))}, []string{bypassed}},
		"deletion for a taint":  {changes{gone(pod("w1", "a", disrupted("DeletionByTaintManager")))}, []string{bypassed}},
		"preemption":            {changes{gone(pod("w1", "a", disrupted(corev1.PodReasonPreemptionByScheduler)))}, nil},
		"unready pod deleted":   {changes{put(pod("w1", "a", unready)), gone(pod("w1", "a", unready))}, nil},
		"unbudgeted deleted":    {changes{put(pod("p", "a", unbudgeted)), gone(pod("p", "a", unbudgeted))}, nil},
		"pods fail unprovoked":  {changes{put(pod("w1", "a", unready)), put(pod("w2", "a", unready))}, nil},
		"one eviction too many": {changes{put(pod("w2", "a", evicted, terminating(30))), evictW1}, []string{breached}},
		"replacement unready":   {changes{put(pod("w2", "a", unready)), evictW1}, []string{breached}},
		"budget in percent":     {changes{put(budget(intstr.FromString("50%"), 2)), put(pod("w2", "a", unready)), evictW1}, []string{breached}},

		"running pod":      {changes{put(pod("p", "b")), deleteB}, []string{lostPod}},
		"terminating pod":  {changes{put(pod("p", "b", terminating(30))), deleteB}, []string{lostPod}},
		"pod leaves late":  {changes{put(pod("p", "b")), put(node("b", oldVersion, deleting)), gone(pod("p", "b", evicted)), deleteB}, []string{lostPod}},
		"stopped pod":      {changes{put(pod("p", "b", terminating(0))), deleteB}, nil},
		"finished pod":     {changes{put(pod("p", "b", finished)), deleteB}, nil},
		"static pod":       {changes{put(pod("p", "b", static)), deleteB}, nil},
		"DaemonSet's pod":  {changes{put(pod("p", "b", ownedBy("DaemonSet"))), deleteB}, nil},
		"expendable pod":   {changes{put(pod("forced", "b")), deleteB, gone(pod("forced", "b"))}, nil},
		"local volume":     {changes{put(volume(corev1.LabelHostname, "b", corev1.VolumeBound)), deleteB}, []string{lostDisk}},
		"driver's own key": {changes{put(volume("csi.example/node", "b", corev1.VolumeBound)), deleteB}, []string{lostDisk}},
		"unclaimed volume": {changes{put(volume(corev1.LabelHostname, "b", corev1.VolumeAvailable)), deleteB}, nil},
		"another's volume": {changes{put(volume(corev1.LabelHostname, "a", corev1.VolumeBound)), deleteB}, nil},
		"zonal volume":     {changes{put(volume(corev1.LabelTopologyZone, "z1", corev1.VolumeBound)), deleteB}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			record := audit.Record{Changes: c.changes, Start: objects{
				node("a", oldVersion), node("b", oldVersion), budget(intstr.FromInt(2), 0),
				pod("w1", "a"), pod("w2", "a"), pod("w3", "a"),
			}}
			forced := func(p *corev1.Pod) bool { return p.Name == "forced" }
			wantViolations(t, record.Check(audit.Expect{Size: 2, MaxUnavailable: 1, Expendable: forced}), c.want...)
		})
	}
}

func TestBounds(t *testing.T) {
	const short = "promise 2: node a: 0 serving, below size 1 - maxUnavailable 0"
	a := node("a", oldVersion)
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"cordoned for a moment": {changes{put(node("a", oldVersion, cordoned)), put(node("b", newVersion, notReady)), put(a)}, short},
		"not ready":             {changes{put(node("a", oldVersion, notReady))}, short},
		"being deleted":         {changes{put(node("a", oldVersion, deleting))}, short},
		"deleted":               {changes{gone(a)}, short},
		"one too many for a moment": {
			changes{put(node("b", newVersion)), put(node("c", newVersion, notReady)), put(a), gone(a)},
			"promise 2: node c: 3 nodes, above size 1 + maxSurge 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantViolations(t, audit.Record{Start: objects{a}, Changes: c.changes}.Check(audit.Expect{Size: 1, MaxSurge: 1}), c.want)
		})
	}
	wantViolations(t, audit.Record{}.Check(audit.Expect{Size: 1}), "promise 2: pool: 0 serving, below size 1 - maxUnavailable 0")
}

func TestAKilledMachinesNodeIsNoExtraMachine(t *testing.T) {
	record := audit.Record{Start: objects{node("a", oldVersion)}, Changes: changes{put(node("b", newVersion)), put(node("c", newVersion))}}
	expect := audit.Expect{Size: 1, MaxSurge: 1, Killed: "b"}
	wantViolations(t, record.Check(expect))
	record.Changes = append(record.Changes, put(node("d", newVersion)))
	wantViolations(t, record.Check(expect), "promise 2: node d: 3 nodes, above size 1 + maxSurge 1")
}

func TestMarks(t *testing.T) {
	type marks = []func(*corev1.Node)
	unbalanced, pinned := labelled(corev1.LabelNodeExcludeBalancers, "true"), annotated(noScaleDown, "true")
	for name, c := range map[string]struct {
		before, after marks
		want          []string
	}{
		"owner's marks kept":    {marks{cordoned, unbalanced, pinned}, marks{cordoned, unbalanced, pinned}, nil},
		"earlier run's lifted":  {marks{cordoned, tainted}, nil, nil},
		"earlier run's left":    {marks{tainted}, marks{tainted}, []string{"left with taint poolroll.io/old:PreferNoSchedule"}},
		"label":                 {nil, marks{labelled("by", "poolroll")}, []string{"left with label by=poolroll"}},
		"annotation":            {nil, marks{annotated("poolroll.io/run", "x")}, []string{"left with annotation poolroll.io/run=x"}},
		"cordon":                {nil, marks{cordoned}, []string{"left with cordon"}},
		"new node, reused name": {marks{cordoned}, marks{cordoned, recreated}, []string{"left with cordon"}},
		"out of load balancers": {nil, marks{unbalanced}, []string{"left with label " + corev1.LabelNodeExcludeBalancers + "=true"}},
		"scale-down disabled":   {nil, marks{pinned}, []string{"left with annotation " + noScaleDown + "=true"}},
		"owner's marks lifted": {marks{cordoned, unbalanced, pinned}, nil, []string{
			"lost its owner's annotation " + noScaleDown + "=true",
			"lost its owner's cordon",
			"lost its owner's label " + corev1.LabelNodeExcludeBalancers + "=true",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range c.want {
				c.want[i] = "promise 4: node a: " + c.want[i]
			}
			record := audit.Record{Start: objects{node("a", oldVersion, c.before...)}, Changes: changes{put(node("a", oldVersion, c.after...))}}
			wantViolations(t, record.Check(audit.Expect{Size: 1, MaxUnavailable: 1}), c.want...)
		})
	}
}

func TestTheEndOfASuccessfulRun(t *testing.T) {
	record := audit.Record{Start: objects{node("a", oldVersion)}, Changes: changes{put(node("b", newVersion))}}
	wantViolations(t, record.Check(audit.Expect{Size: 1, MaxSurge: 1}))
	wantViolations(t, record.Check(audit.Expect{Size: 1, MaxSurge: 1, Version: "1.36"}),
		"promise 4: pool: ends with 2 nodes, not 1", `promise 6: node a: ends at "v1.35.2", not 1.36`)
	wantViolations(t, audit.Record{Start: objects{node("b", newVersion)}}.Check(audit.Expect{Size: 1, Version: "1.3"}),
		`promise 6: node b: ends at "v1.36.3-eks-1a2b", not 1.3`)
}

func TestWhatARunSaysOfItsEndAndWhatAnOwnerSet(t *testing.T) {
	record := audit.Record{Start: objects{node("a", newVersion)}, Changes: changes{put(node("b", newVersion))}}
	wantViolations(t, record.Check(audit.Expect{Size: 1, MaxSurge: 1, SaysRestored: true}), "promise 10: pool: ends with 2 nodes, not 1")
	wantViolations(t, record.Check(audit.Expect{Size: 1, OwnersSize: 2, Version: "1.36"}))
	wantViolations(t, record.Check(audit.Expect{Size: 2, OwnersSize: 1, MaxUnavailable: 1, Version: "1.36"}), "promise 11: pool: ends with 2 nodes, not 1")
}

func TestOtherPoolsAreLeftOut(t *testing.T) {
	record := audit.Record{
		Start:   objects{node("a", newVersion), node("x", oldVersion), node("y", oldVersion), pod("w1", "x"), budget(intstr.FromInt(1), 1)},
		Changes: changes{put(node("y", oldVersion, cordoned)), gone(node("x", oldVersion)), gone(pod("w1", "x"))},
	}
	onlyA := func(n *corev1.Node) bool { return n.Name == "a" }
	wantViolations(t, record.Check(audit.Expect{Size: 1, Version: "1.36", Nodes: onlyA}))
	if diff := cmp.Diff(audit.Figures{PeakNodes: 1, LeastServing: 1, Moves: map[string]int{}}, record.Figures(onlyA)); diff != "" {
		t.Error(diff)
	}
}
