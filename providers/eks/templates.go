package eks

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/poolroll/poolroll/internal/calls"
)

// The moving names of a launch template's versions.
const (
	versionLatest  = "$Latest"
	versionDefault = "$Default"
)

// parameterImage starts a template's image that is looked up at each launch.
const parameterImage = "resolve:ssm:"

// templateVersion is one version of a launch template. It is zero if that does not exist.
type templateVersion struct {
	id, name    string
	number      int64
	description string
	isDefault   bool
	data        *ec2types.ResponseLaunchTemplateData
	// image is an AMI's id, also where data names a parameter that holds one.
	image string
}

// templateSpec returns the launch template that a group names, or nil.
func templateSpec(asg *astypes.AutoScalingGroup) *astypes.LaunchTemplateSpecification {
	if policy := asg.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		return policy.LaunchTemplate.LaunchTemplateSpecification
	}
	return asg.LaunchTemplate
}

func overrides(asg *astypes.AutoScalingGroup) []astypes.LaunchTemplateOverrides {
	if policy := asg.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		return policy.LaunchTemplate.Overrides
	}
	return nil
}

func versionOf(named *astypes.LaunchTemplateSpecification) string {
	return cmp.Or(aws.ToString(named.Version), versionDefault)
}

func versionText(number int64) string { return strconv.FormatInt(number, 10) }

// templateOf reads the template version that holds the group's image.
func (p *provider) templateOf(ctx context.Context, g *group) (templateVersion, error) {
	var named *astypes.LaunchTemplateSpecification
	switch {
	case g.managed() && g.customImage() && g.nodegroup.LaunchTemplate != nil:
		own := g.nodegroup.LaunchTemplate
		named = &astypes.LaunchTemplateSpecification{LaunchTemplateId: own.Id, LaunchTemplateName: own.Name, Version: own.Version}
	case g.asg != nil:
		named = templateSpec(g.asg)
	}
	if named == nil {
		return templateVersion{}, nil
	}
	return calls.Once(ctx, templateQuestion{p, keyOf(named)}, func() (templateVersion, error) { return p.readTemplate(ctx, named) })
}

// templateQuestion lets a look ask once what an alias means.
type templateQuestion struct {
	asker *provider
	versionKey
}

func (p *provider) readTemplate(ctx context.Context, named *astypes.LaunchTemplateSpecification) (templateVersion, error) {
	if version, recalled := p.lastTemplate.Recall(ctx, aws.ToString(named.LaunchTemplateId), versionOf(named)); recalled {
		return version, nil
	}
	query := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: named.LaunchTemplateId, Versions: []string{versionOf(named)}}
	if named.LaunchTemplateId == nil {
		query.LaunchTemplateName = named.LaunchTemplateName
	}
	found, err := p.templateVersions(ctx, query)
	if err != nil || len(found) == 0 {
		return templateVersion{}, err
	}
	version := found[0]
	if !strings.HasPrefix(version.image, parameterImage) {
		// A version never changes, so its number is the stamp. A group that names $Latest or $Default recalls nothing.
		p.lastTemplate.Keep(version.id, versionText(version.number), version)
		return version, nil
	}
	query.ResolveAlias = new(true)
	found, err = p.templateVersions(ctx, query)
	if err != nil || len(found) == 0 {
		return templateVersion{}, err
	}
	version.image = found[0].image
	return version, nil
}

// templateVersion reads a version that has to exist.
func (p *provider) templateVersion(ctx context.Context, id, version string) (templateVersion, error) {
	found, err := p.findVersion(ctx, id, version)
	if err != nil {
		return templateVersion{}, err
	}
	if len(found) == 0 {
		return templateVersion{}, refuse("launch template %s has no version %s any more", id, version)
	}
	return found[0], nil
}

// findVersion returns one version, or none if that was deleted.
func (p *provider) findVersion(ctx context.Context, id, version string) ([]templateVersion, error) {
	return p.templateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &id, Versions: []string{version}})
}

func (p *provider) templateVersions(ctx context.Context, query *ec2.DescribeLaunchTemplateVersionsInput) ([]templateVersion, error) {
	var found []templateVersion
	for pages := ec2.NewDescribeLaunchTemplateVersionsPaginator(p.ec2, query); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if hasCode(err, "InvalidLaunchTemplateId.") || hasCode(err, "InvalidLaunchTemplateName.") {
			return nil, nil
		}
		if err != nil {
			return nil, classify(err, "read launch template %s", aws.ToString(cmp.Or(query.LaunchTemplateId, query.LaunchTemplateName)))
		}
		for _, version := range page.LaunchTemplateVersions {
			found = append(found, newTemplateVersion(version))
		}
	}
	return found, nil
}

func newTemplateVersion(version ec2types.LaunchTemplateVersion) templateVersion {
	data := cmp.Or(version.LaunchTemplateData, &ec2types.ResponseLaunchTemplateData{})
	return templateVersion{
		id: aws.ToString(version.LaunchTemplateId), name: aws.ToString(version.LaunchTemplateName),
		number: aws.ToInt64(version.VersionNumber), description: aws.ToString(version.VersionDescription),
		isDefault: aws.ToBool(version.DefaultVersion), data: data, image: aws.ToString(data.ImageId),
	}
}

// launchSettings returns a group's launch template or mixed instances policy as
// Auto Scaling takes it back, at this version: by id or by name, never both.
func launchSettings(asg *astypes.AutoScalingGroup, version string) (*astypes.LaunchTemplateSpecification, *astypes.MixedInstancesPolicy) {
	named := *templateSpec(asg)
	named.Version = &version
	if named.LaunchTemplateId != nil {
		named.LaunchTemplateName = nil
	}
	if asg.MixedInstancesPolicy == nil {
		return &named, nil
	}
	return nil, &astypes.MixedInstancesPolicy{
		InstancesDistribution: asg.MixedInstancesPolicy.InstancesDistribution,
		LaunchTemplate:        &astypes.LaunchTemplate{LaunchTemplateSpecification: &named, Overrides: overrides(asg)},
	}
}

// useVersion points a self-managed group at a version of its template.
func (p *provider) useVersion(ctx context.Context, g *group, version string) error {
	named := templateSpec(g.asg)
	if versionOf(named) == version {
		return nil
	}
	update := &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &g.name}
	update.LaunchTemplate, update.MixedInstancesPolicy = launchSettings(g.asg, version)
	if _, err := p.autoscaling.UpdateAutoScalingGroup(ctx, update); err != nil {
		return classify(err, "move group %s to launch template version %s", g.name, version)
	}
	named.Version = &version
	return nil
}
