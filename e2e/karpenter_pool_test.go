package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

const (
	nodePoolsPath   = "/apis/karpenter.sh/v1/nodepools/"
	nodeClaimsPath  = "/apis/karpenter.sh/v1/nodeclaims/"
	nodeClassesPath = "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses/"

	nodePoolLabel  = "karpenter.sh/nodepool"
	holdAnnotation = "poolroll.io/hold"
	imageKey       = "sandbox.poolroll.io/image"
	kubeletKey     = "sandbox.poolroll.io/kubelet-version"
)

// A nodePool is a test's view of one NodePool. Its upgrade and its first app have its name.
type nodePool struct {
	*world
	cluster, name string
}

// A nodePoolCase has a NodePool to itself, with a budgeted app that has a pod on each node.
type nodePoolCase struct {
	pool   sandboxtest.Pool
	tweaks []tweak
	try    func(nodePool)
}

// runNodePoolCases rolls the cases side by side in one cluster, since they mostly wait for Karpenter.
func runNodePoolCases(t *testing.T, faults sandboxtest.Faults, cases ...nodePoolCase) {
	cluster := sandboxtest.Cluster{Name: "east", Cloud: eks.cloud, Timings: quick, Faults: faults}
	for _, c := range cases {
		c.pool.Karpenter = true
		cluster.Pools = append(cluster.Pools, c.pool)
		app := deployment(c.pool.Name, int32(c.pool.Nodes), append(c.tweaks, spread, inNodePool(c.pool.Name))...)
		cluster.Manifests = append(cluster.Manifests, manifests(t, app, budget(c.pool.Name, 1))...)
	}
	w := newWorld(t, cluster)
	w.runKubelets(cluster.Name)
	w.serve()
	w.run("limits", "set", "--pools", fmt.Sprint(len(cases)), "--pools-per-cluster", fmt.Sprint(len(cases))).expect(0)
	w.awaitPods(cluster.Name)
	var running sync.WaitGroup
	for _, c := range cases {
		running.Go(func() {
			t.Run(c.pool.Name, func(t *testing.T) {
				own := *w
				own.t = t
				c.try(nodePool{&own, cluster.Name, c.pool.Name})
			})
		})
	}
	running.Wait()
}

func inNodePool(name string) tweak { return requiring(nodePoolLabel, name) }

func (p nodePool) owns(node *corev1.Node) bool { return node.Labels[nodePoolLabel] == p.name }

func (p nodePool) poolNodes() []corev1.Node {
	return slices.DeleteFunc(p.nodes(p.cluster), func(node corev1.Node) bool { return !p.owns(&node) })
}

// command is one of poolroll's, on a file with only this pool.
func (p nodePool) command(verb string, flags ...string) []string {
	file := p.tenantFile(p.cluster, p.name, func(file *fleet.Upgrade) {
		file.Defaults = fleet.Overrides{MaxSurge: &fleet.Amount{Value: 1}, SecondReplica: new(true), DrainTimeout: lasting(mixTimeout)}
	})
	return append([]string{verb, "-f", file}, flags...)
}

func (p nodePool) do(verb string, flags ...string) result {
	p.t.Helper()
	return p.run(p.command(verb, flags...)...)
}

// startSoaking returns once a roll has drained a node, which it keeps until it is told to go on.
func (p nodePool) startSoaking() *process {
	p.t.Helper()
	follower := p.start(p.command("upgrade", "--soak", "1h")...)
	follower.awaitOutput(": soak")
	return follower
}

// skipSoaks lets such a roll end.
func (p nodePool) skipSoaks(follower *process) result {
	p.t.Helper()
	skipped := 0
	eventually(p.t, "the roll has ended", func(context.Context) (bool, error) {
		if soaks := strings.Count(follower.output(), ": soak"); soaks > skipped {
			skipped = soaks
			p.run("skip-soak", p.name)
		}
		return follower.hasEnded(), nil
	})
	return follower.wait()
}

func (p nodePool) read(path string, into any) {
	p.t.Helper()
	text, err := p.Client(p.cluster).Discovery().RESTClient().Get().AbsPath(path).DoRaw(p.t.Context())
	check(p.t, err)
	check(p.t, json.Unmarshal(text, into))
}

type nodePoolObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              map[string]any
}

func (p nodePool) object() (object nodePoolObject) {
	p.t.Helper()
	p.read(nodePoolsPath+p.name, &object)
	return object
}

// change takes a merge patch of the spec.
func (p nodePool) change(spec string) {
	p.t.Helper()
	p.patch(p.cluster, nodePoolsPath+p.name, `{"spec": `+spec+`}`)
}

func (p nodePool) allowTypes(types ...string) {
	p.t.Helper()
	p.change(fmt.Sprintf(`{"template": {"spec": {"requirements": [{"key": %q, "operator": "In", "values": ["%s"]}]}}}`,
		corev1.LabelInstanceTypeStable, strings.Join(types, `", "`)))
}

// launchLike has the NodeClass give what a node runs.
func (p nodePool) launchLike(node corev1.Node) {
	p.t.Helper()
	p.patch(p.cluster, nodeClassesPath+p.name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q, %q: %q}}}`,
		imageKey, node.Labels[imageKey], kubeletKey, node.Status.NodeInfo.KubeletVersion))
	p.awaitClaims("only the other images have drifted", func(c nodeClaim) bool { return c.is("Drifted") == (c.Status.ImageID != node.Labels[imageKey]) })
}

type nodeClaim struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		NodeName, ImageID, ProviderID string
		Conditions                    []metav1.Condition
	}
}

func (c nodeClaim) is(condition string) bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, condition)
}

func (p nodePool) claims() []nodeClaim {
	p.t.Helper()
	var list struct{ Items []nodeClaim }
	text, err := p.Client(p.cluster).Discovery().RESTClient().Get().AbsPath(nodeClaimsPath).Param("labelSelector", nodePoolLabel+"="+p.name).DoRaw(p.t.Context())
	check(p.t, err)
	check(p.t, json.Unmarshal(text, &list))
	return list.Items
}

func (p nodePool) awaitClaims(what string, each func(nodeClaim) bool) {
	p.t.Helper()
	eventually(p.t, what, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(p.claims(), func(c nodeClaim) bool { return !each(c) }), nil
	})
}

// interrupt deletes the NodeClaim of the first such node, as Karpenter does when the cloud takes a machine back.
func (p nodePool) interrupt(such func(corev1.Node) bool) (node string) {
	p.t.Helper()
	nodes, claims := p.poolNodes(), p.claims()
	node = nodes[slices.IndexFunc(nodes, such)].Name
	claim := claims[slices.IndexFunc(claims, func(c nodeClaim) bool { return c.Status.NodeName == node })]
	check(p.t, p.Client(p.cluster).Discovery().RESTClient().Delete().AbsPath(nodeClaimsPath, claim.Name).Do(p.t.Context()).Error())
	return node
}

// awaitSettled waits until the pool has so many nodes, and nothing comes or goes.
func (p nodePool) awaitSettled(nodes int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s has %d nodes", p.name, nodes), func(context.Context) (bool, error) {
		claims := p.claims()
		changing := slices.ContainsFunc(claims, func(c nodeClaim) bool { return c.DeletionTimestamp != nil || !c.is("Initialized") })
		return len(claims) == nodes && len(p.poolNodes()) == nodes && !changing, nil
	})
}

func (p nodePool) watch() witness {
	p.t.Helper()
	recorder, err := audit.Start(p.t.Context(), p.Client(p.cluster))
	check(p.t, err)
	return witness{p.t, p.cluster, recorder}
}

// rolled is what a roll with one successor at a time must come to. The other pools' pods are their own cases' to judge.
func (p nodePool) rolled(size int) audit.Expect {
	elsewhere := func(pod *corev1.Pod) bool { return pod.Spec.NodeSelector[nodePoolLabel] != p.name }
	return audit.Expect{Size: size, MaxSurge: 1, Version: newVersion, Nodes: p.owns, GivenUp: elsewhere, Expendable: elsewhere}
}

// leftovers names what of poolroll's is on the NodePool, its NodeClaims, its Nodes and the Leases.
func (p nodePool) leftovers() []string {
	p.t.Helper()
	objects := []metav1.ObjectMeta{p.object().ObjectMeta}
	for _, claim := range p.claims() {
		objects = append(objects, claim.ObjectMeta)
	}
	for _, node := range p.poolNodes() {
		objects = append(objects, node.ObjectMeta)
	}
	left := p.leasesOf(p.cluster, p.name)
	for _, object := range objects {
		for key := range maps.Keys(object.Annotations) {
			if key == doNotDisrupt || strings.HasPrefix(key, "poolroll.io/") {
				left = append(left, key+" on "+object.Name)
			}
		}
	}
	return left
}

// expectClean also takes the replicas and limits that the owner has last set, in JSON.
func (p nodePool) expectClean(replicas, limits string) {
	p.t.Helper()
	if left := p.leftovers(); len(left) > 0 {
		p.t.Errorf("promise 4: %s is left with %v", p.name, left)
	}
	spec := p.object().Spec
	for key, want := range map[string]string{"replicas": replicas, "limits": limits} {
		got, err := json.Marshal(spec[key])
		check(p.t, err)
		if string(got) != want {
			p.t.Errorf("promise 11: %s ends with the %s %s, where its owner's are %s", p.name, key, got, want)
		}
	}
}

// unset is a key that a NodePool does not have.
const unset = "null"

// launchedByKarpenter counts the new nodes that were never a successor.
func (h chronicle) launchedByKarpenter(owns func(*corev1.Node) bool) int {
	own := map[string]bool{}
	for _, change := range slices.Backward(h.Changes) {
		if node, isNode := change.Object.(*corev1.Node); isNode && owns(node) {
			was, seen := own[node.Name]
			own[node.Name] = (was || !seen) && !strings.Contains(node.Annotations[holdAnnotation], "succeeds")
		}
	}
	for _, object := range h.Start {
		delete(own, object.GetName())
	}
	maps.DeleteFunc(own, func(_ string, is bool) bool { return !is })
	return len(own)
}

// sizeAtFirst counts the nodes that the record began with.
func (h chronicle) sizeAtFirst(owns func(*corev1.Node) bool) int {
	return lists.Count(h.Start, func(object metav1.Object) bool {
		node, isNode := object.(*corev1.Node)
		return isNode && owns(node)
	})
}

// disruptedByKarpenter names the nodes that Karpenter began to take away before poolroll had cordoned them.
func (h chronicle) disruptedByKarpenter(owns func(*corev1.Node) bool) (names []string) {
	for _, change := range h.Changes {
		node, isNode := change.Object.(*corev1.Node)
		if isNode && owns(node) && !node.Spec.Unschedulable && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "karpenter.sh/disrupted" }) {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
