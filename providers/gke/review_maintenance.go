package gke

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

const exclusionFix = "wait for its end or remove it; if it is meant only for GKE's automatic upgrades, pass --ignore-blockers"

// reviewMaintenance enforces exclusions, which GKE applies only to its own upgrades.
func reviewMaintenance(cluster *containerpb.Cluster, pool *containerpb.NodePool, release spec.Release, now time.Time) []runs.Finding {
	r := review{pool: pool}
	exclusions := exclusionsOf(cluster)
	frozen := exclusions[holdName] != nil && inForce(exclusions[holdName], now)
	for _, name := range ownersExclusions(cluster, now) {
		minorsOnly := exclusions[name].GetMaintenanceExclusionOptions().GetScope() == noMinorUpgrades
		if minorsOnly && skew.SameMinor(pool.GetVersion(), release.Version) {
			continue
		}
		frozen = frozen || !minorsOnly
		r.add(runs.Blocker, spec.CodeMaintenanceExclusion, forbids(name, exclusions[name]), exclusionFix)
	}
	own := pool.GetMaintenancePolicy().GetExclusionUntilEndOfSupport()
	if own.GetEnabled() && (own.GetEndTime() == nil || now.Before(own.GetEndTime().AsTime())) {
		frozen = true
		r.add(runs.Blocker, spec.CodeMaintenanceExclusion, "the pool has a maintenance exclusion until the end of support", exclusionFix)
	}
	switch {
	case frozen:
	case (onChannel(cluster) || pool.GetManagement().GetAutoUpgrade()) && skew.Older(release.Version, pool.GetVersion()):
		r.add(runs.Warning, spec.CodeAutoUpgrade,
			"auto-upgrade is on, so GKE will by itself take the pool up again to the control plane's "+cluster.GetCurrentMasterVersion(),
			"once this roll has ended, add a maintenance exclusion that covers the nodes, or turn the pool's auto-upgrade off")
	case onChannel(cluster):
		r.add(runs.Warning, spec.CodeAutoUpgrade,
			fmt.Sprintf("the release channel %s keeps auto-upgrade on, so GKE may start its own upgrade in mid-roll",
				cluster.GetReleaseChannel().GetChannel()),
			"roll outside the cluster's maintenance window")
	}
	return r.findings
}

func exclusionsOf(cluster *containerpb.Cluster) map[string]*containerpb.TimeWindow {
	return cluster.GetMaintenancePolicy().GetWindow().GetMaintenanceExclusions()
}

// ownersExclusions names those in force, but for poolroll's own.
func ownersExclusions(cluster *containerpb.Cluster, now time.Time) []string {
	exclusions := exclusionsOf(cluster)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(exclusions)), func(name string) bool { return name == holdName || !inForce(exclusions[name], now) })
}

func inForce(window *containerpb.TimeWindow, at time.Time) bool {
	return !at.Before(window.GetStartTime().AsTime()) && (window.GetEndTime() == nil || at.Before(window.GetEndTime().AsTime()))
}

func forbids(name string, window *containerpb.TimeWindow) string {
	until := "the end of support"
	if end := window.GetEndTime(); end != nil {
		until = end.AsTime().Format(time.RFC3339)
	}
	return fmt.Sprintf("the cluster's maintenance exclusion %q (%s) forbids this upgrade until %s",
		name, window.GetMaintenanceExclusionOptions().GetScope(), until)
}
