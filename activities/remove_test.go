package activities

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/aks"
	"github.com/poolroll/poolroll/providers/eks"
	"github.com/poolroll/poolroll/providers/gke"
)

// A poolKind is a kind of pool whose machines are removed in a way of its own.
type poolKind struct {
	name        string
	cloud       spec.Cloud
	selfManaged bool
}

var (
	everyKind = []poolKind{
		{name: "aks", cloud: spec.CloudAKS},
		{name: "gke", cloud: spec.CloudGKE},
		{name: "eks", cloud: spec.CloudEKS},
		{name: "asg", cloud: spec.CloudEKS, selfManaged: true},
	}
	// oneKind does for a check in which the cloud has little part.
	oneKind = everyKind[:1]
)

// Each check has a pool of its own, of each of its kinds.
var destructionChecks = []struct {
	name  string
	kinds []poolKind
	nodes int
	run   func(testPool)
}{
	{"the last look keeps what is occupied, and the rest of the batch goes", everyKind, 7, checkLastLook},
	{"a machine whose Node has gone is kept while it may hold data", oneKind, 4, checkWithoutNode},
	{"a batch that is all occupied is done with nothing removed", oneKind, 1, checkAllOccupied},
	{"a removal repeated after a lost reply removes nothing more", everyKind, 3, checkRepeatedRemoval},
	{"a node stays closed until the cloud shows what came of its removal", everyKind, 3, checkReopening},
	{"a removal that has lost its nodes ends as done", oneKind, 2, checkEmptiedRemoval},
	{"a change of an unknown kind is refused", oneKind, 1, checkUnknownChange},
	{"a group is deleted only once it is empty", everyKind, 1, checkDelete},
	{"a Lease that is another's refuses", oneKind, 1, checkLostLease},
	{"a Node is deleted only after its machine", oneKind, 2, checkNodeAfterMachine},
	{"a Node that has registered anew is left", oneKind, 1, checkNamesakeNode},
	{"force deletes a pod in spite of its budget, and none that would be lost", oneKind, 2, checkForce},
	{"force leaves a pod's namesake", oneKind, 2, checkNamesakePod},
	{"an eviction that is cancelled leaves no budget charged in vain", oneKind, 1, checkCancelledEvictions},
}

// TestWhatDestroysMachinesAndPods runs the activities against real API servers, and the providers on the emulators.
func TestWhatDestroysMachinesAndPods(t *testing.T) {
	poolName := func(kind poolKind, check int) string { return fmt.Sprint(kind.name, check) }
	pools := map[spec.Cloud][]sandboxtest.Pool{}
	for i, check := range destructionChecks {
		for _, kind := range check.kinds {
			pool := sandboxtest.Pool{Name: poolName(kind, i), Nodes: check.nodes, SelfManaged: kind.selfManaged}
			pools[kind.cloud] = append(pools[kind.cloud], pool)
		}
	}
	var spec sandboxtest.Spec
	for cloud, pools := range pools {
		timings := sandboxtest.Timings{Boot: 200 * time.Millisecond, Delete: time.Second}
		spec.Clusters = append(spec.Clusters, sandboxtest.Cluster{Name: string(cloud), Cloud: string(cloud), Pools: pools, Timings: timings})
	}
	box := sandboxtest.Start(t, spec)
	box.Setenv()
	locations := readLocations(t, box.Fleet)

	// The checks mostly wait, and t.Parallel cannot follow Setenv.
	var running sync.WaitGroup
	for i, check := range destructionChecks {
		for _, kind := range check.kinds {
			admin := box.Client(string(kind.cloud))
			running.Go(func() {
				t.Run(check.name+"/"+kind.name, func(t *testing.T) {
					check.run(takePool(t, locations[kind.cloud], poolName(kind, i), admin))
				})
			})
		}
	}
	running.Wait()
}

func readLocations(t *testing.T, path string) map[spec.Cloud]spec.Location {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	upgrade, err := spec.Parse(path, file)
	if err != nil {
		t.Fatal(err)
	}
	locations := map[spec.Cloud]spec.Location{}
	for _, cluster := range upgrade.Clusters {
		locations[cluster.Cloud()] = cluster.Location
	}
	return locations
}

func openProvider(ctx context.Context, at spec.Location) (providers.Provider, error) {
	switch at.Cloud() {
	case spec.CloudAKS:
		return aks.Open(ctx, at.AKS)
	case spec.CloudGKE:
		return gke.Open(ctx, at.GKE)
	case spec.CloudEKS:
		return eks.Open(ctx, at.EKS)
	}
	return nil, fmt.Errorf("no cloud is named in %+v", at)
}

func checkLastLook(p testPool) {
	empty, withPod, reopened, withVolume, waived, alsoEmpty := p.nodes[0], p.nodes[1], p.nodes[2], p.nodes[3], p.nodes[4], p.nodes[5]
	batch, bystander := p.nodes[:6], p.nodes[6]
	p.drain(batch...)

	p.addLocalVolume(withVolume)
	claim := p.addLocalVolume(waived)
	// Only the API server itself knows of the rest.
	p.freezeWatch()
	p.addBarePod("late-"+p.ref.Name, withPod)
	p.uncordon(reopened)

	made := p.mustChange(Change{Remove: batch, Waive: []spec.Waiver{{Code: spec.CodeLocalData, Object: claim}}})
	if diff := cmp.Diff([]nodepool.InFlightNode{empty, waived, alsoEmpty}, made.Remove); diff != "" {
		p.Errorf("reported as removed (-want +got):\n%s", diff)
	}
	p.wantMachines(withPod, reopened, withVolume, bystander)
}

func checkWithoutNode(p testPool) {
	empty, withVolume, waived, undrained := p.nodes[0], p.nodes[1], p.nodes[2], p.nodes[3]
	p.drain(empty, withVolume, waived)
	p.addLocalVolume(withVolume)
	claim := p.addLocalVolume(waived)
	for _, inFlight := range p.nodes {
		p.check(p.admin.CoreV1().Nodes().Delete(p.Context(), inFlight.Node, metav1.DeleteOptions{}))
		p.awaitWatch("no node "+inFlight.Node, func(s *clusterstate.Snapshot) bool { return s.NodeOf(inFlight) == nil })
	}

	wantHeld := func(drain drains.Drain, why string) {
		p.Helper()
		if holds := p.drainPass(drain).Holds; len(holds) != 1 || !strings.Contains(holds[0].Why, why) {
			p.Errorf("the drain of %s is held by %v, want %q", drain.Slot.Node, holds, why)
		}
	}
	wantHeld(drains.Drain{Slot: undrained, Force: true}, "lost its Node before it was drained")
	wantHeld(drains.Drain{Slot: withVolume, Emptied: time.Now()}, "may hold local volume "+withVolume.Node)

	made := p.mustChange(Change{Remove: p.nodes[:3], Waive: []spec.Waiver{{Code: spec.CodeLocalData, Object: claim}}})
	if diff := cmp.Diff([]nodepool.InFlightNode{empty, waived}, made.Remove); diff != "" {
		p.Errorf("reported as removed (-want +got):\n%s", diff)
	}
	p.wantMachines(withVolume, undrained)

	// As when a cloud takes back a Spot machine.
	p.startRemoval(undrained)
	p.wantMachines(withVolume)
	if holds := p.drainPass(drains.Drain{Slot: undrained}).Holds; len(holds) > 0 {
		p.Errorf("the drain of a machine that has gone is held by %v", holds)
	}
}

func checkAllOccupied(p testPool) {
	p.drain(p.nodes...)
	p.addBarePod("late-"+p.ref.Name, p.nodes[0])
	made := p.mustChange(Change{Remove: p.nodes})
	if len(made.Remove) > 0 {
		p.Errorf("reported as removed: %v", made.Remove)
	}
	p.wantMachines(p.nodes...)
}

func checkRepeatedRemoval(p testPool) {
	// The others are as ready to go, so nothing but the request keeps them.
	p.drain(p.nodes...)
	batch := p.nodes[:1]
	p.startRemoval(batch[0])
	for _, when := range []string{"while the machine leaves", "once it has gone"} {
		made := p.mustChange(Change{Remove: batch})
		if diff := cmp.Diff(batch, made.Remove); diff != "" {
			p.Errorf("%s, reported as removed (-want +got):\n%s", when, diff)
		}
		p.wantMachines(p.nodes[1:]...)
	}
}

func checkReopening(p testPool) {
	accepted, refused, neverAsked := p.nodes[0], p.nodes[1], p.nodes[2]
	p.drain(p.nodes...)
	isClosed := func(inFlight nodepool.InFlightNode) bool {
		node := p.node(inFlight.Node)
		return node == nil || node.Spec.Unschedulable
	}
	askInVain := func(inFlight nodepool.InFlightNode) {
		_, err := p.change(Change{Group: "absent", Remove: []nodepool.InFlightNode{inFlight}})
		if err == nil {
			p.Fatal("the cloud removed a machine from a group that it does not have")
		}
	}
	// As if the request had been accepted, and its reply lost.
	askInVain(accepted)
	p.startRemoval(accepted)
	askInVain(refused)

	p.eventually(func() error {
		err := p.acts.ClearMarks(p.Context(), p.ref, nil)
		if err != nil {
			wantRefused(p.T, asFailure(err), "must stay closed")
		}
		if !isClosed(accepted) || isClosed(neverAsked) {
			p.Fatalf("closed: the accepted %t, the one never asked for %t", isClosed(accepted), isClosed(neverAsked))
		}
		return err
	})
	if isClosed(refused) {
		p.Error("the node whose machine is staying was not reopened")
	}
	p.wantMachines(refused, neverAsked)
}

func checkDelete(p testPool) {
	p.drain(p.nodes...)
	_, err := p.change(Change{Delete: true})
	wantRefused(p.T, err, p.ref.Name)
	p.wantMachines(p.nodes...)

	p.mustChange(Change{Remove: p.nodes})
	p.wantMachines()
	p.mustChange(Change{Delete: true})
	if _, err := p.cloud.Group(p.Context(), p.ref.Name); providers.KindOf(err) != providers.Gone {
		p.Errorf("the group is not gone: %v", err)
	}
	// As after a lost reply.
	p.mustChange(Change{Delete: true})
}

func checkLostLease(p testPool) {
	p.drain(p.nodes...)
	theirs := newInstallation(p.T, "theirs")
	seen := p.holdLease(theirs, time.Time{})
	p.holdLease(theirs, seen.Renewed)

	_, err := p.change(Change{Remove: p.nodes})
	wantRefused(p.T, err, "Lease has gone to", "theirs")
	p.uncordon(p.nodes[0])
	_, err = execute[DrainResult](p.acts.Drain, DrainRequest{Pool: p.ref, Drain: drains.Drain{Slot: p.nodes[0]}, Within: time.Second})
	if p.node(p.nodes[0].Node).Spec.Unschedulable {
		p.Errorf("a drain has cordoned without the Lease, and ended with %v", err)
	}
	p.wantMachines(p.nodes...)

	p.startRemoval(p.nodes[0])
	p.wantMachines()
	_, err = p.change(Change{Delete: true})
	wantRefused(p.T, err, "Lease has gone to", "theirs")
	p.wantMachines()
}

func checkNodeAfterMachine(p testPool) {
	inFlight, bystander := p.nodes[0], p.nodes[1]
	p.drain(inFlight)
	inFlight.State = nodepool.InFlightRemoved
	current := rollout.Rollout{
		Groups: []string{p.ref.Name}, To: p.ref.Name, Release: p.group().Release, Size: 1, Slots: []nodepool.InFlightNode{inFlight},
	}
	deleteOrphans := func() {
		actions, err := p.acts.Survey(p.Context(), p.ref, current)
		p.check(err)
		p.check(p.acts.DeleteNodes(p.Context(), p.ref, actions.Orphans))
	}

	deleteOrphans()
	if p.node(inFlight.Node) == nil {
		p.Fatal("the Node was deleted while the cloud still had its machine")
	}

	p.startRemoval(inFlight)
	p.wantMachines(bystander)
	// The emulator takes a Node with its machine. A kubelet's last breath can bring it back.
	p.addNode(inFlight.Node, inFlight.ProviderID)
	deleteOrphans()
	if p.node(inFlight.Node) != nil {
		p.Error("the Node has outlived its machine, and was left")
	}
	if p.node(bystander.Node) == nil {
		p.Error("another machine's Node was deleted")
	}
}

func checkNamesakeNode(p testPool) {
	orphan := nodepool.InFlightNode{Node: "namesake", ProviderID: "test:///gone", State: nodepool.InFlightRemoved}
	p.addNode(orphan.Node, "test:///successor")
	p.check(p.acts.DeleteNodes(p.Context(), p.ref, []nodepool.InFlightNode{orphan}))
	if p.node(orphan.Node) == nil {
		p.Fatal("the Node of another machine was deleted for its name")
	}

	// Once more, while the watched copy still has the old machine's Node.
	nodes := p.admin.CoreV1().Nodes()
	p.check(nodes.Delete(p.Context(), orphan.Node, metav1.DeleteOptions{}))
	p.addNode(orphan.Node, orphan.ProviderID)
	p.freezeWatch()
	p.check(nodes.Delete(p.Context(), orphan.Node, metav1.DeleteOptions{}))
	_, err := nodes.Create(p.Context(), newNode(orphan.Node, "test:///successor"), metav1.CreateOptions{})
	p.check(err)
	p.check(p.acts.DeleteNodes(p.Context(), p.ref, []nodepool.InFlightNode{orphan}))
	if p.node(orphan.Node) == nil {
		p.Error("the Node of another machine was deleted on the word of a watch that was behind")
	}
}

func newNode(name, providerID string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID, Unschedulable: true}}
}

// addNode returns once the watched copy has it.
func (p testPool) addNode(name, providerID string) {
	p.Helper()
	node, err := p.admin.CoreV1().Nodes().Create(p.Context(), newNode(name, providerID), metav1.CreateOptions{})
	p.check(err)
	p.awaitWatch("node "+name, func(s *clusterstate.Snapshot) bool { return s.Node(name) != nil && s.Node(name).UID == node.UID })
}

// uncordon does what kubectl does, which leaves our taint.
func (p testPool) uncordon(inFlight nodepool.InFlightNode) {
	p.Helper()
	patch := []byte(`{"spec":{"unschedulable":null}}`)
	_, err := p.admin.CoreV1().Nodes().Patch(p.Context(), inFlight.Node, types.MergePatchType, patch, metav1.PatchOptions{})
	p.check(err)
}

// addLocalVolume puts data on a machine that no pod is using, and returns its claim as a waiver names it.
func (p testPool) addLocalVolume(inFlight nodepool.InFlightNode) string {
	p.Helper()
	onNode := corev1.NodeSelectorRequirement{
		Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{p.node(inFlight.Node).Labels[corev1.LabelHostname]},
	}
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}
	selector := corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
	volume, err := p.admin.CoreV1().PersistentVolumes().Create(p.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: inFlight.Node},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/data"}},
			NodeAffinity:           &corev1.VolumeNodeAffinity{Required: &selector},
			ClaimRef:               &corev1.ObjectReference{Namespace: metav1.NamespaceDefault, Name: inFlight.Node},
		},
	}, metav1.CreateOptions{})
	p.check(err)
	p.awaitWatch("volume "+volume.Name, func(s *clusterstate.Snapshot) bool {
		return slices.ContainsFunc(s.Volumes, func(seen *corev1.PersistentVolume) bool { return seen.UID == volume.UID })
	})
	return metav1.NamespaceDefault + "/" + inFlight.Node
}
