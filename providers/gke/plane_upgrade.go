package gke

import (
	"context"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// UpgradePlane has no use for the token: GKE takes no request ID. It reads before it asks,
// since a request for the version that a control plane has would recreate it.
func (p *provider) UpgradePlane(ctx context.Context, request poolkind.PlaneRequest) (providers.Operation, error) {
	now, err := p.readSnapshot(ctx)
	if err != nil {
		return providers.NoOperation, err
	}
	// It does not say where it leads. The call after its end sees that.
	if underWay := now.planeUpgrade(); underWay != nil {
		return handleOf(onGKE, underWay), nil
	}
	if err := checkUpgradable(now.cluster); err != nil {
		return providers.NoOperation, err
	}
	from := now.cluster.GetCurrentMasterVersion()
	arrived := skew.IsVersion(from) && skew.IsVersion(request.Version) && !skew.Older(from, request.Version)
	hold := holdFor(now.cluster, time.Now())
	if arrived && !hold.due() {
		return providers.NoOperation, nil
	}
	if minors, _ := skew.MinorsBehind(from, request.Version); !arrived && (minors > 1 || !explicitVersion.MatchString(request.Version)) {
		return providers.NoOperation, providers.Errorf(providers.Refused,
			"%q is no hop from %s: it must be a whole version of GKE, at most one minor ahead", request.Version, from)
	}
	if err := now.requireAllIdle(); err != nil {
		return providers.NoOperation, err
	}
	if hold.due() {
		return p.holdPools(ctx, hold)
	}
	operation, err := p.clusters.UpdateMaster(ctx, &containerpb.UpdateMasterRequest{Name: p.clusterPath(), MasterVersion: request.Version})
	return started(operation, err, "upgrade the control plane of "+p.location.Cluster+" to "+request.Version)
}

// planeUpgrade returns the upgrade of the control plane that is under way, whoever began it.
func (s snapshot) planeUpgrade() *containerpb.Operation {
	for _, operation := range s.operations {
		if operation.GetOperationType() == containerpb.Operation_UPGRADE_MASTER && operation.GetStatus() != containerpb.Operation_DONE {
			return operation
		}
	}
	return nil
}

// requireAllIdle also takes the cluster's own word, since the list of operations was read before it.
func (s snapshot) requireAllIdle() error {
	names := []string{wholeCluster}
	for _, pool := range s.cluster.GetNodePools() {
		names = append(names, pool.GetName())
	}
	if err := s.requireIdle(names...); err != nil {
		return err
	}
	switch status := s.cluster.GetStatus(); status {
	case containerpb.Cluster_PROVISIONING, containerpb.Cluster_RECONCILING:
		return providers.Errorf(providers.Busy, "cluster %s is busy: %s", s.cluster.GetName(), status)
	}
	return nil
}
