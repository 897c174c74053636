package gke

import (
	"context"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/rules/inventory"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// upgradeInfo is what GKE says of a cluster or a pool. Its dates are for the minor that this runs now.
type upgradeInfo interface {
	GetEndOfStandardSupportTimestamp() string
	GetEndOfExtendedSupportTimestamp() string
}

// SupportDates knows the minors of the control plane and of the pools, since GKE has no call for another.
func (p *provider) SupportDates(ctx context.Context, minors []string) (map[string]inventory.Support, error) {
	now, err := p.snapshots.Read(ctx)
	if err != nil {
		return nil, err
	}
	dates := map[string]inventory.Support{}
	for _, minor := range minors {
		info, err := p.upgradeInfoAt(ctx, now.cluster, minor)
		if err != nil {
			return dates, failure(err, "read when the support for "+minor+" ends", "container.clusters.get")
		}
		if info != nil {
			dates[minor] = inventory.Support{Standard: dayOf(info.GetEndOfStandardSupportTimestamp()), Extended: dayOf(info.GetEndOfExtendedSupportTimestamp())}
		}
	}
	return dates, nil
}

// upgradeInfoAt returns nil if nothing in the cluster is at that minor.
func (p *provider) upgradeInfoAt(ctx context.Context, cluster *containerpb.Cluster, minor string) (upgradeInfo, error) {
	if skew.SameMinor(cluster.GetCurrentMasterVersion(), minor) {
		return p.clusters.FetchClusterUpgradeInfo(ctx, &containerpb.FetchClusterUpgradeInfoRequest{Name: p.clusterPath()}, retryRead)
	}
	pools := cluster.GetNodePools()
	i := slices.IndexFunc(pools, func(pool *containerpb.NodePool) bool { return skew.SameMinor(pool.GetVersion(), minor) })
	if i < 0 {
		return nil, nil
	}
	return p.clusters.FetchNodePoolUpgradeInfo(ctx, &containerpb.FetchNodePoolUpgradeInfoRequest{Name: p.poolPath(pools[i].GetName())}, retryRead)
}

// dayOf takes both forms, since the field is named a timestamp and has been seen to hold a date.
func dayOf(text string) *inventory.Day {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return inventory.DayOf(at)
		}
	}
	return nil
}
