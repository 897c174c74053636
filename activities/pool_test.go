package activities

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/activities/internal/shared"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// patience bounds every wait. It is only ever used up by a test that fails.
const patience = time.Minute

// testPool is a pool of the sandbox as a roll has it: fenced, with its Lease held.
type testPool struct {
	*testing.T
	ref   nodepool.PoolRef
	acts  *Activities
	cloud providers.Provider
	admin kubernetes.Interface
	// nodes has one for each machine that the pool began with.
	nodes []nodepool.InFlightNode
}

// newInstallation returns activities that go by this name in a Lease, where a worker's go by their Temporal namespace.
func newInstallation(t *testing.T, name string) *Activities {
	acts := New(Config{OpenProvider: openProvider})
	acts.installations = shared.New(idleTime, func(context.Context, string) (string, error) { return name, nil }, func(string) {})
	t.Cleanup(acts.Close)
	return acts
}

// takePool does what a roll does before it touches a node.
func takePool(t *testing.T, at spec.Location, name string, admin kubernetes.Interface) testPool {
	p := testPool{T: t, acts: newInstallation(t, "ours"), admin: admin}
	cloud, err := p.acts.readCloud(t.Context(), nodepool.PoolRef{Location: at})
	p.check(err)
	p.cloud = cloud.provider
	p.ref = nodepool.PoolRef{Cluster: string(at.Cloud()), Name: name, ClusterID: cloud.controlPlane.ID, Location: at}
	p.holdLease(p.acts, time.Time{})

	nodes, err := p.cluster().Nodes(t.Context())
	p.check(err)
	for _, member := range (nodepool.Pool{Original: p.group()}).Members(nodes) {
		p.nodes = append(p.nodes, nodepool.InFlightNode{
			Node: member.Node.Name, MachineID: member.ID, ProviderID: member.ProviderID, Group: name, State: nodepool.InFlightDrained,
		})
	}
	fence := FenceRequest{Fence: nodepool.Fence{State: nodepool.Fenced, Size: len(p.nodes)}, Ceiling: len(p.nodes) + 1}
	p.mustChange(Change{Fence: &fence})
	return p
}

// execute runs an activity as a worker does: through JSON and the interceptor.
func execute[Result any](method, request any) (result Result, err error) {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestActivityEnvironment()
	env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{Interceptor()}})
	env.RegisterActivityWithOptions(method, activity.RegisterOptions{Name: "tested"})
	encoded, err := env.ExecuteActivity("tested", request)
	if err != nil {
		return result, err
	}
	err = encoded.Get(&result)
	return result, err
}

// wantRefused checks that an activity failed for good, and said these things.
func wantRefused(t *testing.T, err error, texts ...string) {
	t.Helper()
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok || !failure.NonRetryable() || failure.Type() != string(providers.Refused) {
		t.Errorf("want a refusal that is not retried, got %v", err)
		return
	}
	for _, text := range texts {
		if !strings.Contains(failure.Message(), text) {
			t.Errorf("the refusal lacks %q: %s", text, failure.Message())
		}
	}
}

func (p testPool) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// eventually waits until there is nothing left to complain of.
func (p testPool) eventually(complaint func() error) {
	p.Helper()
	deadline := time.Now().Add(patience)
	for {
		err := complaint()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			p.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (p testPool) holdLease(acts *Activities, over time.Time) LeaseResult {
	p.Helper()
	result, err := execute[LeaseResult](acts.HoldLease, LeaseRequest{Pool: p.ref, Upgrade: "test", Duration: time.Hour, Over: over})
	p.check(err)
	return result
}

// change makes passes as the Pool does, and returns the change as it was made in the end.
func (p testPool) change(change Change) (Change, error) {
	p.Helper()
	change.Pool = p.ref
	if change.Group == "" {
		change.Group = p.ref.Name
	}
	var failure error
	p.eventually(func() error {
		var pass ChangeResult
		pass, failure = execute[ChangeResult](p.acts.ChangeCloud, change)
		change = pass.Change
		if failure == nil && !pass.Done {
			return fmt.Errorf("the change is not done: %+v", pass)
		}
		return nil
	})
	return change, failure
}

func (p testPool) mustChange(change Change) Change {
	p.Helper()
	made, err := p.change(change)
	p.check(err)
	return made
}

// startRemoval has the cloud accept a removal behind the activities' back, and does not wait for it.
func (p testPool) startRemoval(inFlight nodepool.InFlightNode) (operation providers.Operation) {
	p.Helper()
	p.eventually(func() (err error) {
		operation, err = p.cloud.Remove(p.Context(), p.ref.Name, []string{inFlight.MachineID})
		return err
	})
	return operation
}

// drainPass makes passes until one has acted on what it found.
func (p testPool) drainPass(drain drains.Drain) DrainResult {
	p.Helper()
	for {
		pass, err := execute[DrainResult](p.acts.Drain, DrainRequest{Pool: p.ref, Drain: drain})
		p.check(err)
		if !pass.Noted {
			return pass
		}
		drain = pass.Drain
	}
}

// cordon returns once the watched copy shows it, too.
func (p testPool) cordon(inFlight nodepool.InFlightNode) {
	p.Helper()
	p.check(p.acts.Cordon(p.Context(), p.ref, inFlight))
	p.awaitWatch("the cordon of "+inFlight.Node, func(s *clusterstate.Snapshot) bool { return s.NodeOf(inFlight).Spec.Unschedulable })
}

// drain cordons empty nodes, and has the last word of their drains that they may go.
func (p testPool) drain(nodes ...nodepool.InFlightNode) {
	p.Helper()
	for _, inFlight := range nodes {
		p.cordon(inFlight)
		pass := p.drainPass(drains.Drain{Slot: inFlight})
		if len(pass.Holds) > 0 {
			p.Fatalf("the drain of %s has not ended: %v", inFlight.Node, pass.Holds)
		}
	}
}

func (p testPool) cluster() *kube.Cluster {
	p.Helper()
	cluster, err := p.acts.cluster(p.Context(), p.ref.Location)
	p.check(err)
	return cluster
}

func (p testPool) awaitWatch(what string, met func(*clusterstate.Snapshot) bool) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), patience)
	defer cancel()
	if err := p.cluster().Await(ctx, met); err != nil {
		p.Fatalf("waiting to see %s: %v", what, err)
	}
}

// freezeWatch leaves the activities' copy of the cluster behind, as a slow watch does.
func (p testPool) freezeWatch() { p.cluster().Close() }

func (p testPool) group() nodepool.Group {
	p.Helper()
	group, err := p.cloud.Group(p.Context(), p.ref.Name)
	p.check(err)
	return group
}

// wantMachines waits for the machines that are leaving, and checks that the cloud has these and wants no others.
func (p testPool) wantMachines(nodes ...nodepool.InFlightNode) {
	p.Helper()
	var group nodepool.Group
	p.eventually(func() error {
		group = p.group()
		if group.Busy != "" || slices.ContainsFunc(group.Machines, func(m nodepool.Machine) bool { return m.Leaving }) {
			return fmt.Errorf("the group is still changing: %+v", group)
		}
		return nil
	})
	var want, got []string
	for _, inFlight := range nodes {
		want = append(want, inFlight.MachineID)
	}
	for _, machine := range group.Machines {
		got = append(got, machine.ID)
	}
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(strings.Compare)); diff != "" {
		p.Errorf("machines (-want +got):\n%s", diff)
	}
	if group.Desired != len(nodes) {
		p.Errorf("the cloud aims for %d machines, want %d", group.Desired, len(nodes))
	}
}

// node returns nil if there is none of that name.
func (p testPool) node(name string) *corev1.Node {
	p.Helper()
	node, err := p.admin.CoreV1().Nodes().Get(p.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	p.check(err)
	return node
}
