package kube

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

const (
	// statusWrittenAnnotation is on the autoscaler's status ConfigMap, in the layout statusWrittenLayout.
	statusWrittenAnnotation = "cluster-autoscaler.kubernetes.io/last-updated"
	statusWrittenLayout     = "2006-01-02 15:04:05.999999999 -0700 MST"
	// autoscalerMemory keeps a roll's surveys, which can come many a second, from each asking again.
	autoscalerMemory = 3 * time.Second
)

// lastAutoscaler is the latest answer of ClusterAutoscaler.
type lastAutoscaler struct {
	mu     sync.Mutex
	answer clusterstate.Autoscaler
	at     time.Time
}

type noConfigMaps struct{}

// WithoutConfigMaps returns a context under which the autoscaler's status is not read.
func WithoutConfigMaps(ctx context.Context) context.Context {
	return context.WithValue(ctx, noConfigMaps{}, true)
}

// ClusterAutoscaler looks for a cluster autoscaler that runs as a workload. What cannot be read is no sign of one.
func (c *Cluster) ClusterAutoscaler(ctx context.Context) clusterstate.Autoscaler {
	last := &c.autoscaler
	last.mu.Lock()
	defer last.mu.Unlock()
	if time.Since(last.at) < autoscalerMemory {
		return last.answer
	}
	snapshot, _ := c.Snapshot()
	install := clusterstate.FindAutoscaler(snapshot)
	answer := clusterstate.JudgeAutoscaler(install, c.autoscalerSigns(ctx, install), time.Now())
	if ctx.Err() == nil {
		last.answer, last.at = answer, time.Now()
	}
	return answer
}

func (c *Cluster) autoscalerSigns(ctx context.Context, install clusterstate.AutoscalerInstall) (signs clusterstate.AutoscalerSigns) {
	found := func(kind, name string, err error) bool {
		if err != nil && !apierrors.IsNotFound(err) {
			signs.Unread = append(signs.Unread, kind+" "+install.Namespace+"/"+name)
		}
		return err == nil
	}
	if install.Lease != "" {
		lease, err := c.client.CoordinationV1().Leases(install.Namespace).Get(ctx, install.Lease, metav1.GetOptions{})
		if found("Lease", install.Lease, err) {
			// A leader that has stepped down leaves its Lease with no holder.
			signs.LeaseEnds = time.Unix(0, 0)
			if holder := holderOf(lease); holder.Installation != "" {
				signs.LeaseEnds = holder.Renewed.Add(holder.Duration)
			}
		}
	}
	if time.Now().Before(signs.LeaseEnds) || ctx.Value(noConfigMaps{}) != nil {
		return signs
	}
	status, err := c.client.CoreV1().ConfigMaps(install.Namespace).Get(ctx, install.Status, metav1.GetOptions{})
	if found("ConfigMap", install.Status, err) {
		if written, err := time.Parse(statusWrittenLayout, status.Annotations[statusWrittenAnnotation]); err == nil {
			signs.StatusWritten = written
		}
	}
	return signs
}
