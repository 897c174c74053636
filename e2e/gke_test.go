package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"github.com/google/go-cmp/cmp"
	container "google.golang.org/api/container/v1beta1"
	"google.golang.org/api/option"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func TestRealGKEPoolsKeepAllButTheirRelease(t *testing.T) {
	t.Parallel()
	pool := func(name string, nodes, zones int, block string) sandboxtest.Pool {
		return sandboxtest.Pool{Name: name, Nodes: nodes, Zones: zones, GKE: json.RawMessage(block)}
	}
	w := newWorld(t, sandboxtest.Cluster{Name: "real", Cloud: "gke", Timings: quick, Pools: []sandboxtest.Pool{
		pool("full", 2, 2, `{"nodePool": {"autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 1},
			"config": {"spot": true, "sandboxConfig": {"type": "GVISOR"}, "resourceLabels": {"team": "red"}}}}`),
		pool("empty", 0, 1, `{"nodePool": {"autoscaling": {"enabled": true, "totalMaxNodeCount": 3},
			"upgradeSettings": {"strategy": "BLUE_GREEN", "blueGreenSettings": {"nodePoolSoakDuration": "60s"}}}}`),
		pool("partly", 2, 1, `{"upgraded": 1, "nodePool": {"config": {"imageType": "WINDOWS_LTSC_CONTAINERD"}}}`),
		pool("pinned", 2, 2, `{"nodePool": {"upgradeSettings": {"maxSurge": 3, "maxUnavailable": 1}}}`),
		pool("image", 1, 1, `{"endpoints": "authorizedNetworks"}`),
		pool("patched", 1, 1, `{"nodePool": {"config": {"accelerators": [{"acceleratorType": "nvidia-l4", "acceleratorCount": "1"}]}}}`),
		pool("current", 1, 1, `{"upgraded": 1}`),
		pool("auto", 1, 1, `{"nodePool": {"autoscaling": {"enabled": true, "maxNodeCount": 3, "autoprovisioned": true}}}`),
	}})
	read := gkeClusterReader(w, "projects/sandbox-real/locations/us-central1/clusters/real")
	want, machines := read(), w.Show().Pools("real")

	w.upgrade().expect(3, "auto", "auto-provisioned")
	if diff := cmp.Diff(want, read()); diff != "" {
		t.Fatalf("a refused upgrade changed the cluster:\n%s", diff)
	}

	w.run("upgrade", "-f", writeFile(t, "upgrade.yaml", `
apiVersion: poolroll/v1
kind: Upgrade
name: real
target: {version: controlPlane}
defaults: {maxSurge: 2}
clusters:
  - name: real
    gke: {project: sandbox-real, location: us-central1, cluster: real}
    pools:
      - {name: full}
      - {name: empty}
      - {name: partly}
      - {name: pinned, strategy: native}
      - {name: image, target: {version: "`+oldVersion+`", image: UBUNTU_CONTAINERD}}
      - {name: patched, target: {version: latestPatch}}
      - {name: current}
`)).expect(0)

	got, after := read(), w.Show().Pools("real")
	for _, pool := range want.NodePools {
		switch pool.Name {
		case "auto", "current":
			if !slices.Equal(machines[pool.Name], after[pool.Name]) {
				t.Errorf("pool %s lost a machine: %+v", pool.Name, after[pool.Name])
			}
		case "image":
			pool.Config.ImageType = "UBUNTU_CONTAINERD"
		case "patched":
			pool.Version = oldVersion + ".8-gke.700"
		default:
			pool.Version = want.CurrentMasterVersion
		}
		if !slices.EqualFunc(machines[pool.Name], after[pool.Name], func(was, is sandboxtest.Machine) bool { return is.Zone == was.Zone && is.Version == pool.Version }) {
			t.Errorf("pool %s went from %+v to %+v, want %s in the same zones", pool.Name, machines[pool.Name], after[pool.Name], pool.Version)
		}
	}
	for _, node := range w.nodes("real") {
		if system := node.Status.NodeInfo.OSImage; strings.HasPrefix(system, "Ubuntu") != (node.Labels["cloud.google.com/gke-nodepool"] == "image") {
			t.Errorf("node %s runs %s", node.Name, system)
		}
	}
	for _, cluster := range []*container.Cluster{want, got} {
		// GKE derives the nodes' version, config and image from the pools' releases.
		cluster.LabelFingerprint, cluster.CurrentNodeVersion, cluster.NodeConfig = "", "", nil
		for _, pool := range cluster.NodePools {
			pool.Etag, pool.Config.NodeImageConfig = "", nil
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the cluster is not as its owner had it:\n%s", diff)
	}
}

func googleClient(w *world) *http.Client {
	t, transport := w.t, w.Transport()
	account, err := credentials.NewCredentialsFromFile(credentials.ServiceAccount, w.Variable("GOOGLE_APPLICATION_CREDENTIALS"),
		&credentials.DetectOptions{Scopes: []string{container.CloudPlatformScope}, Client: &http.Client{Transport: transport}})
	check(t, err)
	client, err := httptransport.NewClient(&httptransport.Options{Credentials: account, BaseRoundTripper: transport, DisableTelemetry: true})
	check(t, err)
	return client
}

// gkeClusterReader reads a cluster with Google's own client, and the sandbox's credentials.
func gkeClusterReader(w *world, name string) func() *container.Cluster {
	t, endpoint := w.t, w.Variable("POOLROLL_GOOGLE_CONTAINER_ENDPOINT")+"/"
	service, err := container.NewService(t.Context(), option.WithHTTPClient(googleClient(w)), option.WithEndpoint(endpoint))
	check(t, err)
	return func() *container.Cluster {
		cluster, err := service.Projects.Locations.Clusters.Get(name).Context(t.Context()).Do()
		check(t, err)
		cluster.Header = nil
		return cluster
	}
}
