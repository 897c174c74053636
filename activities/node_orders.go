package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/activity"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
)

// HoldsQuery asks a Node what held its drain at the latest pass.
const HoldsQuery = "holds"

// NodeSearch is where a node is, or why an order about it can do nothing.
type NodeSearch struct {
	Pool    nodepool.PoolRef `json:"pool,omitzero"`
	Node    string           `json:"node,omitempty"`
	Refused string           `json:"refused,omitempty"`
}

// FindNode looks for NODE or CLUSTER/NODE among the pools that the calling Upgrade is rolling.
func (a *Activities) FindNode(ctx context.Context, name string) (NodeSearch, error) {
	own := activity.GetInfo(ctx).WorkflowExecution
	upgrade, err := memos.Describe(ctx, a.config.Temporal, own.ID, own.RunID)
	if err != nil {
		return NodeSearch{}, err
	}
	node := name[strings.LastIndex(name, "/")+1:]
	var found []nodepool.PoolRef
	var places []string
	for _, child := range upgrade.GetPendingChildren() {
		pool, has, err := a.poolWithNode(ctx, child.GetWorkflowId(), node)
		if err != nil {
			return NodeSearch{}, err
		}
		if place := pool.Cluster + "/" + node; has && (name == node || name == place) {
			found = append(found, pool)
			places = append(places, place)
		}
	}
	switch len(found) {
	case 0:
		return NodeSearch{Refused: "no pool that is rolling has an old node of that name; give the Node's full name, once its pool has begun"}, nil
	case 1:
		return a.confirmNode(ctx, found[0], node)
	}
	return NodeSearch{Refused: "several clusters have a node of that name; write one of " + text.JoinNames(places)}, nil
}

func (a *Activities) poolWithNode(ctx context.Context, workflowID, node string) (_ nodepool.PoolRef, has bool, err error) {
	pool, err := memos.Describe(ctx, a.config.Temporal, workflowID, "")
	if err != nil {
		return nodepool.PoolRef{}, false, err
	}
	var status runs.PoolStatus
	if err := memos.Read(pool, memos.Status, &status); err != nil {
		return nodepool.PoolRef{}, false, err
	}
	before, err := memos.ReadFound(pool, memos.Before)
	inFlight := slices.ContainsFunc(status.Nodes, func(n runs.NodeStatus) bool { return n.Name == node })
	return status.PoolRef, inFlight || slices.Contains(slices.Concat(before.Nodes, status.Quarantined, status.SkippedNodes), node), err
}

func (a *Activities) confirmNode(ctx context.Context, pool nodepool.PoolRef, node string) (NodeSearch, error) {
	cluster, err := a.cluster(ctx, pool.Location)
	if err != nil {
		return NodeSearch{}, err
	}
	if snapshot, _ := cluster.Snapshot(); snapshot.Node(node) == nil {
		return NodeSearch{Refused: "its Node has gone already"}, nil
	}
	return NodeSearch{Pool: pool, Node: node}, nil
}

// JudgeDrainOrder says why a retry or a force of a Node workflow's drain would not help, or would fail its pool. It returns "" if neither is so.
func (a *Activities) JudgeDrainOrder(ctx context.Context, pool nodepool.PoolRef, workflowID string, force bool) (string, error) {
	node, err := memos.Describe(ctx, a.config.Temporal, workflowID, "")
	if err != nil || !node.Open() {
		// Its Pool knows better why not.
		return "", err
	}
	answer, err := a.config.Temporal.QueryWorkflow(ctx, workflowID, "", HoldsQuery)
	if err != nil {
		return "", err
	}
	var holds []clusterstate.DrainBlocker
	if err := answer.Get(&holds); err != nil {
		return "", err
	}
	switch {
	case len(holds) == 0:
		return "nothing is holding its drain", nil
	case !force:
		return "", nil
	case !slices.ContainsFunc(holds, func(hold clusterstate.DrainBlocker) bool { return hold.Forcible && !hold.LeftToFinish }):
		return describeUnforcible(holds), nil
	}
	cluster, err := a.cluster(ctx, pool.Location)
	if err != nil {
		return "", err
	}
	if may, err := cluster.MayDeletePods(ctx); may || err != nil {
		return "", err
	}
	return "poolroll may not delete pods in this cluster; grant that, as the chart's rbac.forceDelete does", nil
}

func describeUnforcible(holds []clusterstate.DrainBlocker) string {
	clauses := clusterstate.DescribeBlockers(holds)
	return fmt.Sprintf("force would delete no pod, since %s. Only the file gives up local data or a pod with no controller", text.JoinClauses(clauses))
}

// Reopen undoes the drain of a node that a person has skipped. It stays in the pool like a new one.
func (a *Activities) Reopen(ctx context.Context, ref nodepool.PoolRef, inFlight nodepool.InFlightNode) error {
	return a.giveUpDrain(ctx, ref, inFlight, clusterstate.Shielded)
}
