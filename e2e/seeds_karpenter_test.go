package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// firstKarpenterSeed and all later ones roll a NodePool, in the chaos runs and in the workloads' runs.
const firstKarpenterSeed = 1001

var (
	dynamicNodePool = flavour{name: "karpenter", cloud: eks.cloud}
	staticNodePool  = flavour{name: "static karpenter", cloud: eks.cloud}
)

func nodePoolFlavour(seed int) flavour {
	if seed%2 == 0 {
		return staticNodePool
	}
	return dynamicNodePool
}

func (f flavour) isNodePool() bool { return f == dynamicNodePool || f == staticNodePool }

// seedsCluster keeps Karpenter out of the other seeds' cluster.
func (f flavour) seedsCluster() string { return f.cloud + when(f.isNodePool(), "-karpenter") }

func (f flavour) seedsPool(name string, nodes, zones int) sandboxtest.Pool {
	return sandboxtest.Pool{Name: name, Nodes: nodes, Zones: zones, CPU: 4, SelfManaged: f.selfManaged, Karpenter: f.isNodePool(), Static: f == staticNodePool}
}

// poolLabel has the name of a seed's pool on its nodes.
func (f flavour) poolLabel() string {
	if f.isNodePool() {
		return nodePoolLabel
	}
	return tenantLabel
}

// canSuffer leaves out what a NodePool lacks: calls to the cloud, an autoscaler's limits and, unless it is static, a size.
func (f flavour) canSuffer(upset faultKind) bool {
	lacks := upset == expireSignIn || upset == revokeSignIn || upset == editLimits || upset == editSize && f == dynamicNodePool
	return !f.isNodePool() || !lacks
}

// nodePoolOwner is the poolOwner of one NodePool.
type nodePoolOwner struct{ nodePool }

func (o nodePoolOwner) read(context.Context, string) (groupSettings, error) {
	settings := groupSettings{Ours: o.leftovers()}
	if limits := o.object().Spec["limits"]; limits != nil {
		settings.Ours = append(settings.Ours, fmt.Sprint("the limits ", limits))
	}
	return settings, nil
}

func (nodePoolOwner) setLimits(context.Context, string, fleet.Scaling) error {
	return errors.ErrUnsupported
}

func (o nodePoolOwner) setSize(ctx context.Context, _ string, size int) error {
	scale := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, size)
	return o.Client(o.cluster).Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(nodePoolsPath, o.name, "scale").Body(scale).Do(ctx).Error()
}

// wipeTags takes the hold off the Nodes, as somebody would who wants Karpenter to go on.
func (o nodePoolOwner) wipeTags(ctx context.Context, group string) error {
	return o.dropTag(ctx, group, doNotDisrupt)
}

func (o nodePoolOwner) dropTag(ctx context.Context, _, key string) error {
	var errs []error
	for _, node := range o.poolNodes() {
		drop := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null}}}`, key)
		_, err := o.Client(o.cluster).CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, drop, metav1.PatchOptions{})
		errs = append(errs, ignoreRace(err))
	}
	return errors.Join(errs...)
}

// killMachine is an interruption, which Karpenter answers by deleting the NodeClaim.
func (o nodePoolOwner) killMachine(ctx context.Context, _, id, _ string) error {
	claims := o.claims()
	i := slices.IndexFunc(claims, func(claim nodeClaim) bool { return strings.HasSuffix(claim.Status.ProviderID, "/"+id) })
	if i < 0 {
		return errors.New("no NodeClaim has machine " + id)
	}
	return o.Client(o.cluster).Discovery().RESTClient().Delete().AbsPath(nodeClaimsPath, claims[i].Name).Do(ctx).Error()
}
