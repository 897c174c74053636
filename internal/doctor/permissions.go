package doctor

import (
	"context"
	"slices"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

const allPermissions = "the cloud's permissions"

func (e *exam) testPermissions(ctx context.Context) {
	if !e.listed && len(e.subjects) == 0 {
		e.testWithoutPools(ctx)
	}
	for _, s := range e.subjects {
		// A NodePool needs no more of the cloud than the sign-in has read.
		if !s.karpenter && !e.askPermissionTest(ctx, s) {
			e.tryReads(ctx, s)
		}
	}
}

// testWithoutPools asks what is the same for every pool, so that an identity with no
// permission at all is told of each at once. A cloud that must read the pool fails here.
func (e *exam) testWithoutPools(ctx context.Context) {
	unlisted := Result{Area: Cloud, Name: "the permissions that depend on a pool", Outcome: probe.Untested, Reason: "the pools could not be listed"}
	permissions, err := e.permissionsFor(ctx, "unlisted", e.file.SettingsFor(e.cluster, "").Strategy)
	if err != nil {
		unlisted.Name = allPermissions
	}
	for _, p := range permissions {
		if p.Outcome == probe.Untested {
			unlisted.Name = "the cloud's other permissions"
			continue
		}
		e.report.Results.add(resultOf(p, ""))
	}
	e.report.Results.add(unlisted)
}

func (e *exam) permissionsFor(ctx context.Context, group string, strategy spec.Strategy) ([]probe.Permission, error) {
	return ask(ctx, e.Doctor, func(ctx context.Context) ([]probe.Permission, error) {
		return e.cloud.TestPermissions(ctx, group, strategy)
	})
}

func resultOf(p probe.Permission, pool string) Result {
	return Result{
		Area: Cloud, Name: p.Name, Outcome: p.Outcome, Pools: []string{pool}, Resources: []string{p.Resource},
		Reason: p.Reason, Without: p.Without, Fixes: []string{p.Grant},
	}
}

// askPermissionTest reports whether it found something that stops a roll.
func (e *exam) askPermissionTest(ctx context.Context, s subject) (stopped bool) {
	permissions, err := e.permissionsFor(ctx, s.group.Name, s.settings.Strategy)
	if err != nil {
		e.report.Results.add(Result{Area: Cloud, Name: allPermissions, Outcome: probe.Untested, Pools: []string{s.pool}, Reason: err.Error()})
	}
	for _, p := range permissions {
		result := resultOf(p, s.pool)
		e.report.Results.add(result)
		stopped = stopped || result.Stops()
	}
	return stopped
}

// tryReads makes a plan's own reads, which tell of a denial that the permission test does not see.
func (e *exam) tryReads(ctx context.Context, s subject) {
	const what = "reading a pool and its target"
	// A denial is much the same for every pool, but for the names in its words.
	if slices.ContainsFunc(e.report.Results, func(r Result) bool { return r.Area == Cloud && r.Stops() }) {
		return
	}
	_, err := ask(ctx, e.Doctor, func(ctx context.Context) (spec.Release, error) {
		if _, err := e.cloud.Group(ctx, s.group.Name); err != nil {
			return spec.Release{}, err
		}
		return e.cloud.Resolve(ctx, s.group.Name, e.file.TargetFor(e.cluster, s.choice), s.settings.Strategy)
	})
	// Whether the target can be had is for the plan to say.
	if providers.KindOf(err) == providers.Denied {
		e.readFailed(what, s.pool, err)
	}
}
