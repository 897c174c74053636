package karpenter

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/guard"
)

// launch is a NodeClaim that was just made. An operation is a list of them, as JSON.
type launch struct {
	Claim    string   `json:"claim"`
	Succeeds string   `json:"succeeds,omitempty"`
	Like     likeness `json:"like,omitempty"`
	// Zone is the one that a static pool lacks a node in.
	Zone string `json:"zone,omitempty"`
}

// place is what a launch is for, and so what its likeness is remembered by.
func (l launch) place() string { return cmp.Or(l.Succeeds, l.Zone) }

// Resize makes the successors that are asked for and do not exist, and a static pool's missing nodes.
func (p *provider) Resize(ctx context.Context, group string, request providers.ResizeRequest) (providers.Operation, error) {
	r, err := p.read(ctx, group)
	if err != nil {
		return providers.NoOperation, err
	}
	if len(request.Succeed) == 0 && request.Total < r.desired() {
		return providers.NoOperation, r.withdraw(ctx, r.desired()-request.Total)
	}
	launches := p.launchesFor(r, request)
	if len(launches) == 0 {
		return providers.NoOperation, nil
	}
	if err := r.hold(ctx, len(r.staying())+len(launches)); err != nil {
		return providers.NoOperation, err
	}
	if err := r.requireSeen(); err != nil {
		return providers.NoOperation, err
	}
	var creations errgroup.Group
	creations.SetLimit(parallelCalls)
	for i := range launches {
		creations.Go(func() error { return r.create(ctx, &launches[i]) })
	}
	if err := creations.Wait(); err != nil {
		return providers.NoOperation, err
	}
	encoded, _ := json.Marshal(launches) // It has only plain fields.
	return providers.Operation(encoded), nil
}

func (p *provider) launchesFor(r reading, request providers.ResizeRequest) (launches []launch) {
	succeeded := r.succeeded()
	for _, name := range request.Succeed {
		if old := r.claim(name); old != nil && !old.leaving() && !succeeded[name] {
			stored, _ := p.host.likeness.Load(name)
			like, _ := stored.(likeness)
			launches = append(launches, launch{Succeeds: name, Like: like})
		}
	}
	zones := r.vacantZones()
	for i := range min(r.missing(), request.Total-r.desired()-len(launches)) {
		wanted := launch{Like: anywhere}
		if i < len(zones) {
			wanted.Zone = zones[i]
			if _, hasFailed := p.host.likeness.Load(wanted.place()); !hasFailed {
				wanted.Like = sameZone
			}
		}
		launches = append(launches, wanted)
	}
	return launches
}

// requireSeen waits until Karpenter knows the NodePool as it is. Before that its hash is stale, and so are a static pool's replicas.
func (r reading) requireSeen() error {
	var seen int64
	for _, condition := range r.pool.Status.Conditions {
		seen = max(seen, condition.ObservedGeneration)
	}
	// An early Karpenter does not say what it has seen.
	if seen > 0 && seen < r.pool.Generation || r.pool.Annotations[hashAnnotation] == "" {
		return providers.Errorf(providers.Busy, "Karpenter has yet to see the latest change of NodePool %s; if this lasts, check that it is running", r.pool.Name)
	}
	return nil
}

func (r reading) create(ctx context.Context, wanted *launch) error {
	claim := newClaim(r.pool, "")
	claim.labelFromRequirements()
	if wanted.Zone != "" && wanted.Like == sameZone {
		claim.pin(corev1.LabelTopologyZone, wanted.Zone)
	}
	if old := r.claim(wanted.Succeeds); old != nil {
		pods, err := r.podsOn(ctx, old.Status.NodeName)
		if err != nil {
			return err
		}
		claim = newSuccessor(r.pool, *old, pods, wanted.Like)
	}
	made, err := receive[nodeClaim](ctx, r.creation(claim))
	wanted.Claim = made.Name
	return classify(err, "create a NodeClaim in %s", r.pool.Name)
}

func (r reading) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	if node == "" {
		return nil, nil
	}
	pods, err := r.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, classify(err, "list the pods on node %s", node)
	}
	return pods.Items, nil
}

// launchWait outlasts the five minutes that Karpenter gives a launch. On Azure one may fail only once the machine has.
const launchWait = 6 * time.Minute

// Poll looks for a NodeClaim that is gone before its launch, which is all that Karpenter says of a lack of capacity.
func (p *provider) Poll(ctx context.Context, operation providers.Operation) (ended bool, err error) {
	var launches []launch
	if err := json.Unmarshal([]byte(operation), &launches); err != nil {
		return false, refuse("%q is not an operation on a NodePool", operation)
	}
	cluster, err := p.host.connect(ctx)
	if err != nil {
		return false, err
	}
	var failed []launch
	for _, made := range launches {
		claim, err := receive[nodeClaim](ctx, cluster.request(http.MethodGet, nodeClaims).Name(made.Claim))
		switch {
		case apierrors.IsNotFound(err), claim.leaving() && !claim.launched():
			failed = append(failed, made)
		case err != nil:
			return false, classify(err, "read NodeClaim %s", made.Claim)
		case !claim.launched() && failureOf(claim, time.Now()) == "" && time.Since(claim.CreationTimestamp.Time).Abs() < launchWait:
			return false, nil
		}
	}
	for _, made := range launches {
		p.host.likeness.Delete(made.place())
	}
	if i := slices.IndexFunc(failed, func(made launch) bool { return made.Like == anywhere }); i >= 0 {
		return true, providers.Errorf(providers.NoCapacity,
			"Karpenter gave up NodeClaim %[1]s, in any zone and of any type: the cloud has no capacity or quota, no allowed type holds the old node's pods, "+
				"or the NodeClass is not ready. kubectl get events --field-selector involvedObject.name=%[1]s says which", failed[i].Claim)
	}
	for _, made := range failed {
		p.host.likeness.Store(made.place(), made.Like+1)
	}
	return true, nil
}

// withdraw deletes so many of our NodeClaims that have no machine.
func (r reading) withdraw(ctx context.Context, count int) error {
	unlaunched := r.unlaunched()
	if err := guard.Floor("NodePool "+r.pool.Name, r.desired()-count, r.desired()-len(unlaunched)); err != nil {
		return err
	}
	return r.delete(ctx, unlaunched[:count])
}

// Remove leaves the rest to Karpenter, which ends the machine and then its Node.
func (p *provider) Remove(ctx context.Context, group string, machineIDs []string) (providers.Operation, error) {
	r, err := p.read(ctx, group)
	if err != nil {
		return providers.NoOperation, err
	}
	doomed := slices.DeleteFunc(r.staying(), func(claim nodeClaim) bool { return !slices.Contains(machineIDs, claim.Name) })
	if len(doomed) == 0 {
		return providers.NoOperation, nil
	}
	if err := r.hold(ctx, 0); err != nil {
		return providers.NoOperation, err
	}
	return providers.NoOperation, r.delete(ctx, doomed)
}

func (r reading) delete(ctx context.Context, claims []nodeClaim) error {
	var deletions errgroup.Group
	deletions.SetLimit(parallelCalls)
	for _, claim := range claims {
		deletions.Go(func() error {
			err := r.request(http.MethodDelete, nodeClaims).Name(claim.Name).Do(ctx).Error()
			return classify(ignoreGone(err), "delete NodeClaim %s", claim.Name)
		})
	}
	return deletions.Wait()
}
