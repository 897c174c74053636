package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
)

// TestARollGoesAtThePaceOfRecovery takes one pool through a canary that fails, a
// cancel, a crash and a health check, with lone replicas on it throughout.
func TestARollGoesAtThePaceOfRecovery(t *testing.T) {
	t.Parallel()
	w := newDrainWorld(t, 3, statefulApp("web", 3, spread), deployment("broken", 3, spread, annotated(readyAnnotation, "False")))
	witness := w.audit("asg", "broken")
	server, _ := w.serve()

	// From here on web's new pods do not come up, and its running ones are left alone.
	const web = "/apis/apps/v1/namespaces/default/statefulsets/web"
	w.change(web, `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":`+setting(readyAnnotation, "False")+`}}`)
	force := w.settings(fleet.Overrides{OnDrainTimeout: fleet.OnTimeoutForce, DrainTimeout: lasting(8 * time.Second)}, fleet.Policy{})
	w.run("upgrade", "-f", force, "--max-surge", "2").expect(1, "have not recovered on the new nodes", "pod default/web-")
	record := witness.conclude(audit.Expect{Size: 3, MaxSurge: 2})
	if cordoned, least := record.Figures(nil).Cordoned, record.leastReady("web"); len(cordoned) != 2 || least != 2 {
		t.Fatalf("a failed canary touched %v and left %d of web Ready, want 2 nodes and 2 pods", cordoned, least)
	}
	w.change(web, `{"spec":{"template":`+setting(readyAnnotation, "True")+`}}`)
	for _, pod := range w.podsOf("web") {
		w.change(podsPath+pod.Name, setting(readyAnnotation, "True"))
	}

	w.addLoneReplicas("lone", "scaled")
	witness = w.audit("asg", "broken")
	var sick atomic.Bool
	shop := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			out.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer shop.Close()
	file := w.settings(
		fleet.Overrides{SecondReplica: new(true), MaxSurge: &fleet.Amount{Value: 3}},
		fleet.Policy{Checks: []fleet.Check{{Name: "shop", HTTP: &fleet.HTTPCheck{URL: shop.URL}}}},
	)
	doubled := func() bool {
		return len(w.podsOf("lone")) == 2 && len(w.podsOf("scaled")) == 2 && w.autoscaler().Spec.MaxReplicas == 2
	}

	roll := w.start("upgrade", "-f", file)
	w.until("the second replicas have been asked for", doubled)
	w.run("cancel", "sandbox").expect(0)
	roll.wait().expect(1)
	w.expectSingle("after a cancel", "lone", "scaled")

	roll = w.start("upgrade", "-f", file)
	w.until("the second replicas have been asked for again", doubled)
	roll.signal(syscall.SIGKILL)
	server.signal(syscall.SIGKILL)
	roll.wait()
	server.wait()
	sick.Store(true)

	host := w.old[0]
	roll = w.start("upgrade", "-f", file)
	w.until("the health check holds the roll", func() bool {
		// A controller may still be making a second replica, which starts as not Ready.
		for _, pod := range slices.Concat(w.podsOf("lone"), w.podsOf("scaled")) {
			if pod.Annotations[readyAnnotation] != "True" {
				ready := []byte(setting(readyAnnotation, "True"))
				_, err := w.kube.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.MergePatchType, ready, metav1.PatchOptions{})
				if !apierrors.IsNotFound(err) {
					check(t, err)
				}
			}
		}
		return strings.Contains(roll.output(), "health check shop to pass (it answers 503 Service Unavailable, and only 2xx passes)")
	})
	if w.node(host).DeletionTimestamp != nil {
		t.Error("a machine was removed while a health check failed")
	}
	sick.Store(false)
	roll.wait().expect(0)
	w.expectSingle("after a crash", "lone", "scaled")
	record = witness.conclude(audit.Expect{Size: 3, MaxSurge: 3, Version: newVersion, Expendable: func(pod *corev1.Pod) bool {
		// A second replica is taken back by scaling, not by eviction.
		return ofApps("lone", "scaled")(pod) && pod.Spec.NodeName != host
	}})
	for _, app := range []string{"lone", "scaled"} {
		if record.leastReady(app) != 1 || record.evicted(app) != 1 {
			t.Errorf("%s was down to %d Ready, with %d evictions; want 1 and 1", app, record.leastReady(app), record.evicted(app))
		}
	}
}

// addLoneReplicas puts on one old node Deployments of one replica with minAvailable: 1,
// the last under an HPA. Their later pods come up only when the test says so.
func (w drainWorld) addLoneReplicas(apps ...string) {
	w.t.Helper()
	ctx := w.t.Context()
	for _, app := range apps {
		lone, guard := deployment(app, 1, annotated(readyAnnotation, "False")), budget(app, 0)
		lone.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "example.com/full", Operator: corev1.NodeSelectorOpDoesNotExist}},
			}}},
		}}
		guard.Spec.MaxUnavailable, guard.Spec.MinAvailable = nil, new(intstr.FromInt32(1))
		w.labelAllBut(w.old[0], `"true"`)
		_, err := w.kube.AppsV1().Deployments("default").Create(ctx, lone, metav1.CreateOptions{})
		check(w.t, err)
		_, err = w.kube.PolicyV1().PodDisruptionBudgets("default").Create(ctx, guard, metav1.CreateOptions{})
		check(w.t, err)
		w.until(app+" has a node", func() bool {
			return slices.ContainsFunc(w.podsOf(app), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
		})
		w.change(podsPath+w.podsOf(app)[0].Name, setting(readyAnnotation, "True"))
	}
	w.labelAllBut(w.old[0], "null")
	_, err := w.kube.AutoscalingV2().HorizontalPodAutoscalers("default").Create(ctx, &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: named("scaled"),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			MaxReplicas: 1, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: apps[len(apps)-1]},
		},
	}, metav1.CreateOptions{})
	check(w.t, err)
}

func (w drainWorld) labelAllBut(spared, value string) {
	w.t.Helper()
	for _, node := range w.nodes("asg") {
		if node.Name != spared {
			w.change(nodesPath+node.Name, `{"metadata":{"labels":{"example.com/full":`+value+`}}}`)
		}
	}
}

func (w drainWorld) autoscaler() *autoscalingv2.HorizontalPodAutoscaler {
	w.t.Helper()
	hpa, err := w.kube.AutoscalingV2().HorizontalPodAutoscalers("default").Get(w.t.Context(), "scaled", metav1.GetOptions{})
	check(w.t, err)
	return hpa
}

func (w drainWorld) expectSingle(when string, apps ...string) {
	w.t.Helper()
	if hpa := w.autoscaler(); *hpa.Spec.MinReplicas != 1 || hpa.Spec.MaxReplicas != 1 || hpa.Annotations[fleet.ExtraReplicaAnnotation] != "" {
		w.t.Errorf("%s, the HPA goes from %d to %d, with %v", when, *hpa.Spec.MinReplicas, hpa.Spec.MaxReplicas, hpa.Annotations)
	}
	for _, app := range apps {
		lone, err := w.kube.AppsV1().Deployments("default").Get(w.t.Context(), app, metav1.GetOptions{})
		check(w.t, err)
		if *lone.Spec.Replicas != 1 || lone.Annotations[fleet.ExtraReplicaAnnotation] != "" {
			w.t.Fatalf("%s, %s has %d replicas, with %v", when, app, *lone.Spec.Replicas, lone.Annotations)
		}
		w.until(app+" is back to one pod", func() bool { return len(w.podsOf(app)) == 1 })
	}
}
