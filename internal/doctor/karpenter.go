package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
)

const (
	karpenterGroup = "karpenter.sh"
	karpenterAPI   = karpenterGroup + "/v1"
)

// nodePools are a cluster's Karpenter NodePools. They are listed only for a file that may mean one.
type nodePools struct {
	provider providers.Provider
	groups   []nodepool.Group
	// unread is why they could not be listed.
	unread error
}

func (e *exam) listNodePools(ctx context.Context) *nodePools {
	if e.nodePools == nil {
		found := &nodePools{}
		if found.provider, found.unread = poolkind.NodePoolsIn(e.cloud.Provider, ""); found.unread == nil {
			found.groups, found.unread = ask(ctx, e.Doctor, found.provider.Groups)
		}
		e.nodePools = found
	}
	return e.nodePools
}

// takesEveryNodePool reports whether the file opts in for this cluster.
func (e *exam) takesEveryNodePool() bool {
	return e.cluster.Pools == nil && spec.IncludesKarpenter(e.file, e.cluster)
}

// nodePoolNames spells them as the file must.
func (e *exam) nodePoolNames(ctx context.Context) (names []string) {
	for _, group := range e.listNodePools(ctx).groups {
		names = append(names, nodepool.NameBeside(e.groups, group.Name))
	}
	return names
}

// findNodePool takes a name that is none of the cloud's, and the error that says so.
func (e *exam) findNodePool(ctx context.Context, choice string, unknown error) (subject, error) {
	found, name := e.listNodePools(ctx), nodepool.WithoutPrefix(choice)
	s := subject{choice: choice, pool: choice, settings: e.file.SettingsFor(e.cluster, choice), karpenter: true}
	s.settings.Strategy = spec.Reimage // A NodePool is rolled in one way, whatever the file says.
	if pool, err := nodepool.Find(found.groups, name); err == nil {
		s.group = pool.Original
		return s, nil
	}
	switch {
	case len(found.groups) > 0:
		return s, fmt.Errorf("%w, and the Karpenter NodePools %s", unknown, text.JoinNames(e.nodePoolNames(ctx)))
	// A slip in a name must not be answered with rights to add, so the file or a Node has to show that it is a NodePool's.
	case found.unread != nil && name != choice, e.hasNodesOf(ctx, name):
		return s, nil
	case providers.KindOf(found.unread) == providers.Denied:
		return s, fmt.Errorf("%w; if it is a Karpenter NodePool: %w", unknown, found.unread)
	}
	return s, unknown
}

func (e *exam) hasNodesOf(ctx context.Context, nodePool string) bool {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{nodepool.NodePoolLabel: nodePool})
	if err != nil {
		return false
	}
	client, err := e.reach(ctx, e.cluster.Location)
	if err != nil {
		return false
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector.String(), Limit: 1})
	return err == nil && len(nodes.Items) > 0
}

// testKarpenter asks whether Karpenter is there, and returns the rights that the file's NodePools need.
func (e *exam) testKarpenter(ctx context.Context, client kubernetes.Interface) (rights []right) {
	subjects := slices.DeleteFunc(slices.Clone(e.subjects), func(s subject) bool { return !s.karpenter })
	if len(subjects) == 0 && !e.takesEveryNodePool() {
		return nil
	}
	served := e.testKarpenterAPI(ctx, client, subjects)
	unlisted := e.nodePools == nil || e.nodePools.unread != nil
	if served && e.nodePools != nil && unlisted && providers.KindOf(e.nodePools.unread) != providers.Denied {
		e.report.Results.add(Result{Area: Kubernetes, Name: "listing the NodePools", Outcome: probe.Failed, Reason: e.nodePools.unread.Error()})
	}
	if len(subjects) == 0 && (!served || !unlisted) {
		return []right{{nodePoolObjects, "list"}}
	}
	creates, static := unlisted, false
	for _, s := range subjects {
		static = static || isStatic(ctx, client, s)
		creates = creates || s.settings.MaxSurge.Value > 0
	}
	return karpenterRights(creates || static, static)
}

func (e *exam) testKarpenterAPI(ctx context.Context, client kubernetes.Interface, subjects []subject) (served bool) {
	result := Result{Area: Kubernetes, Name: "the API " + karpenterAPI, Outcome: probe.Held}
	err := client.Discovery().RESTClient().Get().AbsPath("/apis", karpenterAPI).Do(ctx).Error()
	switch {
	case apierrors.IsNotFound(err):
		result.Outcome, result.Reason = probe.Failed, "the cluster does not serve it"
		result.Fixes = []string{"install Karpenter 1.0 or later, or ask for no NodePool of this cluster in the file"}
		if len(subjects) == 0 {
			result.Without = "the roll of this cluster's NodePools"
		}
	case err != nil:
		result.Outcome, result.Reason = probe.Untested, err.Error()
	}
	e.report.Results.add(result)
	for _, s := range subjects {
		if err == nil && s.group.Name == "" && e.nodePools.unread == nil {
			e.readFailed("finding the NodePool", s.pool, fmt.Errorf("some Nodes have its label, but the cluster has no NodePool %s", s.pool))
		}
	}
	return err == nil
}

// isStatic says no of a NodePool that cannot be read, for which the right to read it is asked first.
func isStatic(ctx context.Context, client kubernetes.Interface, s subject) bool {
	var pool struct{ Spec struct{ Replicas *int64 } }
	body, err := client.Discovery().RESTClient().Get().AbsPath("/apis", karpenterAPI).Resource(nodePoolObjects.resource).
		Name(nodepool.WithoutPrefix(s.pool)).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	return err == nil && json.Unmarshal(body, &pool) == nil && pool.Spec.Replicas != nil
}

var (
	nodePoolObjects  = object{group: karpenterGroup, resource: "nodepools"}
	nodeClaimObjects = object{group: karpenterGroup, resource: "nodeclaims"}
)

// karpenterRights come on top of rightsFor. A test holds them to the chart's role.
func karpenterRights(createsClaims, static bool) []right {
	rights := []right{{nodePoolObjects, "get"}, {nodePoolObjects, "list"}}
	if static {
		rights = append(rights, right{nodePoolObjects, "patch"})
	}
	for _, verb := range []string{"get", "list", "patch", "delete"} {
		rights = append(rights, right{nodeClaimObjects, verb})
	}
	if createsClaims {
		rights = append(rights, right{nodeClaimObjects, "create"})
	}
	return rights
}
