package activities

import (
	"context"
	"fmt"
	"time"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// A Copier reads clusters for a rehearsal, and reads no ConfigMap. It is apart from
// the Activities, since each of their methods is one and its answers would fit in no history.
type Copier struct{ *Activities }

// Size counts a cluster's Nodes and pods, without listing them.
func (c Copier) Size(ctx context.Context, cluster spec.Cluster) (rehearsal.Size, error) {
	api, err := c.apis.Get(ctx, cluster.Location)
	if err != nil {
		return rehearsal.Size{}, err
	}
	return api.Size(ctx)
}

// Plan is PlanCluster.
func (c Copier) Plan(ctx context.Context, request PlanRequest) (runs.Plan, error) {
	return c.PlanCluster(kube.WithoutConfigMaps(ctx), request)
}

// Read fills in a reading that has its cluster and its pools' plans.
func (c Copier) Read(ctx context.Context, reading rehearsal.Reading) (rehearsal.Reading, error) {
	ctx = calls.Look(kube.WithoutConfigMaps(ctx), nil)
	cluster, err := c.readCluster(ctx, reading.Pools[0].Plan.Location)
	if err != nil {
		return reading, err
	}
	reading.Snapshot, reading.Extras, reading.Now = cluster.snapshot, cluster.extras, time.Now()
	if reading.More, err = cluster.connection.More(ctx); err != nil {
		return reading, err
	}
	for i := range reading.Pools {
		p := &reading.Pools[i]
		cloud, err := c.readCloud(ctx, p.Plan.PoolRef)
		if err == nil {
			p.Pool, err = findPool(ctx, cloud.provider, cloud.groups, p.Plan.Name)
		}
		if err != nil {
			return reading, fmt.Errorf("pool %s: %w", p.Plan.Name, err)
		}
		_, p.MayGrow = scalerOf(ctx, cluster.connection, p.Pool, p.Plan.Size)
	}
	return reading, nil
}
