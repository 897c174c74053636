package activities

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/providers"
)

// parallelPatches is how many Nodes are patched at once.
const parallelPatches = 16

// MarkNodes gives nodes their markings.
func (a *Activities) MarkNodes(ctx context.Context, ref nodepool.PoolRef, markings map[string]clusterstate.Marking) error {
	ctx = a.underLease(ctx, ref)
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return err
	}
	snapshot, _ := cluster.Snapshot()
	return markAll(ctx, cluster, ref, snapshot.Nodes, markings)
}

// Cordon closes a node to new pods and takes it out of load balancers.
func (a *Activities) Cordon(ctx context.Context, ref nodepool.PoolRef, inFlight nodepool.InFlightNode) error {
	ctx = a.underLease(ctx, ref)
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return err
	}
	return cordon(ctx, cluster, ref, inFlight)
}

func cordon(ctx context.Context, cluster *kube.Cluster, ref nodepool.PoolRef, inFlight nodepool.InFlightNode) error {
	node, err := cluster.NodeOf(ctx, inFlight)
	if err != nil {
		return err
	}
	return cluster.Mark(ctx, node, ref.ID(), clusterstate.Draining)
}

// ClearMarks takes back a pool's second replicas, and its marks off every node but those
// named. A node whose machine the cloud was asked to remove stays closed, unless the cloud
// shows that it is staying. If the cloud cannot tell, that is an error once all else is done.
func (a *Activities) ClearMarks(ctx context.Context, ref nodepool.PoolRef, except []string) error {
	ctx = a.underLease(ctx, ref)
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return err
	}
	nodes, err := cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	toClear := func(node *corev1.Node) bool { return markedFor(ref, node) && !slices.Contains(except, node.Name) }
	nodes = lists.Filter(nodes, toClear)

	// These come first, since the cloud may keep us waiting.
	markings := map[string]clusterstate.Marking{}
	for _, node := range nodes {
		if !clusterstate.RemovalAsked(node) {
			markings[node.Name] = clusterstate.Unmarked
		}
	}
	if err := markAll(ctx, cluster, ref, nodes, markings); err != nil {
		return err
	}
	if err := removeReplicas(ctx, cluster, func(extra clusterstate.ExtraReplica) bool { return extra.Pool == ref.ID() }); err != nil {
		return err
	}
	going, err := a.reopenStaying(ctx, cluster, ref, lists.Filter(nodes, clusterstate.RemovalAsked))
	if err != nil {
		return err
	}

	// The next survey must see these nodes serving again.
	stillMarked := func(node *corev1.Node) bool { return toClear(node) && !slices.Contains(going, node.Name) }
	return cluster.Await(ctx, func(s *clusterstate.Snapshot) bool { return !slices.ContainsFunc(s.Nodes, stillMarked) })
}

// reopenStaying asks the cloud what came of these nodes' removals, and returns those that are going.
func (a *Activities) reopenStaying(ctx context.Context, cluster *kube.Cluster, ref nodepool.PoolRef, asked []*corev1.Node) ([]string, error) {
	if len(asked) == 0 {
		return nil, nil
	}
	// The reading shows the cloud as of its start, however long its calls wait.
	began := time.Now()
	pool, err := a.readPoolNamed(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", rollout.DescribeDoubt(nodeNames(asked)), err)
	}
	removals := rollout.ReadRemovals(pool, asked, began)
	markings := map[string]clusterstate.Marking{}
	for _, name := range removals.Staying {
		markings[name] = clusterstate.Unmarked
	}
	if err := markAll(ctx, cluster, ref, asked, markings); err != nil {
		return nil, err
	}
	if len(removals.InDoubt) > 0 {
		return nil, providers.Errorf(providers.Refused, "%s", rollout.DescribeDoubt(removals.InDoubt))
	}
	return removals.Going, nil
}

func nodeNames(nodes []*corev1.Node) []string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}

// markedFor reports whether a node has marks that are this pool's to clear.
func markedFor(ref nodepool.PoolRef, node *corev1.Node) bool {
	if clusterstate.MarkingOf(node) == clusterstate.Unmarked {
		return false
	}
	// Marks whose record is garbled are nobody's, and would stay for ever.
	owner := clusterstate.MarksOf(node).Pool
	return owner == ref.ID() || owner == ""
}

// Quarantine labels a node whose drain is given up, and leaves it cordoned.
func (a *Activities) Quarantine(ctx context.Context, ref nodepool.PoolRef, inFlight nodepool.InFlightNode) error {
	return a.giveUpDrain(ctx, ref, inFlight, clusterstate.Quarantined)
}

func (a *Activities) giveUpDrain(ctx context.Context, ref nodepool.PoolRef, inFlight nodepool.InFlightNode, marking clusterstate.Marking) error {
	ctx = a.underLease(ctx, ref)
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return err
	}
	node, err := cluster.NodeOf(ctx, inFlight)
	if err != nil {
		return err
	}
	if err := cluster.Mark(ctx, node, ref.ID(), marking); err != nil {
		return err
	}
	return removeReplicas(ctx, cluster, func(extra clusterstate.ExtraReplica) bool { return extra.Node == inFlight.Node })
}

func removeReplicas(ctx context.Context, cluster *kube.Cluster, chosen func(clusterstate.ExtraReplica) bool) error {
	deployments, err := cluster.ExtraReplicas(ctx)
	if err != nil {
		return err
	}
	for _, deployment := range deployments {
		extra, _ := clusterstate.ExtraReplicaOf(deployment)
		if !chosen(extra) {
			continue
		}
		if err := cluster.RemoveReplica(ctx, deployment); err != nil {
			return err
		}
	}
	return nil
}

// markAll patches those of the nodes that have a marking, by name.
func markAll(
	ctx context.Context, cluster *kube.Cluster, ref nodepool.PoolRef, nodes []*corev1.Node, markings map[string]clusterstate.Marking,
) error {
	var patches errgroup.Group
	patches.SetLimit(parallelPatches)
	for _, node := range nodes {
		marking := markings[node.Name]
		if marking != "" {
			patches.Go(func() error { return cluster.Mark(ctx, node, ref.ID(), marking) })
		}
	}
	return patches.Wait()
}
