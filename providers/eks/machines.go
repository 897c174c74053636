package eks

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/guard"
)

const (
	idsPerFilter     = 200
	idsPerProtection = 50
)

func (p *provider) machines(ctx context.Context, g *group) ([]nodepool.Machine, error) {
	images, err := p.imagesOf(ctx, g)
	if err != nil {
		return nil, err
	}
	var machines []nodepool.Machine
	// A self-managed group has no holder that would list a machine from the start of its detach.
	listed := g.instances()
	if g.managed() || g.holding != nil {
		listed = g.members()
	}
	drift, err := p.driftOf(ctx, g, listed)
	if err != nil {
		return nil, err
	}
	for _, instance := range listed {
		id := aws.ToString(instance.InstanceId)
		machine := newMachine(id, aws.ToString(instance.AvailabilityZone), images[id])
		machine.Leaving = leaving(instance)
		machine.Drift = drift[id]
		machines = append(machines, machine)
	}
	slices.SortFunc(machines, func(a, b nodepool.Machine) int { return cmp.Compare(a.ID, b.ID) })
	return machines, nil
}

func newMachine(id, zone, imageID string) nodepool.Machine {
	return nodepool.Machine{ID: id, ProviderID: "aws:///" + zone + "/" + id, Zone: zone, Image: imageID}
}

// imagesOf asks EC2 what each instance started from, which a template version need not tell.
func (p *provider) imagesOf(ctx context.Context, g *group) (map[string]string, error) {
	// Each is asked for once, or a large group would cost a call for every page at every look.
	stored, _ := p.instanceImages.Load(g.name)
	known, _ := stored.(map[string]string)
	images := map[string]string{}
	unknown := slices.DeleteFunc(idsOf(g.instances()), func(id string) bool {
		images[id] = known[id]
		return known[id] != ""
	})
	found, err := p.describeInstances(ctx, g, unknown)
	if err != nil {
		return nil, err
	}
	for _, instance := range found {
		images[aws.ToString(instance.InstanceId)] = aws.ToString(instance.ImageId)
	}
	p.instanceImages.Store(g.name, images)
	return images, nil
}

// describeInstances uses a filter, which unlike a list of ids bears with one that EC2 does not list.
func (p *provider) describeInstances(ctx context.Context, g *group, all []string) ([]ec2types.Instance, error) {
	var found []ec2types.Instance
	for ids := range slices.Chunk(all, idsPerFilter) {
		pages := ec2.NewDescribeInstancesPaginator(p.ec2, &ec2.DescribeInstancesInput{
			Filters: []ec2types.Filter{{Name: new("instance-id"), Values: ids}},
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, classify(err, "read the instances of group %s", g.name)
			}
			for _, reservation := range page.Reservations {
				found = append(found, reservation.Instances...)
			}
		}
	}
	return found, nil
}

func idsOf(instances []astypes.Instance) []string {
	var ids []string
	for _, instance := range instances {
		ids = append(ids, aws.ToString(instance.InstanceId))
	}
	return ids
}

// Resize goes to Auto Scaling for a managed group too, as the cluster autoscaler
// does: that works at once, and also while EKS calls the group degraded.
func (p *provider) Resize(ctx context.Context, name string, request providers.ResizeRequest) (providers.Operation, error) {
	g, err := p.readFenced(ctx, name)
	if err != nil {
		return providers.NoOperation, err
	}
	if g.holding != nil {
		return providers.NoOperation, g.resizeHolder(request.Total)
	}
	if err := guard.Floor(g.title(), request.Total, len(g.staying())); err != nil {
		return providers.NoOperation, err
	}
	if request.Total < g.desired() {
		return providers.NoOperation, p.withdrawLaunches(ctx, g, request.Total)
	}
	// This resumes launches after a withdrawal that was cut short, and keeps a half-made clone from launching.
	if err := p.hold(ctx, g); err != nil || request.Total == g.desired() {
		return providers.NoOperation, err
	}
	return providers.NoOperation, p.setDesired(ctx, g, request.Total)
}

// withdrawLaunches takes back launches that have no machine. Launching is suspended
// meanwhile: a machine that came between the count and the change would put the
// group over its size, and Auto Scaling might then remove one that has pods.
func (p *provider) withdrawLaunches(ctx context.Context, g *group, total int) error {
	err := p.suspend(ctx, g, processLaunch)
	if err == nil {
		err = p.lowerDesired(ctx, g, total)
	}
	if err := p.resume(ctx, g, processLaunch); err != nil {
		return err
	}
	return err
}

func (p *provider) lowerDesired(ctx context.Context, g *group, total int) error {
	history, err := p.activities(ctx, g)
	if err != nil {
		return err
	}
	g, err = p.readFenced(ctx, g.name)
	if err != nil {
		return err
	}
	if history.hasUnlistedLaunch(g.instances()) {
		return providers.Errorf(providers.Busy, "group %s is in the middle of launching a machine", g.name)
	}
	if err := guard.Floor(g.title(), total, len(g.staying())); err != nil {
		return err
	}
	return p.setDesired(ctx, g, total)
}

func (p *provider) setDesired(ctx context.Context, g *group, total int) error {
	_, err := p.autoscaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: g.asg.AutoScalingGroupName, DesiredCapacity: new(int32(total)),
	})
	return classify(err, "resize group %s to %d", g.name, total)
}

// Remove terminates only what it has just seen staying in this group. The call
// has no idempotency token, and a second one would lower the size again.
func (p *provider) Remove(ctx context.Context, name string, machineIDs []string) (providers.Operation, error) {
	g, err := p.readFenced(ctx, name)
	if err != nil {
		return providers.NoOperation, err
	}
	targets := withIDs(g.staying(), machineIDs)
	// The policy may have been set since the group was fenced.
	if len(targets) > 0 && g.retains() {
		return providers.NoOperation, refuse("will not terminate machines of group %s: %s", name, retentionPolicy)
	}
	// A removal unbalances the zones, and EKS may have resumed AZRebalance by itself.
	if err := p.suspend(ctx, g, except(parkedProcesses, g.suspended())...); err != nil {
		return providers.NoOperation, err
	}
	if err := p.setProtection(ctx, g, idsOf(protectedOf(targets)), false); err != nil {
		return providers.NoOperation, err
	}
	// More machines than the group wants means that the size is lowered already,
	// by a call that the list of instances does not show yet.
	surplus := len(g.staying()) - g.desired()
	for i, id := range idsOf(targets) {
		_, err := p.autoscaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &id, ShouldDecrementDesiredCapacity: new(i >= surplus),
		}, neverResent)
		if hasCode(err, "ValidationError") && strings.Contains(err.Error(), "Instance Id not found") {
			return providers.NoOperation, providers.Errorf(providers.Busy, "instance %s has just left group %s by itself", id, name)
		}
		if err != nil {
			return providers.NoOperation, classify(err, "terminate instance %s of group %s", id, name)
		}
	}
	return providers.NoOperation, nil
}

func protectedOf(instances []astypes.Instance) []astypes.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(i astypes.Instance) bool { return !aws.ToBool(i.ProtectedFromScaleIn) })
}

// setProtection gives machines scale-in protection, or lifts it.
func (p *provider) setProtection(ctx context.Context, g *group, all []string, protected bool) error {
	for ids := range slices.Chunk(all, idsPerProtection) {
		_, err := p.autoscaling.SetInstanceProtection(ctx, &autoscaling.SetInstanceProtectionInput{
			AutoScalingGroupName: g.asg.AutoScalingGroupName, InstanceIds: ids, ProtectedFromScaleIn: &protected,
		})
		if err != nil {
			return classify(err, "change the scale-in protection of %s", strings.Join(ids, ", "))
		}
	}
	return nil
}
