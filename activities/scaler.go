package activities

import (
	"context"
	"slices"
	"time"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
)

// scalerOf returns a pool's autoscaler, and whether that would add to so many machines.
func scalerOf(ctx context.Context, cluster *kube.Cluster, pool nodepool.Pool, size int) (scaler rollout.Scaler, mayGrow bool) {
	scaler.Now = time.Now()
	if succession := pool.Original.Succession; succession != nil {
		return scaler, succession.Grows
	}
	if !rollout.BelowMaximum(pool, size) {
		return scaler, false
	}
	if pool.Original.AutoscalerInCluster {
		scaler.Autoscaler = cluster.ClusterAutoscaler(ctx)
	}
	return scaler, scaler.Absent == ""
}

// anyMayGrow reports whether an autoscaler would add a machine to one of these groups.
func anyMayGrow(ctx context.Context, cluster *kube.Cluster, groups []nodepool.Group) bool {
	return slices.ContainsFunc(groups, func(group nodepool.Group) bool {
		hasRoom := rollout.BelowMaximum(nodepool.Pool{Original: group}, group.Desired)
		if !group.AutoscalerInCluster {
			return hasRoom
		}
		autoscaler := cluster.ClusterAutoscaler(ctx)
		return autoscaler.Unfenced || hasRoom && autoscaler.Absent == ""
	})
}
