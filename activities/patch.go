package activities

import (
	"context"
	"fmt"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/providers"
)

// patchOnOffer warns of a patch that the target passes over, though it seems to ask for the newest.
func (p *planner) patchOnOffer(ctx context.Context, plan runs.PoolPlan, group string, target spec.Target) ([]runs.Finding, error) {
	staysOnMinor := target.Version == "" || strings.Count(target.Version, ".") == 1
	if plan.Karpenter && !p.Options.Rollback && len(p.Options.Nodes) == 0 && (target.Image == spec.ImageLatest || target.Version == spec.VersionLatestPatch) {
		return runs.ApplyWaivers([]runs.Finding{{
			Code: spec.CodeNotRead, Severity: runs.Warning, Object: spec.PoolObject(plan.Name),
			Message: "its NodeClass alone picks the image, so only drift was looked at, and not whether that image is the newest",
			Fix:     "keep the NodeClass current; poolroll nodes shows how old the image is",
		}}, plan.Policy.Waive), nil
	}
	if p.Options.Rollback || len(p.Options.Nodes) > 0 || plan.Karpenter || p.upgradesControlPlane() || target.Image != spec.ImageLatest || !staysOnMinor || plan.To.Version != plan.From.Version {
		return nil, nil
	}
	target.Version = spec.VersionLatestPatch
	patch, err := p.cloud.provider.Resolve(ctx, group, target, plan.Settings.Strategy)
	finding := runs.Finding{Severity: runs.Warning, Object: spec.PoolObject(plan.Name)}
	kind := providers.KindOf(err)
	switch {
	case kind == providers.Denied && !signin.Lapsed(err):
		finding.Code = spec.CodeNotRead
		finding.Message = "a newer patch may be on offer: " + err.Error()
		finding.Fix = "grant that permission to be told of patches"
	case kind == providers.Refused:
		return nil, nil
	case err != nil || patch.Version == plan.To.Version:
		return nil, err
	default:
		finding.Code = spec.CodePatchAvailable
		finding.Message = fmt.Sprintf("it stays on %s, since image: latest changes no version, and %s is on offer",
			plan.To.Version, patch.Version)
		finding.Fix = "set version: " + spec.VersionLatestPatch + " in the target, which never changes the minor"
	}
	return runs.ApplyWaivers([]runs.Finding{finding}, plan.Policy.Waive), nil
}
