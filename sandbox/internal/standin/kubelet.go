package standin

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// These annotations say how long a pod takes at real speed.
const (
	startAnnotation = "sandbox.poolroll.io/start"
	stopAnnotation  = "sandbox.poolroll.io/stop"
)

// failingAnnotation is on a pod whose successor fails as it does, if that has the same name. It has the same volume and role.
const failingAnnotation = "sandbox.poolroll.io/failing"

// playKubelet leaves a pod that has containers' states as it is, so one that was failing still does.
func (s *StandIn) playKubelet(c change[corev1.Pod]) {
	pod := c.after
	if c.first && pod.Annotations[failingAnnotation] != "" {
		s.failing[cache.MetaObjectToName(pod)] = pod
	}
	switch {
	case pod != nil && s.isDead(pod.Spec.NodeName):
	case leaves(c):
		if abort := s.starts[c.before.UID]; abort != nil {
			abort()
			delete(s.starts, c.before.UID)
		}
		if pod != nil {
			go s.stop(pod)
		}
	case c.before == nil && pod.DeletionTimestamp != nil:
		go s.stop(pod)
	case pod == nil || pod.DeletionTimestamp != nil || pod.Spec.NodeName == "" || s.starts[pod.UID] != nil:
	case pod.Status.Phase == corev1.PodPending && len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) == 0:
		ctx, abort := context.WithCancel(s.life)
		s.starts[pod.UID] = abort
		go s.start(ctx, pod, s.failing[cache.MetaObjectToName(pod)])
	}
}

// isDead reports whether a node was not Ready when it was copied. Its kubelet then starts and stops nothing.
func (s *StandIn) isDead(name string) bool {
	node, err := s.nodes.Get(name)
	return err == nil && node.Annotations[cloud.ReadyAnnotation] != ""
}

// start takes the failing pod of the same name, if the copy began with one.
func (s *StandIn) start(ctx context.Context, pod, failing *corev1.Pod) {
	if s.clock.Sleep(ctx, lengthOf(pod, startAnnotation)) != nil {
		return
	}
	s.persist(ctx, "start a pod", pod, func() error {
		// The UID keeps the patch from a successor of the same name.
		patch, err := json.Marshal(struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   corev1.PodStatus  `json:"status"`
		}{metav1.ObjectMeta{UID: pod.UID}, runningStatus(pod, failing)})
		if err != nil {
			return err
		}
		_, err = s.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

func runningStatus(pod, failing *corev1.Pod) corev1.PodStatus {
	now, ready := metav1.Now(), corev1.ConditionTrue
	if pod.Annotations[cloud.ReadyAnnotation] == string(corev1.ConditionFalse) || failing != nil {
		ready = corev1.ConditionFalse
	}
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: &now,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: now}},
	}
	if failing != nil {
		status.ContainerStatuses = failing.Status.ContainerStatuses
		return status
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Ready: ready == corev1.ConditionTrue, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return status
}

func (s *StandIn) stop(pod *corev1.Pod) {
	grace := time.Duration(*cmp.Or(pod.DeletionGracePeriodSeconds, new(int64))) * time.Second
	if grace == 0 || s.clock.Sleep(s.life, min(lengthOf(pod, stopAnnotation), grace)) != nil {
		return
	}
	s.persist(s.life, "stop a pod", pod, func() error {
		return s.client.CoreV1().Pods(pod.Namespace).Delete(s.life, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	})
}

// lengthOf is 0 for a pod that does not say.
func lengthOf(pod *corev1.Pod, annotation string) time.Duration {
	length, _ := time.ParseDuration(pod.Annotations[annotation])
	return length
}
