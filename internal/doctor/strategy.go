package doctor

import (
	"context"
	"fmt"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// testStrategies fails each pool that its strategy cannot roll, for the reason that a plan would give.
func (e *exam) testStrategies(ctx context.Context) {
	if !e.listed {
		return
	}
	for _, s := range e.subjects {
		result := Result{Area: Cloud, Name: fmt.Sprintf("the strategy %s", s.settings.Strategy), Pools: []string{s.pool}}
		if s.karpenter {
			result.Area, result.Name = Kubernetes, "the roll of a NodePool"
		}
		findings, err := ask(ctx, e.Doctor, func(ctx context.Context) ([]runs.Finding, error) { return e.review(ctx, s) })
		if err != nil {
			result.Outcome, result.Reason = probe.Untested, err.Error()
			e.report.Results.add(result)
			continue
		}
		for _, finding := range findings {
			if finding.Code == spec.CodeUnsupportedPool || finding.Code == spec.CodeSettingRefused {
				result.Outcome, result.Reason, result.Fixes = probe.Failed, finding.Message, []string{finding.Fix}
				e.report.Results.add(result)
			}
		}
	}
}

func (e *exam) review(ctx context.Context, s subject) ([]runs.Finding, error) {
	provider, groups, name := e.cloud.Provider, e.groups, s.pool
	if s.karpenter {
		provider, groups, name = e.nodePools.provider, e.nodePools.groups, s.group.Name
		if name == "" {
			return nil, refuse("the NodePool could not be read")
		}
	}
	pool, err := nodepool.Find(groups, name)
	if err != nil {
		return nil, err
	}
	if pool.Original, err = provider.Group(ctx, s.group.Name); err != nil {
		return nil, err
	}
	if findings := review.Unsupported(pool, s.settings.Strategy); len(findings) > 0 {
		return findings, nil
	}
	release, err := provider.Resolve(ctx, s.group.Name, e.file.TargetFor(e.cluster, s.choice), s.settings.Strategy)
	switch {
	case refused(err):
		// Whether the target can be had is for the plan to say.
		release = pool.Original.Release
	case err != nil:
		return nil, err
	}
	return provider.Review(ctx, s.group.Name, release, s.settings)
}
