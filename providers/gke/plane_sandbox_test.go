package gke

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
)

func TestAControlPlaneHops(t *testing.T) {
	const next, last = "1.35.8-gke.700", "1.36.3-gke.1200"
	role, err := os.ReadFile("../../deploy/permissions/gke-control-plane.yaml")
	must(t, err)
	_, extra, _ := strings.Cut(string(role), "includedPermissions:\n  - ")
	cluster := func(name, block string, faults sandboxtest.Faults) sandboxtest.Cluster {
		return sandboxtest.Cluster{
			Name: name, Cloud: "gke", Version: "1.34", Faults: faults, Timings: sandboxtest.Timings{Boot: 300 * time.Millisecond},
			Pools:          []sandboxtest.Pool{{Name: "apps", Nodes: 1, GKE: json.RawMessage(`{"releaseChannel": "REGULAR", ` + block + `}`)}},
			DeprecatedAPIs: []sandboxtest.DeprecatedAPI{{Group: "example.io", Version: "v1beta1", Resource: "things", RemovedRelease: "1.36", UserAgent: "old/1"}},
		}
	}
	sandbox := sandboxtest.Start(t, sandboxtest.Spec{Clusters: []sandboxtest.Cluster{
		cluster("lossy", `"maintenanceWindow": {"dailyMaintenanceWindow": {"startTime": "03:00"}},
			"maintenanceExclusions": {"sale": {"startTime": "2099-11-20T00:00:00Z", "endTime": "2099-12-01T00:00:00Z"}}`,
			sandboxtest.Faults{LoseReplies: 1, Throttle: 0.05, AllowOnly: append(publishedRole(t), strings.TrimSpace(extra))}),
		cluster("failing", fmt.Sprintf(`"masterFailures": 1, "endOfSupport": %q`, time.Now().Add(48*time.Hour).Format(time.RFC3339)),
			sandboxtest.Faults{AllowOnly: publishedRole(t)}),
	}})
	sandbox.Setenv()
	ctx := t.Context()
	connect := func(t *testing.T, name string) (*provider, walker, change) {
		p, err := open(ctx, spec.GKE{Project: "sandbox-" + name, Location: zoneA, Cluster: name})
		must(t, err)
		return p, walker{t, p}, func() (providers.Operation, error) { return p.UpgradePlane(ctx, poolkind.PlaneRequest{Version: next}) }
	}
	route := poolkind.Route{From: "1.34.9-gke.1300", Via: []string{next, last}}
	wantRoute := func(t *testing.T, p *provider, target string) {
		if got, err := ask(t, func() (poolkind.Route, error) { return p.Route(ctx, target) }); err != nil || got.From != route.From || !slices.Equal(got.Via, route.Via) {
			t.Fatalf("the route to %s is %+v, %v", target, got, err)
		}
	}

	t.Run("once, though every reply is lost", func(t *testing.T) {
		p, w, hop := connect(t, "lossy")
		owners := w.cluster().GetMaintenancePolicy().GetWindow()
		wantRoute(t, p, "1.36")
		review, err := ask(t, func() (poolkind.RouteReview, error) { return p.ReviewRoute(ctx, route) })
		must(t, err)
		wantFindings(t, review.Findings, "warning auto-upgrade", "warning control-plane-outage")
		if got := fmt.Sprint(review.Uses); got != "[{example.io v1beta1 things 1.36 [old/1] GKE's insights}]" {
			t.Errorf("uses: %s", got)
		}
		release, err := ask(t, func() (spec.Release, error) {
			return p.ResolveUnder(ctx, last, "apps", spec.Target{Version: "1.36"}, spec.Reimage)
		})
		if err != nil || release.Version != last {
			t.Errorf("under %s the pool gets %v, %v", last, release, err)
		}

		eventually(t, "the upgrade to be adopted", func() bool {
			operation, err := ask(t, hop)
			must(t, err)
			return operation != providers.NoOperation
		})
		if plane, err := ask(t, func() (spec.ControlPlane, error) { return p.ControlPlane(ctx) }); err != nil || !strings.Contains(plane.Busy, "UPGRADE_MASTER") {
			t.Errorf("in mid-hop it is %+v, %v", plane, err)
		}
		wantRoute(t, p, last)
		w.do(hop)
		now, err := ask(t, func() (snapshot, error) { return p.readSnapshot(ctx) })
		must(t, err)
		if ops := now.operations; len(ops) != 2 || ops[1].GetOperationType() != containerpb.Operation_UPGRADE_MASTER || sandbox.Show().Version("lossy") != "1.35" {
			t.Errorf("want one hold and one upgrade, got %v", ops)
		}
		ours := exclusionsOf(now.cluster)[holdName]
		if ours.GetMaintenanceExclusionOptions().GetScope() != noNodeUpgrades || !inForce(ours, time.Now()) || inForce(ours, time.Now().Add(holdTime)) {
			t.Errorf("the hold is %v", ours)
		}
		wantFindings(t, reviewMaintenance(now.cluster, now.cluster.GetNodePools()[0], spec.Release{Version: next}, time.Now()))

		w.do(func() (providers.Operation, error) { return p.ReleasePools(ctx) })
		if left := w.cluster().GetMaintenancePolicy().GetWindow(); !proto.Equal(left, owners) {
			t.Errorf("the owner's policy went from %v to %v", owners, left)
		}
	})

	t.Run("a failure near the end of support", func(t *testing.T) {
		p, w, hop := connect(t, "failing")
		for _, version := range []string{"-", "1.35", last} {
			_, err := p.UpgradePlane(ctx, poolkind.PlaneRequest{Version: version})
			wantFailure(t, err, providers.Refused, "is no hop")
		}
		wantFailure(t, w.drive(func(int) (providers.Operation, error) { return hop() }), providers.Refused, "is unhealthy")
		wantRoute(t, p, last)
		if ours := exclusionsOf(w.cluster())[holdName]; ours == nil || ours.GetMaintenanceExclusionOptions().GetScope() != noUpgrades {
			t.Errorf("the hold is %v", ours)
		}
	})

	t.Run("with only the role for pools", func(t *testing.T) {
		p, _, _ := connect(t, "failing")
		review, err := p.ReviewRoute(ctx, route)
		must(t, err)
		wantFindings(t, review.Findings[:1], "needs the permission "+listInsights)
		permissions, err := p.ControlPlanePermissions(ctx)
		if err != nil || !slices.Equal(outcomes(permissions, probe.Failed), strings.Fields(extra)) || !strings.HasSuffix(permissions[0].Grant, "gke-control-plane.yaml") {
			t.Errorf("got %+v, %v", permissions, err)
		}
	})
}
