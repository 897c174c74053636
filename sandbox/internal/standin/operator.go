package standin

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// remakeAnnotation is on the pods that a controller outside the copy would make again.
const remakeAnnotation = "sandbox.poolroll.io/remake"

// playOperator replaces a pod with a generated name at once, and any other when its name is free.
func (s *StandIn) playOperator(c change[corev1.Pod]) {
	old := c.before
	if old == nil || old.Annotations[remakeAnnotation] == "" {
		return
	}
	if generated := old.GenerateName != ""; generated && !leaves(c) || !generated && c.after != nil {
		return
	}
	pod := &corev1.Pod{Spec: *old.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: old.Namespace, GenerateName: old.GenerateName, Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences,
	}}
	if pod.GenerateName == "" {
		pod.Name = old.Name
	}
	// Admission fills these in, and refuses a pod that brings others.
	pod.Spec.NodeName, pod.Spec.Priority, pod.Spec.PreemptionPolicy, pod.Spec.Overhead = "", nil, nil, nil
	forgetMergedKeys(&pod.Spec)
	go s.persist(s.life, "remake a pod", old, func() error {
		_, err := s.client.CoreV1().Pods(pod.Namespace).Create(s.life, pod, metav1.CreateOptions{})
		return err
	})
}

// forgetMergedKeys drops the label keys that the API server has merged into a pod's selectors, since it refuses to do so twice.
func forgetMergedKeys(spec *corev1.PodSpec) {
	for i := range spec.TopologySpreadConstraints {
		spec.TopologySpreadConstraints[i].MatchLabelKeys = nil
	}
	forget := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			required[i].MatchLabelKeys, required[i].MismatchLabelKeys = nil, nil
		}
		for i := range preferred {
			preferred[i].PodAffinityTerm.MatchLabelKeys, preferred[i].PodAffinityTerm.MismatchLabelKeys = nil, nil
		}
	}
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	if near := affinity.PodAffinity; near != nil {
		forget(near.RequiredDuringSchedulingIgnoredDuringExecution, near.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if apart := affinity.PodAntiAffinity; apart != nil {
		forget(apart.RequiredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}
