package eks

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/parse"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// maxSkew is how many minors a node may be behind the control plane.
const maxSkew skew.Limit = 3

var versionPattern = regexp.MustCompile(`^(1\.\d+)(\.\d+)?$`)

// launch is what a group gives a new machine.
type launch struct {
	release  spec.Release
	image    image
	template templateVersion
}

func (p *provider) launchOf(ctx context.Context, g *group) (launch, error) {
	var current launch
	var err error
	current.template, err = p.templateOf(ctx, g)
	if err != nil {
		return launch{}, err
	}
	if id := current.template.image; id != "" {
		current.image, err = p.imageByID(ctx, id)
		if err != nil {
			return launch{}, err
		}
	}
	current.release = spec.Release{Version: current.image.minor, Image: current.image.id}
	if !g.customImage() {
		current.release = g.amazonRelease()
		current.release.Image = current.image.id
	}
	return current, nil
}

// amazonRelease is what EKS says of a node group on Amazon's images, which leaves out the AMI.
func (g *group) amazonRelease() spec.Release {
	return spec.Release{Version: aws.ToString(g.nodegroup.Version), Pin: aws.ToString(g.nodegroup.ReleaseVersion)}
}

func (p *provider) Resolve(ctx context.Context, name string, target spec.Target, strategy spec.Strategy) (spec.Release, error) {
	plane, err := p.ControlPlane(ctx)
	if err != nil {
		return spec.Release{}, err
	}
	return p.ResolveUnder(ctx, plane.Version, name, target, strategy)
}

// ResolveUnder knows the image too, since Amazon publishes those of every minor to all.
func (p *provider) ResolveUnder(ctx context.Context, controlPlane, name string, target spec.Target, strategy spec.Strategy) (spec.Release, error) {
	g, err := p.read(ctx, name)
	if err != nil {
		return spec.Release{}, err
	}
	current, err := p.launchOf(ctx, g)
	if err != nil {
		return spec.Release{}, err
	}
	if target.Version == spec.VersionControlPlane {
		target.Version = controlPlane
	}
	release, err := p.choose(ctx, g, current, target, controlPlane)
	if err != nil || release == current.release {
		return release, err
	}
	strategy, err = p.strategyOf(ctx, g, strategy)
	if err != nil {
		return spec.Release{}, err
	}
	if err := g.allowsUpgrade(current.release, release, controlPlane, strategy); err != nil {
		return spec.Release{}, err
	}
	return p.checkStrategy(ctx, g, release, strategy)
}

// checkStrategy returns the release, unless the strategy would lose something of the group.
func (p *provider) checkStrategy(ctx context.Context, g *group, release spec.Release, strategy spec.Strategy) (spec.Release, error) {
	if strategy == spec.Replace {
		if err := p.requireReplaceable(ctx, g); err != nil {
			return spec.Release{}, err
		}
	}
	return release, nil
}

// choose finds the release that a target means.
func (p *provider) choose(ctx context.Context, g *group, current launch, target spec.Target, plane string) (spec.Release, error) {
	patching := target.Version == spec.VersionLatestPatch
	if patching {
		target = spec.Target{Version: current.release.Version, Image: cmp.Or(target.Image, spec.ImageLatest)}
	}
	var minor string
	if target.Version != "" {
		parts := versionPattern.FindStringSubmatch(target.Version)
		if parts == nil {
			return spec.Release{}, refuse("%q is not an EKS version; write a minor such as %q", target.Version, plane)
		}
		minor = parts[1]
		if err := maxSkew.Check(minor, plane); err != nil {
			return spec.Release{}, err
		}
	}
	chosen, err := p.chooseImage(ctx, g, current, target.Image, minor)
	if err != nil {
		return spec.Release{}, err
	}
	release := current.release
	if chosen.id != current.image.id {
		release, err = p.releaseOf(ctx, g, current, chosen)
		if err != nil {
			return spec.Release{}, err
		}
	}
	// Amazon has withdrawn a recommended image before. The latest is then older than the group's.
	newest := patching || target.Image == spec.ImageLatest
	if newest && (older(release, current.release) || chosen.predates(current.image)) {
		chosen = current.image
		release = current.release
	}
	switch {
	case release.Version == "":
		return release, nil
	case minor != "" && minor != release.Version:
		return spec.Release{}, refuse("image %s is for Kubernetes %s, not %s; change target.image or target.version",
			chosen, release.Version, minor)
	case target.Version != minor && !spec.VersionAdmits(target.Version, release.Pin):
		return spec.Release{}, refuse(
			"on EKS the image decides the patch version, and %s is not known to have %s; write %q, and name an image if you need a certain one",
			chosen, target.Version, minor)
	}
	return release, maxSkew.Check(release.Version, plane)
}

func (p *provider) chooseImage(ctx context.Context, g *group, current launch, name, minor string) (image, error) {
	minor = cmp.Or(minor, current.release.Version)
	switch {
	case name == "" && minor == current.release.Version, name != "" && (name == current.image.id || name == current.image.name):
		return current.image, nil
	case name != "" && name != spec.ImageLatest:
		return p.namedImage(ctx, name)
	}
	line := g.family(current.image)
	switch {
	case line == family{} && current.image.name == "":
		return image{}, refuse(
			"group %s runs %s, which was deregistered or made private, so its successor is unknown; set target.image to an AMI id",
			g.name, current.image)
	case line == family{}:
		return image{}, refuse("group %s runs %s, which is not one of Amazon's EKS images, so its latest patch and its successor are unknown; "+
			"set target.image to an AMI id", g.name, current.image)
	}
	latest, found, err := p.latestImage(ctx, line, minor)
	switch {
	case err != nil || found:
		return latest, err
	case line.system == amazonLinux2:
		return image{}, refuse("group %s runs Amazon Linux 2, which has ended and has no image for %s; to go on to Amazon Linux 2023, %s",
			g.name, minor, g.wayToAnotherSystem())
	}
	return image{}, refuse("Amazon publishes no %s in %s; choose another version, or set target.image to an AMI id",
		line.parameter(minor, line.latest, ""), p.region)
}

// family is that of the group's images. A node group's amiType tells it even
// when the image can no longer be read, as with Windows after four months.
func (g *group) family(current image) family {
	if g.customImage() {
		return current.family
	}
	return cmp.Or(familyOf(g.nodegroup.AmiType), current.family)
}

// releaseOf returns what the group would run with another image.
func (p *provider) releaseOf(ctx context.Context, g *group, current launch, next image) (spec.Release, error) {
	if err := g.fits(next, current.image); err != nil {
		return spec.Release{}, err
	}
	// An image whose name has no version gets none, since the group will be read back that way.
	release := spec.Release{Version: next.minor, Image: next.id}
	if g.customImage() {
		return release, nil
	}
	var err error
	release.Pin, err = p.releaseVersion(ctx, next)
	return release, err
}

// fits checks that the group's machines can start from next.
func (g *group) fits(next, current image) error {
	line := g.family(current)
	switch {
	case !next.available:
		return refuse("image %s does not exist in this region, is not shared with this account, or is not available yet", next.id)
	case current.architecture != "" && next.architecture != current.architecture:
		return refuse("image %s is for %s, and group %s runs %s", next.id, next.architecture, g.name, current.architecture)
	case !next.sharesSystem(current):
		return refuse("image %s is %s, and group %s is set up for %s, so its new machines would not join; to change the operating system, %s",
			next, cmp.Or(next.system, "Linux"), g.name, cmp.Or(current.system, "Linux"), g.wayToAnotherSystem())
	case !g.customImage() && (next.family == family{} || line != family{} && next.family != line):
		return refuse("node group %s takes only Amazon's %s images, and %s is not one", g.name, g.nodegroup.AmiType, next.name)
	}
	return nil
}

func (g *group) wayToAnotherSystem() string {
	switch {
	case !g.managed():
		return "point the group at a launch template version that has the new image and user data written for it; " +
			"poolroll then replaces the old machines"
	case g.customImage():
		return "create a node group from a launch template that has the new image and user data written for it, and drain this one into it"
	}
	return "create a node group with another amiType, which EKS cannot change on this one, and drain this one into it"
}

func (g *group) needsSpare(strategy spec.Strategy) bool {
	return strategy == spec.Replace || strategy == spec.Reimage && !g.empty()
}

// allowsUpgrade checks the rules for taking a node group to a file's target. A file
// that is merely out of date must not take a group back, though EKS might allow it.
func (g *group) allowsUpgrade(from, to spec.Release, plane string, strategy spec.Strategy) error {
	const undo = "`poolroll rollback` undoes an upgrade that poolroll made"
	if g.customImage() {
		return nil
	}
	switch {
	case goesBack(from, to) && to.Version != plane:
		return refuse("an upgrade does not take node group %s back from %s to %s; %s", g.name, from.Pin, to.Pin, undo)
	case goesBack(from, to) && strategy != spec.Replace:
		return refuse("an upgrade does not take node group %s back from %s to %s; strategy replace can, with a new group, and %s",
			g.name, from.Pin, to.Pin, undo)
	case g.needsSpare(strategy) && to.Version != plane:
		return refuse("node group %s cannot be rolled to %s: EKS creates its spare only at the control plane's %s, so its pods would run on "+
			"a newer Kubernetes than was asked for; target %[3]s, or use strategy native or direct", g.name, to.Version, plane)
	}
	return nil
}

// older reports whether a is an earlier image than b of the same minor, for a node group on Amazon's images.
func older(a, b spec.Release) bool {
	return a.Version == b.Version && slices.Compare(parse.Numbers(a.Pin), parse.Numbers(b.Pin)) < 0
}

// goesBack reports whether to is an earlier minor or an earlier image.
func goesBack(from, to spec.Release) bool {
	return skew.Older(to.Version, from.Version) || older(to, from)
}
