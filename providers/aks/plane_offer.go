package aks

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// catalogue is the patches that a region has under a cluster's support plan.
type catalogue struct {
	plan armcontainerservice.KubernetesSupportPlan
	// upgrades has, for each patch, those that AKS takes it to.
	upgrades map[string][]string
	previews map[string]bool
}

func (p *provider) readCatalogue(ctx context.Context, c *plane) (catalogue, error) {
	listed, err := p.clusters.ListKubernetesVersions(ctx, c.location, nil)
	if err != nil {
		return catalogue{}, failure("list AKS's versions in "+c.location, err)
	}
	all := catalogue{
		plan:     cmp.Or(value(c.SupportPlan), armcontainerservice.KubernetesSupportPlanKubernetesOfficial),
		upgrades: map[string][]string{}, previews: map[string]bool{},
	}
	for _, item := range listed.Values {
		minor := value(item)
		// A preview may have no plan yet.
		if plans := values(value(minor.Capabilities).SupportPlan); len(plans) > 0 && !slices.Contains(plans, all.plan) {
			continue
		}
		for patch, details := range minor.PatchVersions {
			all.upgrades[patch] = values(value(details).Upgrades)
			all.previews[patch] = value(minor.IsPreview)
		}
	}
	return all, nil
}

// addOwnUpgrades takes the cluster's own list for its next hop, since its patch may have left the region's.
func (p *provider) addOwnUpgrades(ctx context.Context, all catalogue, from string) error {
	profile, err := p.clusters.GetUpgradeProfile(ctx, p.at.ResourceGroup, p.at.Cluster, nil)
	if err != nil {
		return failure("read the upgrades of AKS cluster "+p.at.Cluster, err)
	}
	all.upgrades[from] = nil
	for _, upgrade := range values(value(value(profile.Properties).ControlPlaneProfile).Upgrades) {
		to := value(upgrade.KubernetesVersion)
		all.upgrades[from] = append(all.upgrades[from], to)
		all.previews[to] = all.previews[to] || value(upgrade.IsPreview)
	}
	return nil
}

func (all catalogue) patches() []string {
	return slices.SortedFunc(maps.Keys(all.upgrades), skew.Compare)
}

// supports goes by the minor: AKS lists only the last few patches of each.
func (all catalogue) supports(version string) bool {
	return slices.ContainsFunc(all.patches(), func(patch string) bool { return skew.SameMinor(patch, version) })
}

// newest is the last of the patches that wanted admits, or "". A preview is taken only by its exact name.
func (all catalogue) newest(patches []string, wanted string) (best string) {
	for _, patch := range patches {
		if spec.VersionAdmits(wanted, patch) && (patch == wanted || !all.previews[patch]) && (best == "" || skew.Older(best, patch)) {
			best = patch
		}
	}
	return best
}

func values[T any](fields []*T) (held []T) {
	for _, field := range fields {
		held = append(held, value(field))
	}
	return held
}
