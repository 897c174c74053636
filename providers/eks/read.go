package eks

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/guard"
)

// nodegroupTag marks the Auto Scaling group behind a managed node group.
const nodegroupTag = "eks:nodegroup-name"

var nodegroupName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]{0,62}$`)

// group is one reading of a managed node group, a self-managed group or a holder.
type group struct {
	name string
	// nodegroup is nil for a self-managed group.
	nodegroup *ekstypes.Nodegroup
	// asg is nil while a managed node group has no Auto Scaling group.
	asg *astypes.AutoScalingGroup
	record
	// holding is set on a holder, whose record has only a fence and a lineage.
	holding *holding
	// damage says why the record cannot be read, if it cannot. No change is then made to the group.
	damage error
	// overruled is what the tags say of the owner's limits, if the owner has set others since.
	overruled *limits
	// slipped is set if a held group has lost the fence's limits.
	slipped bool
	// written are the tags that have been set since the group was read.
	written map[string]string
}

func newGroup(name string, nodegroup *ekstypes.Nodegroup, asg *astypes.AutoScalingGroup) *group {
	g := &group{name: name, nodegroup: nodegroup, asg: asg, written: map[string]string{}}
	if g.readHolding() {
		return g
	}
	g.record, g.damage = parseRecord(name, g.naming(), g.tags())
	g.takeOwnersEdits()
	return g
}

// read is find for a caller that goes by the group's record.
func (p *provider) read(ctx context.Context, name string) (*group, error) {
	g, err := p.find(ctx, name)
	if err != nil {
		return nil, err
	}
	return g, g.damage
}

// find returns the cluster's group of this name, or fails with Gone.
func (p *provider) find(ctx context.Context, name string) (*group, error) {
	if nodegroupName.MatchString(name) {
		if g, err := p.readManaged(ctx, name); providers.KindOf(err) != providers.Gone {
			return g, err
		}
	}
	asg, err := p.describeASG(ctx, name)
	if err != nil {
		return nil, err
	}
	if asg == nil || !p.selfManages(asg) {
		return nil, providers.Errorf(providers.Gone,
			"EKS cluster %s has no node group %s, and no Auto Scaling group of that name tagged %s=owned", p.cluster, name, p.clusterTag())
	}
	return newGroup(name, nil, asg), nil
}

func (p *provider) readManaged(ctx context.Context, name string) (*group, error) {
	nodegroup, err := p.describeNodegroup(ctx, name)
	if err != nil {
		return nil, err
	}
	return p.withASG(ctx, nodegroup, nil)
}

func (p *provider) describeNodegroup(ctx context.Context, name string) (*ekstypes.Nodegroup, error) {
	out, err := p.eks.DescribeNodegroup(ctx, &awseks.DescribeNodegroupInput{ClusterName: &p.cluster, NodegroupName: &name})
	if err != nil {
		return nil, classify(err, "read node group %s", name)
	}
	return out.Nodegroup, nil
}

// withASG adds a node group's Auto Scaling group, which it reads unless that is listed.
// The node group's own desiredSize lags, so sizes come from there.
func (p *provider) withASG(ctx context.Context, nodegroup *ekstypes.Nodegroup, listed []astypes.AutoScalingGroup) (*group, error) {
	name := aws.ToString(nodegroup.NodegroupName)
	if nodegroup.Resources == nil || len(nodegroup.Resources.AutoScalingGroups) == 0 {
		return newGroup(name, nodegroup, nil), nil
	}
	behind := aws.ToString(nodegroup.Resources.AutoScalingGroups[0].Name)
	for _, asg := range listed {
		if aws.ToString(asg.AutoScalingGroupName) == behind {
			return newGroup(name, nodegroup, &asg), nil
		}
	}
	asg, err := p.describeASG(ctx, behind)
	if err != nil {
		return nil, err
	}
	return newGroup(name, nodegroup, asg), nil
}

// readIdle reads a group that is about to be changed.
func (p *provider) readIdle(ctx context.Context, name string) (*group, error) {
	g, err := p.read(ctx, name)
	if err != nil {
		return nil, err
	}
	return g, g.requireIdle()
}

// describeASG returns nil if there is no such group.
func (p *provider) describeASG(ctx context.Context, name string) (*astypes.AutoScalingGroup, error) {
	found, err := p.listASGs(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

func (p *provider) listASGs(ctx context.Context, query *autoscaling.DescribeAutoScalingGroupsInput) ([]astypes.AutoScalingGroup, error) {
	query.MaxRecords = aws.Int32(100)
	var found []astypes.AutoScalingGroup
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(p.autoscaling, query); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err, "read the Auto Scaling groups in %s", p.region)
		}
		found = append(found, page.AutoScalingGroups...)
	}
	return found, nil
}

func (p *provider) clusterTag() string { return "kubernetes.io/cluster/" + p.cluster }

func (p *provider) selfManages(asg *astypes.AutoScalingGroup) bool {
	tags := asgTags(asg)
	return tags[p.clusterTag()] == "owned" && tags[nodegroupTag] == ""
}

func asgTags(asg *astypes.AutoScalingGroup) map[string]string {
	tags := map[string]string{}
	for _, tag := range asg.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

// title names the group in a message.
func (g *group) title() string { return "group " + g.name }

func (g *group) managed() bool { return g.nodegroup != nil }

// customImage reports whether the image is set by the owner's launch template.
func (g *group) customImage() bool {
	return !g.managed() || g.nodegroup.AmiType == ekstypes.AMITypesCustom
}

// tags are those of the resource that holds the record.
func (g *group) tags() map[string]string {
	if g.managed() {
		return g.nodegroup.Tags
	}
	return asgTags(g.asg)
}

func (g *group) desired() int {
	if g.asg == nil {
		return 0
	}
	return int(aws.ToInt32(g.asg.DesiredCapacity))
}

func (g *group) limits() limits {
	if g.managed() {
		scaling := cmp.Or(g.nodegroup.ScalingConfig, &ekstypes.NodegroupScalingConfig{})
		return limits{int(aws.ToInt32(scaling.MinSize)), int(aws.ToInt32(scaling.MaxSize))}
	}
	return g.enforcedLimits()
}

// enforcedLimits are Auto Scaling's, which the cluster autoscaler goes by too.
func (g *group) enforcedLimits() limits {
	return limits{int(aws.ToInt32(g.asg.MinSize)), int(aws.ToInt32(g.asg.MaxSize))}
}

// desiredSizeIsStale reports whether EKS has yet to learn the Auto Scaling group's size.
func (g *group) desiredSizeIsStale() bool {
	return g.managed() && g.nodegroup.ScalingConfig != nil && int(aws.ToInt32(g.nodegroup.ScalingConfig.DesiredSize)) != g.desired()
}

// instances are those that still exist.
func (g *group) instances() []astypes.Instance {
	if g.asg == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.asg.Instances), func(i astypes.Instance) bool {
		return i.LifecycleState == astypes.LifecycleStateTerminated || i.LifecycleState == astypes.LifecycleStateDetached
	})
}

func (g *group) empty() bool { return g.desired() == 0 && len(g.instances()) == 0 }

func (g *group) staying() []astypes.Instance { return slices.DeleteFunc(g.instances(), leaving) }

func leaving(instance astypes.Instance) bool {
	return strings.HasPrefix(string(instance.LifecycleState), string(astypes.LifecycleStateTerminating))
}

func (g *group) suspended() []string {
	var names []string
	if g.asg != nil {
		for _, process := range g.asg.SuspendedProcesses {
			names = append(names, aws.ToString(process.ProcessName))
		}
	}
	slices.Sort(names)
	return names
}

func (g *group) deleting() bool {
	if g.managed() {
		return g.nodegroup.Status == ekstypes.NodegroupStatusDeleting
	}
	return aws.ToString(g.asg.Status) != "" // Auto Scaling has no other status
}

// broken reports whether EKS has given up on a node group, which can then only be deleted.
func (g *group) broken() bool {
	return g.managed() && (g.nodegroup.Status == ekstypes.NodegroupStatusCreateFailed || g.nodegroup.Status == ekstypes.NodegroupStatusDeleteFailed)
}

func (g *group) busy() string {
	switch {
	case g.deleting():
		return "it is being deleted"
	case g.managed() && g.nodegroup.Status == ekstypes.NodegroupStatusCreating:
		return "EKS is creating it"
	case g.managed() && g.nodegroup.Status == ekstypes.NodegroupStatusUpdating:
		return "EKS is updating it"
	}
	return ""
}

func (g *group) requireIdle() error {
	if busy := g.busy(); busy != "" {
		return groupBusy(g.name, busy)
	}
	return nil
}

func (g *group) requireFenced() error {
	switch {
	case g.broken():
		return g.failure()
	case g.asg == nil:
		return refuse("node group %s has no Auto Scaling group", g.name)
	}
	return guard.Fenced(g.title(), g.fence.State)
}

func (p *provider) readFenced(ctx context.Context, name string) (*group, error) {
	g, err := p.readIdle(ctx, name)
	if err != nil {
		return nil, err
	}
	return g, g.requireFenced()
}
