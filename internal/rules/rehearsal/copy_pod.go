package rehearsal

import (
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// placeholder stands where the API server wants a value that is not copied.
const placeholder = "not-copied"

// copyPods leaves out those that have ended or are stopping. Their controllers replace them in the copy.
func (c *copier) copyPods() {
	for _, source := range inOrder(c.Snapshot.Pods) {
		if !clusterstate.Live(source) {
			if ends := source.DeletionTimestamp; ends != nil && c.Now.Sub(ends.Time) > time.Minute {
				c.note(stuckStopping, source)
			}
			continue
		}
		c.noteGapsOf(source)
		pod := &corev1.Pod{ObjectMeta: copyMeta(source.ObjectMeta), Spec: copyPodSpec(&source.Spec), Status: c.copyPodStatus(source)}
		pod.Annotations = annotationsFor(source.Annotations, c.habitOf(source))
		pod.Finalizers = lists.Filter(source.Finalizers, func(name string) bool { return name == batchv1.JobTrackingFinalizer })
		pod.Spec.Priority, pod.Spec.PreemptionPolicy, pod.Spec.Overhead = source.Spec.Priority, source.Spec.PreemptionPolicy, source.Spec.Overhead
		if source.Spec.NodeName == "" {
			pod.Spec.SchedulingGates = source.Spec.SchedulingGates
		}
		if index, indexed := source.Annotations[batchv1.JobCompletionIndexAnnotation]; indexed {
			pod.Annotations[batchv1.JobCompletionIndexAnnotation] = index
		}
		if _, mirror := source.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
			pod.Annotations[corev1.MirrorPodAnnotationKey] = placeholder
		}
		if len(clusterstate.Bindings(source.ManagedFields)) > 0 {
			pod.ManagedFields = madeWithItsNode()
		}
		if c.failsByItself(source) {
			pod.Annotations[failingAnnotation] = "true"
		}
		if c.isRemade(source) {
			pod.Annotations[remakeAnnotation] = "true"
		}
		c.add(corev1.SchemeGroupVersion, "Pod", pod)
	}
}

// isRemade takes a custom controller to replace its pod, unless that is a task or belongs to one node.
func (c *copier) isRemade(pod *corev1.Pod) bool {
	node := c.Snapshot.Node(pod.Spec.NodeName)
	tied := node != nil && clusterstate.TiedTo(pod, node)
	return clusterstate.CustomController(c.Snapshot, pod) && !clusterstate.RunsToCompletion(pod) && !tied
}

func madeWithItsNode() []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{
		Manager: placeholder, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1",
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`),
	}}
}

// annotationsFor keeps the two by which a pod asks not to be evicted, as true or false.
func annotationsFor(source map[string]string, h habit) map[string]string {
	annotations := map[string]string{startAnnotation: h.start.String(), stopAnnotation: h.stop.String()}
	asking := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: source}}
	if clusterstate.ForbidsDisruption(asking) {
		annotations[clusterstate.DoNotDisruptAnnotation] = strconv.FormatBool(true)
	}
	if clusterstate.DislikesEviction(asking) {
		annotations[clusterstate.SafeToEvictAnnotation] = strconv.FormatBool(false)
	}
	if h.neverReady {
		annotations[readyAnnotation] = string(corev1.ConditionFalse)
	}
	return annotations
}

func copyPodSpec(source *corev1.PodSpec) corev1.PodSpec {
	volumes := copyPodVolumes(source.Volumes)
	return corev1.PodSpec{
		InitContainers: copyContainers(source, source.InitContainers, volumes), Containers: copyContainers(source, source.Containers, volumes),
		Resources: source.Resources, Volumes: volumes, HostNetwork: source.HostNetwork, OS: source.OS,
		NodeName: source.NodeName, NodeSelector: source.NodeSelector, Affinity: source.Affinity, Tolerations: source.Tolerations,
		TopologySpreadConstraints: source.TopologySpreadConstraints, PriorityClassName: source.PriorityClassName,
		ServiceAccountName: source.ServiceAccountName, RestartPolicy: source.RestartPolicy,
		TerminationGracePeriodSeconds: source.TerminationGracePeriodSeconds,
	}
}

// copyContainers keeps the mounts of hostPath volumes, which say whether the pod writes to its machine.
func copyContainers(pod *corev1.PodSpec, source []corev1.Container, volumes []corev1.Volume) (containers []corev1.Container) {
	for _, from := range source {
		container := corev1.Container{
			Name: from.Name, Image: placeholder, RestartPolicy: from.RestartPolicy,
			Resources: corev1.ResourceRequirements{Requests: from.Resources.Requests, Limits: from.Resources.Limits},
		}
		for _, port := range from.Ports {
			// On the host's network, a template's ports become host ports only in its pods.
			if port.HostPort != 0 || pod.HostNetwork {
				container.Ports = append(container.Ports, corev1.ContainerPort{
					ContainerPort: port.ContainerPort, HostPort: port.HostPort, Protocol: port.Protocol,
				})
			}
		}
		for i, mount := range from.VolumeMounts {
			if slices.ContainsFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name && volume.HostPath != nil }) {
				container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: mount.Name, ReadOnly: mount.ReadOnly, MountPath: "/" + strconv.Itoa(i)})
			}
		}
		containers = append(containers, container)
	}
	return containers
}

func copyPodVolumes(source []corev1.Volume) (volumes []corev1.Volume) {
	for _, from := range source {
		source := corev1.VolumeSource{PersistentVolumeClaim: from.PersistentVolumeClaim, HostPath: from.HostPath, EmptyDir: from.EmptyDir}
		if source != (corev1.VolumeSource{}) {
			volumes = append(volumes, corev1.Volume{Name: from.Name, VolumeSource: source})
		}
	}
	return volumes
}

// copyPodStatus keeps no message. A pod that is merely starting starts again in the copy.
func (c *copier) copyPodStatus(pod *corev1.Pod) corev1.PodStatus {
	if pod.Spec.NodeName == "" || !clusterstate.PodReady(pod) && !clusterstate.Failing(c.Snapshot, pod, c.Now) {
		return corev1.PodStatus{Phase: corev1.PodPending}
	}
	source := pod.Status
	status := corev1.PodStatus{
		Phase: source.Phase, StartTime: source.StartTime,
		InitContainerStatuses: copyContainerStatuses(source.InitContainerStatuses), ContainerStatuses: copyContainerStatuses(source.ContainerStatuses),
	}
	for _, condition := range source.Conditions {
		if condition.Type == corev1.PodReady || condition.Type == corev1.PodScheduled {
			status.Conditions = append(status.Conditions, corev1.PodCondition{
				Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime,
			})
		}
	}
	return status
}

func copyContainerStatuses(source []corev1.ContainerStatus) (statuses []corev1.ContainerStatus) {
	for _, from := range source {
		statuses = append(statuses, corev1.ContainerStatus{
			Name: from.Name, Ready: from.Ready, RestartCount: from.RestartCount,
			State: copyContainerState(from.State), LastTerminationState: copyContainerState(from.LastTerminationState),
		})
	}
	return statuses
}

func copyContainerState(source corev1.ContainerState) corev1.ContainerState {
	state := corev1.ContainerState{Running: source.Running}
	if waiting := source.Waiting; waiting != nil {
		state.Waiting = &corev1.ContainerStateWaiting{Reason: waiting.Reason}
	}
	if ended := source.Terminated; ended != nil {
		state.Terminated = &corev1.ContainerStateTerminated{ExitCode: ended.ExitCode, Reason: ended.Reason, StartedAt: ended.StartedAt, FinishedAt: ended.FinishedAt}
	}
	return state
}
