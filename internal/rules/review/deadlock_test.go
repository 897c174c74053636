package review_test

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

const host, zone = corev1.LabelHostname, corev1.LabelTopologyZone

func ofApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func spreadOver(key string) rulestest.PodEdit {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: ofApp(pod.Labels["app"]),
		})
	}
}

func honoringTaints(pod *corev1.Pod) {
	pod.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
}

func apartOver(key string) rulestest.PodEdit {
	return func(pod *corev1.Pod) {
		terms := []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: ofApp(pod.Labels["app"])}}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func beside(app string) rulestest.PodEdit {
	return func(pod *corev1.Pod) {
		terms := []corev1.PodAffinityTerm{{TopologyKey: host, LabelSelector: ofApp(app)}}
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func onHostPort(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
}

func withPriority(value int32) rulestest.PodEdit {
	return func(pod *corev1.Pod) { pod.Spec.Priority = &value }
}

func withGPU(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}
}

func moveTo(node string, pods []*corev1.Pod) {
	for _, pod := range pods {
		pod.Spec.NodeName = node
	}
}

// addGuarded adds a Deployment with a budget of 1.
func addGuarded(e *rulestest.Scenario, app string, replicas int, edits ...rulestest.PodEdit) []*corev1.Pod {
	e.AddBudget(app, "", "1")
	return e.AddDeployment(app, replicas, edits...)
}

// onThreeNodes furnishes a self-managed group in one zone, with a surge of 1.
func onThreeNodes(furnish func(*rulestest.Scenario)) func(*rulestest.Scenario) {
	return func(e *rulestest.Scenario) {
		*e = *rulestest.NewScenario(3, "a")
		e.Pool.Original.InPlace = true
		furnish(e)
	}
}

func withoutSurge(e *rulestest.Scenario) {
	e.Settings.MaxSurge, e.Settings.MaxUnavailable = spec.Amount{}, spec.Amount{Value: 1}
}

func TestARollThatOnlyWaitsForItsOwnNextStepIsNotBlocked(t *testing.T) {
	for situation, furnish := range map[string]func(*rulestest.Scenario){
		"two a node, spread over hosts": func(e *rulestest.Scenario) { addGuarded(e, "web", 6, spreadOver(host)) },
		"four a node, with no budget":   func(e *rulestest.Scenario) { e.AddDeployment("web", 12, spreadOver(host)) },
		"four a node, and a wide budget": func(e *rulestest.Scenario) {
			e.AddDeployment("web", 12, spreadOver(host))
			e.AddBudget("web", "", "4")
		},
		"a spread that ignores cordoned nodes": func(e *rulestest.Scenario) { addGuarded(e, "web", 12, spreadOver(host), honoringTaints) },
		"one a node, by anti-affinity":         func(e *rulestest.Scenario) { addGuarded(e, "web", 3, apartOver(host)) },
		"one a node, by host port":             func(e *rulestest.Scenario) { addGuarded(e, "web", 3, onHostPort) },
		"one more than there are nodes": func(e *rulestest.Scenario) {
			rulestest.LeftPending(e.AddDeployment("web", 4, apartOver(host))[3])
		},
		"a Deployment's rollout that waits for a node": func(e *rulestest.Scenario) {
			e.AddDeployment("web", 3, apartOver(host))
			next := &appsv1.ReplicaSet{ObjectMeta: rulestest.ShopMeta("ReplicaSet", "next")}
			next.OwnerReferences, e.ReplicaSets = rulestest.OwnedBy("Deployment", "web"), append(e.ReplicaSets, next)
			e.AddPod("web", "web-next", "", rulestest.OwnedBy("ReplicaSet", "next"), apartOver(host), rulestest.LeftPending)
		},
		"pods that follow others": func(e *rulestest.Scenario) {
			addGuarded(e, "web", 3, beside("cache"), rulestest.WithCPU("1"))
			addGuarded(e, "cache", 3, apartOver(host))
		},
		"pods that follow a DaemonSet": func(e *rulestest.Scenario) {
			addGuarded(e, "web", 6, beside("agent"))
			for _, node := range e.Nodes {
				e.AddPod("agent", "agent-"+node.Name, node.Name, rulestest.OwnedBy("DaemonSet", "agent"))
			}
		},
		"placeholders that wait for room": func(e *rulestest.Scenario) {
			addGuarded(e, "web", 3, rulestest.WithCPU("2"))
			for _, pod := range e.AddDeployment("filler", 9, rulestest.WithCPU("2"), withPriority(-100))[3:] {
				rulestest.LeftPending(pod)
			}
		},
	} {
		for _, way := range []string{"in place", "by a spare", "in three zones", "without a surge", "all at once"} {
			if situation == "two a node, spread over hosts" && way == "without a surge" {
				// That is a deadlock, since no node may take a third.
				continue
			}
			e := &rulestest.Scenario{}
			onThreeNodes(func(e *rulestest.Scenario) {
				switch way {
				case "by a spare":
					e.Pool.Original.InPlace = false
				case "in three zones":
					*e = *rulestest.NewScenario(3, "a", "b", "c")
				case "without a surge":
					withoutSurge(e)
				case "all at once":
					e.Settings.MaxSurge = spec.Amount{Value: 3}
				}
				furnish(e)
			})(e)
			findings := slices.DeleteFunc(e.Findings(), func(f runs.Finding) bool {
				return f.Severity == runs.Warning && f.Code != spec.CodePlacementDeadlock && f.Code != spec.CodeUnplaceable
			})
			if len(findings) > 0 {
				t.Errorf("%s, %s: %+v", situation, way, findings)
			}
		}
	}
}

func TestWhatAPlanSaysOfDeadlocks(t *testing.T) {
	const (
		deadlock = " placement-deadlock Deployment shop/web: a replacement "
		skew     = " be Pending until its old node has gone, since its spread over kubernetes.io/hostname (maxSkew 1) allows no node, " +
			"and until then budget shop/web keeps another pod on that node"
		honor = " | set nodeTaintsPolicy: Honor on its spread, so that a cordoned node does not count, or loosen the budget"
	)
	crowded := func(more func(*rulestest.Scenario)) func(*rulestest.Scenario) {
		return onThreeNodes(func(e *rulestest.Scenario) { addGuarded(e, "web", 12, spreadOver(host)); more(e) })
	}
	checkFindings(t, []findingCase{
		{"four a node, spread over hosts", crowded(func(*rulestest.Scenario) {}), says("blocker" + deadlock + "would" + skew + honor)},
		{"two a node, and no surge", onThreeNodes(func(e *rulestest.Scenario) { addGuarded(e, "web", 6, spreadOver(host)); withoutSurge(e) }), says(
			"warning no-room Pool apps: with 1 node out of service there is no room for web-0, web-3, which would be Pending until a new machine has "+
				"joined (web-0: its spread over kubernetes.io/hostname (maxSkew 1) allows no node) | set maxUnavailable to 0, and surge instead",
			"blocker"+deadlock+"would"+skew+honor)},
		{"the pool may grow", crowded(func(e *rulestest.Scenario) { e.MayGrow = true }), says(
			"warning" + deadlock + "may" + skew + "; a machine from the pool's autoscaler may prevent that" + honor)},
		{"the cloud drains", crowded(func(e *rulestest.Scenario) { e.Settings.Strategy = spec.Native }), says(
			"warning" + deadlock + "may" + skew + "; that depends on how the cloud drains" + honor)},
		{"another pool may grow", crowded(func(e *rulestest.Scenario) {
			e.Pool.Original.Machines, e.Pool.Original.Desired = e.Pool.Original.Machines[:2], 2
			e.Nodes[2].Labels["karpenter.sh/nodepool"] = "default"
		}), says("warning" + deadlock + "may" + skew + "; a machine from another pool's autoscaler may prevent that" + honor)},
		{"another pool is of a fixed size", crowded(func(e *rulestest.Scenario) {
			e.Pool.Original.Machines, e.Pool.Original.Desired = e.Pool.Original.Machines[:2], 2
		}), says("blocker" + deadlock + "would" + skew + honor)},
		{"three a node get through if machines are slow", onThreeNodes(func(e *rulestest.Scenario) { addGuarded(e, "web", 9, spreadOver(host)) }),
			says("warning" + deadlock + "may" + skew + "; that depends on the order in which nodes go and come" + honor)},
		{"replicas that must share a node", onThreeNodes(func(e *rulestest.Scenario) {
			moveTo("n0", e.AddDeployment("web", 2, beside("web")))
			e.AddBudget("web", "0", "")
		}), says("blocker" + deadlock + "would be Pending until its old node has gone, since its affinity to pods with app=web over " +
			"kubernetes.io/hostname allows no node, and until then the last Ready replica stays on that node | " +
			"make the rule that keeps it Pending a preference, or waive this finding to have every replica down for a while")},
		{"full nodes and no surge", onThreeNodes(func(e *rulestest.Scenario) {
			addGuarded(e, "web", 6, rulestest.WithCPU("2"))
			withoutSurge(e)
		}), says(
			"warning no-room Pool apps: with 1 node out of service there is no room for web-0, web-3, which would be Pending until a new machine "+
				"has joined (web-0: no node that it may use has enough cpu free) | set maxUnavailable to 0, and surge instead",
			"blocker"+deadlock+"would be Pending until its old node has gone, since no node that it may use has enough cpu free, "+
				"and until then budget shop/web keeps another pod on that node | set maxSurge to 1 or more, or loosen the budget")},
		{"a second replica that its twin keeps out", onThreeNodes(func(e *rulestest.Scenario) {
			e.AddDeployment("web", 1, apartOver(zone))
			e.AddBudget("web", "1", "")
			e.Settings.SecondReplica = true
		}), says("blocker placement-deadlock Deployment shop/web: a second replica would be Pending, since its anti-affinity over " +
			"topology.kubernetes.io/zone allows no node, and without one budget shop/web keeps the first on its node | " +
			"make the rule that keeps it Pending a preference, or loosen the budget")},
		{"a second replica on another node's port", onThreeNodes(func(e *rulestest.Scenario) {
			e.AddDeployment("web", 1, onHostPort)
			e.AddBudget("web", "1", "")
			e.Settings.SecondReplica = true
		}), nil},
		{"expendable pods block nothing", onThreeNodes(func(e *rulestest.Scenario) {
			addGuarded(e, "web", 12, spreadOver(host), withPriority(-100))
		}), nil},
	})
}

func TestWhatAPlanSaysOfPodsThatFindNoNode(t *testing.T) {
	const (
		nowhere  = "blocker unplaceable Deployment shop/web: pod web-0 would find no node, even once its old one has been replaced: "
		orChange = " | change the workload, or give the cluster what it needs"
	)
	gpus := func(e *rulestest.Scenario, counts ...string) {
		for i, count := range counts {
			e.Nodes[i].Status.Allocatable["example.com/gpu"] = resource.MustParse(count)
		}
	}
	checkFindings(t, []findingCase{
		{"the pod that it follows has gone", onThreeNodes(func(e *rulestest.Scenario) { addGuarded(e, "web", 2, beside("cache")) }), says(
			nowhere + "its affinity to pods with app=cache over kubernetes.io/hostname allows no node" + orChange)},
		{"no autoscaler would bring it back", onThreeNodes(func(e *rulestest.Scenario) {
			addGuarded(e, "web", 2, beside("cache"))
			e.Pool.Original.Machines, e.Pool.Original.Desired, e.MayGrow = e.Pool.Original.Machines[:2], 2, true
		}), says(nowhere + "its affinity to pods with app=cache over kubernetes.io/hostname allows no node" + orChange)},
		{"the pod that it follows may land where it does not fit", onThreeNodes(func(e *rulestest.Scenario) {
			moveTo("n0", e.AddDeployment("web", 1, beside("cache"), rulestest.WithCPU("3")))
			moveTo("n0", e.AddDeployment("cache", 1, rulestest.WithCPU("1")))
			rulestest.LeftPending(e.AddDeployment("queue", 1, rulestest.WithCPU("2"))[0])
			e.Pool.Original.Machines, e.Pool.Original.Desired, e.Nodes = e.Pool.Original.Machines[:1], 1, e.Nodes[:1]
			e.Settings.SecondReplica = true
		}), says("warning unplaceable Deployment shop/web: pod web-0 may find no node, even once its old one has been replaced: " +
			"no node that it may use has enough cpu free; that depends on where the pods that it follows are placed" + orChange)},
		{"its topology key was put on by hand", onThreeNodes(func(e *rulestest.Scenario) {
			moveTo("n0", addGuarded(e, "web", 2, spreadOver("rack")))
			e.Nodes[0].Labels["rack"] = "r1"
		}), says(nowhere + "no node has the label rack, which is its topologyKey" + orChange)},
		{"a DaemonSet has its port", onThreeNodes(func(e *rulestest.Scenario) {
			addGuarded(e, "web", 2, onHostPort)
			e.DaemonSets = []*appsv1.DaemonSet{{ObjectMeta: rulestest.ShopMeta("DaemonSet", "proxy")}}
			for _, node := range e.Nodes {
				e.AddPod("proxy", "proxy-"+node.Name, node.Name, rulestest.OwnedBy("DaemonSet", "proxy"), onHostPort)
			}
		}), says(nowhere + "its host port 80 is free on no node (DaemonSet shop/proxy holds it)" + orChange)},
		{"pods that are Pending now take the new room", onThreeNodes(func(e *rulestest.Scenario) {
			e.AddBudget("web", "0", "")
			e.AddDeployment("web", 3, rulestest.WithCPU("3"))
			rulestest.LeftPending(e.AddDeployment("queue", 1, rulestest.WithCPU("3"))[0])
		}), says("warning no-room Deployment shop/web: pod web-2 may find no node, even once its old one has been replaced: " +
			"no node that it may use has enough cpu free; that depends on which pods get the room first | " +
			"add a node first, or scale down the pods that are Pending now")},
		{"no node has its device any more", onThreeNodes(func(e *rulestest.Scenario) { addGuarded(e, "web", 3, withGPU); gpus(e, "0", "0", "0") }), says(
			"blocker unplaceable Deployment shop/web: pod web-0 could run on no new node: it asks for 1 of example.com/gpu, " +
				"which is more than a node has beside its DaemonSets | change the workload, or make what it needs part of the pool's own settings")},
		{"one node's device plugin is down", onThreeNodes(func(e *rulestest.Scenario) {
			addGuarded(e, "web", 3, withGPU, apartOver(host))
			gpus(e, "0", "1", "1")
		}), nil},
	})
}

func TestPrioritiesDecideWhoHasNoRoom(t *testing.T) {
	const noRoom = "warning no-room Pool apps: with 1 node out of service there is no room for %s, which would be Pending until a new " +
		"machine has joined (%s: no node that it may use has enough cpu free) | set maxUnavailable to 0, and surge instead"
	besideFillers := func(priority int32) func(*rulestest.Scenario) {
		return onThreeNodes(func(e *rulestest.Scenario) {
			addGuarded(e, "web", 3, rulestest.WithCPU("2"))
			e.AddDeployment("filler", 3, rulestest.WithCPU("2"), withPriority(priority))
			e.AddBudget("filler", "1", "")
			withoutSurge(e)
		})
	}
	checkFindings(t, []findingCase{
		{"expendable pods are room", besideFillers(-100), nil},
		{"others that are preempted need room themselves", besideFillers(-1), says(fmt.Sprintf(noRoom, "filler-0, filler-1", "filler-0"))},
		{"equals preempt nothing", besideFillers(0), says(fmt.Sprintf(noRoom, "filler-0, web-0", "filler-0"))},
	})
}

func TestARollThatIsTooLargeToPlayThroughSaysSo(t *testing.T) {
	e := rulestest.NewScenario(300, "a")
	addGuarded(e, "web", 6000, spreadOver(host), honoringTaints)
	if findings := e.Findings(); len(findings) != 1 || findings[0].Code != spec.CodeNotRead {
		t.Errorf("got %+v", findings)
	}
}

// BenchmarkFindings reviews a pool of 1,000 nodes and 10,000 pods, all of which must spread or keep apart.
func BenchmarkFindings(b *testing.B) {
	for _, replicas := range []int{20, 1000} {
		for _, surge := range []int{0, 1, 100} {
			b.Run(fmt.Sprintf("replicas=%d/surge=%d", replicas, surge), func(b *testing.B) {
				e := rulestest.NewScenario(1000, "a", "b", "c")
				e.Settings.MaxSurge = spec.Amount{Value: surge}
				if surge == 0 {
					e.Settings.MaxUnavailable = spec.Amount{Value: 100}
				}
				rules := []rulestest.PodEdit{spreadOver(host), spreadOver(zone), apartOver(host)}
				for i := range 10_000 / replicas {
					ranked := func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(i % 2)) }
					addGuarded(e, fmt.Sprint("app", i), replicas, rules[i%len(rules)], rulestest.WithCPU("350m"), ranked)
				}
				for b.Loop() {
					b.ReportMetric(float64(len(e.Findings())), "findings")
				}
			})
		}
	}
}

func TestARollWithNoSurgeThatWouldEmptyAZoneIsBlocked(t *testing.T) {
	for _, c := range []struct {
		situation string
		change    func(*rulestest.Scenario)
		blocked   bool
	}{
		{"a budget of one", func(e *rulestest.Scenario) { e.AddBudget("db", "", "1") }, true},
		{"a budget of two", func(e *rulestest.Scenario) { e.AddBudget("db", "", "2") }, false},
		{"no budget", func(*rulestest.Scenario) {}, false},
		{"pods that are made in order", func(e *rulestest.Scenario) {
			e.StatefulSets[0].Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
		}, true},
		{"a cloud that is told the zone", func(e *rulestest.Scenario) { e.AddBudget("db", "", "1"); e.Pool.Original.SizedByZone = true }, false},
	} {
		e := rulestest.NewScenario(3, "a", "b", "c")
		withoutSurge(e)
		for i, pod := range e.AddReplicas("StatefulSet", "db", "n0", "n1", "n2") {
			e.AddDisk(pod.Name, zone, e.Pool.Original.Zones[i])(pod)
		}
		e.StatefulSets[0].Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		c.change(e)
		blocks := func(f runs.Finding) bool { return f.Severity == runs.Blocker }
		if got := e.Findings(); slices.ContainsFunc(got, blocks) != c.blocked {
			t.Errorf("%s: got %+v", c.situation, got)
		}
	}
}

func TestAnAntiAffinityTiesAPodToItsZoneToo(t *testing.T) {
	for _, priority := range []int32{0, -100} {
		for key, blocked := range map[string]bool{zone: true, corev1.LabelHostname: false} {
			e := rulestest.NewScenario(3, "a", "b", "c")
			withoutSurge(e)
			addGuarded(e, "web", 3, apartOver(key), func(pod *corev1.Pod) { pod.Spec.Priority = &priority })
			if got := e.Findings(); slices.ContainsFunc(got, func(f runs.Finding) bool { return f.Severity == runs.Blocker }) != blocked {
				t.Errorf("over %s, at priority %d: got %+v", key, priority, got)
			}
		}
	}
}

func TestAParkedRollsNewMachinesAreImaginedInTheZonesThatLackOne(t *testing.T) {
	e := rulestest.NewScenario(3, "a", "b", "c")
	addGuarded(e, "web", 6, spreadOver(zone))
	e.AddUpgradedNode("new0")
	e.Pool.Original.InPlace, e.Pool.Original.Release = true, rulestest.NewRelease
	e.Pool.Original.Fence = nodepool.Fence{State: nodepool.Parked, Size: 3}
	for _, pod := range e.Pods {
		if pod.Spec.NodeName == "n0" {
			pod.Spec.NodeName = "new0"
		}
	}
	for _, f := range e.Findings() {
		if f.Code != spec.CodePoolParked {
			t.Errorf("got %+v", f)
		}
	}
}
