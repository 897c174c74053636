package eks

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/guard"
	"github.com/poolroll/poolroll/providers/internal/lineage"
	"github.com/poolroll/poolroll/providers/internal/owner"
)

const (
	processLaunch    = "Launch"
	processTerminate = "Terminate"
	processRebalance = "AZRebalance"
)

var (
	// parkedProcesses replace machines without a drain, so they stay off until a group is free.
	parkedProcesses = []string{processRebalance, "InstanceRefresh"}
	// heldProcesses add those that resize a group.
	heldProcesses = slices.Concat(parkedProcesses, []string{"AlarmNotification", "ScheduledActions"})
	// touchedProcesses add the one that Resize suspends for a moment.
	touchedProcesses = slices.Concat(heldProcesses, []string{processLaunch})
)

func (p *provider) Fence(ctx context.Context, name string, request providers.FenceRequest) (providers.Operation, error) {
	g, err := p.find(ctx, name)
	if err != nil {
		return providers.NoOperation, err
	}
	if g.holding != nil {
		return providers.NoOperation, p.fenceHolder(ctx, g, request)
	}
	if g.copied {
		return providers.NoOperation, lineage.CopiedRecordError(g.title())
	}
	if err := p.recoverRecord(ctx, g, request.Record, request.Mend); err != nil {
		return providers.NoOperation, err
	}
	if g.managed() && g.ownersUpdateConfig != nil {
		if operation, err := p.undelegate(ctx, g); err != nil || operation != providers.NoOperation {
			return operation, err
		}
	}
	if request.State == nodepool.Unfenced && g.recorded == nil {
		return providers.NoOperation, p.eraseTags(ctx, g, fenceTags...)
	}
	if err := g.requireIdle(); err != nil {
		return providers.NoOperation, err
	}
	if err := guard.Fence(g.title(), g.fenceState(), request.State, g.unsupported()); err != nil {
		return providers.NoOperation, err
	}
	if request.State == nodepool.Unfenced {
		return p.free(ctx, g, request.Revert)
	}
	return p.holdOrPark(ctx, g, request)
}

// holdOrPark records the owner's settings, unless it has already, before it overrides them.
func (p *provider) holdOrPark(ctx context.Context, g *group, request providers.FenceRequest) (providers.Operation, error) {
	if g.recorded == nil {
		if err := p.requireRollable(ctx, g); err != nil {
			return providers.NoOperation, err
		}
		g.sign()
	}
	owners := g.owner()
	if request.LimitsOf != "" {
		source, err := p.read(ctx, request.LimitsOf)
		if err != nil {
			return providers.NoOperation, err
		}
		owners.limits = source.owner().limits
	}
	if owners.discovery == nil {
		if err := p.eraseTags(ctx, g, tagAutoscaler); err != nil {
			return providers.NoOperation, err
		}
	}
	moves := g.fence.State != request.State
	g.recorded = &owners
	g.fence = request.Fence
	if g.asg == nil || g.broken() {
		return providers.NoOperation, p.saveRecord(ctx, g)
	}

	wanted := limits{0, max(g.limits().max, g.desired(), request.Ceiling)}
	if request.State == nodepool.Parked {
		widened := owner.Widened(owners.bounds(), g.desired())
		wanted = limits{widened.Min, widened.Max}
	}
	// The limits go on record before they are set, so that they never pass for an owner's.
	arrived := owner.Imposed{wanted.bounds()}
	if moves || !slices.Equal(g.imposed, arrived) || !slices.Equal(g.presentLimits(), arrived) {
		g.imposed = append(g.presentLimits(), wanted.bounds())
	}
	if err := p.saveRecord(ctx, g); err != nil {
		return providers.NoOperation, err
	}
	if operation, err := p.impose(ctx, g, wanted); err != nil || operation != providers.NoOperation || g.degraded() && g.limits() != wanted {
		return operation, err
	}
	g.imposed = arrived
	return providers.NoOperation, p.saveRecord(ctx, g)
}

// impose gives a group the settings of the fence that is on its record.
func (p *provider) impose(ctx context.Context, g *group, wanted limits) (providers.Operation, error) {
	if g.fence.State == nodepool.Parked {
		return p.restoreScaling(ctx, g, wanted, parkedProcesses)
	}
	if err := p.hold(ctx, g); err != nil {
		return providers.NoOperation, err
	}
	return p.widenLimits(ctx, g, wanted)
}

// restoreScaling gives a group its limits, and only then its autoscaler, which would use any others.
func (p *provider) restoreScaling(ctx context.Context, g *group, wanted limits, stillSuspended []string) (providers.Operation, error) {
	if g.degraded() && g.limits() != wanted {
		return p.restoreDegradedScaling(ctx, g, wanted, stillSuspended)
	}
	if operation, err := p.setLimits(ctx, g, wanted); err != nil || operation != providers.NoOperation {
		return operation, err
	}
	return providers.NoOperation, p.resumeAutoscaling(ctx, g, stillSuspended)
}

func (p *provider) requireRollable(ctx context.Context, g *group) error {
	described, err := p.describe(ctx, g)
	if err != nil {
		return err
	}
	if err := guard.Supported(g.title(), described.Unsupported); err != nil {
		return err
	}
	if described.Busy != "" {
		return groupBusy(g.name, described.Busy)
	}
	refresh, err := p.runningRefresh(ctx, g)
	if refresh != "" {
		return groupBusy(g.name, refresh)
	}
	return err
}

// hold stops all else that resizes a group, and completes a clone.
func (p *provider) hold(ctx context.Context, g *group) error {
	if err := p.suspendOnly(ctx, g, heldProcesses); err != nil {
		return err
	}
	if g.discovery() != nil {
		// Its owner may have added the tag just now.
		if err := p.saveRecord(ctx, g); err != nil {
			return err
		}
		if err := p.untagASG(ctx, g, discoveryTag); err != nil {
			return err
		}
	}
	return p.copyAttachments(ctx, g)
}

// resumeAutoscaling lets the owner's autoscaling work again.
func (p *provider) resumeAutoscaling(ctx context.Context, g *group, stillSuspended []string) error {
	if err := p.copyAttachments(ctx, g); err != nil {
		return err
	}
	if owners := g.owner(); owners.discovery != nil && g.discovery() == nil {
		if err := p.tagASG(ctx, g, asgTag(*g.asg.AutoScalingGroupName, discoveryTag, owners.discovery, &owners.propagate)); err != nil {
			return err
		}
	}
	return p.suspendOnly(ctx, g, stillSuspended)
}

func (p *provider) free(ctx context.Context, g *group, revert bool) (providers.Operation, error) {
	if g.asg != nil && !g.broken() {
		owners := g.owner()
		if g.desired() > owners.max {
			return providers.NoOperation, refuse(
				"will not free group %s: it wants %d machines, and its own maximum of %d would make Auto Scaling remove some without a drain",
				g.name, g.desired(), owners.max)
		}
		if err := p.restoreVersion(ctx, g, revert); err != nil {
			return providers.NoOperation, err
		}
		if operation, err := p.restoreScaling(ctx, g, owners.limits, nil); err != nil || operation != providers.NoOperation {
			return operation, err
		}
	}
	return providers.NoOperation, p.eraseTags(ctx, g, fenceTags...)
}

// suspendOnly leaves these and the owner's own suspended, of the processes that poolroll touches.
func (p *provider) suspendOnly(ctx context.Context, g *group, ours []string) error {
	wanted := slices.Concat(ours, except(g.owner().suspended, ours))
	if err := p.suspend(ctx, g, except(wanted, g.suspended())...); err != nil {
		return err
	}
	return p.resume(ctx, g, except(among(g.suspended(), touchedProcesses), wanted)...)
}

func (p *provider) suspend(ctx context.Context, g *group, processes ...string) error {
	if len(processes) == 0 { // an empty list would mean all
		return nil
	}
	_, err := p.autoscaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{
		AutoScalingGroupName: g.asg.AutoScalingGroupName, ScalingProcesses: processes,
	})
	return classify(err, "suspend %s in group %s", strings.Join(processes, ", "), g.name)
}

func (p *provider) resume(ctx context.Context, g *group, processes ...string) error {
	if len(processes) == 0 { // an empty list would mean all
		return nil
	}
	_, err := p.autoscaling.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{
		AutoScalingGroupName: g.asg.AutoScalingGroupName, ScalingProcesses: processes,
	})
	return classify(err, "resume %s in group %s", strings.Join(processes, ", "), g.name)
}

// setLimits never lowers the group's size: callers pass a maximum that holds it.
func (p *provider) setLimits(ctx context.Context, g *group, wanted limits) (providers.Operation, error) {
	if g.limits() != wanted || g.enforcedLimits() != wanted {
		if err := p.requireLimitsAsRead(ctx, g); err != nil {
			return providers.NoOperation, err
		}
	}
	if g.managed() && g.limits() != wanted {
		return p.updateScaling(ctx, g, wanted)
	}
	return providers.NoOperation, p.enforceLimits(ctx, g, wanted)
}

// enforceLimits sets the limits of the Auto Scaling group, without telling EKS.
func (p *provider) enforceLimits(ctx context.Context, g *group, wanted limits) error {
	if g.enforcedLimits() == wanted {
		return nil
	}
	update := &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: g.asg.AutoScalingGroupName, MinSize: new(int32(wanted.min)), MaxSize: new(int32(wanted.max)),
	}
	// Not every implementation of this API keeps a policy that an update leaves out.
	if named := templateSpec(g.asg); named != nil && !g.managed() {
		_, update.MixedInstancesPolicy = launchSettings(g.asg, versionOf(named))
	}
	_, err := p.autoscaling.UpdateAutoScalingGroup(ctx, update)
	return classify(err, "set the size limits of group %s", g.name)
}

// updateScaling sets a node group's limits. EKS checks them against its own
// desiredSize, so that is sent too if it is stale or too low.
func (p *provider) updateScaling(ctx context.Context, g *group, wanted limits) (providers.Operation, error) {
	scaling := &ekstypes.NodegroupScalingConfig{MinSize: new(int32(wanted.min)), MaxSize: new(int32(wanted.max))}
	if g.desiredSizeIsStale() || g.desired() < wanted.min {
		scaling.DesiredSize = new(int32(max(g.desired(), wanted.min)))
	}
	out, err := p.eks.UpdateNodegroupConfig(ctx, &awseks.UpdateNodegroupConfigInput{
		ClusterName: &p.cluster, NodegroupName: &g.name, ScalingConfig: scaling,
	})
	if err != nil {
		return providers.NoOperation, g.explainIfDegraded(classify(err, "set the size limits of node group %s", g.name))
	}
	return newOperation(updating, aws.ToString(out.Update.Id), g.name), nil
}
