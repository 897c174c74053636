package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/signin"
)

// retryDelay paces the refusals whose end no watch would show.
const retryDelay = time.Second

// evictionLimit outlasts the 30 seconds that an admission webhook may take.
const evictionLimit = 35 * time.Second

// Refusal is why an eviction did not happen. The zero value means that it did,
// or that the pod was gone.
type Refusal struct {
	// Why completes a sentence that begins with the pod.
	Why string
	// RetryAfter is zero if only a change of the pod's budget can help.
	RetryAfter time.Duration
	ByBudget   bool
}

// Evict evicts that very pod, and never its namesake. It fails only if poolroll
// itself may not evict.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod) (Refusal, error) {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	if err := ctx.Err(); err != nil {
		return Refusal{}, err
	}
	// The API server charges the budget before it deletes the pod. A call that is cut off in between blocks the budget for two minutes.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), evictionLimit)
	defer cancel()
	// Left alone, client-go would sit out ten Retry-Afters inside this call.
	err := c.client.PolicyV1().RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	return refusalOf(err)
}

func refusalOf(err error) (Refusal, error) {
	if err == nil || apierrors.IsNotFound(err) {
		return Refusal{}, nil
	}
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		refusal := Refusal{Why: "is held by its budget: " + cause.Message, ByBudget: true}
		// A hint to retry means that the budget was not what stood in the way.
		if _, hinted := apierrors.SuggestsClientDelay(err); hinted {
			refusal.RetryAfter = retryDelay
		}
		return refusal, nil
	}

	_, answered := errors.AsType[*apierrors.StatusError](err)
	seconds, hinted := apierrors.SuggestsClientDelay(err)
	_, guarded := errors.AsType[GuardError](err)
	switch {
	case guarded || signin.Lapsed(err):
		return Refusal{}, fmt.Errorf("evict: %w", err)
	case !answered:
		return Refusal{Why: "could not be evicted: " + err.Error(), RetryAfter: retryDelay}, nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return Refusal{Why: "is going with its namespace", RetryAfter: retryDelay}, nil
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `cannot create resource "pods/eviction"`):
		// Only its words tell RBAC's refusal from a webhook's.
		return Refusal{}, fmt.Errorf("evict: %w", err)
	case apierrors.IsTooManyRequests(err) && hinted && !strings.Contains(err.Error(), "admission webhook"):
		wait := max(retryDelay, time.Duration(seconds)*time.Second)
		return Refusal{Why: "waits because the API server is throttling requests", RetryAfter: wait}, nil
	}
	return Refusal{Why: "was not evicted: " + err.Error(), RetryAfter: retryDelay}, nil
}

// Delete deletes that very pod, whatever its budget says. It gets its grace
// period once: one that is stopping already goes at once.
func (c *Cluster) Delete(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	if pod.DeletionTimestamp != nil {
		options.GracePeriodSeconds = new(int64)
	}
	err := c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete %s: %w", clusterstate.DescribePod(pod), err)
	}
	return nil
}
