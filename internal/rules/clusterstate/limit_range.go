package clusterstate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// limitRangerAnnotation is on a pod whose requests or limits a LimitRange has filled in.
const limitRangerAnnotation = "kubernetes.io/limit-ranger"

// asAdmittedToday returns a pod as LimitRanges would fill it in now. They may have come, changed or gone since it was made.
func asAdmittedToday(s *Snapshot, pod *corev1.Pod, ranges []*corev1.LimitRange) *corev1.Pod {
	wanted, known := ReplicaSpecOf(s, pod)
	// Otherwise the pod is the better guide, since a webhook may have added to its template.
	fromTemplate := known && FilledByALimitRange(pod)
	if len(ranges) == 0 && !fromTemplate {
		return pod
	}
	next := pod.DeepCopy()
	for _, c := range containersOf(&next.Spec) {
		if fromTemplate {
			for _, original := range containersOf(&wanted.template.Spec) {
				if original.Name == c.Name {
					c.Resources = original.Resources
					// The API server does this for a pod, but not for a template.
					c.Resources.Requests = overlay(original.Resources.Limits, original.Resources.Requests)
				}
			}
		}
		for _, limits := range ranges {
			for _, item := range containerLimits(limits) {
				c.Resources.Requests = overlay(item.DefaultRequest, c.Resources.Requests)
				c.Resources.Limits = overlay(item.Default, c.Resources.Limits)
			}
		}
	}
	return next
}

// outOfRange says which of a LimitRange's bounds a pod breaks, or returns "".
func outOfRange(limits *corev1.LimitRange, pod *corev1.Pod) string {
	for _, item := range containerLimits(limits) {
		for _, c := range containersOf(&pod.Spec) {
			if why := outOfBounds(item, "container "+c.Name, c.Resources); why != "" {
				return why
			}
		}
	}
	for _, item := range limits.Spec.Limits {
		if item.Type != corev1.LimitTypePod {
			continue
		}
		own := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
		whole := corev1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, own), Limits: resourcehelper.PodLimits(pod, own)}
		// The sum of the limits may rightly be below that of the requests.
		if why := cmp.Or(belowMinimum(item, "the pod", whole), aboveMaximum(item, "the pod", whole)); why != "" {
			return why
		}
	}
	return ""
}

func outOfBounds(item corev1.LimitRangeItem, subject string, has corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(has.Requests)) {
		request := has.Requests[name]
		if limit, limited := has.Limits[name]; limited && request.Cmp(limit) > 0 {
			return fmt.Sprintf("gives %s a limit on %s of %s, below its request of %s", subject, name, &limit, &request)
		}
	}
	return cmp.Or(belowMinimum(item, subject, has), aboveMaximum(item, subject, has))
}

func belowMinimum(item corev1.LimitRangeItem, subject string, has corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(item.Min)) {
		if least, request := item.Min[name], has.Requests[name]; request.Cmp(least) < 0 {
			return fmt.Sprintf("demands at least %s of %s, and %s asks for %s", &least, name, subject, &request)
		}
	}
	return ""
}

func aboveMaximum(item corev1.LimitRangeItem, subject string, has corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(item.Max)) {
		most := item.Max[name]
		switch limit, limited := has.Limits[name]; {
		case !limited:
			return fmt.Sprintf("allows at most %s of %s, and %s has no limit", &most, name, subject)
		case limit.Cmp(most) > 0:
			return fmt.Sprintf("allows at most %s of %s, and %s has a limit of %s", &most, name, subject, &limit)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		ratio, request, limit := item.MaxLimitRequestRatio[name], has.Requests[name], has.Limits[name]
		if request.IsZero() || limit.IsZero() || float64(limit.MilliValue())/float64(request.MilliValue())*1000 > float64(ratio.MilliValue()) {
			return fmt.Sprintf("demands a limit on %s of at most %s times the request, and %s has %s for %s", name, &ratio, subject, &limit, &request)
		}
	}
	return ""
}

func containerLimits(limits *corev1.LimitRange) []corev1.LimitRangeItem {
	return slices.DeleteFunc(slices.Clone(limits.Spec.Limits), func(item corev1.LimitRangeItem) bool {
		return item.Type != corev1.LimitTypeContainer
	})
}

func containersOf(podSpec *corev1.PodSpec) (all []*corev1.Container) {
	for _, containers := range [][]corev1.Container{podSpec.Containers, podSpec.InitContainers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

func overlay(defaults, stated corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	maps.Copy(merged, defaults)
	maps.Copy(merged, stated)
	return merged
}

// FilledByALimitRange reports whether some of a pod's requests or limits are a LimitRange's defaults.
func FilledByALimitRange(pod *corev1.Pod) bool { return pod.Annotations[limitRangerAnnotation] != "" }
