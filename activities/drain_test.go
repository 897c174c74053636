package activities

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

func checkForce(p testPool) {
	inFlight, other := p.nodes[0], p.nodes[1]
	withData := p.podSpec(inFlight)
	onHost := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}
	withData.Volumes = []corev1.Volume{{Name: "data", VolumeSource: onHost}}
	withData.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	guarded := p.addWorkload("guarded", p.podSpec(inFlight))
	p.addBudget("guarded", 0)
	elsewhere := p.addWorkload("elsewhere", p.podSpec(other))
	wouldBeLost := []*corev1.Pod{p.addWorkload("data", withData), p.awaitReady(p.addBarePod("bare", inFlight).Name)}
	p.cordon(inFlight)

	pass := p.drainPass(drains.Drain{Slot: inFlight})
	if !p.runs(guarded) {
		p.Fatal("a drain without force took a pod whose budget forbids it")
	}

	pass.Drain.Force = true
	pass = p.drainPass(pass.Drain)
	if p.runs(guarded) {
		p.Errorf("force left a pod that only its budget holds: %v", pass.Holds)
	}
	if !p.runs(elsewhere) {
		p.Error("force took a pod of another node")
	}
	for _, pod := range wouldBeLost {
		if !p.runs(pod) {
			p.Errorf("force took pod %s, which nothing brings back whole", pod.Name)
		}
		isPod := func(blocker clusterstate.DrainBlocker) bool { return blocker.Object == clusterstate.DescribePod(pod) }
		if !slices.ContainsFunc(pass.Holds, isPod) {
			p.Errorf("pod %s does not hold the drain: %v", pod.Name, pass.Holds)
		}
	}

	// The mark of a forced drain lifts no hold of theirs.
	inFlight.Forced = true
	p.mustChange(Change{Remove: []nodepool.InFlightNode{inFlight}})
	p.wantMachines(p.nodes...)
}

// checkNamesakePod has a pod come back under its name on another node, as a StatefulSet's does, before the watch shows it.
func checkNamesakePod(p testPool) {
	inFlight, other := p.nodes[0], p.nodes[1]
	first := p.awaitReady(p.addBarePod("namesake", inFlight).Name)
	p.cordon(inFlight)
	p.freezeWatch()
	p.check(p.admin.CoreV1().Pods(first.Namespace).Delete(p.Context(), first.Name, *metav1.NewDeleteOptions(0)))
	second := p.addBarePod(first.Name, other)

	pass := p.drainPass(drains.Drain{Slot: inFlight, Force: true, Rules: drains.Rules{BarePods: spec.BarePodsEvict}})
	if !slices.ContainsFunc(pass.Holds, func(blocker clusterstate.DrainBlocker) bool { return blocker.Why == "is being deleted" }) {
		p.Fatalf("the drain did not try to delete the first pod: %v", pass.Holds)
	}
	if !p.runs(second) {
		p.Error("force took a pod of another node for its name")
	}
}

// podSpec is for a pod that the scheduler can only put on that node.
// checkCancelledEvictions cancels at each point of the API server's work in turn.
func checkCancelledEvictions(p testPool) {
	const attempts = 24
	budgets := p.admin.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	for attempt := range attempts {
		app := fmt.Sprint("cut", attempt)
		pod := p.addWorkload(app, p.podSpec(p.nodes[0]))
		p.addBudget(app, 1)
		ctx, cancel := context.WithTimeout(p.Context(), time.Duration(float64(time.Millisecond)*math.Pow(1.25, float64(attempt))))
		_, _ = p.cluster().Evict(ctx, pod) // A refusal for the cancel is as good as an eviction.
		cancel()
		p.eventually(func() error {
			budget, err := budgets.Get(p.Context(), app, metav1.GetOptions{})
			if _, charged := budget.Status.DisruptedPods[pod.Name]; charged && p.runs(pod) {
				return fmt.Errorf("budget %s counts the eviction of a pod that still runs", app)
			}
			return err
		})
	}
}

func (p testPool) podSpec(inFlight nodepool.InFlightNode) corev1.PodSpec {
	return corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelHostname: p.node(inFlight.Node).Labels[corev1.LabelHostname]},
		Containers:   []corev1.Container{{Name: "app", Image: "app"}},
	}
}

// addBarePod binds a pod to a node, cordoned or not, as a scheduler does that has yet to hear of the cordon.
func (p testPool) addBarePod(name string, inFlight nodepool.InFlightNode) *corev1.Pod {
	p.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}, Spec: p.podSpec(inFlight)}
	pod.Spec.NodeName = inFlight.Node
	pod, err := p.admin.CoreV1().Pods(metav1.NamespaceDefault).Create(p.Context(), pod, metav1.CreateOptions{})
	p.check(err)
	return pod
}

// addWorkload returns the one pod of a new Deployment.
func (p testPool) addWorkload(app string, spec corev1.PodSpec) *corev1.Pod {
	p.Helper()
	labels := map[string]string{"app": app}
	_, err := p.admin.AppsV1().Deployments(metav1.NamespaceDefault).Create(p.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	p.check(err)
	return p.awaitReady(app)
}

// awaitReady returns an app's pod once the watched copy has it Ready.
func (p testPool) awaitReady(app string) (ready *corev1.Pod) {
	p.Helper()
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	p.awaitWatch("a Ready pod of "+app, func(s *clusterstate.Snapshot) bool {
		for _, pod := range s.Pods {
			if pod.Labels["app"] == app && slices.ContainsFunc(pod.Status.Conditions, isReady) {
				ready = pod
			}
		}
		return ready != nil
	})
	return ready
}

func (p testPool) addBudget(app string, maxUnavailable int32) {
	p.Helper()
	budgets := p.admin.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	_, err := budgets.Create(p.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
			MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
		},
	}, metav1.CreateOptions{})
	p.check(err)
	p.awaitWatch("the budget of "+app+" count its pod", func(s *clusterstate.Snapshot) bool {
		return slices.ContainsFunc(s.Budgets, func(b *policyv1.PodDisruptionBudget) bool {
			return b.Name == app && b.Status.CurrentHealthy > 0
		})
	})
}

// runs asks the API server whether that very pod is there, and not stopping.
func (p testPool) runs(pod *corev1.Pod) bool {
	p.Helper()
	now, err := p.admin.CoreV1().Pods(pod.Namespace).Get(p.Context(), pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false
	}
	p.check(err)
	return now.UID == pod.UID && now.DeletionTimestamp == nil
}
