package eks

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

func (p *provider) usedByOtherGroups(ctx context.Context, g *group, template templateVersion, names ...string) (bool, error) {
	others, err := p.otherGroupsUsing(ctx, g, template, names...)
	return len(others) > 0, err
}

// otherGroupsUsing lists the other groups in the region that use the template at one of these aliases or numbers.
func (p *provider) otherGroupsUsing(ctx context.Context, g *group, template templateVersion, versions ...string) ([]string, error) {
	all, err := p.regionGroups.Share(ctx)
	if err != nil {
		return nil, err
	}
	follows := func(named *astypes.LaunchTemplateSpecification) bool {
		return named != nil && slices.Contains(versions, versionOf(named)) &&
			(aws.ToString(named.LaunchTemplateId) == template.id || aws.ToString(named.LaunchTemplateName) == template.name)
	}
	var names []string
	for _, other := range all {
		overridden := slices.ContainsFunc(overrides(&other), func(o astypes.LaunchTemplateOverrides) bool {
			return follows(o.LaunchTemplateSpecification)
		})
		if name := *other.AutoScalingGroupName; name != *g.asg.AutoScalingGroupName && (overridden || follows(templateSpec(&other))) {
			names = append(names, name)
		}
	}
	return names, nil
}

// recordTemplate notes the owner's choice of version, before the group is first moved off it.
func (p *provider) recordTemplate(ctx context.Context, g *group, current templateVersion) error {
	if g.template.number != 0 {
		return nil
	}
	// EKS keeps a number, whatever it was given.
	g.template = templateChoice{versionText(current.number), current.number}
	if !g.managed() {
		g.template.version = versionOf(templateSpec(g.asg))
	}
	return p.saveRecord(ctx, g)
}

// recordAdded notes the number of the roll's own version.
func (p *provider) recordAdded(ctx context.Context, g *group, number int64) error {
	if g.added == number {
		return nil
	}
	g.added = number
	return p.saveRecord(ctx, g)
}

// isAdded reports whether a version is the roll's own. The number is noted before
// the version exists, so after a crash the owner's next version may have it.
func (p *provider) isAdded(ctx context.Context, g *group, version templateVersion) (bool, error) {
	if version.number != g.added {
		return false, nil
	}
	recorded, err := p.recordedVersion(ctx, g, version.id)
	if err != nil || len(recorded) == 0 {
		return false, err
	}
	old, err := p.imageByID(ctx, recorded[0].image)
	return err == nil && version.derivesFrom(recorded[0], old), err
}

// restoreVersion gives a group its owner's way of naming a version back. A
// self-managed group keeps a number if its alias cannot be moved without moving others.
func (p *provider) restoreVersion(ctx context.Context, g *group, revert bool) error {
	if g.template.number == 0 {
		return nil
	}
	current, err := p.templateOf(ctx, g)
	if err != nil || current.number == 0 {
		return err
	}
	if g.managed() {
		if g.added > current.number { // its update failed
			return p.withdrawLatest(ctx, g, current)
		}
		return p.moveDefaultAlong(ctx, g, current)
	}
	wanted := current
	if revert {
		wanted, err = p.templateVersion(ctx, current.id, versionText(g.template.number))
		if err != nil {
			return err
		}
		if err := p.withdrawLatest(ctx, g, current); err != nil {
			return err
		}
	}
	version := versionText(wanted.number)
	if alias := g.template.version; alias == versionLatest || alias == versionDefault {
		moved, err := p.moveAlias(ctx, g, alias, wanted, current)
		if err != nil {
			return err
		}
		if moved {
			version = alias
		}
	} else if err := p.moveDefaultAlong(ctx, g, wanted); err != nil {
		return err
	}
	return p.useVersion(ctx, g, version)
}

// moveDefaultAlong moves the default version along with a group that named it by number. Terraform's
// modules point a group at the default's number, and would otherwise roll it back to that.
// They would also roll any other group that names that number, so the last one to leave moves it.
func (p *provider) moveDefaultAlong(ctx context.Context, g *group, wanted templateVersion) error {
	if wanted.number == g.template.number {
		return nil
	}
	meant, err := p.templateVersion(ctx, wanted.id, versionDefault)
	if err != nil || meant.number != g.template.number {
		return err
	}
	if shared, err := p.usedByOtherGroups(ctx, g, wanted, versionDefault, versionText(g.template.number)); err != nil || shared {
		return err
	}
	return p.makeDefault(ctx, wanted)
}

// withdrawLatest keeps the image of an abandoned roll from staying $Latest, unless others have taken that version up.
func (p *provider) withdrawLatest(ctx context.Context, g *group, current templateVersion) error {
	versions, err := p.versionsFrom(ctx, current, g.template.number)
	if err != nil {
		return err
	}
	latest := versions[len(versions)-1]
	if owed := latest.note(); owed.shared {
		return p.makeLatest(ctx, latest.id, owed.displaced, latest)
	}
	added, err := p.isAdded(ctx, g, latest)
	if err != nil {
		return err
	}
	ours := added || latest.number == current.number && latest.note().displaced != 0
	if !ours || len(versions) == 1 || latest.isDefault {
		return nil
	}
	if used, err := p.usedByOtherGroups(ctx, g, latest, versionLatest, versionText(latest.number)); err != nil || used {
		return err
	}
	return p.makeLatest(ctx, latest.id, versions[len(versions)-2].number, latest)
}

// withdrawSparesVersion withdraws what a spare added, if it goes and its original has not taken that up.
func (p *provider) withdrawSparesVersion(ctx context.Context, spare *group) error {
	if spare.added == 0 {
		return nil
	}
	original, err := p.originalOf(ctx, spare)
	if err != nil || original == nil {
		return err
	}
	kept, err := p.templateOf(ctx, original)
	if err != nil || kept.number == 0 || kept.number >= spare.added {
		return err
	}
	return p.withdrawLatest(ctx, spare, kept)
}

// moveAlias makes an alias mean the wanted version, if that disturbs nobody.
func (p *provider) moveAlias(ctx context.Context, g *group, alias string, wanted, current templateVersion) (bool, error) {
	meant, err := p.templateVersion(ctx, wanted.id, alias)
	if err != nil || meant.sameAs(wanted) {
		return err == nil, err
	}
	if moved, err := p.ownerMoved(ctx, g, meant, current); err != nil || moved {
		return false, err
	}
	if shared, err := p.usedByOtherGroups(ctx, g, wanted, alias); err != nil || shared {
		return false, err
	}
	if alias == versionLatest {
		return true, p.makeLatest(ctx, wanted.id, wanted.number, meant)
	}
	return true, p.makeDefault(ctx, wanted)
}

// ownerMoved reports whether an alias has come to mean something that is neither the roll's start nor its own work.
func (p *provider) ownerMoved(ctx context.Context, g *group, meant, current templateVersion) (bool, error) {
	if meant.number == g.template.number || meant.sameAs(current) || meant.note().source != 0 {
		return false, nil
	}
	if added, err := p.isAdded(ctx, g, meant); err != nil || added {
		return false, err
	}
	recorded, err := p.recordedVersion(ctx, g, meant.id)
	return !slices.ContainsFunc(recorded, meant.sameAs), err
}

// recordedVersion returns the version that the roll began with, or none if that was deleted.
func (p *provider) recordedVersion(ctx context.Context, g *group, templateID string) ([]templateVersion, error) {
	return p.findVersion(ctx, templateID, versionText(g.template.number))
}

func (p *provider) makeDefault(ctx context.Context, wanted templateVersion) error {
	_, err := p.ec2.ModifyLaunchTemplate(ctx, &ec2.ModifyLaunchTemplateInput{
		LaunchTemplateId: &wanted.id, DefaultVersion: new(versionText(wanted.number)),
	})
	return classify(err, "set the default version of launch template %s", wanted.name)
}

// listRegion lists the Auto Scaling groups of the whole region, without their instances.
func (p *provider) listRegion(ctx context.Context) ([]astypes.AutoScalingGroup, error) {
	return p.listASGs(ctx, &autoscaling.DescribeAutoScalingGroupsInput{IncludeInstances: new(false)})
}
