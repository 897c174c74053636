package eks

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// The transitions of a lifecycle hook.
const (
	onLaunch    = "autoscaling:EC2_INSTANCE_LAUNCHING"
	onTerminate = "autoscaling:EC2_INSTANCE_TERMINATING"
)

// reviewDirect blocks a roll whose machines cannot be set aside unharmed.
func (p *provider) reviewDirect(ctx context.Context, r *review) error {
	if r.wanted.Strategy != spec.Direct || r.empty() || r.release.Admits(r.current.release) {
		return nil
	}
	reasons, err := p.immovable(ctx, r.group)
	if err != nil {
		return err
	}
	name := p.holderName(r.name)
	holder, err := p.describeASG(ctx, name)
	if err != nil {
		return err
	}
	if holder != nil && !p.selfManages(holder) {
		reasons = append(reasons, "its holder would be named "+name+", and a group that is not poolroll's has that name")
		holder = nil
	}
	unready := statesOf(r.keeps())
	if len(reasons)+len(unready) == 0 {
		return nil
	}
	instead, err := p.insteadOfDirect(ctx, r, holder != nil)
	if err != nil {
		return err
	}
	for _, reason := range reasons {
		r.block(spec.CodeUnsupportedPool, instead, "strategy direct cannot set the machines of %s aside: %s", r.name, reason)
	}
	if len(unready) > 0 {
		r.blockUnlessBegun(spec.CodePoolBusy, "wait for that to pass, or "+instead,
			"strategy direct can set aside only machines that are InService, and %s", text.JoinNames(unready))
	}
	return nil
}

// insteadOfDirect names a strategy that can reach the target.
func (p *provider) insteadOfDirect(ctx context.Context, r *review, hasHolder bool) (string, error) {
	if hasHolder {
		return "finish the upgrade that stopped, or run poolroll cleanup, and then " + useReimage, nil
	}
	plane, err := p.ControlPlane(ctx)
	if r.customImage() || r.release.Version == plane.Version {
		return useReimage, err
	}
	return "use strategy native, or reimage with the control plane's version as the target", err
}

func (p *provider) requireMovable(ctx context.Context, g *group) error {
	reasons, err := p.immovable(ctx, g)
	if len(reasons) > 0 {
		return refuse("will not set the machines of %s aside: %s; %s", g.name, text.JoinClauses(reasons), useReimage)
	}
	return err
}

// immovable says what would be lost if a node group's machines went to a holder, or came back.
func (p *provider) immovable(ctx context.Context, g *group) ([]string, error) {
	reasons, err := p.unattachable(ctx, g, g.keeps(), g.asg.AvailabilityZones)
	if err != nil {
		return nil, err
	}
	sources := slices.Concat(g.asg.TargetGroupARNs, g.asg.LoadBalancerNames)
	for _, source := range g.asg.TrafficSources {
		sources = append(sources, aws.ToString(source.Identifier))
	}
	if sources = slices.Compact(slices.Sorted(slices.Values(sources))); len(sources) > 0 {
		reasons = append(reasons, "a detach would take them all out of "+text.JoinNames(sources)+" while they serve")
	}
	hooks, err := p.ownersHooks(ctx, g)
	for _, hook := range hooks {
		if aws.ToString(hook.LifecycleTransition) == onLaunch && aws.ToString(hook.DefaultResult) != "CONTINUE" {
			reasons = append(reasons, "launch hook "+aws.ToString(hook.LifecycleHookName)+
				" ends a machine that does not answer it, as one that is moved back may not")
		}
	}
	return reasons, err
}

// unattachable says why a group in these zones would refuse some of g's instances.
func (p *provider) unattachable(ctx context.Context, g *group, instances []astypes.Instance, zones []string) ([]string, error) {
	images, err := p.imagesOf(ctx, g)
	if err != nil {
		return nil, err
	}
	var reasons []string
	used := map[string]bool{}
	for _, instance := range instances {
		id, zone := aws.ToString(instance.InstanceId), aws.ToString(instance.AvailabilityZone)
		if !slices.Contains(zones, zone) {
			reasons = append(reasons, "instance "+id+" is in "+zone+", where the group has no subnet any more")
		}
		// EC2 may not list a machine that has just been launched, whose image then exists.
		if images[id] != "" {
			used[images[id]] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(used)) {
		found, err := p.namedImage(ctx, id)
		if err != nil {
			return nil, err
		}
		if !found.available {
			reasons = append(reasons, "image "+id+" was deregistered or made private, and Auto Scaling attaches no machine whose image is gone")
		}
	}
	return reasons, nil
}
