package karpenter

import (
	"context"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// reading is a NodePool with its NodeClaims and Nodes, as the API server has just given them.
type reading struct {
	api
	pool   nodePool
	claims []nodeClaim
	nodes  []corev1.Node
}

func (p *provider) read(ctx context.Context, group string) (r reading, err error) {
	if r.api, err = p.host.connect(ctx); err != nil {
		return r, err
	}
	name := nodepool.WithoutPrefix(group)
	if r.pool, err = receive[nodePool](ctx, r.request(http.MethodGet, nodePools).Name(name)); err != nil {
		return r, classify(err, "read NodePool %s", name)
	}
	claims, err := receive[list[nodeClaim]](ctx, r.request(http.MethodGet, nodeClaims).Param("labelSelector", r.selector()))
	if err != nil {
		return r, classify(err, "list the NodeClaims of %s", name)
	}
	r.claims = claims.Items
	return r, r.readNodes(ctx)
}

func (r *reading) readNodes(ctx context.Context) error {
	nodes, err := r.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: r.selector()})
	if err != nil {
		return classify(err, "list the Nodes of %s", r.pool.Name)
	}
	r.nodes = nodes.Items
	return nil
}

func (r reading) selector() string { return nodepool.NodePoolLabel + "=" + r.pool.Name }

// staying are the NodeClaims that Karpenter counts toward a static pool's replicas.
func (r reading) staying() []nodeClaim {
	return lists.Filter(r.claims, func(claim nodeClaim) bool { return !claim.leaving() })
}

// claim returns nil for one that is gone.
func (r reading) claim(name string) *nodeClaim {
	if i := slices.IndexFunc(r.claims, func(claim nodeClaim) bool { return claim.Name == name }); i >= 0 {
		return &r.claims[i]
	}
	return nil
}

// succeeded are the NodeClaims whose successors exist, and stay.
func (r reading) succeeded() map[string]bool {
	succeeded := map[string]bool{}
	for _, claim := range r.staying() {
		succeeded[markOf(claim.ObjectMeta).Succeeds] = true
	}
	return succeeded
}

// unlaunched are poolroll's NodeClaims that have no machine yet.
func (r reading) unlaunched() []nodeClaim {
	return lists.Filter(r.staying(), func(claim nodeClaim) bool { return isMarked(claim.ObjectMeta) && !claim.launched() })
}
