package eks

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
	"github.com/poolroll/poolroll/providers/internal/guard"
)

func (p *provider) Delete(ctx context.Context, name string) (providers.Operation, error) {
	operation, err := p.startDeletion(ctx, name)
	if providers.KindOf(err) == providers.Gone {
		return providers.NoOperation, nil
	}
	return operation, err
}

func (p *provider) startDeletion(ctx context.Context, name string) (providers.Operation, error) {
	g, err := p.readIdle(ctx, name)
	if err != nil {
		return providers.NoOperation, err
	}
	if err := g.requireEmpty("delete"); err != nil {
		return providers.NoOperation, err
	}
	if err := p.withdrawSparesVersion(ctx, g); err != nil {
		return providers.NoOperation, err
	}
	// The template goes first: once the group has gone, nothing would lead to it.
	leftover := p.retireScratchTemplate(ctx, g)
	if leftover != nil && !failures.LacksPermission(leftover) {
		return providers.NoOperation, leftover
	}
	if g.managed() {
		_, err = p.eks.DeleteNodegroup(ctx, &awseks.DeleteNodegroupInput{ClusterName: &p.cluster, NodegroupName: &name}, func(o *awseks.Options) {
			o.Retryer = throttlingOnly() // a later attempt needs a new look at the machines
		})
	} else {
		// Without ForceDelete, Auto Scaling too refuses a group that has machines.
		_, err = p.autoscaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &name}, neverResent)
	}
	if err != nil {
		return providers.NoOperation, classify(err, "delete group %s", name)
	}
	if leftover != nil {
		return providers.NoOperation, leftover
	}
	return newOperation(deleting, "", name), nil
}

// requireEmpty does not go by the autoscaler's tag. EKS gives that to every node group, a broken one too.
func (g *group) requireEmpty(verb string) error {
	if g.holding != nil { // it launches nothing, whatever its size
		return guard.Empty(verb, g.title(), guard.Occupancy{Machines: max(len(g.instances()), len(g.holding.transit.ids))})
	}
	return guard.Empty(verb, g.title(), guard.Occupancy{Machines: len(g.instances()), Desired: g.desired()})
}
