package activities

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/providers"
)

// reviewRoute returns a route's hops, and all that stands against them but the pools' skew.
func reviewRoute(
	ctx context.Context, cloud cloudView, cluster clusterView, ref nodepool.PoolRef, route poolkind.Route, choices []spec.AddOn,
) (hops []runs.Hop, findings []runs.Finding, err error) {
	var addOns poolkind.AddOnPlan
	upgrader, hasAddOns := poolkind.Find[poolkind.AddOnUpgrader](cloud.provider)
	if hasAddOns {
		if addOns, err = upgrader.PlanAddOns(ctx, route, choices); err != nil {
			return nil, nil, err
		}
	}
	hops = slices.Concat(
		journey.Hops(ref.Location.Cloud(), route.From, nil, [][]runs.AddOnStep{addOns.Overdue}),
		journey.Hops(ref.Location.Cloud(), route.From, route.Via, addOns.Steps))
	if len(route.Via) == 0 {
		return hops, addOns.Findings, nil
	}
	plane, _ := poolkind.Find[poolkind.PlaneUpgrader](cloud.provider) // It has given the route.
	clouds, err := plane.ReviewRoute(ctx, route)
	if err != nil {
		return nil, nil, err
	}
	findings = slices.Concat(addOns.Findings, clouds.Findings)
	if !slices.ContainsFunc(hops, func(hop runs.Hop) bool { return hop.RaisesMinor }) {
		return hops, findings, nil
	}
	if hasAddOns {
		findings = append(findings, journey.SelfManaged(cluster.snapshot, addOns.Managed, hops[len(hops)-1].To)...)
	}
	drifting, err := unheldDrift(ctx, cloud, cluster)
	if err != nil {
		return nil, nil, err
	}
	findings = slices.Concat(findings, drifting, journey.Fargate(cluster.snapshot.Nodes, hops))
	counted, since, err := cluster.connection.DeprecatedAPIs(ctx)
	if signin.Lapsed(err) {
		return nil, nil, err
	}
	if err != nil {
		findings = append(findings, journey.SourceUnread("metrics", err))
	}
	findings = append(findings, journey.ShortMemory(since, time.Now())...)
	return hops, append(findings, journey.RemovedAPIs(append(counted, clouds.Uses...), hops)...), nil
}

// unheldDrift makes no call in a cluster that has none of Karpenter's nodes.
func unheldDrift(ctx context.Context, cloud cloudView, cluster clusterView) ([]runs.Finding, error) {
	names := journey.NodePools(cluster.snapshot.Nodes)
	if len(names) == 0 {
		return nil, nil
	}
	var held []string
	nodePools, err := poolkind.NodePoolsIn(cloud.provider, "")
	if reader, has := poolkind.Find[poolkind.DriftReader](nodePools); has {
		held, err = reader.DriftHeld(ctx)
	}
	if kind := providers.KindOf(err); err != nil && (signin.Lapsed(err) || kind != providers.Denied && kind != providers.Refused) {
		return nil, err
	}
	return journey.UnheldDrift(names, held, err), nil
}

// HopRequest asks whether a control plane can make its next hop now.
type HopRequest struct {
	Plane nodepool.PoolRef `json:"plane"`
	// Hops are those that are still to be made, the next one first.
	Hops           []runs.Hop    `json:"hops"`
	AddOns         []spec.AddOn  `json:"addOns,omitempty"`
	Waive          []spec.Waiver `json:"waive,omitempty"`
	IgnoreBlockers bool          `json:"ignoreBlockers,omitempty"`
}

// HopReview is how a cluster stands before a hop.
type HopReview struct {
	Blockers string `json:"blockers,omitempty"`
	// HeldBy describes another installation that is rolling one of its pools.
	HeldBy string `json:"heldBy,omitempty"`
	// Releases are the groups', by name. The hop must leave them as they are.
	Releases map[string]spec.Release `json:"releases,omitempty"`
	Census   recovery.Census         `json:"census"`
}

// ReviewHop looks at a cluster again, since its permit and the hops before this one may have taken days.
func (a *Activities) ReviewHop(ctx context.Context, request HopRequest) (review HopReview, err error) {
	ctx = calls.Look(ctx, nil)
	ref := request.Plane
	cloud, err := a.readCloud(ctx, ref)
	if err != nil {
		return review, err
	}
	connection, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return review, err
	}
	snapshot, err := a.freshSnapshot(ctx, ref.Location)
	if err != nil {
		return review, err
	}
	upgrader, has := poolkind.Find[poolkind.PlaneUpgrader](cloud.provider)
	if !has {
		return review, providers.Errorf(providers.Refused, "this worker's provider upgrades only pools")
	}
	// The cloud may since have ruled the cluster out, or taken it further by itself.
	route, err := upgrader.Route(ctx, request.Hops[len(request.Hops)-1].To)
	if err != nil {
		return review, err
	}
	// A pin is for the end of the whole way, where the plan has judged it, and these hops may stop short of that.
	skips := lists.Filter(request.AddOns, func(choice spec.AddOn) bool { return choice.Skip })
	_, findings, err := reviewRoute(ctx, cloud, clusterView{connection: connection, snapshot: snapshot}, ref, route, skips)
	if err != nil {
		return review, err
	}
	trailers := journey.Bystanders(ref.Location.Cloud(), cloud.groups, snapshot.Nodes)
	_, skews := journey.OrderRolls(ref.Location.Cloud(), request.Hops[:1], trailers)
	findings = runs.ApplyWaivers(append(findings, skews...), request.Waive)
	review.Blockers = describeBlockers(findings, request.IgnoreBlockers)
	review.Releases = releasesOf(cloud.groups)
	review.Census = recovery.TakeCensusOfAll(snapshot, ref.ID(), request.Waive, time.Now())
	review.HeldBy, err = a.poolHeldByOthers(ctx, ref, trailers)
	return review, err
}

func (a *Activities) poolHeldByOthers(ctx context.Context, plane nodepool.PoolRef, pools []journey.Trailer) (string, error) {
	for _, pool := range pools {
		ref := nodepool.PoolRef{Name: pool.Name, ClusterID: plane.ClusterID, Location: plane.Location, Karpenter: pool.Manager == nodepool.Karpenter}
		switch holder, err := a.otherHolder(ctx, ref); {
		case err != nil:
			return "", err
		case holder != "":
			return fmt.Sprintf("pool %s is being rolled by %s", pool.Name, holder), nil
		}
	}
	return "", nil
}

func releasesOf(groups []nodepool.Group) map[string]spec.Release {
	releases := map[string]spec.Release{}
	for _, group := range groups {
		releases[group.Name] = group.Release
	}
	return releases
}

// ArrivalRequest asks whether a hop has had its effect, and no other.
type ArrivalRequest struct {
	Plane   nodepool.PoolRef `json:"plane"`
	Version string           `json:"version"`
	// Releases are as in the HopReview.
	Releases map[string]spec.Release `json:"releases,omitempty"`
}

// Arrival is empty once a control plane has arrived.
type Arrival struct {
	// NotYet says what the API server does in place of serving the version.
	NotYet string `json:"notYet,omitempty"`
	// Moved describes the groups whose release has changed with the hop.
	Moved []string `json:"moved,omitempty"`
}

// CheckArrival asks the API server itself. That it is away is an answer, and no failure.
func (a *Activities) CheckArrival(ctx context.Context, request ArrivalRequest) (arrival Arrival, err error) {
	at := request.Plane.Location
	// A connection from before the hop may lead to a replica that is on its way out, and its watches have stood still.
	a.apis.Forget(at)
	served, err := a.servedVersion(ctx, at)
	switch {
	case signin.Lapsed(err):
		return arrival, err
	case err != nil:
		return Arrival{NotYet: fmt.Sprintf("it does not answer: %.300s", err)}, nil
	case !journey.Serves(served, request.Version):
		return Arrival{NotYet: "it serves " + served}, nil
	}
	a.clusters.Forget(at)
	cloud, err := a.readCloud(ctx, request.Plane)
	now := releasesOf(cloud.groups)
	for _, name := range slices.Sorted(maps.Keys(request.Releases)) {
		if is, exists := now[name]; exists && !request.Releases[name].Admits(is) {
			arrival.Moved = append(arrival.Moved, fmt.Sprintf("%s went from %s to %s", name, request.Releases[name], is))
		}
	}
	return arrival, err
}

func (a *Activities) servedVersion(ctx context.Context, at spec.Location) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, glanceLimit)
	defer cancel()
	api, err := a.apis.Get(ctx, at)
	if err != nil {
		return "", err
	}
	return api.ServedVersion(ctx)
}

// changePlane makes the next call of a change to a control plane or its add-ons.
func (p *changePass) changePlane(ctx context.Context) (providers.Operation, error) {
	plane, upgrades := poolkind.Find[poolkind.PlaneUpgrader](p.cloud)
	addOns, hasAddOns := poolkind.Find[poolkind.AddOnUpgrader](p.cloud)
	holder, holds := poolkind.Find[poolkind.PoolHolder](p.cloud)
	switch {
	case p.kind == kindControlPlane && upgrades:
		return plane.UpgradePlane(ctx, *p.change.ControlPlane)
	case p.kind == kindAddOn && hasAddOns:
		return addOns.UpgradeAddOn(ctx, *p.change.AddOn)
	case p.kind == kindReleasePools && holds:
		return holder.ReleasePools(ctx)
	}
	return providers.NoOperation, providers.Errorf(providers.Refused, "this worker's provider upgrades only pools")
}
