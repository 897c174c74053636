package eks

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// planeState is a control plane that poolroll may upgrade.
type planeState struct {
	version string
	status  ekstypes.ClusterStatus
	// updates say what it is doing. Its status turns late, and returns to ACTIVE after a failure too.
	updates updateHistory
}

// readPlane reads the cluster last, so that an update which has ended shows in its version.
func (p *provider) readPlane(ctx context.Context) (planeState, error) {
	updates, err := p.updatesOf(ctx, "")
	if err != nil {
		return planeState{}, err
	}
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return planeState{}, err
	}
	if cluster.ComputeConfig != nil && aws.ToBool(cluster.ComputeConfig.Enabled) {
		return planeState{}, refuse("EKS cluster %s uses Auto Mode, which replaces its nodes by itself as soon as the control plane is upgraded; "+
			"upgrade the control plane yourself", p.cluster)
	}
	if rollback := updates.running(ekstypes.UpdateTypeVersionRollback); rollback != nil {
		return planeState{}, refuse("update %s is taking EKS cluster %s back to an earlier version; ask whoever started it before you upgrade again",
			aws.ToString(rollback.Id), p.cluster)
	}
	if upgrade := updates.running(ekstypes.UpdateTypeVersionUpdate); upgrade != nil {
		p.planeUpdate.Store(upgrade.Id)
	}
	return planeState{version: aws.ToString(cluster.Version), status: cluster.Status, updates: updates}, nil
}

func (s planeState) versionUnderWay() string {
	return paramOf(s.updates.running(ekstypes.UpdateTypeVersionUpdate), ekstypes.UpdateParamTypeVersion)
}

func (p *provider) UpgradePlane(ctx context.Context, request poolkind.PlaneRequest) (providers.Operation, error) {
	plane, err := p.readPlane(ctx)
	if err != nil {
		return providers.NoOperation, err
	}
	switch upgrade := plane.updates.running(ekstypes.UpdateTypeVersionUpdate); {
	case upgrade != nil && plane.versionUnderWay() == request.Version:
		return newOperation(upgradingPlane, aws.ToString(upgrade.Id), ""), nil
	case upgrade == nil && plane.version == request.Version:
		return p.refreshInsights(ctx, plane), nil
	case upgrade == nil && skew.Older(request.Version, plane.version):
		return providers.NoOperation, refuse("EKS cluster %s is at %s, which is past %s; run the upgrade again to plan from there",
			p.cluster, plane.version, request.Version)
	}
	if err := p.requireQuiet(ctx, plane); err != nil {
		return providers.NoOperation, err
	}
	out, err := p.eks.UpdateClusterVersion(ctx, &awseks.UpdateClusterVersionInput{
		Name: &p.cluster, Version: &request.Version, ClientRequestToken: requestToken(request.Token, p.cluster, request.Version),
	})
	failure := classify(err, "upgrade EKS cluster %s to %s", p.cluster, request.Version)
	if hasCode(err, "InvalidStateException") {
		return providers.NoOperation, refuse("%v (poolroll never forces an upgrade; put right what `aws eks list-insights --region %s --cluster-name %s` shows)",
			failure, p.region, p.cluster)
	}
	if failure != nil {
		return providers.NoOperation, failure
	}
	p.planeUpdate.Store(out.Update.Id)
	return newOperation(upgradingPlane, aws.ToString(out.Update.Id), ""), nil
}

// requireQuiet looks at the groups and add-ons too, since EKS is not known to refuse an upgrade while they change.
func (p *provider) requireQuiet(ctx context.Context, plane planeState) error {
	if i := slices.IndexFunc(plane.updates, inProgress); i >= 0 {
		return providers.Errorf(providers.Busy, "EKS cluster %s has update %s in progress", p.cluster, aws.ToString(plane.updates[i].Id))
	}
	if err := p.requireActive(plane.status); err != nil {
		return err
	}
	groups, err := p.Groups(ctx)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if g.Busy != "" {
			return groupBusy(g.Name, g.Busy)
		}
	}
	addOns, err := p.addOns(ctx)
	if err != nil {
		return err
	}
	for _, addOn := range addOns {
		if addOn.Status == ekstypes.AddonStatusUpdating {
			return providers.Errorf(providers.Busy, "add-on %s is %s", aws.ToString(addOn.AddonName), addOn.Status)
		}
	}
	return nil
}

func (p *provider) requireActive(status ekstypes.ClusterStatus) error {
	switch status {
	case ekstypes.ClusterStatusActive:
		return nil
	case ekstypes.ClusterStatusFailed, ekstypes.ClusterStatusDeleting:
		return refuse("EKS cluster %s is %s", p.cluster, status)
	}
	return providers.Errorf(providers.Busy, "EKS cluster %s is %s", p.cluster, status)
}

// lateUpgrade describes an upgrade that this provider has met and the cluster's status does not show yet.
// To look for others would cost every reading of the cluster a call for each update that it has ever had.
func (p *provider) lateUpgrade(ctx context.Context) (string, error) {
	id := p.planeUpdate.Load()
	if id == nil {
		return "", nil
	}
	update, err := p.updateOf(ctx, "", *id)
	switch {
	case err == nil && inProgress(update):
		return "update " + *id + " is upgrading the cluster", nil
	case err == nil || providers.KindOf(err) == providers.Gone:
		p.planeUpdate.CompareAndSwap(id, nil)
		return "", nil
	}
	return "", err
}
