package external

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

const (
	sandboxNodePool  = "/apis/karpenter.sh/v1/nodepools/apps"
	sandboxNodeClass = "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses/apps"
	sandboxClaims    = "/apis/karpenter.sh/v1/nodeclaims"
	sandboxImageKey  = "sandbox.poolroll.io/image"
)

// oneWebPodANode has pods of three cores, so that no two share a node of four.
const oneWebPodANode = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {karpenter.sh/nodepool: apps}
      containers: [{name: web, image: web, resources: {requests: {cpu: "3"}}}]
`

func TestKarpenterRollsASandboxPoolByItself(t *testing.T) {
	t.Parallel()
	k := startBareKarpenter(t, sandboxtest.Cluster{
		Pools:     []sandboxtest.Pool{{Name: "apps", Nodes: 2, Zones: 2, Karpenter: true}, {Name: "system", Nodes: 1}},
		Manifests: []string{oneWebPodANode},
	})
	fleet, err := os.ReadFile(k.Fleet)
	k.must(err)
	if !strings.Contains(string(fleet), "- name: apps") || !strings.Contains(string(fleet), "- name: system") {
		t.Errorf("fleet.yaml does not name both pools:\n%s", fleet)
	}
	first := k.claims()
	if machines := k.machines(); len(first) != 2 || len(machines) != 2 || machines[0].Zone == machines[1].Zone {
		t.Fatalf("want two claims and two machines in two zones, got %+v and %+v", first, machines)
	}
	for _, claim := range first {
		node := k.node(claim)
		if !claim.is("Initialized") || !claim.is("Drifted") || node.Labels[sandboxImageKey] != claim.Status.ImageID ||
			!strings.HasPrefix(node.Status.NodeInfo.KubeletVersion, "v1.35.") {
			t.Errorf("want it initialized and drifted at 1.35, got %+v with %+v", claim, node)
		}
	}
	pods, err := k.kube.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	k.must(err)
	if len(pods.Items) != 2 {
		t.Errorf("%d pods are placed, want 2", len(pods.Items))
	}

	k.patch(sandboxNodePool, `{"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}}`)
	k.await("two new claims and no other", func(claims []bareClaim) bool {
		return len(claims) == 2 && !slices.ContainsFunc(claims, func(c bareClaim) bool { return !c.is("Initialized") || c.is("Drifted") })
	})
	for _, machine := range k.machines() {
		if !strings.HasPrefix(machine.Version, "1.36.3-") {
			t.Errorf("%+v is not at the control plane's version", machine)
		}
	}

	k.patch(sandboxNodePool, `{"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}}`)
	k.patch(sandboxNodeClass, fmt.Sprintf(`{"metadata": {"annotations": {%q: "ami-next"}}}`, sandboxImageKey))
	k.await("drift from the new image", func(claims []bareClaim) bool {
		return !slices.ContainsFunc(claims, func(c bareClaim) bool { return !c.is("Drifted") })
	})
}

func TestAStaticSandboxPoolMeetsFaults(t *testing.T) {
	t.Parallel()
	k := startBareKarpenter(t, sandboxtest.Cluster{
		Pools:  []sandboxtest.Pool{{Name: "apps", Nodes: 1, Zones: 2, Karpenter: true, Static: true, ExpireAfter: "2h"}},
		Faults: sandboxtest.Faults{Quota: 2, NeverRegister: 1, Stockout: []int{1}},
	})
	first := k.claims()
	if len(first) != 1 || first[0].Spec.ExpireAfter != "2h0m0s" {
		t.Fatalf("want one claim that expires after 2h, got %+v", first)
	}

	k.patch(sandboxNodePool, `{"spec": {"replicas": 2}}`)
	var stuck bareClaim
	k.await("a second machine", func(claims []bareClaim) bool {
		i := slices.IndexFunc(claims, func(c bareClaim) bool { return c.Name != first[0].Name && c.is("Launched") })
		stuck = claims[max(i, 0)]
		return i >= 0
	})
	if machines := k.machines(); len(machines) != 2 || machines[1].Node != "" || machines[1].Zone != "us-east-1b" {
		t.Fatalf("want a second machine with no Node in the zone that has stock, got %+v", machines)
	}

	// The quota lets its successor launch only when its machine is gone.
	k.must(k.kube.Discovery().RESTClient().Delete().AbsPath(sandboxClaims, stuck.Name).Do(t.Context()).Error())
	k.await("its successor", func(claims []bareClaim) bool {
		return len(claims) == 2 && claims[0].is("Initialized") && claims[1].is("Initialized")
	})
	nodes, err := k.kube.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	k.must(err)
	if machines := k.machines(); len(machines) != 2 || len(nodes.Items) != 2 {
		t.Errorf("want two machines and two Nodes, got %+v and %d", machines, len(nodes.Items))
	}
}

// bareKarpenter is a sandbox with a NodePool named apps, and no poolroll.
type bareKarpenter struct {
	*sandboxtest.Sandbox
	t    *testing.T
	kube kubernetes.Interface
}

type bareClaim struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ ExpireAfter string }
	Status            struct {
		NodeName, ImageID string
		Conditions        []metav1.Condition
	}
}

func (c bareClaim) is(condition string) bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, condition)
}

func startBareKarpenter(t *testing.T, cluster sandboxtest.Cluster) bareKarpenter {
	cluster.Name, cluster.Cloud = "east", "eks"
	sandbox := sandboxtest.Start(t, sandboxtest.Spec{Clusters: []sandboxtest.Cluster{cluster}})
	return bareKarpenter{sandbox, t, sandbox.Client("east")}
}

func (k bareKarpenter) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

func (k bareKarpenter) machines() []sandboxtest.Machine { return k.Show().Pools("east")["apps"] }

func (k bareKarpenter) claims() []bareClaim {
	k.t.Helper()
	text, err := k.kube.Discovery().RESTClient().Get().AbsPath(sandboxClaims).DoRaw(k.t.Context())
	k.must(err)
	var list struct{ Items []bareClaim }
	k.must(json.Unmarshal(text, &list))
	return list.Items
}

func (k bareKarpenter) node(claim bareClaim) *corev1.Node {
	k.t.Helper()
	node, err := k.kube.CoreV1().Nodes().Get(k.t.Context(), claim.Status.NodeName, metav1.GetOptions{})
	k.must(err)
	return node
}

func (k bareKarpenter) patch(path, patch string) {
	k.t.Helper()
	k.must(k.kube.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(path).Body([]byte(patch)).Do(k.t.Context()).Error())
}

// await gives up before five minutes, when Karpenter would look for drift unprompted.
func (k bareKarpenter) await(what string, met func([]bareClaim) bool) {
	k.t.Helper()
	began := time.Now()
	if wait.PollUntilContextTimeout(k.t.Context(), 200*time.Millisecond, 4*time.Minute, true, func(context.Context) (bool, error) {
		return met(k.claims()), nil
	}) != nil {
		k.t.Fatalf("waited in vain for %s: the claims are %+v", what, k.claims())
	}
	k.t.Logf("%s: after %s", what, time.Since(began).Round(100*time.Millisecond))
}
