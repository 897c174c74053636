package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func TestNodesListsEveryNodeOfThreeClouds(t *testing.T) {
	t.Parallel()
	amazon := eks.cluster(1, readFile(t, filepath.Join(releasedGrants, "rbac.yaml")))
	amazon.Pools = append(amazon.Pools, sandboxtest.Pool{Name: "own", Nodes: 1, SelfManaged: true})
	clusters := []sandboxtest.Cluster{aks.cluster(1), gke.cluster(1), amazon}
	for i := range clusters {
		clusters[i].Faults.AllowOnly = releasedPermissions(t, clusters[i].Cloud)
	}
	w := newWorld(t, clusters...)
	addNode := func(cluster, name, version string, labels map[string]string) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
		node.Status.NodeInfo.KubeletVersion = version
		_, err := w.Client(cluster).CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		check(t, err)
	}
	addNode("gke", "by-hand", "v1.36.1", nil)
	addNode("eks", "forgotten", "v1.33.2-eks-1", map[string]string{"karpenter.sh/nodepool": "spot"})

	// The released role may not read NodePools.
	w.installation = w.with("KUBECONFIG=" + w.serviceAccountKubeconfig(eks))
	file := w.file(func(file *fleet.Upgrade) {
		file.Target = fleet.Target{Version: "controlPlane"}
		file.Clusters[2].Context = "eks"
		file.Clusters[2].Pools = []fleet.PoolChoice{{Name: "apps"}}
	})
	listed := w.run("nodes", "-f", file, "-o", "json").expect(0, "allow eks:DescribeClusterVersions", "list on nodeclaims")
	want := []string{
		"aks apps aks 1 true [version image] true 2026-08-14 2027-03-31",
		"gke  other 0 false [] false <nil> 2027-08-09",
		"gke apps gke 1 true [version] true <nil> 2027-04-11",
		"eks apps eks 1 true [version image] true 2026-08-27 <nil>",
		"eks own autoScalingGroup 1 true [version image] false 2026-08-27 <nil>",
		"eks spot karpenter 3 true [version] false <nil> <nil>",
	}
	if diff := cmp.Diff(want, nodeRows(t, listed)); diff != "" {
		t.Errorf("%s\n%s", diff, listed.stdout)
	}

	w.run("nodes", "-f", file).expect(0, "6 nodes: 5 outdated (2 outside this file).")
	w.run("nodes", "-f", file, "--each", "--pool", "spot").expect(0, "forgotten", "1 node: 1 outdated")
	w.run("nodes", "-f", file, "--cluster", "gke", "-o", "csv").expect(0, "gke,,by-hand,other,v1.36.1,false,")
	w.run("nodes", "-f", file, "--pool", "spto").expect(2, `no cluster has a pool "spto"`)

	broken := w.file(func(file *fleet.Upgrade) {
		file.Target = fleet.Target{Version: "1.20"}
		file.Clusters[0].Context = "missing"
	})
	partial := w.run("nodes", "-f", broken, "-o", "json").expect(1, "cluster aks cannot be read", "gke/apps: the target is refused")
	if rows := nodeRows(t, partial); len(rows) != 5 || !strings.HasPrefix(rows[1], "gke apps gke 1 <nil> []") {
		t.Errorf("want the other clusters' nodes, and no verdict under a refused target; got %q", rows)
	}
	if entries, _ := os.ReadDir(w.stateDir); len(entries) > 0 {
		t.Errorf("the state folder has %v", entries)
	}
}

// nodeRows reads the output by its keys, as another program would.
func nodeRows(t *testing.T, r result) (rows []string) {
	var listed struct{ Nodes []map[string]any }
	check(t, json.Unmarshal([]byte(r.stdout), &listed))
	for _, node := range listed.Nodes {
		var cells []string
		for _, key := range []string{"cluster", "pool", "manager", "minorsBehind", "outdated", "reasons", "covered", "imageDate", "supportEnds"} {
			cells = append(cells, fmt.Sprint(node[key]))
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows
}
