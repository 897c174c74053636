package clusterstate

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// CordonedByOthers reports whether a member, which must have a Node, has a cordon that poolroll did not set.
func CordonedByOthers(m nodepool.Member) bool {
	return m.Node.Spec.Unschedulable && !MarksOf(m.Node).Cordon
}

// NodeReady reports whether a node's Ready condition is true.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// Serving reports whether a node, which may be nil, is Ready and takes pods.
func Serving(node *corev1.Node) bool {
	return node != nil && NodeReady(node) && !node.Spec.Unschedulable && node.DeletionTimestamp == nil
}

// DaemonsFor returns the DaemonSets that belong on a node, also those whose pod
// the controller has not made yet.
func DaemonsFor(s *Snapshot, node *corev1.Node) []*appsv1.DaemonSet {
	// The DaemonSet controller adds tolerations for Kubernetes' own taints.
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), kubernetesTaint)
	var sets []*appsv1.DaemonSet
	for _, set := range s.DaemonSets {
		podSpec := &set.Spec.Template.Spec
		if set.DeletionTimestamp == nil && Selects(podSpec, node) && Tolerates(podSpec, taints) {
			sets = append(sets, set)
		}
	}
	return sets
}

func kubernetesTaint(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/")
}

// DaemonReadyOn reports whether a DaemonSet has a Ready pod on a node.
func DaemonReadyOn(s *Snapshot, set *appsv1.DaemonSet, node *corev1.Node) bool {
	return slices.ContainsFunc(s.podsOn[node.Name], func(pod *corev1.Pod) bool {
		return metav1.IsControlledBy(pod, set) && PodReady(pod)
	})
}

// Selects reports whether a pod's node name, selector and affinity allow a node.
func Selects(podSpec *corev1.PodSpec, node *corev1.Node) bool {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: podSpec.NodeSelector, Affinity: podSpec.Affinity}}
	matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return err == nil && matches && (podSpec.NodeName == "" || podSpec.NodeName == node.Name)
}

// Tolerates reports whether none of these taints keeps a pod away.
func Tolerates(podSpec *corev1.PodSpec, taints []corev1.Taint) bool {
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	_, kept := corehelpers.FindMatchingUntoleratedTaint(klog.Logger{}, taints, podSpec.Tolerations, hard, true)
	return !kept
}

// ToleratedOn returns the keys of those taints that would keep none of these nodes' movable pods away.
func ToleratedOn(s *Snapshot, nodes []*corev1.Node, taints []corev1.Taint) (keys []string) {
	for _, taint := range taints {
		keptAway := func(pod *corev1.Pod) bool { return !Tolerates(&pod.Spec, []corev1.Taint{taint}) }
		if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return slices.ContainsFunc(MovablePodsOn(s, node), keptAway) }) {
			keys = append(keys, taint.Key)
		}
	}
	return keys
}
