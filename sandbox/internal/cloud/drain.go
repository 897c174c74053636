package cloud

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const evictionInterval = 250 * time.Millisecond

// DrainError says that a drain ran out of time.
type DrainError struct {
	Node string
	// Pods are those still there, as NAMESPACE/NAME.
	Pods []string
}

func (e *DrainError) Error() string {
	return fmt.Sprintf("node %s still has pods %s", e.Node, strings.Join(e.Pods, ", "))
}

// Cordon sets whether a Node is unschedulable. A Node that does not exist is no error.
func (c *Cluster) Cordon(ctx context.Context, node string, unschedulable bool) error {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, unschedulable)
	err := c.pastRestarts(ctx, func() error {
		_, err := c.Client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Drain cordons a Node and evicts its pods until they are gone, but for DaemonSets' and mirror
// pods. After timeout, which is not scaled, it returns a *DrainError and leaves the cordon.
// A cloud that then forces the pods out just terminates the machine.
func (c *Cluster) Drain(ctx context.Context, node string, timeout time.Duration) error {
	if err := c.Cordon(ctx, node, true); err != nil {
		return err
	}
	deadline := time.Now().Add(c.drainLimit(timeout))
	for {
		left, err := c.evictFrom(ctx, node)
		if err != nil || len(left) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return &DrainError{Node: node, Pods: left}
		}
		if err := Sleep(ctx, evictionInterval); err != nil {
			return err
		}
	}
}

// evictFrom asks once for each pod's eviction, and returns the pods that it found.
func (c *Cluster) evictFrom(ctx context.Context, node string) ([]string, error) {
	pods, err := c.podsOn(ctx, node)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, pod := range pods {
		if staysOnNode(&pod) {
			continue
		}
		found = append(found, pod.Namespace+"/"+pod.Name)
		if pod.DeletionTimestamp != nil {
			continue
		}
		// The clouds try again after any refusal, so it is only worth a line in the log.
		err := c.Client.PolicyV1().Evictions(pod.Namespace).Evict(ctx, &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		})
		if err != nil && !apierrors.IsTooManyRequests(err) {
			c.log.Info("eviction refused", "namespace", pod.Namespace, "pod", pod.Name, "error", err)
		}
	}
	return found, nil
}

// DeletePods deletes the pods that a drain would evict, whatever their budgets. It does not wait for them.
func (c *Cluster) DeletePods(ctx context.Context, node string) error {
	pods, err := c.podsOn(ctx, node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if staysOnNode(&pod) {
			continue
		}
		err := c.pastRestarts(ctx, func() error {
			return c.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

func staysOnNode(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	return mirror || owner != nil && owner.Kind == "DaemonSet"
}
