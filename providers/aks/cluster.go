package aks

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func (p *provider) clusterID() string {
	return "/subscriptions/" + p.at.Subscription + "/resourceGroups/" + p.at.ResourceGroup +
		"/providers/Microsoft.ContainerService/managedClusters/" + p.at.Cluster
}

func (p *provider) readCluster(ctx context.Context) (armcontainerservice.ManagedClusterProperties, error) {
	cluster, err := p.clusters.Get(ctx, p.at.ResourceGroup, p.at.Cluster, nil)
	if err != nil {
		return armcontainerservice.ManagedClusterProperties{}, failure("read AKS cluster "+p.at.Cluster, err)
	}
	p.knownRegion.Store(new(strings.ToLower(strings.ReplaceAll(value(cluster.Location), " ", ""))))
	return value(cluster.Properties), nil
}

func (p *provider) ControlPlane(ctx context.Context) (spec.ControlPlane, error) {
	properties, err := p.readCluster(ctx)
	if err != nil {
		return spec.ControlPlane{}, err
	}
	return spec.ControlPlane{
		// Azure ignores letter case in all three.
		ID:      strings.ToLower("aks/" + p.at.Subscription + "/" + p.at.ResourceGroup + "/" + p.at.Cluster),
		Version: controlPlaneVersion(properties),
		Busy:    provisioningState(value(properties.ProvisioningState)).operation(),
	}, nil
}

func controlPlaneVersion(cluster armcontainerservice.ManagedClusterProperties) string {
	return cmp.Or(value(cluster.CurrentKubernetesVersion), value(cluster.KubernetesVersion))
}

// forcedUntil says when the cluster's forceUpgrade ends. It is "" unless that is in force.
func forcedUntil(cluster armcontainerservice.ManagedClusterProperties, now time.Time) string {
	override := value(value(cluster.UpgradeSettings).OverrideSettings)
	if !value(override.ForceUpgrade) || !now.Before(value(override.Until)) {
		return ""
	}
	return override.Until.UTC().Format(time.RFC3339)
}

// region returns the cluster's region, as its Nodes' labels spell it.
func (p *provider) region(ctx context.Context) (string, error) {
	if p.knownRegion.Load() == nil {
		if _, err := p.readCluster(ctx); err != nil {
			return "", err
		}
	}
	return *p.knownRegion.Load(), nil
}

// value returns what an optional field holds, or its zero value.
func value[T any](field *T) (held T) {
	if field != nil {
		held = *field
	}
	return held
}
