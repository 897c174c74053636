package gke

import (
	"context"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// maxSkew is how many minors a node may be behind the control plane.
const maxSkew skew.Limit = 2

// Resolve has no use for the strategy: GKE offers the same releases to each.
func (p *provider) Resolve(ctx context.Context, group string, target spec.Target, _ spec.Strategy) (spec.Release, error) {
	current, offer, err := p.readReleaseAndOffer(ctx, group)
	if err != nil {
		return spec.Release{}, err
	}
	return offer.resolve(current, target)
}

// readReleaseAndOffer returns what a pool's new machines run, and what it may be given.
func (p *provider) readReleaseAndOffer(ctx context.Context, group string) (spec.Release, offer, error) {
	cluster, err := p.cluster(ctx)
	if err != nil {
		return spec.Release{}, offer{}, err
	}
	return p.releaseAndOfferIn(ctx, cluster, group)
}

func (p *provider) releaseAndOfferIn(ctx context.Context, cluster *containerpb.Cluster, group string) (spec.Release, offer, error) {
	pool, err := requirePool(cluster, group)
	if err != nil {
		return spec.Release{}, offer{}, err
	}
	offer, err := p.readOffer(ctx, cluster)
	// With no operations this misses an upgrade that the pool does not show yet, which has changed nothing.
	u := snapshot{cluster: cluster}.recordedUpgrade(pool)
	if u == nil {
		return releaseOf(pool), offer, err
	}
	if u.phase() != phaseDeleting {
		offer.blue = &u.blue
	}
	return u.green, offer, err
}

// offer is what a cluster's node pools may be given.
type offer struct {
	controlPlane string
	// versions has the newest first.
	versions []string
	images   []string
	// blue is what the rollback of a blue-green upgrade would leave, though GKE may no longer offer it.
	blue *spec.Release
}

func (p *provider) readOffer(ctx context.Context, cluster *containerpb.Cluster) (offer, error) {
	config, err := p.serverConfig(ctx)
	if err != nil {
		return offer{}, err
	}
	return newOffer(cluster, config), nil
}

func (p *provider) serverConfig(ctx context.Context) (*containerpb.ServerConfig, error) {
	config, err := p.clusters.GetServerConfig(ctx, &containerpb.GetServerConfigRequest{Name: p.locationPath()}, retryRead)
	if err != nil {
		return nil, failure(err, "list the versions in "+p.location.Location, "container.clusters.list")
	}
	return config, nil
}

func newOffer(cluster *containerpb.Cluster, config *containerpb.ServerConfig) offer {
	o := offer{controlPlane: cluster.GetCurrentMasterVersion(), images: config.GetValidImageTypes()}
	valid := config.GetValidNodeVersions()
	for _, channel := range config.GetChannels() {
		if onChannel(cluster) && channel.GetChannel() == cluster.GetReleaseChannel().GetChannel() {
			valid = channel.GetValidVersions()
		}
	}
	// The control plane's version stays available after the lists have moved on.
	o.versions = slices.DeleteFunc(append([]string{o.controlPlane}, valid...), func(version string) bool {
		return maxSkew.Check(version, o.controlPlane) != nil
	})
	slices.SortFunc(o.versions, func(a, b string) int { return skew.Compare(b, a) })
	o.versions = slices.Compact(o.versions)
	return o
}

func (o offer) resolve(current spec.Release, target spec.Target) (spec.Release, error) {
	if named := (spec.Release{Version: target.Version, Image: target.Image}); o.blue != nil && named.Admits(*o.blue) && !named.Admits(current) {
		return *o.blue, nil
	}
	version, err := o.version(current.Version, target.Version)
	if err != nil {
		return spec.Release{}, err
	}
	image, err := o.image(current.Image, target.Image)
	if err != nil {
		return spec.Release{}, err
	}
	release := spec.Release{Version: version, Image: image}
	if release != current && !slices.Contains(o.versions, version) {
		return spec.Release{}, providers.Errorf(providers.Refused,
			"GKE no longer makes nodes of version %s, so the image cannot change alone: add a target version, such as %s",
			version, spec.VersionControlPlane)
	}
	return release, nil
}

func (o offer) version(current, wanted string) (string, error) {
	switch wanted {
	case spec.VersionControlPlane:
		return o.controlPlane, nil
	case spec.VersionLatestPatch:
		return o.latestPatch(current)
	}
	if spec.VersionAdmits(wanted, current) {
		return current, nil
	}
	for _, version := range o.versions {
		if spec.VersionAdmits(wanted, version) {
			return version, nil
		}
	}
	if err := maxSkew.Check(wanted, o.controlPlane); skew.IsVersion(wanted) && err != nil {
		return "", err
	}
	return "", providers.Errorf(providers.Refused, "GKE does not offer version %s to this cluster: choose one such as %s",
		wanted, strings.Join(o.versions[:min(len(o.versions), 5)], ", "))
}

// latestPatch never goes back, though a pool may be ahead of all that its channel offers.
func (o offer) latestPatch(current string) (string, error) {
	i := slices.IndexFunc(o.versions, func(version string) bool { return skew.SameMinor(version, current) })
	switch {
	case i < 0:
		return "", providers.Errorf(providers.Refused,
			"GKE offers this cluster no version of the minor of %s, so the pool gets no more patches: name a newer minor, or %s for %s",
			current, spec.VersionControlPlane, o.controlPlane)
	case skew.Older(current, o.versions[i]):
		return o.versions[i], nil
	}
	return current, nil
}

// nearest returns the oldest version on offer that is not older than this one.
func (o offer) nearest(wanted string) string {
	for _, version := range slices.Backward(o.versions) {
		if !skew.Older(version, wanted) {
			return version
		}
	}
	return o.controlPlane
}

// image takes latest to mean the same type: each version has one image of it.
func (o offer) image(current, wanted string) (string, error) {
	image := strings.ToUpper(wanted)
	switch {
	case wanted == "", wanted == spec.ImageLatest, image == current:
		return current, nil
	case !slices.Contains(o.images, image):
		return "", providers.Errorf(providers.Refused, "GKE has no image type %q: choose one of %s", wanted, strings.Join(o.images, ", "))
	case strings.HasPrefix(image, "WINDOWS") != strings.HasPrefix(current, "WINDOWS"):
		return "", providers.Errorf(providers.Refused, "image type %s is for another operating system than the pool's %s: make a new pool for it",
			image, current)
	}
	return image, nil
}
