package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// startTimeout bounds each step of start-up. It allows for a thousand nodes on a busy machine.
const startTimeout = 5 * time.Minute

// Await repeats a check until it finds nothing wrong. A slow check is repeated less often.
func (p *Plane) Await(ctx context.Context, what string, check func(context.Context) error) error {
	deadline := time.Now().Add(startTimeout)
	for {
		began := time.Now()
		attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w; see the logs in %s", startTimeout, what, err, p.Dir)
		}
		if err := cloud.Sleep(ctx, 100*time.Millisecond+min(time.Since(began), time.Second)); err != nil {
			return err
		}
	}
}

func (p *Plane) awaitEtcd(ctx context.Context) error {
	return p.Await(ctx, Etcd, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", p.etcdPort.number))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (p *Plane) awaitAPIServer(ctx context.Context) error {
	return p.Await(ctx, APIServer, func(ctx context.Context) error {
		if err := p.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		// kwok would not try a refused lease again until its next renewal.
		_, err := p.Client.CoreV1().Namespaces().Get(ctx, corev1.NamespaceNodeLease, metav1.GetOptions{})
		return err
	})
}

// AwaitNodes waits until every Node can take pods, but for those that are annotated not to.
func (p *Plane) AwaitNodes(ctx context.Context) error {
	return p.Await(ctx, "nodes", func(ctx context.Context) error {
		// No pod is admitted before this exists. It also shows that the controllers run.
		if _, err := p.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
			return err
		}
		nodes, err := p.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, node := range nodes.Items {
			ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			})
			tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
				return t.Key == corev1.TaintNodeNotReady
			})
			if (!ready || tainted) && node.Annotations[cloud.ReadyAnnotation] == "" {
				return fmt.Errorf("%s is not Ready", node.Name)
			}
		}
		return nil
	})
}

// AwaitPlacement waits until the Deployments have made their pods and the scheduler has tried to
// place every pod. It does not wait for pods to be Ready, since some are meant never to be.
func (p *Plane) AwaitPlacement(ctx context.Context) error {
	return p.Await(ctx, "pods to be placed", func(ctx context.Context) error {
		if err := p.checkDeployments(ctx); err != nil {
			return err
		}
		pods, err := p.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{
			FieldSelector: "spec.nodeName=,spec.schedulerName=" + corev1.DefaultSchedulerName,
		})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if len(pod.Status.Conditions) == 0 {
				return fmt.Errorf("the scheduler has not seen %s/%s", pod.Namespace, pod.Name)
			}
		}
		return nil
	})
}

func (p *Plane) checkDeployments(ctx context.Context) error {
	deployments, err := p.Client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, d := range deployments.Items {
		refused := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentReplicaFailure
		})
		if d.Status.Replicas < *d.Spec.Replicas && !refused && !d.Spec.Paused {
			return fmt.Errorf("deployment %s/%s has %d of %d pods", d.Namespace, d.Name, d.Status.Replicas, *d.Spec.Replicas)
		}
	}
	return nil
}

// AwaitStatuses waits until the controllers have worked out what a restored cluster's budgets, quotas and workloads stand at.
func (p *Plane) AwaitStatuses(ctx context.Context) error {
	return p.Await(ctx, "the controllers", func(ctx context.Context) error {
		all := metav1.ListOptions{}
		budgets, budgetsErr := p.Client.PolicyV1().PodDisruptionBudgets("").List(ctx, all)
		quotas, quotasErr := p.Client.CoreV1().ResourceQuotas("").List(ctx, all)
		deployments, deploymentsErr := p.Client.AppsV1().Deployments("").List(ctx, all)
		if err := errors.Join(budgetsErr, quotasErr, deploymentsErr); err != nil {
			return err
		}
		switch {
		case slices.ContainsFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool { return len(b.Status.Conditions) == 0 }):
			return errors.New("a budget has no status")
		case slices.ContainsFunc(quotas.Items, func(q corev1.ResourceQuota) bool { return len(q.Status.Hard) < len(q.Spec.Hard) }):
			return errors.New("a quota has no status")
		case slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool { return d.Status.ObservedGeneration == 0 }):
			return errors.New("a Deployment has no status")
		}
		return nil
	})
}
