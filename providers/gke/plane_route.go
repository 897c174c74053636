package gke

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// explicitVersion leaves GKE no choice. It would resolve any other when it is asked, and "-" to its default.
var explicitVersion = regexp.MustCompile(`^\d+\.\d+\.\d+-gke\.\d+$`)

func (p *provider) Route(ctx context.Context, target string) (poolkind.Route, error) {
	now, err := p.readSnapshot(ctx)
	if err != nil {
		return poolkind.Route{}, err
	}
	if err := checkUpgradable(now.cluster); err != nil {
		return poolkind.Route{}, err
	}
	config, err := p.serverConfig(ctx)
	if err != nil {
		return poolkind.Route{}, err
	}
	offered := planeVersions(now.cluster, config)
	if now.planeUpgrade() != nil && explicitVersion.MatchString(target) {
		// The lists may have moved on since GKE accepted it.
		offered = append(offered, target)
	}
	from := now.cluster.GetCurrentMasterVersion()
	via, err := hopsTo(target, from, offered)
	return poolkind.Route{From: from, Via: via}, err
}

func checkUpgradable(cluster *containerpb.Cluster) error {
	own, emulated := cluster.GetCurrentMasterVersion(), cluster.GetCurrentEmulatedVersion()
	switch {
	case cluster.GetAutopilot().GetEnabled():
		return providers.Errorf(providers.Refused,
			"cluster %s is an Autopilot cluster, whose nodes GKE itself upgrades after the control plane: leave its upgrades to GKE", cluster.GetName())
	case emulated != "" && !skew.SameMinor(emulated, own):
		return providers.Errorf(providers.Refused,
			"cluster %s is half-way through a two-step upgrade, and emulates %s on %s: wait for the end of its soak, or complete that upgrade or roll it back",
			cluster.GetName(), emulated, own)
	}
	return nil
}

// planeVersions returns those that a control plane is offered, the newest first.
func planeVersions(cluster *containerpb.Cluster, config *containerpb.ServerConfig) []string {
	valid := config.GetValidMasterVersions()
	if onChannel(cluster) {
		valid = nil
		for _, channel := range config.GetChannels() {
			if channel.GetChannel() == cluster.GetReleaseChannel().GetChannel() {
				valid = channel.GetValidVersions()
			}
		}
	}
	return slices.SortedFunc(slices.Values(valid), func(a, b string) int { return skew.Compare(b, a) })
}

// hopsTo takes the newest version on offer of each minor on the way.
func hopsTo(target, from string, offered []string) (via []string, err error) {
	if target == spec.VersionLatestPatch {
		if newest := firstAdmitted(skew.Minor(from), offered); skew.Older(from, newest) {
			return []string{newest}, nil
		}
		return nil, nil
	}
	if target == spec.VersionControlPlane || spec.VersionAdmits(target, from) {
		return nil, nil
	}
	minors, known := skew.MinorsBehind(from, target)
	switch {
	case !known:
		return nil, providers.Errorf(providers.Refused, "%q is not a version: write one like %s", target, skew.Minor(from))
	case minors < 0:
		return nil, providers.Errorf(providers.Refused, "it is at %s, and GKE takes no control plane back to %s", from, target)
	case skew.Older(target, from):
		// GKE patches a control plane by itself, also in mid-run.
		return nil, nil
	}
	last := firstAdmitted(target, offered)
	if last == "" {
		return nil, providers.Errorf(providers.Refused, "GKE does not offer version %s to this control plane, but %s", target, laterThan(from, offered))
	}
	for step := 1; step < minors; step++ {
		minor := fmt.Sprintf("1.%d", spec.MinorOf(from)+step)
		version := firstAdmitted(minor, offered)
		if version == "" {
			return nil, providers.Errorf(providers.Refused,
				"the way to %s leads through %s, of which GKE offers this cluster no version: move it to a release channel that has one", target, minor)
		}
		via = append(via, version)
	}
	return append(via, last), nil
}

func firstAdmitted(wanted string, versions []string) string {
	if i := slices.IndexFunc(versions, func(version string) bool { return spec.VersionAdmits(wanted, version) }); i >= 0 {
		return versions[i]
	}
	return ""
}

func laterThan(from string, offered []string) string {
	later := slices.DeleteFunc(slices.Clone(offered), func(version string) bool { return !skew.Older(from, version) })
	if len(later) == 0 {
		return "only its own " + from + " or older ones"
	}
	return "others such as " + strings.Join(later[:min(len(later), 5)], ", ")
}

func (p *provider) ResolveUnder(ctx context.Context, controlPlane, group string, target spec.Target, _ spec.Strategy) (spec.Release, error) {
	cluster, err := p.cluster(ctx)
	if err != nil {
		return spec.Release{}, err
	}
	cluster.CurrentMasterVersion = controlPlane
	current, offer, err := p.releaseAndOfferIn(ctx, cluster, group)
	if err != nil {
		return spec.Release{}, err
	}
	return offer.resolve(current, target)
}
