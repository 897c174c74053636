package eks

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

// versionKey is a version of a launch template, by number or by alias.
type versionKey struct{ id, name, version string }

func keyOf(named *astypes.LaunchTemplateSpecification) versionKey {
	return versionKey{aws.ToString(named.LaunchTemplateId), aws.ToString(named.LaunchTemplateName), versionOf(named)}
}

// driftOf says, by their ids, how instances differ from what their group would launch now. What cannot be known is no drift.
func (p *provider) driftOf(ctx context.Context, g *group, instances []astypes.Instance) (map[string]string, error) {
	if len(instances) == 0 || g.asg == nil || g.holding != nil || templateSpec(g.asg) == nil || g.unsupported() != "" {
		return nil, nil
	}
	named := templateSpec(g.asg)
	// A managed group's instance types change only with its template, which then need not be read.
	if g.managed() && !slices.ContainsFunc(instances, func(i astypes.Instance) bool {
		return i.LaunchTemplate != nil && keyOf(i.LaunchTemplate) != keyOf(named)
	}) {
		return nil, nil
	}
	current, err := p.presentLaunch(ctx, g)
	if err != nil {
		return nil, err
	}
	// Another group's roll has put its own version there for a moment.
	if current.template.data == nil || versionOf(named) == versionLatest && current.template.note().shared {
		return nil, nil
	}
	drift := map[string]string{}
	for _, instance := range instances {
		source, err := p.sourceOf(ctx, instance, current.template)
		if err != nil {
			return nil, err
		}
		drift[aws.ToString(instance.InstanceId)] = g.drift(instance, source, current)
	}
	return drift, nil
}

// presentLaunch is what the Auto Scaling group launches. Behind a node group, that is EKS's copy of the owner's template.
func (p *provider) presentLaunch(ctx context.Context, g *group) (launch, error) {
	if !g.managed() {
		return p.launchOf(ctx, g)
	}
	template, err := p.numberedVersion(ctx, templateSpec(g.asg))
	return launch{template: template}, err
}

// sourceOf returns the version that an instance was launched from. It is zero for one that was attached.
func (p *provider) sourceOf(ctx context.Context, instance astypes.Instance, current templateVersion) (templateVersion, error) {
	named := instance.LaunchTemplate
	if named == nil {
		return templateVersion{}, nil
	}
	if aws.ToString(named.LaunchTemplateId) == current.id && versionOf(named) == versionText(current.number) {
		return current, nil
	}
	return p.numberedVersion(ctx, named)
}

// numberedVersion reads a version once, since none ever changes. It is zero for an alias, and if it was deleted or may not be read.
func (p *provider) numberedVersion(ctx context.Context, named *astypes.LaunchTemplateSpecification) (templateVersion, error) {
	key := keyOf(named)
	if _, notANumber := strconv.Atoi(key.version); notANumber != nil || key.id == "" {
		return templateVersion{}, nil //nolint:nilerr // What an alias meant at the launch is not known.
	}
	if known, ok := p.numberedVersions.Load(key); ok {
		return known.(templateVersion), nil
	}
	found, err := p.findVersion(ctx, key.id, key.version)
	// A passing failure is the caller's, or a drifted machine would count as new for one look.
	if err != nil && !failures.LacksPermission(err) && providers.KindOf(err) != providers.Refused {
		return templateVersion{}, err
	}
	var version templateVersion
	if len(found) > 0 {
		version = found[0]
	}
	p.numberedVersions.Store(key, version)
	return version, nil
}

// drift compares an instance, and the version that it came from if that is known, with what the group launches.
func (g *group) drift(instance astypes.Instance, source templateVersion, current launch) string {
	present := current.template
	// EC2's answer for $Latest can trail a launch.
	if source.id == present.id && source.number > present.number && versionOf(templateSpec(g.asg)) == versionLatest {
		return ""
	}
	var reasons []string
	actual := aws.ToString(instance.InstanceType)
	if wanted := g.instanceTypes(present); actual != "" && len(wanted) > 0 && !slices.Contains(wanted, actual) {
		reasons = append(reasons, fmt.Sprintf("instance type %s, not %s", actual, strings.Join(wanted, " or ")))
	}
	if source.data == nil {
		return strings.Join(reasons, "; ")
	}
	if parts := g.differences(*source.data, *present.data, current.image); len(parts) > 0 {
		which := fmt.Sprintf("launch template version %d, not %d", source.number, present.number)
		if source.id != present.id {
			which = fmt.Sprintf("launch template %s, not %s", source.name, present.name)
		}
		reasons = append(reasons, which+", with other "+text.JoinNames(parts))
	}
	return strings.Join(reasons, "; ")
}

// instanceTypes are those that the group may launch. There are none where EC2 picks by attributes.
func (g *group) instanceTypes(template templateVersion) (types []string) {
	for _, override := range overrides(g.asg) {
		if override.InstanceType == nil {
			return nil
		}
		types = append(types, *override.InstanceType)
	}
	if len(types) == 0 && template.data.InstanceType != "" && template.data.InstanceRequirements == nil {
		return []string{string(template.data.InstanceType)}
	}
	return types
}

// differences names the parts in which two versions differ, apart from the image, the instance type and the tags.
func (g *group) differences(old, present ec2types.ResponseLaunchTemplateData, presentImage image) (parts []string) {
	disks := func(data ec2types.ResponseLaunchTemplateData) any {
		// The older image may have had the other of the usual root devices.
		devices := image{}.withoutRootSnapshot(presentImage.withoutRootSnapshot(data.BlockDeviceMappings))
		slices.SortFunc(devices, func(a, b blockDevice) int { return cmp.Compare(aws.ToString(a.DeviceName), aws.ToString(b.DeviceName)) })
		return devices
	}
	compare := func(name string, part func(ec2types.ResponseLaunchTemplateData) any) {
		if !reflect.DeepEqual(part(old), part(present)) {
			parts = append(parts, name)
		}
	}
	compare("disks", disks)
	// EKS writes the rest of its own template anew with each release, and for labels that it changes on running nodes.
	if g.managed() {
		return parts
	}
	compare("user data", func(data ec2types.ResponseLaunchTemplateData) any { return aws.ToString(data.UserData) })
	compare("security groups", func(data ec2types.ResponseLaunchTemplateData) any {
		return slices.Sorted(slices.Values(slices.Concat(data.SecurityGroupIds, data.SecurityGroups)))
	})
	compare("settings", func(data ec2types.ResponseLaunchTemplateData) any {
		data.ImageId, data.InstanceType, data.TagSpecifications, data.Operator = nil, "", nil, nil
		data.BlockDeviceMappings, data.UserData, data.SecurityGroupIds, data.SecurityGroups = nil, nil, nil, nil
		return data
	})
	return parts
}
