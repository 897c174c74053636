package rehearsal

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// copyTemplate takes the pods that were made from this very template, to see how they behave and what admission gives them.
func (c *copier) copyTemplate(source *corev1.PodTemplateSpec, pods []*corev1.Pod) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(source.Labels)}, Spec: copyPodSpec(&source.Spec)}
	if len(pods) == 0 {
		template.Annotations = annotationsFor(source.Annotations, habit{start: assumedStart, stop: assumedStop})
		return template
	}
	youngest := slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	template.Annotations = annotationsFor(source.Annotations, c.habitOf(youngest))
	if !c.isOfAnOlderRevision(youngest) {
		admit(&template.Spec, youngest)
	}
	return template
}

// isOfAnOlderRevision goes by a StatefulSet's or a DaemonSet's status, since their templates change under their pods.
func (c *copier) isOfAnOlderRevision(pod *corev1.Pod) bool {
	owner := clusterstate.ControllerOf(pod)
	return slices.ContainsFunc(c.Snapshot.StatefulSets, func(set *appsv1.StatefulSet) bool {
		return set.UID == owner && pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision
	}) || slices.ContainsFunc(c.Snapshot.DaemonSets, func(set *appsv1.DaemonSet) bool {
		return set.UID == owner && set.Status.UpdatedNumberScheduled == 0
	})
}

// admit gives a template what webhooks and the cloud's admission plugins have given its pod, since none runs in the copy.
func admit(template *corev1.PodSpec, pod *corev1.Pod) {
	admitted := copyPodSpec(&pod.Spec)
	template.NodeSelector, template.Tolerations = admitted.NodeSelector, admitted.Tolerations
	// A LimitRange does run there, and may have changed since.
	ownResources := clusterstate.FilledByALimitRange(pod)
	template.InitContainers = admitContainers(template.InitContainers, admitted.InitContainers, ownResources)
	template.Containers = admitContainers(template.Containers, admitted.Containers, ownResources)
}

func admitContainers(own, admitted []corev1.Container, ownResources bool) []corev1.Container {
	for _, container := range admitted {
		switch i := slices.IndexFunc(own, func(other corev1.Container) bool { return other.Name == container.Name }); {
		case i < 0:
			// The template lacks a sidecar's volumes.
			container.VolumeMounts = nil
			own = append(own, container)
		case !ownResources:
			own[i].Resources = container.Resources
		}
	}
	return own
}
