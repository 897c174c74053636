package activities

import (
	"context"
	"fmt"

	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/providers"
)

// PlanRequest asks for one cluster's plan.
type PlanRequest struct {
	// File needs no cluster but this one.
	File    spec.Upgrade `json:"file"`
	Cluster spec.Cluster `json:"cluster"`
	Options runs.Options `json:"options"`
	// Compare asks what each pool would cost under every strategy, which takes more calls.
	Compare bool `json:"compare,omitempty"`
	// StageHooks are those of the file's stages that run in this cluster.
	StageHooks []spec.Hook `json:"stageHooks,omitempty"`
	// NextLeg asks only for what can be done now, of a cluster whose control plane is upgraded too.
	NextLeg bool `json:"nextLeg,omitempty"`
	// PlaneVersion then takes the place of the file's target for the control plane.
	PlaneVersion string `json:"planeVersion,omitempty"`
	// Targets are the releases that the first plan has fixed, by pool.
	Targets map[string]spec.Release `json:"targets,omitempty"`
}

// NewPlanRequest keeps a request small however large the fleet is.
func NewPlanRequest(file spec.Upgrade, cluster spec.Cluster, options runs.Options) PlanRequest {
	file.Clusters = nil
	return PlanRequest{File: file, Cluster: cluster, Options: options.In(cluster.Name)}
}

// PlanCluster works out what an upgrade of one cluster would do to each pool,
// and changes nothing. It fails if the cluster cannot be read.
func (a *Activities) PlanCluster(ctx context.Context, request PlanRequest) (runs.Plan, error) {
	ctx = calls.Look(ctx, nil)
	p, err := a.newPlanner(ctx, request)
	if err != nil {
		return runs.Plan{}, err
	}
	if len(p.choices()) > 0 || p.upgradesControlPlane() {
		if err := p.planAll(ctx); err != nil {
			return runs.Plan{}, err
		}
	}
	if !p.NextLeg {
		p.plan.LeftOut = append(p.planeLeftOut(), p.leftOut(ctx)...)
	}
	return p.plan, p.reviewHooks(ctx)
}

func (p *planner) planAll(ctx context.Context) (err error) {
	if p.cluster, err = p.acts.readCluster(ctx, p.Cluster.Location); err != nil {
		return err
	}
	if err := p.readLedgers(ctx, p.cluster.connection); err != nil {
		return err
	}
	if p.upgradesControlPlane() {
		return p.planJourney(ctx)
	}
	return p.addEach(ctx, p.choices())
}

func (p *planner) addEach(ctx context.Context, choices []string) error {
	for _, choice := range choices {
		if err := p.add(ctx, choice); err != nil {
			return fmt.Errorf("pool %s: %w", choice, err)
		}
	}
	return nil
}

// signInAttempts lets a plan replace both of its connections, which may be older than the last sign-in.
const signInAttempts = 3

// PlanBlockers is PlanCluster for a workflow, whose history has room only for
// the first few blockers of each pool.
func (a *Activities) PlanBlockers(ctx context.Context, request PlanRequest) (runs.Plan, error) {
	const perPool = 10
	plan, err := a.PlanCluster(ctx, request)
	if signin.Lapsed(err) && attemptInfo(ctx).Attempt >= signInAttempts {
		// Nothing has been changed, so there is nothing to wait for.
		return plan, providers.Errorf(providers.Denied, "%v", err)
	}
	if err != nil {
		return runs.Plan{}, err
	}
	blockers := plan.Blockers(request.Options)
	plan.Findings = nil
	plan.LeftOut = runs.FewLeftOut(plan.LeftOut)
	kept := map[string]int{}
	for _, blocker := range blockers {
		if kept[blocker.Pool] < perPool {
			kept[blocker.Pool]++
			plan.Findings = append(plan.Findings, blocker)
		}
	}
	return plan, nil
}

// Validate checks an upgrade that may have come straight through Temporal. It is
// an activity so that a stricter rule never changes how an old history replays.
func (a *Activities) Validate(_ context.Context, file spec.Upgrade) error {
	if err := file.Validate(); err != nil {
		return providers.Errorf(providers.Refused, "%v", err)
	}
	return spec.EachHook(file, func(hook *spec.Hook) error {
		if hook.File != "" {
			return providers.Errorf(providers.Refused, "hook %s: a worker reads no file; give the Job itself as manifest", hook.Name)
		}
		return nil
	})
}
