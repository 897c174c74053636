package eks

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

// need is some actions that a roll takes on one resource.
type need struct {
	scope
	actions []string
}

// scope is a resource, with what a policy may ask of a request for it.
type scope struct {
	// resource is what is tested, and granted what a policy should name.
	resource, granted string
	conditions        map[string]string
	// without says what is lost, if a roll can do without.
	without string
	// untestable says why the resource is not known.
	untestable string
}

var anything = exactly("*")

func exactly(resource string) scope { return scope{resource: resource, granted: resource} }

func (s scope) given(key, value string) scope {
	s.conditions = map[string]string{key: value}
	return s
}

// survey gathers what one roll needs.
type survey struct {
	*provider
	g       *group
	current launch
	// home is the cluster's ARN, which has the partition and the account.
	home  arn.ARN
	needs []need
}

func (s *survey) need(on scope, actions ...string) { s.needs = append(s.needs, need{on, actions}) }

func (s *survey) arn(service, resource string) string {
	named := s.home
	named.Service = service
	named.Resource = resource
	if service == "iam" {
		named.Region = ""
	}
	return named.String()
}

func (p *provider) needsOf(ctx context.Context, name string, strategy spec.Strategy) ([]need, error) {
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return nil, err
	}
	s := &survey{provider: p}
	s.home, err = p.arnOf(cluster)
	if err != nil {
		return nil, err
	}
	s.g, err = p.read(ctx, name)
	if err != nil {
		return nil, err
	}
	s.current, err = p.launchOf(ctx, s.g)
	if err != nil {
		return nil, err
	}
	strategy, err = p.strategyOf(ctx, s.g, strategy)
	if err != nil {
		return nil, err
	}
	s.reading()
	if s.g.asg == nil || strategy == spec.Native && !s.g.managed() { // the plan refuses these
		return s.needs, nil
	}
	if err := s.updating(ctx); err != nil || strategy == spec.Native {
		return s.needs, err
	}
	s.resizing()
	if strategy == spec.Direct {
		err = s.holding(ctx)
		return s.needs, err
	}
	if strategy == spec.Replace {
		s.need(anything, "autoscaling:DescribePolicies", "autoscaling:DescribeScheduledActions")
	}
	if strategy == spec.Replace || s.g.managed() {
		s.copying()
		err = s.furnishing(ctx)
	}
	return s.needs, err
}

func (s *survey) nodegroupScope() scope {
	on := scope{resource: s.arn("eks", "nodegroup/"+s.cluster+"/"+s.g.name+"/id"), granted: s.arn("eks", "nodegroup/"+s.cluster+"/*")}
	if s.g.managed() {
		on.resource = aws.ToString(s.g.nodegroup.NodegroupArn)
	}
	return on
}

// asgScope has the group's tags, as those of the resource or of the request.
func (s *survey) asgScope(tagKey string) scope {
	on := scope{
		resource: aws.ToString(s.g.asg.AutoScalingGroupARN), granted: s.arn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/*"),
		conditions: map[string]string{},
	}
	for key, value := range asgTags(s.g.asg) {
		on.conditions[tagKey+"/"+key] = value
	}
	return on
}

func (s *survey) ownASG() scope { return s.asgScope("aws:ResourceTag") }

func (s *survey) templateScope(id string) scope {
	return scope{resource: s.arn("ec2", "launch-template/"+id), granted: s.arn("ec2", "launch-template/*")}
}

func (s *survey) reading() {
	s.need(exactly(s.home.String()), "eks:DescribeCluster", "eks:ListNodegroups")
	s.need(s.nodegroupScope(), "eks:DescribeNodegroup")
	s.need(anything, "autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities", "autoscaling:DescribeInstanceRefreshes",
		"ec2:DescribeImages", "ec2:DescribeInstances", "ec2:DescribeLaunchTemplateVersions")
	s.need(scope{resource: "*", granted: "*", without: "the end of support in poolroll nodes"}, "eks:DescribeClusterVersions")
	if !s.g.customImage() || s.current.image.family != (family{}) {
		public := arn.ARN{Partition: s.home.Partition, Service: "ssm", Region: s.region, Resource: "parameter/aws/service/"}.String()
		index := scope{resource: public + "eks/optimized-ami", granted: public + "*"}
		if line := s.current.image.family; line != (family{}) {
			index.resource = public + strings.TrimPrefix(line.parameter(s.current.image.minor, line.latest, "image_id"), "/aws/service/")
		}
		s.need(index, "ssm:GetParameter")
	}
}

// updating is what gives a group another release.
func (s *survey) updating(ctx context.Context) error {
	if s.g.managed() {
		s.need(s.nodegroupScope(),
			"eks:TagResource", "eks:UntagResource", "eks:UpdateNodegroupConfig", "eks:UpdateNodegroupVersion", "eks:DescribeUpdate", "eks:ListUpdates")
	}
	if !s.g.customImage() {
		return nil
	}
	s.need(s.templateScope(s.current.template.id), "ec2:CreateLaunchTemplateVersion", "ec2:ModifyLaunchTemplate")
	s.launching(s.current.template.id)
	if s.g.managed() {
		s.passingNodeRole()
		return nil
	}
	return s.passingProfile(ctx)
}

// launching is the trial launch with which AWS checks a template, as the caller.
func (s *survey) launching(templateID string) {
	template := s.templateScope(templateID).resource
	s.need(scope{resource: template, granted: "*"}.given("ec2:LaunchTemplate", template), "ec2:RunInstances")
	s.need(scope{resource: s.arn("ec2", "instance/*"), granted: "*"}.given("ec2:CreateAction", "RunInstances"), "ec2:CreateTags")
}

func (s *survey) passing(role, service string) {
	s.need(exactly(role).given("iam:PassedToService", service+".amazonaws.com"), "iam:PassRole")
}

func (s *survey) passingNodeRole() { s.passing(aws.ToString(s.g.nodegroup.NodeRole), "eks") }

func (s *survey) passingProfile(ctx context.Context) error {
	data := s.current.template.data
	if data == nil || data.IamInstanceProfile == nil {
		return nil
	}
	name := aws.ToString(data.IamInstanceProfile.Name)
	if name == "" {
		name = path.Base(aws.ToString(data.IamInstanceProfile.Arn))
	}
	out, err := s.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	failure := classify(err, "read instance profile %s", name)
	switch {
	case failures.LacksPermission(failure), hasCode(err, "NoSuchEntity"):
		s.need(scope{resource: "the role of instance profile " + name, untestable: failure.Error()}, "iam:PassRole")
		return nil
	case failure != nil:
		return failure
	}
	for _, role := range out.InstanceProfile.Roles {
		s.passing(aws.ToString(role.Arn), "ec2")
	}
	return nil
}

// resizing is the fence, and the exchange of machines.
func (s *survey) resizing() {
	actions := []string{
		"autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags", "autoscaling:SuspendProcesses", "autoscaling:ResumeProcesses",
		"autoscaling:UpdateAutoScalingGroup", "autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup",
	}
	if aws.ToBool(s.g.asg.NewInstancesProtectedFromScaleIn) || len(protectedOf(s.g.instances())) > 0 {
		actions = append(actions, "autoscaling:SetInstanceProtection")
	}
	s.need(s.ownASG(), actions...)
}

// copying is the creation and the deletion of a group.
func (s *survey) copying() {
	if s.g.customImage() {
		scratch := s.templateScope("*")
		scratch.without = probe.ProofOnly
		s.need(scratch.given("aws:RequestTag/"+probe.ScratchTag, s.g.name), "ec2:CreateLaunchTemplate")
		s.need(scratch.given("ec2:CreateAction", "CreateLaunchTemplate"), "ec2:CreateTags")
		s.need(scratch.given("aws:ResourceTag/"+probe.ScratchTag, s.g.name), "ec2:DeleteLaunchTemplate")
	}
	if !s.g.managed() {
		s.need(s.asgScope("aws:RequestTag"), "autoscaling:CreateAutoScalingGroup")
		s.need(s.ownASG(), "autoscaling:DeleteAutoScalingGroup")
		if role := ownServiceRole(s.g.asg); role != nil {
			s.passing(*role, "autoscaling")
		}
		return
	}
	nodegroup := s.g.nodegroup
	s.need(exactly(s.home.String()), "eks:CreateNodegroup")
	s.need(s.nodegroupScope(), "eks:DeleteNodegroup")
	s.need(exactly(aws.ToString(nodegroup.NodeRole)), "iam:GetRole", "iam:ListAttachedRolePolicies")
	s.need(anything, "ec2:DescribeSubnets")
	if nodegroup.RemoteAccess != nil && nodegroup.LaunchTemplate == nil {
		s.need(anything, "ec2:DescribeKeyPairs", "ec2:DescribeSecurityGroups")
	}
	if s.g.customImage() { // updating has the rest
		return
	}
	s.passingNodeRole()
	if own := nodegroup.LaunchTemplate; own != nil {
		s.launching(aws.ToString(own.Id))
	}
}

// holding is the making of a holder, and the moves to it and back.
func (s *survey) holding(ctx context.Context) error {
	s.need(s.asgScope("aws:RequestTag"), "autoscaling:CreateAutoScalingGroup")
	s.need(s.ownASG(), "autoscaling:AttachInstances", "autoscaling:DetachInstances", "autoscaling:DeleteAutoScalingGroup")
	if named := templateSpec(s.g.asg); named != nil {
		s.launching(aws.ToString(named.LaunchTemplateId))
	}
	s.passing(aws.ToString(s.g.nodegroup.NodeRole), "ec2")
	s.need(anything, "autoscaling:DescribeLifecycleHooks")
	hooks, err := s.ownersHooks(ctx, s.g)
	if err != nil && !failures.LacksPermission(err) {
		return err
	}
	hooks = slices.DeleteFunc(hooks, func(hook astypes.LifecycleHook) bool { return aws.ToString(hook.LifecycleTransition) != onTerminate })
	if len(hooks) > 0 {
		s.need(s.ownASG(), "autoscaling:PutLifecycleHook")
	}
	s.passingRolesOf(hooks)
	// Only the doctor copies the node group.
	ofTheRoll := len(s.needs)
	s.copying()
	for i := ofTheRoll; i < len(s.needs); i++ {
		s.needs[i].without = probe.ProofOnly
	}
	return nil
}

func (s *survey) passingRolesOf(hooks []astypes.LifecycleHook) {
	for _, hook := range hooks {
		if hook.RoleARN != nil {
			s.passing(*hook.RoleARN, "autoscaling")
		}
	}
}

// furnishing is the copying of what this group has attached. A list that may not be read adds only that.
func (s *survey) furnishing(ctx context.Context) error {
	s.need(anything, "autoscaling:DescribeLifecycleHooks", "autoscaling:DescribeNotificationConfigurations")
	hooks, err := s.ownersHooks(ctx, s.g)
	if err != nil && !failures.LacksPermission(err) {
		return err
	}
	topics, err := s.notifications(ctx, s.g)
	if err != nil && !failures.LacksPermission(err) {
		return err
	}
	asg := s.g.asg
	lattice := slices.DeleteFunc(slices.Clone(asg.TrafficSources), func(source astypes.TrafficSourceIdentifier) bool {
		return aws.ToString(source.Type) != "vpc-lattice"
	})
	var actions []string
	for action, count := range map[string]int{
		"autoscaling:AttachLoadBalancerTargetGroups": len(asg.TargetGroupARNs),
		"autoscaling:AttachLoadBalancers":            len(asg.LoadBalancerNames),
		"autoscaling:AttachTrafficSources":           len(lattice),
		"autoscaling:EnableMetricsCollection":        len(asg.EnabledMetrics),
		"autoscaling:PutLifecycleHook":               len(hooks),
		"autoscaling:PutNotificationConfiguration":   len(topics),
	} {
		if count > 0 {
			actions = append(actions, action)
		}
	}
	if len(actions) > 0 {
		s.need(s.ownASG(), slices.Sorted(slices.Values(actions))...)
	}
	s.passingRolesOf(hooks)
	for _, source := range lattice {
		s.need(exactly(aws.ToString(source.Identifier)), "vpc-lattice:RegisterTargets")
	}
	return nil
}
