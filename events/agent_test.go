package events

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

func node(ready corev1.ConditionStatus, taints ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "ip-10-0-0-1.ec2.internal", UID: "node"}}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
	for _, key := range taints {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return n
}

func pod(owner string, ready corev1.ConditionStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: "cni", UID: "pod",
			OwnerReferences: []metav1.OwnerReference{{Kind: owner, Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: node("").Name},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

func TestNodeChanges(t *testing.T) {
	heartbeat, successor := node("True"), node("True")
	heartbeat.Status.Conditions[0].LastHeartbeatTime = metav1.Now()
	successor.UID = "another"
	withDevice, labelled, excluded := node("True"), node("True"), node("True")
	withDevice.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	labelled.Labels = map[string]string{"nvidia.com/gpu.present": "true"}
	excluded.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: "true"}
	for name, c := range map[string]struct {
		before, after *corev1.Node
		want          []NodeChange
	}{
		"heartbeat":    {node("True"), heartbeat, nil},
		"cordon":       {node("True"), node("True", corev1.TaintNodeUnschedulable, clusterstate.LeavingTaint), nil},
		"uncordon":     {node("True", corev1.TaintNodeUnschedulable, clusterstate.LeavingTaint), node("True"), nil},
		"still down":   {node("False"), node("Unknown"), nil},
		"ready":        {node("False", "a"), node("True", "a"), []NodeChange{NodeReady}},
		"unreachable":  {node("True"), node("Unknown"), []NodeChange{NodeNotReady}},
		"taint lifted": {node("True", "a", "b"), node("True", "b", "c"), []NodeChange{NodeUntainted}},
		"both":         {node("False", "a"), node("True"), []NodeChange{NodeReady, NodeUntainted}},
		"device":       {node("True"), withDevice, []NodeChange{NodeEquipped}},
		"device lost":  {withDevice, node("True"), nil},
		"label":        {node("True"), labelled, []NodeChange{NodeEquipped}},
		"our label":    {node("True"), excluded, nil},
		"successor":    {node("True"), successor, []NodeChange{NodeRegistered}},
	} {
		for _, each := range []*corev1.Node{c.before, c.after} {
			if _, err := trim(each); err != nil {
				t.Fatal(err)
			}
		}
		if got := nodeChanges(c.before, c.after); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// watches hands the test each watch that the agent opens.
func watches(cluster *fake.Clientset, resource string) func(*testing.T) (*watch.RaceFreeFakeWatcher, labels.Selector) {
	type opened struct {
		watcher  *watch.RaceFreeFakeWatcher
		selector labels.Selector
	}
	all := make(chan opened, 10)
	cluster.PrependWatchReactor(resource, func(action clienttesting.Action) (bool, watch.Interface, error) {
		watcher := watch.NewRaceFreeFake()
		all <- opened{watcher, action.(clienttesting.WatchAction).GetWatchRestrictions().Labels}
		return true, watcher, nil
	})
	return func(t *testing.T) (*watch.RaceFreeFakeWatcher, labels.Selector) {
		t.Helper()
		select {
		case w := <-all:
			return w.watcher, w.selector
		case <-time.After(patience):
			t.Fatalf("the agent does not watch %s", resource)
			return nil, nil
		}
	}
}

func TestAgentTellsANodesLifeWhileAPoolRolls(t *testing.T) {
	old := node("True")
	old.Name, old.UID = "old", "old"
	cluster := fake.NewClientset(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: "east"}}, old)
	nodeWatch, podWatch := watches(cluster, "nodes"), watches(cluster, "pods")
	bus, pool := newBus(t), Rolling{ClusterUID: "east", WorkflowID: "apps"}
	next := consume(t, bus)
	expect := func(change NodeChange, node, pod string) {
		t.Helper()
		got := next()
		if want := (NodeEvent{ID: got.ID, ClusterUID: "east", Change: change, Node: node, Pod: pod}); got != want || got.ID == "" {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}

	must(t, bus.Announce(t.Context(), Rolling{ClusterUID: "west", WorkflowID: "other"}))
	must(t, bus.Announce(t.Context(), pool))
	background(t, func(ctx context.Context) error { return bus.RunAgent(ctx, cluster, slog.New(slog.DiscardHandler)) })
	expect(NodesResynced, "", "")
	nodes, _ := nodeWatch(t)
	pods, selector := podWatch(t)
	if selector.Matches(labels.Set{"pod-template-hash": "1"}) ||
		selector.Matches(labels.Set{"controller-revision-hash": "1", "statefulset.kubernetes.io/pod-name": "db-0"}) ||
		!selector.Matches(labels.Set{"controller-revision-hash": "1", "pod-template-generation": "1"}) {
		t.Errorf("%q does not pick just DaemonSet pods", selector)
	}

	name, version := node("").Name, 0
	revised := func(n *corev1.Node) *corev1.Node {
		version++
		n.ResourceVersion = strconv.Itoa(version)
		return n
	}
	nodes.Add(revised(node("False", "cni")))
	expect(NodeRegistered, name, "")
	nodes.Modify(revised(node("True", "cni")))
	expect(NodeReady, name, "")
	pods.Add(pod("DaemonSet", "False"))
	pods.Modify(pod("Other", "True"))
	pods.Modify(pod("DaemonSet", "True"))
	expect(NodeDaemonReady, name, "kube-system/cni")
	nodes.Modify(revised(node("True")))
	expect(NodeUntainted, name, "")
	nodes.Modify(revised(node("True", corev1.TaintNodeUnschedulable)))
	nodes.Delete(revised(node("True")))
	expect(NodeGone, name, "")

	must(t, bus.Withdraw(t.Context(), pool))
	for deadline := time.Now().Add(patience); !nodes.IsStopped() || !pods.IsStopped(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the agent still watches a cluster in which nothing rolls")
		}
	}
	must(t, bus.Announce(t.Context(), pool))
	expect(NodesResynced, "", "")
}
