package e2e

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func TestFromInitToAReport(t *testing.T) {
	t.Parallel()
	w := newWorld(t, aks.cluster(1), gke.cluster(1), selfManaged.cluster(1, manifests(t, deployment("web", 2, startsIn("1s")), budget("web", 1))...))
	known := parseFile(t, w.Fleet).Clusters
	w.run("init").expect(2, "aws-region")
	w.run("init", "--azure-subscription", unknownTenant).expect(2, "--azure-subscription", "could not be found")
	draft := w.run("init",
		"--azure-subscription", known[0].AKS.Subscription, "--gcp-project", known[1].GKE.Project, "--aws-region", known[2].EKS.Region,
	).expect(0).stdout
	// GKE lists its pools without their sizes.
	if sized := strings.Count(draft, "# 1 node at 1.35"); sized != len(known) {
		t.Errorf("%d of %d pools have their size:\n%s", sized, len(known), draft)
	}
	path := writeFile(t, "fleet.yaml", draft)
	for i := range known {
		known[i].Pools = []fleet.PoolChoice{{Name: "apps"}}
	}
	// The sandbox gives its GKE clusters this resource label.
	known[1].Labels = map[string]string{"owner": "sandbox"}
	if diff := cmp.Diff(known, parseFile(t, path).Clusters); diff != "" {
		t.Fatal(diff)
	}
	w.run("validate", "-f", path).expect(0, "is valid, and has 3 clusters")

	w.awaitPods(selfManaged.name)
	w.serve()
	w.run("upgrade", "-f", path, "--cluster", selfManaged.name, "--soak", "1s", "--detach").expect(0)
	w.run("status", "my-fleet", "--watch").expect(0, ": soak", "ignore_changes = [image_id]", "succeeded")

	var report fleet.Report
	check(t, json.Unmarshal([]byte(w.run("report", "my-fleet", "-o", "json").expect(0).stdout), &report))
	if len(report.Nodes) != 1 || len(report.Budgets) != 1 || report.Budgets[0].Object != "budget default/web-budget in asg" || len(report.Waits) == 0 {
		t.Fatalf("the report is %+v", report)
	}
	var steps []fleet.NodeStep
	for _, span := range report.Nodes[0].Spans {
		if steps = append(steps, span.Step); span.To.Before(span.From) || span.From.Before(report.Started) || span.To.After(report.At) {
			t.Errorf("%+v is not within the run", span)
		}
	}
	if want := []fleet.NodeStep{fleet.NodeCordon, fleet.NodeDrain, fleet.NodeSoak, fleet.NodeDrain, fleet.NodeReimage}; !slices.Equal(steps, want) {
		t.Errorf("the node's steps are %v", steps)
	}
	w.run("report", "my-fleet").expect(0, "<!doctype html>", report.Nodes[0].Node)
	w.run("report", "my-fleet", "-o", "markdown").expect(0, "| asg/apps | succeeded |")
}

// TestEveryExampleRuns points each example's clusters at the sandbox, one at a time, and plans them.
func TestEveryExampleRuns(t *testing.T) {
	t.Parallel()
	var clusters []sandboxtest.Cluster
	for _, f := range []flavour{aks, gke, eks} {
		// The quarterly example's hook runs there.
		cluster := f.cluster(1, "{apiVersion: v1, kind: Namespace, metadata: {name: velero}}")
		for _, name := range []string{"batch", "web", "database"} {
			cluster.Pools = append(cluster.Pools, sandboxtest.Pool{Name: name, Nodes: 1})
		}
		clusters = append(clusters, cluster)
	}
	w := newWorld(t, clusters...)
	places := parseFile(t, w.Fleet).Clusters
	examples, err := filepath.Glob("../examples/*.yaml")
	check(t, err)
	for _, path := range examples {
		if path == exampleHPA {
			continue // TestReplicasFollowTheLoadAcrossTheFleet applies it.
		}
		w.run("validate", "-f", path).expect(0)
		example := parseFile(t, path)
		for _, cluster := range example.Clusters {
			cluster.Location = places[slices.IndexFunc(places, func(c fleet.Cluster) bool { return c.Cloud() == cluster.Cloud() })].Location
			file := w.file(func(file *fleet.Upgrade) {
				*file = example
				file.Clusters = []fleet.Cluster{cluster}
			})
			w.run("plan", "-f", file).expect(0, "to roll in about")
		}
	}
}
