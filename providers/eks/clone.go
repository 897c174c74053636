package eks

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

func (p *provider) Clone(ctx context.Context, name string, toward spec.Release) (providers.Operation, error) {
	original, err := p.readFenced(ctx, name)
	if err != nil {
		return providers.NoOperation, err
	}
	cloneName, inherited := original.cloneIdentity()
	clone, err := p.read(ctx, cloneName)
	switch {
	case providers.KindOf(err) == providers.Gone && original.managed():
		return p.createNodegroup(ctx, original, toward)
	case providers.KindOf(err) == providers.Gone:
		return p.createASG(ctx, original)
	case err != nil:
		return providers.NoOperation, err
	case clone.lineage != inherited.lineage:
		return providers.NoOperation, nameTaken(original, cloneName)
	case clone.broken():
		return providers.NoOperation, clone.failure()
	}
	if err := clone.requireIdle(); err != nil {
		return providers.NoOperation, err
	}
	if clone.recorded == nil {
		clone.recorded = inherited.recorded
	}
	return p.holdOrPark(ctx, clone, providers.FenceRequest{Fence: original.fence, Ceiling: original.limits().max})
}

func nameTaken(original *group, name string) error {
	return refuse("cannot copy group %s: a group named %s exists and is not poolroll's copy; delete it", original.name, name)
}

// cloneIdentity returns the name and the record that the group's clone starts with.
func (g *group) cloneIdentity() (string, record) {
	inherited := g.record
	inherited.lineage = g.lineage.Next()
	inherited.copying = g.name
	inherited.signature = ""
	inherited.imposed = append(slices.Clone(g.imposed), limits{0, max(g.limits().max, 1)}.bounds())
	return g.naming().Name(inherited.lineage), inherited
}

func (p *provider) createNodegroup(ctx context.Context, original *group, toward spec.Release) (providers.Operation, error) {
	plane, err := p.ControlPlane(ctx)
	if err != nil {
		return providers.NoOperation, err
	}
	request, err := nodegroupCopy(original, toward, plane.Version)
	if err != nil {
		return providers.NoOperation, err
	}
	return p.submitNodegroup(ctx, original, request)
}

// submitNodegroup sends the request for a copy, with the original's fields that the SDK does not know.
func (p *provider) submitNodegroup(
	ctx context.Context, original *group, request *awseks.CreateNodegroupInput,
) (providers.Operation, error) {
	extra, err := p.unknownFields(ctx, original.name)
	if err != nil {
		return providers.NoOperation, err
	}
	if _, err := p.eks.CreateNodegroup(ctx, request, withFields(extra)); err != nil {
		return providers.NoOperation, classify(err, "create node group %s as a copy of %s", *request.NodegroupName, original.name)
	}
	return newOperation(creating, "", *request.NodegroupName), nil
}

func nodegroupCopy(original *group, toward spec.Release, plane string) (*awseks.CreateNodegroupInput, error) {
	request := &awseks.CreateNodegroupInput{}
	if err := copyFields(original.nodegroup, request); err != nil {
		return nil, err
	}
	name, inherited := original.cloneIdentity()
	request.NodegroupName = &name
	request.ScalingConfig = &ekstypes.NodegroupScalingConfig{
		MinSize: aws.Int32(0), DesiredSize: aws.Int32(0), MaxSize: new(int32(max(original.limits().max, 1))),
	}
	request.Tags = inherited.encode()
	for key, value := range original.nodegroup.Tags {
		if isOwnersTag(key) {
			request.Tags[key] = value
		}
	}
	if template := request.LaunchTemplate; template != nil {
		request.DiskSize, request.RemoteAccess = nil, nil
		if template.Id != nil {
			template.Name = nil
		}
	}
	own := original.amazonRelease()
	switch {
	case original.customImage():
		request.AmiType = ""
		request.Version = nil
		request.ReleaseVersion = nil
	case own.Version == plane && !older(toward, own):
		// It keeps the original's release, and can be updated from there.
	case toward.Version == plane:
		request.Version = &toward.Version
		request.ReleaseVersion = nil
		if toward.Pin != "" {
			request.ReleaseVersion = &toward.Pin
		}
	default:
		return nil, refuse("cannot copy node group %s at %s: EKS creates node groups only at the control plane's %s",
			original.name, toward.Version, plane)
	}
	return request, nil
}

func (p *provider) createASG(ctx context.Context, original *group) (providers.Operation, error) {
	template, err := p.templateOf(ctx, original)
	if err != nil {
		return providers.NoOperation, err
	}
	if template.number == 0 {
		return providers.NoOperation, refuse("cannot copy group %s: its launch template is missing", original.name)
	}
	request, err := asgCopy(original, template.number)
	if err != nil {
		return providers.NoOperation, err
	}
	return p.submitASG(ctx, original, request)
}

func (p *provider) submitASG(
	ctx context.Context, original *group, request *autoscaling.CreateAutoScalingGroupInput,
) (providers.Operation, error) {
	name := *request.AutoScalingGroupName
	_, err := p.autoscaling.CreateAutoScalingGroup(ctx, request, neverResent)
	if hasCode(err, "AlreadyExists") {
		// Either an earlier call's group was not listed yet, or the name is used outside the cluster.
		other, err := p.describeASG(ctx, name)
		if err != nil {
			return providers.NoOperation, err
		}
		if other != nil && !p.selfManages(other) {
			return providers.NoOperation, nameTaken(original, name)
		}
		return providers.NoOperation, providers.Errorf(providers.Busy, "group %s is being created", name)
	}
	if err != nil {
		return providers.NoOperation, classify(err, "create group %s as a copy of %s", name, original.name)
	}
	return newOperation(creating, "", name), nil
}

func asgCopy(original *group, version int64) (*autoscaling.CreateAutoScalingGroupInput, error) {
	request := &autoscaling.CreateAutoScalingGroupInput{}
	if err := copyFields(original.asg, request); err != nil {
		return nil, err
	}
	name, inherited := original.cloneIdentity()
	if inherited.template.number == 0 {
		inherited.template = templateChoice{versionOf(templateSpec(original.asg)), version}
	}
	request.AutoScalingGroupName = &name
	request.MinSize = aws.Int32(0)
	request.DesiredCapacity = aws.Int32(0)
	request.LaunchTemplate, request.MixedInstancesPolicy = launchSettings(original.asg, versionText(version))
	request.Tags = append(ownersTags(original.asg, name), unpropagated(name, inherited.encode())...)
	// These repeat what other fields say, or are left to copyAttachments.
	request.AvailabilityZoneIds, request.TargetGroupARNs, request.LoadBalancerNames, request.TrafficSources = nil, nil, nil, nil
	request.ServiceLinkedRoleARN = ownServiceRole(original.asg)
	if aws.ToString(request.VPCZoneIdentifier) != "" {
		request.AvailabilityZones = nil
	} else {
		request.VPCZoneIdentifier = nil
	}
	return request, nil
}

// ownServiceRole is nil for the service-linked role that Auto Scaling fills in by itself.
func ownServiceRole(asg *astypes.AutoScalingGroup) *string {
	if strings.HasSuffix(aws.ToString(asg.ServiceLinkedRoleARN), "/AWSServiceRoleForAutoScaling") {
		return nil
	}
	return asg.ServiceLinkedRoleARN
}

// copyFields fills a request with the fields of the same names in a description,
// so that a field which a newer SDK adds is copied too.
func copyFields[Description, Request any](from *Description, to *Request) error {
	encoded, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(encoded, to)
	}
	if err != nil {
		return refuse("cannot copy a %T: %v", from, err)
	}
	return nil
}

// requireReplaceable refuses a group that has something its successor would lack.
func (p *provider) requireReplaceable(ctx context.Context, g *group) error {
	if g.asg == nil {
		return nil
	}
	if g.asg.DeletionProtection == astypes.DeletionProtectionPreventAllDeletion {
		return refuse("group %s is protected from deletion; lift that, or use strategy reimage", g.name)
	}
	policies, err := p.autoscaling.DescribePolicies(ctx, &autoscaling.DescribePoliciesInput{AutoScalingGroupName: g.asg.AutoScalingGroupName})
	if err != nil {
		return classify(err, "read the scaling policies of group %s", g.name)
	}
	actions, err := p.autoscaling.DescribeScheduledActions(ctx, &autoscaling.DescribeScheduledActionsInput{
		AutoScalingGroupName: g.asg.AutoScalingGroupName,
	})
	if err != nil {
		return classify(err, "read the scheduled actions of group %s", g.name)
	}
	if len(policies.ScalingPolicies) > 0 || len(actions.ScheduledUpdateGroupActions) > 0 {
		return refuse("group %s has scaling policies or scheduled actions, which would be deleted with it; use strategy reimage", g.name)
	}
	return nil
}
