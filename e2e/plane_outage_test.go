package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// In rancher/rancher#32501, GKE refused connections in mid-upgrade, and that failed the health checks.
func TestAZonalOutageIsNobodysFailure(t *testing.T) {
	t.Parallel()
	const timeout = 8 * time.Second
	w := newWorld(t, sandboxtest.Cluster{
		Name: "zonal", Cloud: "gke", Version: oldVersion, Manifests: manifests(t, deployment("web", 2), budget("web", 1)),
		Pools: []sandboxtest.Pool{{Name: "apps", Nodes: 2, CPU: 4}},
		// At this pace the outage is ten seconds, and the API server's start.
		Timings: sandboxtest.Timings{Boot: 4 * time.Second, Delete: quick.Delete},
	})
	w.awaitPods("zonal")
	api := w.Client("zonal").Discovery().RESTClient()
	serves := func(ctx context.Context) bool {
		return api.Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error() == nil
	}
	var asked atomic.Int32
	shop := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if !serves(r.Context()) {
			out.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer shop.Close()
	file := w.file(func(u *fleet.Upgrade) {
		u.UpgradeControlPlane, u.Target = true, fleet.Target{Version: newVersion}
		u.Defaults = fleet.Overrides{Strategy: fleet.Replace, MaxSurge: &fleet.Amount{Value: 2}, DrainTimeout: lasting(timeout)}
		u.Policy = fleet.Policy{Checks: []fleet.Check{{Name: "shop", HTTP: &fleet.HTTPCheck{URL: shop.URL}, Timeout: fleet.Duration(timeout)}}}
	})

	roll := w.start("upgrade", "-f", file)
	awaitServer := func(what string, up bool) time.Time {
		eventually(t, what, func(ctx context.Context) (bool, error) { return serves(ctx) == up || roll.hasEnded(), nil })
		return time.Now()
	}
	went := awaitServer("the API server is away", false)
	outage := awaitServer("the API server is back", true).Sub(went)
	roll.wait().expect(0, "control-plane-outage")
	if outage <= timeout || asked.Load() == 0 {
		t.Errorf("the outage of %s and the %d checks show nothing", outage, asked.Load())
	}
	shown := w.Show()
	for name := range shown.Pools("zonal") {
		expectPool(t, shown.Pools("zonal"), name, 2, newVersion)
	}
	cluster := gkeClusterReader(w, "projects/sandbox-zonal/locations/us-central1-a/clusters/zonal")()
	if window := cluster.MaintenancePolicy.Window; shown.Version("zonal") != newVersion || window != nil {
		t.Errorf("it serves %s, with the maintenance window %+v", shown.Version("zonal"), window)
	}
}
