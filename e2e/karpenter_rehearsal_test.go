package e2e

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// The large node is the one to go, and its pod fits no other type. The pool "other" is only there to be left alone.
func TestKarpenterPoolIsRehearsed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sandboxtest.Cluster{
		Name: "east", Cloud: eks.cloud, Timings: quick,
		Pools:     []sandboxtest.Pool{{Name: "mixed", Nodes: 2, Zones: 2, Karpenter: true}, {Name: "other", Nodes: 1, CPU: 16, Karpenter: true}},
		Manifests: manifests(t, deployment("small", 2, spread, inNodePool("mixed"))),
	})
	p := nodePool{w, "east", "mixed"}
	p.allowTypes(smallType, largeType)
	p.submit(p.cluster, deployment("large", 1, inNodePool(p.name), needsCPU("10")))
	p.awaitSettled(3)
	eventually(t, "the large pod is Ready", func(context.Context) (bool, error) { return isReady(p.awaitReplicas(p.cluster, "large", 1)[0]), nil })
	nodes := p.poolNodes()
	large := nodes[slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Labels[corev1.LabelInstanceTypeStable] == largeType })]

	saved := t.TempDir()
	file := p.tenantFile(p.cluster, p.name, func(file *fleet.Upgrade) { file.Clusters[0].Pools[0].Name = "karpenter:" + p.name })
	ran := w.run("rehearse", "-f", file, "--node", large.Name, "--max-surge", "1", "--save", saved, "--boot", "2s", "--delete", "1s", "-o", "json").
		expect(0, "launch only the instance types")
	var result rehearsal.Result
	check(t, json.Unmarshal([]byte(ran.stdout), &result))
	if pool := result.Pools[0]; pool.Size != 3 || pool.PeakMachines != 4 {
		t.Errorf("the pool has %d nodes, and %d machines at its peak; want 3 and 4", pool.Size, pool.PeakMachines)
	}
	if moved := result.Workloads; len(moved) != 1 || moved[0].Name != "large" || moved[0].Moves != 1 || moved[0].ReadyAfter != 1 {
		t.Errorf("want only the large pod to move, and to be Ready again; got %+v", moved)
	}

	copied, err := os.ReadFile(filepath.Join(saved, "cluster-1.json"))
	check(t, err)
	if strings.Contains(string(copied), large.Spec.ProviderID) {
		t.Error("the copy has a provider ID")
	}
	if !slices.ContainsFunc(p.poolNodes(), func(node corev1.Node) bool { return node.Name == large.Name && !node.Spec.Unschedulable }) {
		t.Error("the real node was drained")
	}
	p.expectClean(unset, unset)
}
