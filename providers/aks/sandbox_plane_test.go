package aks

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
)

func TestTheControlPlaneIsUpgradedAlone(t *testing.T) {
	const flowcontrol = "flowcontrol.apiserver.k8s.io"
	var allowed []string
	for _, file := range []string{"aks.json", "aks-control-plane.json"} {
		text, err := os.ReadFile(filepath.Join("..", "..", "deploy", "permissions", file))
		must(t, err)
		var role struct{ Actions []string }
		must(t, json.Unmarshal(text, &role))
		allowed = append(allowed, role.Actions...)
	}
	_, p, client := openSandbox(t, sandboxtest.Cluster{
		Version: "1.34",
		Faults:  sandboxtest.Faults{LoseReplies: 1, AllowOnly: allowed},
		// The first hop is that of a twin whose caller only reads, and the second that of one whose caller writes.
		DeprecatedAPIs: []sandboxtest.DeprecatedAPI{
			{Group: flowcontrol, Version: "v1beta2", Resource: "flowschemas", RemovedRelease: "1.35", Verb: "watch"},
			{Group: flowcontrol, Version: "v1beta3", Resource: "flowschemas", RemovedRelease: "1.36", Verb: "patch"},
		},
		Pools: []sandboxtest.Pool{
			{Name: "apps", Nodes: 1, AKS: json.RawMessage(`{"cluster":{"failedUpgrades":1,"properties":{"enableNamespaceResources":true,
				"serviceMeshProfile":{"mode":"Istio","istio":{"revisions":["asm-1-27"]}}}}}`)},
			{Name: "minor", Nodes: 1, AKS: json.RawMessage(`{"version":"1.34"}`)},
		},
	})
	d, ctx := driver{t, p, client}, t.Context()
	before := []nodepool.Group{d.group("apps"), d.group("minor")}
	route := d.expectRoute("1.34.7", "1.35.6", "1.36.3")
	review, err := p.ReviewRoute(ctx, route)
	must(t, err)
	expectFindings(t, "the route", review.Findings, "warning control-plane-outage", "warning add-on-incompatible: its Istio add-on stays at revision asm-1-27")
	release, err := p.ResolveUnder(ctx, "1.36.3", "apps", spec.Target{Version: "1.36"}, spec.Reimage)
	if err != nil || release.Version != "1.36.3" || release.Image != "" {
		t.Errorf("under 1.36.3 the pool would get %v, %v", release, err)
	}
	answers, err := p.ControlPlanePermissions(ctx)
	if err != nil || len(answers) != 3 || slices.ContainsFunc(answers, func(a probe.Permission) bool { return a.Outcome != probe.Held }) {
		t.Errorf("the permissions are %+v, %v", answers, err)
	}

	// The reply is lost, and the next try adopts the operation, which fails.
	expectFailure(t, d.try(d.hop("1.35.6")), providers.Refused, "ControlPlaneAddOnsNotReady")
	d.expectRoute("1.35", "1.35.6", "1.36.3")

	_, err = d.hop("1.35.6")()
	expectFailure(t, err, providers.Unavailable, "InternalServerError")
	if plane, err := p.ControlPlane(ctx); err != nil || plane.Busy != "Upgrading" {
		t.Errorf("in mid-hop the control plane is %+v, %v", plane, err)
	}
	d.do(d.hop("1.35.6"))
	d.expectRoute("1.35.6", "1.36.3")
	served, err := client.Discovery().ServerVersion()
	if err != nil || served.EmulationMinor != "35" {
		t.Errorf("the API server serves %#v, %v", served, err)
	}
	if diff := cmp.Diff(before, []nodepool.Group{d.group("apps"), d.group("minor")}); diff != "" {
		t.Errorf("the pools went along:\n%s", diff)
	}
	var cluster poolBody
	must(t, p.get(ctx, "read the cluster", p.clusterID()+"?api-version="+previewVersion, &cluster))
	if string(cluster.Properties["enableNamespaceResources"]) != "true" {
		t.Error("a setting that the SDK's version lacks was lost")
	}

	expectFailure(t, d.try(d.hop("1.36.3")), providers.Refused, "this version removes: "+flowcontrol+".flowschemas.v1beta3.patch")
	d.expectRoute("1.35.6", "1.36.3")
}

func (d driver) hop(version string) change {
	return func() (providers.Operation, error) {
		return d.p.UpgradePlane(d.t.Context(), poolkind.PlaneRequest{Version: version})
	}
}

func (d driver) expectRoute(from string, via ...string) poolkind.Route {
	d.t.Helper()
	route, err := d.p.Route(d.t.Context(), "1.36")
	if err != nil || route.From != from || !slices.Equal(route.Via, via) {
		d.t.Fatalf("the route is %+v, %v; want %s %v", route, err, from, via)
	}
	return route
}
