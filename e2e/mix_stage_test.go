package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// nativeBoots give a cloud's own drain 30 s, since its limit shrinks with the boot.
var nativeBoots = map[string]time.Duration{"gke": time.Second, "eks": 4 * time.Second}

func (m mix) boot() time.Duration {
	if m.strategy == fleet.Native {
		return nativeBoots[m.flavour.cloud]
	}
	return quick.Boot
}

func (m mix) cluster() string {
	return m.flavour.seedsCluster() + when(m.strategy == fleet.Native, "-native")
}

// newMixWorld has the mixes' pools with nothing on them, and one host for all their rolls.
func newMixWorld(t *testing.T, mixes []mix) *world {
	t.Helper()
	var clusters []sandboxtest.Cluster
	for _, m := range mixes {
		i := slices.IndexFunc(clusters, func(c sandboxtest.Cluster) bool { return c.Name == m.cluster() })
		if i < 0 {
			added := sandboxtest.Cluster{Name: m.cluster(), Cloud: m.flavour.cloud, Timings: quick, Manifests: manifests(t, priorityClasses()...)}
			added.Timings.Boot = m.boot()
			i, clusters = len(clusters), append(clusters, added)
		}
		addTenantPool(&clusters[i], m.flavour.seedsPool(m.name(), m.nodes, m.zones))
	}
	w := newWorld(t, clusters...)
	w.quiet = true
	w.serve()
	w.run("limits", "set", "--pools", fmt.Sprint(*sideBySide), "--pools-per-cluster", fmt.Sprint(*sideBySide)).expect(0)
	return w
}

// A mixStage is one mix's pool and namespace, with its workloads running.
type mixStage struct {
	mix
	*world
	kube     kubernetes.Interface
	kubelets *kubelets
	// mended is set once the image has been made good.
	mended atomic.Bool
}

// newMixStage returns once the workloads are as the mix describes them. They go when the test ends.
func newMixStage(w *world, m mix) *mixStage {
	s := &mixStage{mix: m, world: w, kube: w.Client(m.cluster())}
	s.addNamespace(m.name())
	s.kubelets = w.runKubeletsIn(m.cluster(), m.name())
	if m.devices > 0 {
		s.runDevicePlugin()
	}
	if m.daemon {
		// It stands apart from the quota, as it would in kube-system.
		agent := agentOnEveryNode("agent", requiring(m.flavour.poolLabel(), m.name()), needsCPU("10m"), startsIn("500ms"))
		s.addNamespace(m.name() + "-system")
		s.create(m.name()+"-system", agent)
	}
	for _, app := range m.apps {
		s.launch(app)
	}
	for _, app := range m.apps {
		s.damage(app)
	}
	for _, app := range m.apps {
		s.guard(app)
	}
	if m.quota != "" {
		s.impose(m.resourceQuota())
	}
	return s
}

func (s *mixStage) addNamespace(name string) {
	s.create("", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	s.t.Cleanup(func() {
		check(s.t, s.kube.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	eventually(s.t, "the namespace admits pods", func(ctx context.Context) (bool, error) {
		_, err := s.kube.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, ignoreRace(err)
	})
}

// create moves those of the objects that have a namespace to this one.
func (s *mixStage) create(namespace string, objects ...metav1.Object) {
	s.t.Helper()
	client, err := dynamic.NewForConfig(s.RESTConfig(s.cluster()))
	check(s.t, err)
	for _, object := range objects {
		if object.GetNamespace() != "" {
			object.SetNamespace(namespace)
		}
		var plain unstructured.Unstructured
		check(s.t, scheme.Scheme.Convert(object.(runtime.Object), &plain, nil))
		resource, _ := meta.UnsafeGuessKindToResource(plain.GroupVersionKind())
		_, err := client.Resource(resource).Namespace(object.GetNamespace()).Create(s.t.Context(), &plain, metav1.CreateOptions{})
		check(s.t, err)
	}
}

func (s *mixStage) owns(node *corev1.Node) bool {
	return node.Labels[s.flavour.poolLabel()] == s.name()
}

func (s *mixStage) poolNodes() []corev1.Node {
	s.t.Helper()
	nodes, err := s.kube.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{LabelSelector: s.flavour.poolLabel() + "=" + s.name()})
	check(s.t, err)
	return nodes.Items
}

// podsOf returns an app's pods in order of name.
func (s *mixStage) podsOf(app string) []corev1.Pod {
	s.t.Helper()
	pods, err := s.kube.CoreV1().Pods(s.name()).List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	check(s.t, err)
	return pods.Items
}

func (s *mixStage) awaitPodsOf(app mixApp, what string, count int, such func(corev1.Pod) bool) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d pods of %s are %s", count, app.name, what), func(context.Context) (bool, error) {
		return countPods(s.podsOf(app.name), such) == count, nil
	})
}

func countPods(pods []corev1.Pod, such func(corev1.Pod) bool) (count int) {
	for _, pod := range pods {
		if such(pod) {
			count++
		}
	}
	return count
}

func isUnplaced(pod corev1.Pod) bool {
	return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

func isCrashLooping(pod corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Waiting != nil
}

// launch waits for the app's pods, so that the next app finds only the room that this one leaves.
func (s *mixStage) launch(app mixApp) {
	if app.volume == zonalDisks {
		var zones []string
		for _, node := range s.poolNodes() {
			zones = append(zones, node.Labels[corev1.LabelTopologyZone])
		}
		slices.Sort(zones)
		s.create(s.name(), s.disksOf(app, slices.Compact(zones))...)
	}
	if app.isOperated() {
		db := database{name: app.name, namespace: s.name(), replicas: app.replicas, tweaks: s.tweaksOf(app)}
		if app.controller == bySlowOperator {
			db.newNames, db.delay = true, time.Second
		}
		s.operate(s.cluster(), db)
	} else {
		s.create(s.name(), s.controllerOf(app))
	}
	placed := app.replicas
	if app.damage == oneTooMany {
		placed--
		s.awaitPodsOf(app, "Pending", 1, isUnplaced)
	}
	s.awaitPodsOf(app, "Ready", placed, isReady)
}

func (s *mixStage) damage(app mixApp) {
	switch app.damage {
	case oneCrashes:
		s.kubelets.crash(s.podsOf(app.name)[app.casualty].Name)
		s.awaitPodsOf(app, "crash-looping", 1, isCrashLooping)
	case allCrash:
		s.kubelets.crash(app.name)
		s.awaitPodsOf(app, "crash-looping", app.replicas, isCrashLooping)
	}
}

func (s *mixStage) guard(app mixApp) {
	if app.budget == "" {
		return
	}
	wanted := app.disruptionBudget()
	s.create(s.name(), wanted)
	eventually(s.t, "the budget of "+app.name+" is worked out", func(ctx context.Context) (bool, error) {
		now, err := s.kube.PolicyV1().PodDisruptionBudgets(s.name()).Get(ctx, wanted.Name, metav1.GetOptions{})
		return err == nil && meta.FindStatusCondition(now.Status.Conditions, policyv1.DisruptionAllowedCondition) != nil, err
	})
}

func (s *mixStage) impose(quota *corev1.ResourceQuota) {
	s.create(s.name(), quota)
	eventually(s.t, "the quota is in force", func(ctx context.Context) (bool, error) {
		now, err := s.kube.CoreV1().ResourceQuotas(s.name()).Get(ctx, quota.Name, metav1.GetOptions{})
		return err == nil && len(now.Status.Used) > 0, err
	})
}

// runDevicePlugin advertises a node's devices a while after it has joined, as a real plugin does.
func (s *mixStage) runDevicePlugin() {
	const delay = time.Second
	devices := fmt.Appendf(nil, `{"status": {"capacity": {%[1]q: "%[2]d"}, "allocatable": {%[1]q: "%[2]d"}}}`, mixDevice, s.devices)
	joined := map[types.UID]time.Time{}
	s.control(s.cluster(), s.name(), func(ctx context.Context, now glance) error {
		var errs []error
		for _, node := range now.nodes {
			if _, has := node.Status.Allocatable[mixDevice]; has || !s.owns(node) {
				continue
			}
			if joined[node.UID].IsZero() {
				joined[node.UID] = time.Now()
			}
			if isUpgraded(node) && (time.Since(joined[node.UID]) < delay || s.flaw == lacksDevices && !s.mended.Load()) {
				continue
			}
			_, err := s.kube.CoreV1().Nodes().PatchStatus(ctx, node.Name, devices)
			errs = append(errs, ignoreRace(err))
		}
		return errors.Join(errs...)
	})
	eventually(s.t, "the old nodes have their devices", func(context.Context) (bool, error) {
		return !slices.ContainsFunc(s.poolNodes(), func(node corev1.Node) bool { return node.Status.Allocatable.Name(mixDevice, "").IsZero() }), nil
	})
}

func (s *mixStage) mendImage() {
	s.mended.Store(true)
	s.kubelets.mend()
}

// awaitRest lets the pods that a stopped run left on their way arrive. It gives up
// quietly, since a pod that never comes is harm for the auditor to count.
func (s *mixStage) awaitRest() {
	const longest = 15 * time.Second
	_ = wait.PollUntilContextTimeout(s.t.Context(), 200*time.Millisecond, longest, true, func(context.Context) (bool, error) {
		upgraded := map[string]bool{}
		for _, node := range s.poolNodes() {
			upgraded[node.Name] = isUpgraded(&node)
		}
		rests := func(pod corev1.Pod) bool {
			fails := ailment(pod.Annotations[ailmentAnnotation])
			switch {
			case pod.DeletionTimestamp != nil:
				return false
			case isUnplaced(pod), isCrashLooping(pod):
				return true
			case fails == "", fails == staysWell, s.mended.Load(), !upgraded[pod.Spec.NodeName]:
				return isReady(pod)
			}
			return fails == neverReady && pod.Status.Phase == corev1.PodRunning
		}
		return !slices.ContainsFunc(s.apps, func(app mixApp) bool {
			return app.controller != byJob && countPods(s.podsOf(app.name), rests) != app.replicas
		}), nil
	})
}

// placement says where the scheduler has put the pods, which the seed does not decide.
func (s *mixStage) placement() string {
	on := map[string][]string{}
	for _, app := range s.apps {
		for _, pod := range s.podsOf(app.name) {
			on[pod.Spec.NodeName] = append(on[pod.Spec.NodeName], pod.Name)
		}
	}
	var lines []string
	for _, node := range s.poolNodes() {
		lines = append(lines, fmt.Sprintf("%s in %s: %s", node.Name, node.Labels[corev1.LabelTopologyZone], strings.Join(on[node.Name], " ")))
	}
	return strings.Join(lines, "\n  ")
}
