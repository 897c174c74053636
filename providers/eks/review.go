package eks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/lineage"
)

const (
	// These two are default quotas, which an account can have raised.
	nodegroupsPerCluster = 30
	nodesPerNodegroup    = 450

	tagsPerResource = 50
)

// review gathers the findings on one roll.
type review struct {
	*group
	current  launch
	release  spec.Release
	wanted   spec.Settings
	findings []runs.Finding
}

func (r *review) block(code spec.Code, fix, format string, args ...any) {
	r.findings = append(r.findings, runs.Finding{
		Code: code, Severity: runs.Blocker, Object: spec.PoolObject(r.lineage.Pool), Message: fmt.Sprintf(format, args...), Fix: fix,
	})
}

func (r *review) warn(code spec.Code, fix, format string, args ...any) {
	r.block(code, fix, format, args...)
	r.findings[len(r.findings)-1].Severity = runs.Warning
}

// blockUnlessBegun only warns of a group that has a record: a run that stopped must be able to go on.
func (r *review) blockUnlessBegun(code spec.Code, fix, format string, args ...any) {
	if r.recorded != nil {
		r.warn(code, fix, format, args...)
	} else {
		r.block(code, fix, format, args...)
	}
}

func (r *review) size() int {
	if r.recorded != nil {
		return r.fence.Size
	}
	return r.desired()
}

func (r *review) needsClone() bool {
	strategy := r.wanted.Strategy
	return !r.release.Admits(r.current.release) && (strategy == spec.Replace || strategy == spec.Reimage && r.managed() && !r.empty())
}

func (p *provider) Review(ctx context.Context, name string, release spec.Release, settings spec.Settings) ([]runs.Finding, error) {
	g, err := p.read(ctx, name)
	if err != nil || g.asg == nil {
		return nil, err
	}
	settings.Strategy, err = p.strategyOf(ctx, g, settings.Strategy)
	if err != nil {
		return nil, err
	}
	r := &review{group: g, release: release, wanted: settings}
	r.current, err = p.launchOf(ctx, g)
	if err != nil {
		return nil, err
	}
	if g.copied {
		r.findings = append(r.findings, lineage.CopiedRecordFinding(name))
	}
	if settings.Strategy == spec.Native {
		r.native()
	}
	r.health()
	r.room()
	r.stack()
	r.rebalancing()
	for _, step := range []func(context.Context, *review) error{
		p.reviewAge, p.reviewReplacements, p.reviewTemplate, p.reviewClone, p.reviewCopy, p.reviewDirect,
	} {
		if err := step(ctx, r); err != nil {
			return nil, err
		}
	}
	return r.findings, nil
}

// reviewAge finds an older build of the same minor, which an AMI's ID does not show.
func (p *provider) reviewAge(ctx context.Context, r *review) error {
	if r.release.Image == "" || r.release.Image == r.current.image.id || r.release.Version != r.current.release.Version {
		return nil
	}
	next, err := p.imageByID(ctx, r.release.Image)
	if err == nil && next.predates(r.current.image) {
		r.warn(spec.CodeDowngrade, "raise the file's target", "this lowers its image from %s to %s", r.current.image, next)
	}
	return err
}

func (r *review) room() {
	// A larger maximum shows that the quota was raised.
	peak := r.size() + r.wanted.MaxSurge.Of(r.size())
	if r.managed() && r.wanted.Strategy != spec.Native && peak > nodesPerNodegroup && r.limits().max <= nodesPerNodegroup {
		r.block(spec.CodeUnsupportedPool, "lower maxSurge, or raise the quota and the group's maxSize",
			"the roll needs a maxSize of %d, and EKS's default quota is %d nodes in a group", peak, nodesPerNodegroup)
	}

	ours := r.record
	if r.wanted.Strategy == spec.Native {
		ours.fence.State = nodepool.Delegated
		ours.ownersUpdateConfig = &updateConfig{}
		ours.again = true
	} else {
		ours.fence.State = nodepool.Fenced
		ours.recorded = new(r.owner())
	}
	if r.customImage() {
		ours.template.number = 1
	}
	if r.needsClone() {
		ours.lineage = r.lineage.Next()
		ours.copying = r.name
		ours.signature = ""
	}
	owners := slices.DeleteFunc(slices.Collect(maps.Keys(r.tags())), func(key string) bool { return !isOwnersTag(key) })
	if needed := len(ours.encode()); len(owners)+needed > tagsPerResource {
		r.block(spec.CodeUnsupportedPool, "remove "+text.Plural(len(owners)+needed-tagsPerResource, "tag"),
			"group %s has %d of the %d tags that AWS allows, and poolroll's record takes %d", r.name, len(owners), tagsPerResource, needed)
	}
}

// reviewReplacements looks for Auto Scaling's own ways of replacing healthy machines.
func (p *provider) reviewReplacements(ctx context.Context, r *review) error {
	if seconds := aws.ToInt32(r.asg.MaxInstanceLifetime); seconds > 0 {
		r.warn(spec.CodeAutoUpgrade, "clear MaxInstanceLifetime for the roll",
			"Auto Scaling replaces each machine of %s after %d seconds, also in mid-roll", r.name, seconds)
	}
	refresh, err := p.runningRefresh(ctx, r.group)
	if refresh != "" {
		r.block(spec.CodeAutoUpgrade, "wait for it to end, or cancel it", "%s in group %s, and replaces machines without a drain",
			refresh, r.name)
	}
	return err
}

func (p *provider) reviewTemplate(ctx context.Context, r *review) error {
	template := r.current.template
	if !r.customImage() || template.number == 0 {
		return nil
	}
	if named := aws.ToString(template.data.ImageId); strings.HasPrefix(named, parameterImage) {
		r.warn(spec.CodeImageNotPinned, "put an AMI id in the template, or put the parameter back after the roll",
			"launch template %s takes its image from %s, which can change in mid-roll; a version that poolroll adds names the AMI instead",
			template.name, named)
	}
	if template.image == r.release.Image {
		return nil
	}
	others, err := p.otherGroupsUsing(ctx, r.group, template, versionLatest)
	if len(others) > 0 {
		r.warn(spec.CodeImageNotPinned, "give each a version number, or a template of its own",
			"launch template %s is also used at $Latest by %s, which could launch the new image in the moment before poolroll puts $Latest back",
			template.name, text.JoinNames(others))
	}
	return err
}

func (p *provider) reviewClone(ctx context.Context, r *review) error {
	if !r.needsClone() {
		return nil
	}
	name, inherited := r.cloneIdentity()
	clone, err := p.read(ctx, name)
	switch {
	case providers.KindOf(err) == providers.Gone:
		return p.reviewNewClone(ctx, r, name)
	case err != nil:
		return err
	case clone.lineage != inherited.lineage:
		r.nameTaken(name)
	case clone.broken():
		r.block(spec.CodeUnsupportedPool, "delete node group "+name, "the spare is unusable: %v", clone.failure())
	// A rollback takes the spare back too, once its pods have gone home.
	case !clone.customImage() && older(r.release, clone.amazonRelease()) && !older(r.release, r.current.release):
		r.block(spec.CodeUnsupportedPool, "finish the earlier upgrade, or roll it back, first",
			"the spare %s is at %s, and an upgrade does not take it back to %s", name, clone.amazonRelease().Pin, r.release.Pin)
	}
	return nil
}

func (p *provider) reviewNewClone(ctx context.Context, r *review, name string) error {
	if !r.managed() {
		stranger, err := p.describeASG(ctx, name)
		if stranger != nil {
			r.nameTaken(name)
		}
		return err
	}
	// More groups than the default show that the quota was raised.
	names, err := p.nodegroupNames(ctx)
	if len(names) == nodegroupsPerCluster {
		r.block(spec.CodeUnsupportedPool, "delete a node group or use strategy native",
			"the cluster has %d managed node groups, which is EKS's default quota, so there is no room for a spare", len(names))
	}
	return err
}

func (r *review) nameTaken(name string) {
	r.block(spec.CodeUnsupportedPool, "delete that group, or use a strategy that needs no copy",
		"the copy of %s would be named %s, and a group that is not poolroll's has that name", r.name, name)
}
