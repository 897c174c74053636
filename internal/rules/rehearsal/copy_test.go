package rehearsal

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

var now = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)

// fill gives every text in a value the path that leads to it, so that a copy shows where its texts came from.
func fill(value reflect.Value, path string) {
	switch value.Kind() {
	case reflect.String:
		value.SetString("<" + path + ">")
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), path)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), path)
	case reflect.Map:
		key, item := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		fill(key, path)
		fill(item, path)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, item)
	case reflect.Struct:
		for field, member := range value.Fields() {
			if field.IsExported() && field.Name != "DeletionTimestamp" && field.Name != "FieldsV1" {
				fill(member, path+"."+field.Name)
			}
		}
	}
}

func filled[T any]() *T {
	object := new(T)
	fill(reflect.ValueOf(object).Elem(), "")
	return object
}

func TestACopyHasNoTextOfAFieldThatIsNotListed(t *testing.T) {
	pod, job, node := filled[corev1.Pod](), filled[batchv1.Job](), filled[corev1.Node]()
	pod.OwnerReferences[0].Controller, pod.OwnerReferences[0].UID = new(true), job.UID
	pod.Status.Conditions[0].Type, pod.Status.Conditions[0].Status = corev1.PodReady, corev1.ConditionTrue
	node.Status.Conditions[0].Type = corev1.NodeReady
	set := filled[appsv1.ReplicaSet]()
	copied, _ := NewCopy(Reading{Now: now, More: More{Jobs: []*batchv1.Job{job}}, Snapshot: clusterstate.NewSnapshot(clusterstate.Objects{
		Nodes: []*corev1.Node{node}, Pods: []*corev1.Pod{pod}, ReplicaSets: []*appsv1.ReplicaSet{set},
		Deployments: []*appsv1.Deployment{filled[appsv1.Deployment]()}, StatefulSets: []*appsv1.StatefulSet{filled[appsv1.StatefulSet]()},
		DaemonSets: []*appsv1.DaemonSet{filled[appsv1.DaemonSet]()}, Volumes: []*corev1.PersistentVolume{filled[corev1.PersistentVolume]()},
		Budgets: []*policyv1.PodDisruptionBudget{filled[policyv1.PodDisruptionBudget]()},
	})})
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(copied); err != nil {
		t.Fatal(err)
	}
	for _, kept := range []string{"<.Spec.Affinity.PodAntiAffinity.", "<.Spec.Template.Spec.Tolerations.Key>", "<.Spec.NodeAffinity.", `"Job"`} {
		if !strings.Contains(text.String(), kept) {
			t.Errorf("the copy lacks %s", kept)
		}
	}
	for _, dropped := range []string{
		".Annotations>", ".Env", ".Args", ".Command", ".Image", "Probe.", ".Lifecycle.", ".Message>", "Secret", "ConfigMap", ".Finalizers",
		".ProviderID", ".Addresses", "PodIP", ".ManagedFields", ".PersistentVolumeSource.", ".MountPath", ".SecurityContext", ".HostAliases", ".ContainerID", ".HostIP",
	} {
		if _, after, found := strings.Cut(text.String(), dropped); found {
			t.Errorf("the copy has %s%.40s", dropped, after)
		}
	}
}

// podOf was placed an hour ago, and took so long to turn Ready.
func podOf(kind, owner string, start time.Duration) *corev1.Pod {
	placed := metav1.NewTime(now.Add(-time.Hour))
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: owner + "-" + start.String(), CreationTimestamp: metav1.NewTime(now.Add(-2 * time.Hour)), Labels: map[string]string{"app": owner},
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: "a", TerminationGracePeriodSeconds: new(int64(90)), Containers: []corev1.Container{{Name: "app"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "app"}}, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: placed},
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(placed.Add(start))},
		}},
	}
}

func readyNode(name, zone string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone, "topology.ebs.csi.aws.com/zone": zone}},
		Spec:       corev1.NodeSpec{ProviderID: "id/" + name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

func copyOf(objects clusterstate.Objects, pools ...PoolReading) Copy {
	if objects.Nodes == nil {
		objects.Nodes = []*corev1.Node{readyNode("a", "east-1a")}
	}
	copied, _ := NewCopy(Reading{Now: now, Snapshot: clusterstate.NewSnapshot(objects), Pools: pools})
	return copied
}

func allOf[T any](copied Copy) (objects []T) {
	for _, object := range copied.Objects {
		if typed, is := object.(T); is {
			objects = append(objects, typed)
		}
	}
	return objects
}

func TestStartsAndStopsComeFromThePods(t *testing.T) {
	changed := func(start time.Duration, change func(*corev1.Pod)) []*corev1.Pod {
		pod := podOf("Database", "db", start)
		change(pod)
		return []*corev1.Pod{pod}
	}
	preStop := func(hook corev1.LifecycleHandler) []*corev1.Pod {
		return changed(time.Second, func(pod *corev1.Pod) { pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &hook} })
	}
	endedBy := func(reason string) []*corev1.Pod {
		return changed(time.Second, func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses[0].RestartCount = 1
			pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: reason}
		})
	}
	for name, c := range map[string]struct {
		pods []*corev1.Pod
		want string
	}{
		"the median":                 {[]*corev1.Pod{podOf("Database", "db", 5*time.Second), podOf("Database", "db", 40*time.Second), podOf("Database", "db", 9*time.Minute)}, "40s 1s"},
		"a readiness that came back": {[]*corev1.Pod{podOf("Database", "db", 50*time.Minute)}, "10s 1s"},
		"a start that its probe expects": {changed(50*time.Minute, func(pod *corev1.Pod) {
			pod.Spec.Containers[0].StartupProbe = &corev1.Probe{FailureThreshold: 360, PeriodSeconds: 10}
		}), "50m0s 1s"},
		"a sleep":                {preStop(corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 15}}), "1s 15s"},
		"a shell's sleep":        {preStop(corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/sleep", "1m"}}}), "1s 1m0s"},
		"a sleep past the grace": {preStop(corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 500}}), "1s 1m30s"},
		"an ignored signal":      {endedBy("Error"), "10s 1m30s"},
		"a lack of memory":       {endedBy("OOMKilled"), "10s 1s"},
	} {
		pod := allOf[*corev1.Pod](copyOf(clusterstate.Objects{Pods: c.pods}))[0]
		if got := pod.Annotations[startAnnotation] + " " + pod.Annotations[stopAnnotation]; got != c.want {
			t.Errorf("%s: the start and the stop are %s, want %s", name, got, c.want)
		}
	}
}

func TestADeploymentKeepsItsNewestReplicaSetAndWhatAdmissionAdds(t *testing.T) {
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		HostNetwork: true, Containers: []corev1.Container{{Name: "app", Ports: []corev1.ContainerPort{{ContainerPort: 443}}}},
	}}
	set := func(revision string, replicas int32) *appsv1.ReplicaSet {
		return &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Template: template}, ObjectMeta: metav1.ObjectMeta{
			Name: "web-" + revision, UID: types.UID("web-" + revision), Annotations: map[string]string{"deployment.kubernetes.io/revision": revision},
			OwnerReferences: []metav1.OwnerReference{{Kind: "Deployment", UID: "web", Controller: new(true)}},
		}}
	}
	pod := podOf("ReplicaSet", "web-10", time.Second)
	pod.Spec.InitContainers = []corev1.Container{{Name: "proxy"}}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: "nvidia.com/gpu"}}
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
	copied := copyOf(clusterstate.Objects{
		Deployments: []*appsv1.Deployment{{ObjectMeta: metav1.ObjectMeta{UID: "web"}, Spec: appsv1.DeploymentSpec{Template: template}}},
		ReplicaSets: []*appsv1.ReplicaSet{set("8", 0), set("9", 1), set("10", 1)}, Pods: []*corev1.Pod{pod},
	})
	wanted := allOf[*appsv1.Deployment](copied)[0].Spec.Template
	var alike []string
	sets := allOf[*appsv1.ReplicaSet](copied)
	for _, set := range sets {
		if reflect.DeepEqual(set.Spec.Template, wanted) {
			alike = append(alike, set.Name)
		}
	}
	if len(sets) != 2 || !slices.Equal(alike, []string{"web-10"}) || len(wanted.Spec.InitContainers) != 1 {
		t.Errorf("of %d ReplicaSets, %v have the Deployment's template, which is %+v", len(sets), alike, wanted)
	}
	if app := wanted.Spec.Containers[0]; len(wanted.Spec.Tolerations) != 1 || app.Resources.Requests.Cpu().Value() != 2 || len(app.Ports) != 1 {
		t.Errorf("its pods would lack the toleration, the request or the host's port: %+v", wanted.Spec)
	}
}

func TestABudgetOfAnOperatorsPodsKeepsItsRealAnswer(t *testing.T) {
	for reason, want := range map[string]string{policyv1.SufficientPodsReason: "2", policyv1.SyncFailedReason: "<nil>"} {
		budget := &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", UID: "budget"},
			Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{DesiredHealthy: 2, Conditions: []metav1.Condition{{Type: policyv1.DisruptionAllowedCondition, Reason: reason}}},
		}
		copied := copyOf(clusterstate.Objects{Pods: []*corev1.Pod{podOf("CloneSet", "web", time.Second)}, Budgets: []*policyv1.PodDisruptionBudget{budget}})
		if got := allOf[*policyv1.PodDisruptionBudget](copied)[0].Spec.MinAvailable.String(); got != want {
			t.Errorf("with %s, minAvailable is %s, want %s", reason, got, want)
		}
	}
}

func TestANewNodeHasWhatAllOldOnesShareInEachZone(t *testing.T) {
	a, b := readyNode("a", "east-1a"), readyNode("b", "east-1b")
	shared := corev1.Taint{Key: "team", Effect: corev1.TaintEffectNoSchedule}
	a.Labels["team"], b.Labels["team"], b.Labels["under-repair"] = "shop", "shop", "yes"
	a.Spec.Taints, b.Spec.Taints = []corev1.Taint{shared}, []corev1.Taint{shared, {Key: "under-repair", Effect: corev1.TaintEffectNoSchedule}}
	a.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	static := podOf("Node", "kube-proxy", 0)
	static.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	copied := copyOf(clusterstate.Objects{Nodes: []*corev1.Node{a, b}, Pods: []*corev1.Pod{static}}, PoolReading{
		Plan: runs.PoolPlan{PoolRef: nodepool.PoolRef{Name: "apps"}, Settings: spec.DefaultSettings()},
		Pool: nodepool.Pool{Original: nodepool.Group{Zones: []string{"east-1a", "east-1b", "east-1c"}, Machines: []nodepool.Machine{{ProviderID: "id/a"}, {ProviderID: "id/b"}}}},
	})
	var zones []string
	for _, model := range copied.NewNodes {
		zones = append(zones, model.Labels["topology.ebs.csi.aws.com/zone"])
		if model.Labels["team"] != "shop" || model.Labels["under-repair"] != "" || !slices.Equal(model.Spec.Taints, []corev1.Taint{shared}) {
			t.Errorf("a new node has %v and %v", model.Labels, model.Spec.Taints)
		}
	}
	if !slices.Equal(zones, []string{"east-1a", "east-1b", "east-1c"}) {
		t.Errorf("new nodes are in %v", zones)
	}
	if room := copied.NewNodes[0].Status.Allocatable.Pods().Value(); room != 109 {
		t.Errorf("a new node has room for %d pods beside its static one", room)
	}
}
