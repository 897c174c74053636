package drains_test

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

// rolling is a pool of three at a surge of one: n0 drains, n1 and n2 wait, and new0 has come.
type rolling struct {
	*rulestest.Scenario
	now time.Time
}

func newRolling() *rolling {
	r := &rolling{rulestest.NewScenario(3, "a"), rulestest.RollStart}
	r.AddUpgradedNode("new0")
	r.Mark(clusterstate.Draining, "n0")
	r.Mark(clusterstate.Waiting, "n1", "n2")
	r.Mark(clusterstate.Shielded, "new0")
	return r
}

func (r *rolling) drainOf(node string) *drains.Drain {
	return &drains.Drain{
		Slot:      nodepool.InFlightNode{Node: node, ProviderID: "cloud://" + node, MachineID: node},
		Rules:     drains.Rules{ReplacementWait: time.Minute},
		RollBegan: rulestest.RollStart,
		Window:    drains.Window{Size: 3, Surge: 1},
	}
}

// expect takes a pass after so long, and checks what comes of it.
func (r *rolling) expect(t *testing.T, d *drains.Drain, after time.Duration, want string) drains.Actions {
	t.Helper()
	r.now = r.now.Add(after)
	actions := d.NextActions(r.Snapshot(), r.now)
	if got := deeds(actions); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	return actions
}

// replace has a pod's controller make another in its place.
func (r *rolling) replace(old *corev1.Pod, name, node string, edits ...rulestest.PodEdit) *corev1.Pod {
	r.RemovePod(old)
	made := r.AddPod(old.Labels["app"], name, node, old.OwnerReferences, edits...)
	made.UID += "-again"
	made.Spec.TopologySpreadConstraints, made.Spec.Affinity = old.Spec.TopologySpreadConstraints, old.Spec.Affinity
	made.CreationTimestamp = metav1.NewTime(r.now)
	return made
}

func (r *rolling) addBudget(app string, healthy, needed, expected int32) *policyv1.PodDisruptionBudget {
	budget := r.AddBudget(app, "", "1")
	budget.Status = policyv1.PodDisruptionBudgetStatus{
		CurrentHealthy: healthy, DesiredHealthy: needed, ExpectedPods: expected, DisruptionsAllowed: max(0, healthy-needed),
	}
	return budget
}

func spreadOverHosts(pods []*corev1.Pod) {
	for _, pod := range pods {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		}}
	}
}

func TestAnyControllersPodsTakeTurnsAndMustRecover(t *testing.T) {
	for _, kind := range []string{"Deployment", "StatefulSet", "Database"} {
		t.Run(kind, func(t *testing.T) {
			r := newRolling()
			first := r.AddReplicas(kind, "db", "n0", "n0", "n1")[0]
			d := r.drainOf("n0")
			r.expect(t, d, 0, "evict db-0")
			r.replace(first, "db-0", "new0", rulestest.InCrashLoop)
			actions := d.NextActions(r.Snapshot(), r.now.Add(time.Hour))
			if len(actions.Evict) > 0 || len(actions.Holds) != 2 || !actions.Holds[0].OnNewNode || !actions.Holds[1].OnNewNode {
				t.Errorf("with its replacement crashing on a new node, got %+v", actions)
			}
		})
	}
}

func TestAnOwnerThatMakesNoReplacementIsWaitedForOnce(t *testing.T) {
	const note = "leave: was not replaced by its Database, and the roll went on without it after one wait of 1m"
	r := newRolling()
	pods := r.AddReplicas("Database", "db", "n0", "n1")
	d := r.drainOf("n0")
	r.expect(t, d, 0, "evict db-0")
	r.RemovePod(pods[0])
	r.expect(t, d, time.Second, "wait: has no replacement yet")
	r.expect(t, d, time.Minute, note)

	r.Mark(clusterstate.Draining, "n1")
	next := r.drainOf("n1")
	next.Unreplaced = d.Unreplaced
	r.expect(t, next, 0, "evict db-1")
	r.RemovePod(pods[1])
	if actions := r.expect(t, next, 0, note); len(actions.Holds) > 0 {
		t.Errorf("the second drain waits for %v", actions.Holds)
	}
}

func TestADrainEndsWhenOnlyItsNodeKeepsAReplacementPending(t *testing.T) {
	r := newRolling()
	pods := r.AddReplicas("Deployment", "web", "n0", "n1", "n1", "n2", "n2", "new0")
	spreadOverHosts(pods)
	r.addBudget("web", 6, 5, 6)
	d := r.drainOf("n0")
	r.expect(t, d, 0, "evict web-0")
	pending := r.replace(pods[0], "web-6", "", rulestest.LeftPending)
	r.expect(t, d, time.Second, "")

	// The node's going would not help a pod that no node suits.
	rulestest.WithSelector("disk", "fast")(pending)
	r.expect(t, d, time.Second, "wait: has moved, and its replacement web-6 cannot be scheduled: ")
}

func TestADrainThatWaitsForItsOwnEndSaysSoWithinSeconds(t *testing.T) {
	r := newRolling()
	pods := r.AddReplicas("Deployment", "web", "n0", "n1", "n1", "n2", "n2", "new0", "new0", "")
	spreadOverHosts(pods)
	rulestest.LeftPending(pods[7])
	r.addBudget("web", 7, 7, 8)
	d := r.drainOf("n0")
	if first := d.NextActions(r.Snapshot(), r.now); first.Deadlock != "" {
		t.Errorf("a deadlock is believed at first sight: %s", first.Deadlock)
	}
	const want = "It waits for web-7, which can be placed only once this node has gone: its spread over kubernetes.io/hostname (maxSkew 1)"
	if got := d.NextActions(r.Snapshot(), r.now.Add(5*time.Second)).Deadlock; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	d.Window.MayGrow = true
	if got := d.NextActions(r.Snapshot(), r.now.Add(6*time.Second)).Deadlock; got != "" {
		t.Errorf("a pool that may grow is deadlocked: %s", got)
	}
}

func TestAWaitNamesThePodThatSpendsTheBudgetAndMovesIt(t *testing.T) {
	r := newRolling()
	spoiler := r.AddReplicas("Deployment", "web", "n0", "n1", "n2")[2]
	spoiler.Status.Conditions = nil
	r.addBudget("web", 2, 2, 3)
	actions := r.expect(t, r.drainOf("n0"), 0, "evict web-2")
	const want = "is held by budget shop/web (2 healthy, 2 needed), because web-2 on n2 is not Ready"
	if got := actions.Holds[0].Why; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAHealthyPodStaysIfItsReplacementWouldFareNoBetterThanASibling(t *testing.T) {
	for want, furnish := range map[string]func(*rolling, *drains.Drain){
		"would not be replaced: its StatefulSet makes pods in order, and db-0 is not Ready": func(r *rolling, _ *drains.Drain) {
			r.AddReplicas("StatefulSet", "db", "new0", "n0")[0].Status.Conditions = nil
		},
		"stays, because web-0 on new0 is not Ready": func(r *rolling, d *drains.Drain) {
			hurt := r.AddReplicas("Deployment", "web", "new0", "n0", "n1")[0]
			hurt.Status.Conditions = nil
			d.Suspects = append(d.Suspects, clusterstate.ControllerOf(hurt))
		},
		"stays, because web-0 cannot be scheduled: ": func(r *rolling, _ *drains.Drain) {
			rulestest.LeftPending(r.AddReplicas("Deployment", "web", "", "n0", "n1")[0])
		},
		"has replicas that are Pending, and its own replacement would be too: " +
			"no node that takes pods suits its selectors, tolerations and volumes": func(r *rolling, _ *drains.Drain) {
			pods := r.AddReplicas("Deployment", "web", "", "n0", "n1")
			rulestest.LeftPending(pods[0])
			for _, pod := range pods {
				rulestest.WithSelector("disk", "fast")(pod)
			}
		},
	} {
		r := newRolling()
		d := r.drainOf("n0")
		furnish(r, d)
		d.Shortfalls = clusterstate.ShortfallsOf(r.Snapshot())
		r.expect(t, d, 0, "wait: "+want)
	}
}

func TestPodsThatSpreadOverHostsLeaveOneNodeAtATime(t *testing.T) {
	r := newRolling()
	r.Mark(clusterstate.Draining, "n1")
	spreadOverHosts(r.AddReplicas("Deployment", "web", "n0", "n0", "n1", "n1", "n2", "n2"))
	r.addBudget("web", 6, 5, 6)
	r.expect(t, r.drainOf("n0"), 0, "evict web-0")
	r.expect(t, r.drainOf("n1"), 0, strings.Repeat("; wait: must spread over hosts, and waits for its replicas on n0 to move first", 2)[2:])
}

func TestAReplicaDoesNotQueueBehindAPrimaryThatItsOperatorHolds(t *testing.T) {
	r := newRolling()
	r.AddReplicas("Cluster", "db", "n0", "n0")[0].Labels["app"] = "primary"
	r.addBudget("primary", 1, 1, 1)
	r.expect(t, r.drainOf("n0"), 0, "evict db-0; evict db-1")
}

func TestTheReplicaSetsOfOneWorkloadTakeTurns(t *testing.T) {
	r := newRolling()
	r.AddReplicas("Deployment", "web", "n0")
	r.AddReplicas("Deployment", "web-next", "n0")
	r.ReplicaSets[1].OwnerReferences = r.ReplicaSets[0].OwnerReferences
	r.expect(t, r.drainOf("n0"), 0, "evict web-0")
}

func TestAnOwnerWhoseReplacementsFailIsNotTakenForOneThatMakesNone(t *testing.T) {
	r := newRolling()
	first := r.AddReplicas("Database", "db", "n0", "n1")[0]
	d := r.drainOf("n0")
	r.expect(t, d, 0, "evict db-0")
	failed := r.replace(first, "db-2", "new0", func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodFailed} })
	r.expect(t, d, time.Second, "wait: has moved, and its replacement db-2 has failed")
	r.expect(t, d, time.Hour, "wait: has moved, and its replacement db-2 has failed")
	r.RemovePod(failed)
	r.expect(t, d, time.Second, "wait: has no replacement yet")
}

func TestAReplacementMayComeBeforeItsPodHasGone(t *testing.T) {
	r := newRolling()
	source := r.AddReplicas("VirtualMachineInstance", "vm", "n0")[0]
	d := r.drainOf("n0")
	r.expect(t, d, 0, "evict vm-0")
	r.AddPod("vm", "vm-1", "new0", source.OwnerReferences).CreationTimestamp = metav1.NewTime(r.now)
	r.expect(t, d, time.Minute, "evict vm-0")
	r.RemovePod(source)
	r.expect(t, d, time.Second, "")
}

func TestAJobsOwnFinalizerIsWorthNoNote(t *testing.T) {
	r := newRolling()
	pod := r.AddReplicas("Job", "report", "n0")[0]
	pod.DeletionTimestamp, pod.Finalizers = new(metav1.NewTime(r.now)), []string{"batch.kubernetes.io/job-tracking"}
	r.expect(t, r.drainOf("n0"), 0, "")
}

func TestThereIsNoDeadlockWhileANewNodeIsStarting(t *testing.T) {
	for name, start := range map[string]func(old, fresh *corev1.Node){
		"a start-up taint": func(_, fresh *corev1.Node) {
			fresh.Spec.Taints = append(fresh.Spec.Taints, corev1.Taint{Key: "node.cilium.io/agent-not-ready", Effect: corev1.TaintEffectNoSchedule})
		},
		"no device yet": func(old, _ *corev1.Node) { old.Status.Allocatable["example.com/gpu"] = resource.MustParse("1") },
	} {
		r := newRolling()
		pods := r.AddReplicas("Deployment", "web", "n0", "n1", "n1", "n2", "n2", "new0", "new0", "")
		spreadOverHosts(pods)
		rulestest.LeftPending(pods[7])
		r.addBudget("web", 7, 7, 8)
		start(r.Nodes[0], r.Nodes[3])
		d := r.drainOf("n0")
		d.NextActions(r.Snapshot(), r.now)
		if got := d.NextActions(r.Snapshot(), r.now.Add(time.Minute)).Deadlock; got != "" {
			t.Errorf("with %s: %s", name, got)
		}
	}
}

func TestTheLastReplicaStaysThoughOnlyTheBudgetShowsThatTheOtherHasGone(t *testing.T) {
	// The budget's controller forgets the eviction once its own watch shows it.
	for _, disrupted := range []map[string]metav1.Time{{"web-0": metav1.NewTime(rulestest.RollStart)}, nil} {
		r := newRolling()
		r.Mark(clusterstate.Draining, "n1")
		r.AddReplicas("Deployment", "web", "n0", "n1")
		r.addBudget("web", 1, 0, 2).Status.DisruptedPods = disrupted
		r.expect(t, r.drainOf("n1"), 0, "wait: waits for the other replicas of web to be Ready")
	}
}

func TestAWaitNamesAReplicaThatIsStoppingOrRefused(t *testing.T) {
	for want, spoil := range map[string]func(*rolling, *corev1.Pod){
		"web-2 on n2 is still stopping": func(r *rolling, pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(r.now)) },
		"the API server refuses a replica: exceeded quota: team": func(r *rolling, pod *corev1.Pod) {
			r.RemovePod(pod)
			r.ReplicaSets[0].Status.Conditions = []appsv1.ReplicaSetCondition{
				{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: "exceeded quota: team"},
			}
		},
	} {
		r := newRolling()
		spoil(r, r.AddReplicas("Deployment", "web", "n0", "n1", "n2")[2])
		r.addBudget("web", 2, 2, 3)
		r.expect(t, r.drainOf("n0"), 0, "wait: is held by budget shop/web (2 healthy, 2 needed), because "+want)
	}
}

func TestADrainDoesNotWaitForAPodWhoseZoneIsOwedAMachine(t *testing.T) {
	r := newRolling()
	pods := r.AddReplicas("Deployment", "web", "n0", "n1", "n2", "")
	rulestest.LeftPending(pods[3])
	r.AddDisk("disk", corev1.LabelTopologyZone, "b")(pods[3])
	d := r.drainOf("n0")
	d.Window.Spread = map[string]int{"a": 2, "b": 1}
	r.expect(t, d, 0, "evict web-0")
}

func TestTheLastOldNodeOfAZoneGoesThoughItsPodWaitsForTheZonesNextMachine(t *testing.T) {
	for levels, waits := range map[bool]bool{true: false, false: true} {
		r := &rolling{rulestest.NewScenario(1, "b"), rulestest.RollStart}
		r.AddNode("new0", "a", rulestest.NewRelease)
		r.AddNode("new1", "a", rulestest.NewRelease)
		r.Mark(clusterstate.Draining, "n0")
		r.Mark(clusterstate.Shielded, "new0", "new1")
		disk := r.AddDisk("disk", corev1.LabelTopologyZone, "b")
		pod := r.AddReplicas("StatefulSet", "db", "n0")[0]
		disk(pod)
		d := r.drainOf("n0")
		d.Window = drains.Window{Size: 2, Surge: 1, Spread: map[string]int{"a": 1, "b": 1}, Levels: levels}
		r.expect(t, d, 0, "evict db-0")
		r.replace(pod, "db-0", "", disk, rulestest.LeftPending)
		if holds := d.NextActions(r.Snapshot(), r.now.Add(time.Second)).Holds; (len(holds) > 0) != waits {
			t.Errorf("where levelling is %t, it waits for %v", levels, holds)
		}
	}
}

func TestAReplacementIsFoundThoughTheWatchShowedItsPodForTooLong(t *testing.T) {
	r := newRolling()
	pods := r.AddReplicas("Deployment", "web", "n0", "n1", "n1", "n2", "n2", "new0")
	spreadOverHosts(pods)
	r.addBudget("web", 6, 5, 6)
	d := r.drainOf("n0")
	r.expect(t, d, 5*time.Second, "evict web-0")
	early := r.replace(pods[0], "web-6", "new0", rulestest.JustStarted)
	early.CreationTimestamp = metav1.NewTime(r.now.Add(-2 * time.Second))
	r.expect(t, d, time.Second, "wait: has moved, and its replacement web-6 is not Ready")
	rulestest.LeftPending(early)
	r.expect(t, d, time.Second, "")
}

func TestAWaitNamesAnEvictionThatTheBudgetStillCounts(t *testing.T) {
	r := newRolling()
	r.AddReplicas("StatefulSet", "zk", "n1", "n0", "new0")
	r.addBudget("zk", 2, 2, 3).Status.DisruptedPods = map[string]metav1.Time{"zk-2": metav1.NewTime(r.now)}
	r.expect(t, r.drainOf("n0"), 0, "wait: is held by budget shop/zk (2 healthy, 2 needed), "+
		"because Kubernetes still counts an eviction of zk-2, which it does for up to two minutes")
	for age, want := range map[time.Duration]bool{0: false, time.Minute: true, time.Hour: false} {
		if got := r.drainOf("n0").NextActions(r.Snapshot(), r.now.Add(age)).Charged; got != want {
			t.Errorf("after %s, whether the drain's clock stands still is %t", age, got)
		}
	}
}
