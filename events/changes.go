package events

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// daemonPods selects by the labels that the controllers add: DaemonSets and
// StatefulSets both set the first, and only StatefulSets the second.
const daemonPods = "controller-revision-hash,!statefulset.kubernetes.io/pod-name"

// nodeChanges says what an update means for a roll. Most mean nothing.
func nodeChanges(before, after *corev1.Node) []NodeChange {
	// A watch that was cut can show a successor of the same name as an update.
	if before.UID != after.UID {
		return []NodeChange{NodeRegistered}
	}
	var changes []NodeChange
	switch was, is := clusterstate.NodeReady(before), clusterstate.NodeReady(after); {
	case is && !was:
		changes = append(changes, NodeReady)
	case was && !is:
		changes = append(changes, NodeNotReady)
	}
	lifted := func(taint corev1.Taint) bool {
		return !isCordon(taint) && !slices.ContainsFunc(after.Spec.Taints, func(kept corev1.Taint) bool { return kept.MatchTaint(&taint) })
	}
	if slices.ContainsFunc(before.Spec.Taints, lifted) {
		changes = append(changes, NodeUntainted)
	}
	if gains(before, after) {
		changes = append(changes, NodeEquipped)
	}
	return changes
}

// gains reports whether a Node has got a resource or a label that its pods may need, as from a device plugin.
func gains(before, after *corev1.Node) bool {
	for name, amount := range after.Status.Allocatable {
		if amount.Cmp(before.Status.Allocatable[name]) > 0 {
			return true
		}
	}
	for key, value := range after.Labels {
		ours := key == corev1.LabelNodeExcludeBalancers || key == clusterstate.QuarantineLabel
		if was, had := before.Labels[key]; !ours && (!had || was != value) {
			return true
		}
	}
	return false
}

func isCordon(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeUnschedulable || taint.Key == clusterstate.LeavingTaint
}

func daemonReady(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// trim keeps what the agent compares, so that its cache of a large cluster is small.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Node:
		o.ManagedFields, o.Annotations = nil, nil
		o.Status = corev1.NodeStatus{Conditions: o.Status.Conditions, Allocatable: o.Status.Allocatable}
	case *corev1.Pod:
		o.ManagedFields, o.Annotations = nil, nil
		o.Spec = corev1.PodSpec{NodeName: o.Spec.NodeName}
		o.Status = corev1.PodStatus{Conditions: o.Status.Conditions}
	}
	return object, nil
}
