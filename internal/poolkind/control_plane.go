package poolkind

import (
	"context"

	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// PlaneUpgrader is a Core that can upgrade its cluster's control plane, and leave the pools as they are.
type PlaneUpgrader interface {
	// Route returns the way to a file's target version, which is a minor, an exact version, latestPatch or controlPlane.
	// It fails with Refused, saying what to do, if there is none: the target is lower or not on offer, or the cluster is of a
	// sort whose pools the cloud would roll by itself.
	Route(ctx context.Context, target string) (Route, error)

	// ResolveUnder is Resolve as it would answer, as far as that can be known, once the control plane has this version.
	// The release has a Version. It may lack an Image that the cloud names only then.
	ResolveUnder(ctx context.Context, controlPlane, group string, target spec.Target, strategy spec.Strategy) (spec.Release, error)

	// ReviewRoute returns what the cloud has to say against a route that has hops. It leaves the pools' skew to its caller.
	ReviewRoute(ctx context.Context, route Route) (RouteReview, error)

	// UpgradePlane takes the control plane one hop, as a providers.Writer makes a change: it adopts an operation that is under way,
	// is Busy behind any other, and gives NoOperation once the cloud has finished at that version. It never forces,
	// and never has the cloud touch a pool.
	UpgradePlane(ctx context.Context, request PlaneRequest) (providers.Operation, error)
}

// Route is a control plane's way to a target.
type Route struct {
	// From is the version that it has. While the cloud is upgrading it, that is the one before, and the first of Via is under way.
	From string
	// Via are the versions of its hops, at most one minor apart and as exact as the cloud takes them. It is empty if it has arrived.
	Via []string
}

// RouteReview is what a cloud knows against a route.
type RouteReview struct {
	// Uses are those of removed APIs, in the cloud's own record. A record that cannot be read is a journey.SourceUnread among the Findings.
	Uses     []journey.APIUse
	Findings []runs.Finding
}

// PlaneRequest asks for one hop.
type PlaneRequest struct {
	Version string `json:"version"`
	// Token is the same for every try of one run at one hop, and differs between runs.
	Token string `json:"token"`
}

// PoolHolder is a PlaneUpgrader that has to keep the cloud from upgrading the pools after the control plane. UpgradePlane
// takes that hold, which must also run out by itself.
type PoolHolder interface {
	// ReleasePools lifts it, if it stands.
	ReleasePools(ctx context.Context) (providers.Operation, error)
}

// AddOnUpgrader is a PlaneUpgrader whose add-ons have versions of their own.
type AddOnUpgrader interface {
	// PlanAddOns says which updates follow each hop of a route or, if it has none, are due now. None goes down.
	PlanAddOns(ctx context.Context, route Route, choices []spec.AddOn) (AddOnPlan, error)

	// UpgradeAddOn takes one add-on to a version, as a providers.Writer makes a change, and keeps its owner's configuration.
	// One that has that version or a later one, and is not being updated, needs nothing more.
	UpgradeAddOn(ctx context.Context, request AddOnRequest) (providers.Operation, error)
}

// AddOnPlan is what becomes of a cluster's add-ons.
type AddOnPlan struct {
	// Steps has those of each hop, in their order. An add-on that has to go by way of other versions has several.
	Steps [][]runs.AddOnStep
	// Overdue come before the first hop. An earlier one has left them undone.
	Overdue []runs.AddOnStep
	// Managed names every add-on that the cloud manages in the cluster.
	Managed  []string
	Findings []runs.Finding
}

// DriftReader is a provider whose controller replaces drifted nodes by itself.
type DriftReader interface {
	// DriftHeld names the groups whose owners forbid that.
	DriftHeld(ctx context.Context) ([]string, error)
}

// AddOnRequest asks for one update. Its Token is as in PlaneRequest.
type AddOnRequest struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Token   string `json:"token"`
}
