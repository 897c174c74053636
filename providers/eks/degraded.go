package eks

import (
	"context"
	"errors"
	"slices"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// A failed launch leaves a node group DEGRADED until a launch succeeds, even if it is withdrawn.
// EKS still updates such a group's version. Whether it takes new limits is not known.

func (g *group) degraded() bool {
	return g.managed() && g.nodegroup.Status == ekstypes.NodegroupStatusDegraded
}

// onlyLaunchesFailed reports whether one good launch would clear all of the group's health issues.
func (g *group) onlyLaunchesFailed() bool {
	other := func(issue ekstypes.Issue) bool { return !slices.Contains(launchIssues, string(issue.Code)) }
	return len(g.issues()) > 0 && !slices.ContainsFunc(g.issues(), other)
}

// unhealthy is EKS's refusal to update a degraded node group.
type unhealthy struct{ error }

func (u unhealthy) Unwrap() error { return u.error }

// explainIfDegraded explains why EKS calls a degraded node group busy. That does not pass by itself.
func (g *group) explainIfDegraded(err error) error {
	if providers.KindOf(err) != providers.Busy || !g.degraded() || strings.Contains(strings.ToLower(err.Error()), "in progress") {
		return err
	}
	cause := g.failure()
	if g.onlyLaunchesFailed() {
		return unhealthy{providers.Errorf(providers.KindOf(cause), "EKS takes no update until the group launches a machine: %v", cause)}
	}
	return unhealthy{providers.Errorf(providers.KindOf(cause), "EKS takes no update while %v", cause)}
}

// widenLimits gives a group a fence's limits. It goes round an EKS that refuses them, since only a launch would change its mind.
func (p *provider) widenLimits(ctx context.Context, g *group, wanted limits) (providers.Operation, error) {
	operation, err := p.setLimits(ctx, g, wanted)
	if _, refused := errors.AsType[unhealthy](err); refused && g.onlyLaunchesFailed() {
		return providers.NoOperation, p.enforceLimits(ctx, g, wanted)
	}
	return operation, err
}

// restoreDegradedScaling parks the group by way of Auto Scaling before it asks EKS, so that a refusal leaves it autoscaling.
func (p *provider) restoreDegradedScaling(
	ctx context.Context, g *group, wanted limits, stillSuspended []string,
) (providers.Operation, error) {
	g.fence.State = nodepool.Parked
	g.imposed = append(g.presentLimits(), wanted.bounds())
	if err := p.saveRecord(ctx, g); err != nil {
		return providers.NoOperation, err
	}
	if err := p.enforceLimits(ctx, g, wanted); err != nil {
		return providers.NoOperation, err
	}
	if err := p.resumeAutoscaling(ctx, g, stillSuspended); err != nil {
		return providers.NoOperation, err
	}
	operation, err := p.updateScaling(ctx, g, wanted)
	if _, refused := errors.AsType[unhealthy](err); refused {
		return providers.NoOperation, refuse("group %s autoscales again within its limits, but EKS still has the limits %d to %d, not %d to %d. %v; "+
			"the next upgrade puts that right, and so does `poolroll cleanup` once the group is ACTIVE",
			g.name, g.limits().min, g.limits().max, wanted.min, wanted.max, err)
	}
	return operation, err
}

func (r *review) health() {
	switch {
	case !r.degraded():
	// A run that stopped must be able to go on.
	case r.onlyLaunchesFailed(), r.recorded != nil:
		r.warn(spec.CodePoolDegraded, "check that its cause has passed; EKS clears a failed launch only when a later one succeeds",
			"%v", r.failure())
	default:
		r.block(spec.CodeUnsupportedPool, "clear its health issues first, since EKS may refuse to update it", "%v", r.failure())
	}
}
