package recovery_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

var kinds = []string{"Deployment", "StatefulSet", "Database"}

// partWay has the old nodes n0 and n1, and new0 and new1 from an earlier run.
func partWay() *rulestest.Scenario {
	e := rulestest.NewScenario(2, "a")
	e.AddUpgradedNode("new0")
	e.AddUpgradedNode("new1")
	return e
}

func isSuspect(e *rulestest.Scenario, target spec.Release) bool {
	return len(recovery.Suspects(e.Snapshot(), e.Pool, target, rulestest.RollStart)) > 0
}

func TestWhichWorkloadsAnEarlierRunMayHaveHurt(t *testing.T) {
	for _, c := range []struct {
		situation string
		nodes     []string
		failing   int
		want      bool
	}{
		{"well everywhere", []string{"new0", "n0"}, 0, false},
		{"failing on a new node, and well on an old one", []string{"new0", "n0"}, 1, true},
		{"the same, with one broken on an old node", []string{"new0", "n0", "n1"}, 2, true},
		{"failing everywhere", []string{"new0", "n0"}, 2, false},
		{"failing only on an old node", []string{"n0", "new0"}, 1, false},
		{"failing on one new node of two", []string{"new0", "new1", "n0"}, 1, true},
		{"its only replica has moved, and fails", []string{"new0"}, 1, true},
	} {
		for _, kind := range kinds {
			e := partWay()
			for _, pod := range e.AddReplicas(kind, "web", c.nodes...)[:c.failing] {
				rulestest.InCrashLoop(pod)
			}
			if got := isSuspect(e, rulestest.NewRelease); got != c.want {
				t.Errorf("a %s, %s: suspect is %t", kind, c.situation, got)
			}
		}
	}
}

func TestWhatClearsAWorkloadThatFailsOnANewNode(t *testing.T) {
	for situation, change := range map[string]func(*rulestest.Scenario){
		"it was unavailable before the node came": func(e *rulestest.Scenario) {
			e.Deployments[0].Status.Conditions = []appsv1.DeploymentCondition{{
				Type: appsv1.DeploymentAvailable, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(rulestest.RollStart.Add(-time.Hour)),
			}}
		},
		"it was deployed on that node": func(e *rulestest.Scenario) { e.ReplicaSets[0].CreationTimestamp = metav1.NewTime(rulestest.RollStart) },
		"its rollout never ended": func(e *rulestest.Scenario) {
			e.Deployments[0].Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded"}}
		},
		"the node is not Ready": func(e *rulestest.Scenario) { e.Nodes[2].Status.Conditions = nil },
		"it is a Job's":         func(e *rulestest.Scenario) { e.Pods[0].OwnerReferences = rulestest.OwnedBy("Job", "report") },
	} {
		e := partWay()
		rulestest.InCrashLoop(e.AddReplicas("Deployment", "web", "new0")[0])
		change(e)
		if isSuspect(e, rulestest.NewRelease) {
			t.Errorf("%s, and it is a suspect", situation)
		}
	}
}

func TestWhatAlwaysFailedOnTheOldNodesDoesNotBlockARollback(t *testing.T) {
	e := partWay()
	rulestest.InCrashLoop(e.AddReplicas("StatefulSet", "db", "n0", "new0")[0])
	if isSuspect(e, rulestest.OldRelease) {
		t.Error("it is a suspect")
	}
}

func TestAFailureOnAnotherPoolAtTheTargetCounts(t *testing.T) {
	e := rulestest.NewScenario(2, "a")
	e.Nodes = append(e.Nodes, rulestest.ReadyNode("foreign", rulestest.NewRelease, rulestest.RollStart))
	pods := e.AddReplicas("Deployment", "web", "foreign", "n0", "n1")
	rulestest.InCrashLoop(pods[0])
	if !isSuspect(e, rulestest.NewRelease) {
		t.Error("it is no suspect")
	}
	pods[2].Spec.NodeName = "foreign"
	if isSuspect(e, rulestest.NewRelease) {
		t.Error("it is a suspect though it also runs there")
	}
}

// restarted has a pod's container ended after so long, and running again for so long.
func restarted(lasted, running time.Duration) rulestest.PodEdit {
	again := metav1.NewTime(rulestest.RollStart.Add(-running))
	return func(pod *corev1.Pod) {
		last := &corev1.ContainerStateTerminated{StartedAt: metav1.NewTime(again.Add(-lasted)), FinishedAt: again}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Ready: true, RestartCount: 1, LastTerminationState: corev1.ContainerState{Terminated: last},
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: again}},
		}}
	}
}

func TestTheLastLookFindsWhatIsWorseThanAtTheCensus(t *testing.T) {
	const crashes = " shop/web has 1 of 2 Ready, because web-0 on new0 is not Ready (CrashLoopBackOff)"
	moveAnd := func(edit rulestest.PodEdit) func(*rulestest.Scenario) {
		return func(e *rulestest.Scenario) {
			e.Pods[0].Spec.NodeName, e.Pods[0].CreationTimestamp = "new0", metav1.NewTime(rulestest.RollStart)
			edit(e.Pods[0])
		}
	}
	for _, c := range []struct {
		situation, kind string
		change          func(*rulestest.Scenario)
		want            recovery.Harm
	}{
		{"it has moved", "Deployment", moveAnd(func(*corev1.Pod) {}), recovery.Harm{}},
		{"it crashes", "Deployment", moveAnd(rulestest.InCrashLoop), recovery.Harm{What: "Deployment" + crashes, OnNewNodes: true}},
		{"an operator's crashes", "Database", moveAnd(rulestest.InCrashLoop), recovery.Harm{What: "Database" + crashes, OnNewNodes: true}},
		{
			"it is Ready between two crashes", "Deployment", moveAnd(restarted(30*time.Second, 40*time.Second)),
			recovery.Harm{What: "Deployment shop/web has 1 of 2 Ready, because web-0 on new0 has just been restarted", OnNewNodes: true},
		},
		{"it went with its machine", "Deployment", func(e *rulestest.Scenario) { e.Nodes = e.Nodes[1:] }, recovery.Harm{
			What: "Deployment shop/web has 1 of 2 Ready, because Kubernetes has yet to notice that the node of web-0 has gone", Orphans: true,
		}},
		{"it crashed once while it started", "Deployment", moveAnd(restarted(time.Second, 10*time.Second)), recovery.Harm{}},
		{"it crashes on an old node", "Deployment", func(e *rulestest.Scenario) { rulestest.InCrashLoop(e.Pods[0]) }, recovery.Harm{
			What: "Deployment shop/web has 1 of 2 Ready, because web-0 on n0 is not Ready (CrashLoopBackOff)",
		}},
		{
			"it has no node", "StatefulSet", moveAnd(rulestest.LeftPending),
			recovery.Harm{What: "StatefulSet shop/web has 1 of 2 Ready, because web-0 cannot be scheduled: "},
		},
		{
			"it is not made again", "Deployment", func(e *rulestest.Scenario) { e.RemovePod(e.Pods[0]) },
			recovery.Harm{What: "Deployment shop/web has 1 of 2 Ready, because its controller has not made 1 pod"},
		},
		{"its owner has scaled it down", "Deployment", func(e *rulestest.Scenario) {
			e.RemovePod(e.Pods[0])
			*e.ReplicaSets[0].Spec.Replicas = 1
		}, recovery.Harm{}},
		{"a pod that never moved has failed", "Deployment", func(e *rulestest.Scenario) { e.Pods[1].Status.Conditions = nil }, recovery.Harm{}},
		{"another pool's roll has moved it", "Deployment", func(e *rulestest.Scenario) {
			moveAnd(rulestest.JustStarted)(e)
			e.Pods[0].Spec.NodeName = "new1"
			e.Nodes[3], _ = clusterstate.Shielded.Apply(e.Nodes[3], "east/other", rulestest.RollStart)
		}, recovery.Harm{}},
	} {
		e := partWay()
		e.Mark(clusterstate.Shielded, "new0")
		e.AddReplicas(c.kind, "web", "n0", "n1")
		e.AddReplicas("Deployment", "api", "n1")
		census := recovery.TakeCensus(e.Snapshot(), "east/apps", e.Pool, rulestest.NewRelease, nil, rulestest.RollStart)
		c.change(e)
		injuries, rest := census.Look(e.Snapshot(), "east/apps", rulestest.RollStart)
		got := census.HarmAmong(injuries)
		if got != c.want || (len(rest.Ready) == 1) != (c.want.What != "") {
			t.Errorf("%s: got %+v with %d to look at again, want %+v", c.situation, got, len(rest.Ready), c.want)
		}
	}
}

func TestAfterAHopAPodThatFailsWhereItStandsIsHarm(t *testing.T) {
	e := partWay()
	e.AddReplicas("Deployment", "operator", "n0", "n1")
	census := recovery.TakeCensusOfAll(e.Snapshot(), "east/controlPlane", nil, rulestest.RollStart)
	created := e.Pods[0].CreationTimestamp
	rulestest.InCrashLoop(e.Pods[0])
	e.Pods[0].CreationTimestamp = created
	for _, look := range []string{"first", "second"} {
		var injuries []recovery.Injury
		injuries, census = census.Look(e.Snapshot(), "east/controlPlane", rulestest.RollStart)
		const want = "Deployment shop/operator has 1 of 2 Ready, because operator-0 on n0 is not Ready (CrashLoopBackOff)"
		if got := census.HarmAmong(injuries).What; got != want {
			t.Errorf("the %s look finds %q", look, got)
		}
	}
}

func TestAnExpendablePodWithNoRoomIsNamedAndNotWaitedFor(t *testing.T) {
	e := partWay()
	e.AddReplicas("Deployment", "web", "n0", "n1")
	census := recovery.TakeCensus(e.Snapshot(), "east/apps", e.Pool, rulestest.NewRelease, nil, rulestest.RollStart)
	e.Pods[0].CreationTimestamp, e.Pods[0].Spec.Priority = metav1.NewTime(rulestest.RollStart), new(int32(-100))
	rulestest.LeftPending(e.Pods[0])

	injuries, rest := census.Look(e.Snapshot(), "east/apps", rulestest.RollStart)
	notes := rest.CrowdedOut(e.Snapshot(), rulestest.RollStart)
	const want = "Deployment shop/web is left with 1 Ready where it had 2: its pods are expendable, and the others took the room"
	if len(injuries) > 0 || len(notes) != 1 || notes[0] != want {
		t.Errorf("got the injuries %+v and the notes %q", injuries, notes)
	}
}

func TestASuspectMustRecoverUnlessItIsWaived(t *testing.T) {
	for _, waivers := range [][]spec.Waiver{nil, {{Code: spec.CodeFailsOnTarget, Object: "shop/web"}}} {
		e := partWay()
		hurt := e.AddReplicas("Deployment", "web", "new0", "n0")[0]
		hurt.Status.Conditions = nil
		e.Mark(clusterstate.Shielded, "new0")
		cluster := e.Snapshot()
		census := recovery.TakeCensus(cluster, "east/apps", e.Pool, rulestest.NewRelease, waivers, rulestest.RollStart)
		injuries, _ := census.Look(cluster, "east/apps", rulestest.RollStart)
		last := census.HarmAmong(injuries)
		roll := recovery.Roll{Pool: "east/apps", Began: rulestest.RollStart, Shortfalls: clusterstate.ShortfallsOf(cluster), Suspects: census.Suspects}
		standing := census.HarmAmong(recovery.Relapses(cluster, roll, rulestest.RollStart))
		if hurts := waivers == nil; (last.What != "") != hurts || standing != last {
			t.Errorf("with the waivers %v, the last look finds %+v and the roll %+v", waivers, last, standing)
		}
	}
}

func TestAPodThatFailsAfterItsDrainHoldsTheRoll(t *testing.T) {
	starting := func(e *rulestest.Scenario) { e.Pods[0].Status.ContainerStatuses = nil }
	for _, c := range []struct {
		situation string
		change    func(*rulestest.Scenario)
		holds     bool
	}{
		{"it crashes", func(*rulestest.Scenario) {}, true},
		{"it is only starting", starting, false},
		{"it is on an old node", func(e *rulestest.Scenario) { e.Pods[0].Spec.NodeName = "n1" }, false},
		{"the roll never moved it", func(e *rulestest.Scenario) { e.Pods[0].CreationTimestamp = e.Pods[1].CreationTimestamp }, false},
		{"it is one more than there were", func(e *rulestest.Scenario) { e.AddPod("web", "web-2", "n1", e.Pods[0].OwnerReferences) }, false},
		{"it was deployed during the roll", func(e *rulestest.Scenario) { e.Pods[0].OwnerReferences = rulestest.OwnedBy("Database", "db") }, false},
		{"it waited for its machine, and is the first there", func(e *rulestest.Scenario) {
			starting(e)
			e.Nodes[2].CreationTimestamp = metav1.NewTime(rulestest.RollStart.Add(time.Second))
		}, true},
		{"it is about to get that machine", func(e *rulestest.Scenario) { rulestest.LeftPending(e.Pods[0]) }, true},
		{"the scheduler refuses it where a sibling runs", func(e *rulestest.Scenario) {
			rulestest.LeftPending(e.Pods[0])
			e.Pods[1].Spec.NodeName = "new0"
		}, true},
		{"it needs the roll to go on", func(e *rulestest.Scenario) {
			rulestest.LeftPending(e.Pods[0])
			rulestest.WithCPU("5")(e.Pods[0])
		}, false},
	} {
		e := partWay()
		e.Mark(clusterstate.Shielded, "new0", "new1")
		moved := e.AddReplicas("Deployment", "web", "n1", "n0")[0]
		census := recovery.TakeCensus(e.Snapshot(), "east/apps", e.Pool, rulestest.NewRelease, nil, rulestest.RollStart)
		moved.Spec.NodeName = "new0"
		rulestest.InCrashLoop(moved)
		c.change(e)
		injuries := recovery.Relapses(e.Snapshot(), recovery.Roll{Pool: "east/apps", Began: rulestest.RollStart}, rulestest.RollStart.Add(2*time.Second))
		if harm := census.HarmAmong(injuries); (harm.What != "") != c.holds {
			t.Errorf("%s: got %+v", c.situation, harm)
		}
	}
}

func lookAndRecord(t *testing.T, e *rulestest.Scenario, census recovery.Census) {
	t.Helper()
	injuries, _ := census.Look(e.Snapshot(), "east/apps", rulestest.RollStart)
	for node, record := range census.HurtRecords(e.Snapshot(), "east/apps", injuries, e.Nodes) {
		marked, err := record.Apply(node)
		if err != nil {
			t.Fatal(err)
		}
		*node = *marked
	}
}

func TestAFailedLookIsRememberedUntilItsPodsAreWell(t *testing.T) {
	e := partWay()
	pod := e.AddReplicas("Deployment", "web", "new0")[0]
	census := recovery.TakeCensus(e.Snapshot(), "east/apps", e.Pool, rulestest.NewRelease, nil, rulestest.RollStart)
	left := func(pool string) int { return len(recovery.LeftHurt(e.Snapshot(), pool, rulestest.RollStart)) }
	well := pod.Status
	rulestest.InCrashLoop(pod)
	lookAndRecord(t, e, census)
	if left("east/apps") != 1 || left("east/other") != 0 {
		t.Errorf("the pool has left %d hurt, and another pool %d", left("east/apps"), left("east/other"))
	}
	pod.Status = well
	if left("east/apps") != 0 {
		t.Error("a pod that has recovered is still hurt")
	}
	lookAndRecord(t, e, census)
	if annotations := e.Nodes[2].Annotations; len(annotations) > 0 {
		t.Errorf("a look that found all well left %v", annotations)
	}
}

func TestASecondRunOwesThePodsThatTheFirstHurt(t *testing.T) {
	for name, lose := range map[string]func(*rulestest.Scenario, *corev1.Pod){
		"Pending": func(_ *rulestest.Scenario, pod *corev1.Pod) {
			rulestest.LeftPending(pod)
			pod.CreationTimestamp = metav1.NewTime(rulestest.RollStart)
		},
		"not made again": (*rulestest.Scenario).RemovePod,
		"failing beside one that was broken before": func(e *rulestest.Scenario, pod *corev1.Pod) {
			rulestest.InCrashLoop(pod)
			pod.Spec.NodeName, pod.CreationTimestamp = "new0", metav1.NewTime(rulestest.RollStart)
			broken := e.AddPod("web", "web-1", "n1", pod.OwnerReferences, rulestest.InCrashLoop)
			broken.CreationTimestamp = metav1.NewTime(rulestest.RollStart.Add(-time.Hour))
		},
	} {
		e := partWay()
		pod := e.AddReplicas("Deployment", "web", "n0")[0]
		first := recovery.TakeCensus(e.Snapshot(), "east/apps", e.Pool, rulestest.NewRelease, nil, rulestest.RollStart)
		lose(e, pod)
		lookAndRecord(t, e, first)
		later := rulestest.RollStart.Add(time.Hour)
		second := recovery.TakeCensus(e.Snapshot(), "east/apps", e.Pool, rulestest.NewRelease, nil, later)
		if injuries, _ := second.Look(e.Snapshot(), "east/apps", later); second.HarmAmong(injuries).What == "" {
			t.Errorf("a second run would succeed over a pod that is %s", name)
		}
	}
}
