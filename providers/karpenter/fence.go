package karpenter

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/guard"
)

// Fence holds Karpenter's own disruption node by node. A budget on the NodePool would do as much,
// but a GitOps controller puts the owner's budgets back, and Auto Mode's own pools take no edit.
func (p *provider) Fence(ctx context.Context, group string, request providers.FenceRequest) (providers.Operation, error) {
	r, err := p.read(ctx, group)
	if err != nil {
		return providers.NoOperation, err
	}
	if err := guard.Fence("NodePool "+r.pool.Name, r.state(), request.State, p.describe(r.pool).Unsupported); err != nil {
		return providers.NoOperation, err
	}
	if request.State == nodepool.Fenced {
		return providers.NoOperation, r.hold(ctx, request.Ceiling)
	}
	return providers.NoOperation, r.release(ctx, request.State == nodepool.Parked)
}

// hold also takes in the nodes that Karpenter has added since. Ceiling is the most NodeClaims that the pool is to have.
func (r *reading) hold(ctx context.Context, ceiling int) error {
	if err := r.annotateNodes(ctx, toHold); err != nil {
		return err
	}
	ours := func(claim metav1.ObjectMeta) annotationChanges {
		if !isMarked(claim) {
			return nil
		}
		return toHold(claim)
	}
	if err := r.annotateClaims(ctx, ours); err != nil {
		return err
	}
	return r.holdStatic(ctx, ceiling)
}

// release lifts the Nodes' hold last, so that the pool shows as held until all else is put back.
func (r *reading) release(ctx context.Context, parks bool) error {
	if err := r.releaseStatic(ctx, parks); err != nil {
		return err
	}
	change := toRelease
	if parks {
		change = toPark
	}
	if err := r.annotateClaims(ctx, change); err != nil {
		return err
	}
	// A Node that has registered meanwhile has a copy of its NodeClaim's annotations.
	if err := r.readNodes(ctx); err != nil {
		return err
	}
	return r.annotateNodes(ctx, toRelease)
}

func (r reading) annotateNodes(ctx context.Context, change func(metav1.ObjectMeta) annotationChanges) error {
	var patches errgroup.Group
	patches.SetLimit(parallelCalls)
	for _, node := range r.nodes {
		if changes := change(node.ObjectMeta); changes != nil {
			patches.Go(func() error {
				_, err := r.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, changes.patch(), metav1.PatchOptions{})
				return classify(ignoreGone(err), "annotate node %s", node.Name)
			})
		}
	}
	return patches.Wait()
}

func (r reading) annotateClaims(ctx context.Context, change func(metav1.ObjectMeta) annotationChanges) error {
	var patches errgroup.Group
	patches.SetLimit(parallelCalls)
	for _, claim := range r.claims {
		if changes := change(claim.ObjectMeta); changes != nil {
			patches.Go(func() error {
				err := r.mergePatch(nodeClaims, claim.Name, changes.patch()).Do(ctx).Error()
				return classify(ignoreGone(err), "annotate NodeClaim %s", claim.Name)
			})
		}
	}
	return patches.Wait()
}

func (r reading) state() nodepool.FenceState {
	marked := []metav1.ObjectMeta{r.pool.ObjectMeta}
	for _, node := range r.nodes {
		marked = append(marked, node.ObjectMeta)
	}
	for _, claim := range r.claims {
		marked = append(marked, claim.ObjectMeta)
	}
	marked = slices.DeleteFunc(marked, func(object metav1.ObjectMeta) bool { return !isMarked(object) })
	switch {
	case slices.ContainsFunc(marked, func(object metav1.ObjectMeta) bool { return !markOf(object).Parked }):
		return nodepool.Fenced
	case len(marked) > 0:
		return nodepool.Parked
	}
	return nodepool.Unfenced
}

// slipped reports whether somebody has undone a part of the hold. A node that Karpenter has just added does not count.
func (r reading) slipped() bool {
	drifted := map[string]bool{}
	for _, claim := range r.staying() {
		drifted[claim.Status.NodeName] = claim.driftFrom(r.pool) != ""
	}
	return r.staticSlipped() || slices.ContainsFunc(r.nodes, func(node corev1.Node) bool {
		return node.DeletionTimestamp == nil && !isHeld(node.ObjectMeta) && (isMarked(node.ObjectMeta) || drifted[node.Name])
	})
}
