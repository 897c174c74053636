package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/util/retry"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Nodes lists the Nodes from the API server itself, in pages.
func (a API) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	if err := each(ctx, a.client.CoreV1().Nodes().List, func(node *corev1.Node) { nodes = append(nodes, node) }); err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return nodes, nil
}

// NodeOf reads the Node of an in-flight node's machine from the API server itself. It is
// nil if the machine has none.
func (c *Cluster) NodeOf(ctx context.Context, inFlight nodepool.InFlightNode) (*corev1.Node, error) {
	name := inFlight.Node
	snapshot, _ := c.Snapshot()
	watched := snapshot.NodeOf(inFlight)
	if watched != nil {
		// The machine may have registered anew, under another name.
		name = watched.Name
	}
	if name == "" {
		return nil, nil
	}
	node, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read node %s: %w", name, err)
	}
	if !inFlight.Is(node) {
		// Another machine has the name now.
		return nil, nil
	}
	return node, nil
}

// RemovalBlockers asks the API server itself what would be lost with a node.
func (c *Cluster) RemovalBlockers(
	ctx context.Context, inFlight nodepool.InFlightNode, node *corev1.Node, waivers []spec.Waiver,
) ([]clusterstate.DrainBlocker, error) {
	list, err := c.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String(),
	})
	if err != nil {
		return nil, fmt.Errorf("list the pods on node %s: %w", node.Name, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	snapshot, _ := c.Snapshot()
	return snapshot.RemovalBlockers(inFlight, node, pods, waivers, time.Now()), nil
}

// Mark gives a node a marking in one patch, so that a cordon is never without
// the record that it is ours. A node that is gone needs none.
func (c *Cluster) Mark(ctx context.Context, node *corev1.Node, poolID string, marking clusterstate.Marking) error {
	_, err := c.edit(ctx, node, func(node *corev1.Node) (*corev1.Node, error) { return marking.Apply(node, poolID, time.Now()) })
	return err
}

// MarkRemoval records on a node that its machine's removal is about to be asked for. It
// reports false if somebody has reopened the node. A Node that is gone needs no mark.
func (c *Cluster) MarkRemoval(ctx context.Context, inFlight nodepool.InFlightNode) (closed bool, err error) {
	node, err := c.NodeOf(ctx, inFlight)
	if err != nil {
		return false, err
	}
	closed = true
	_, err = c.edit(ctx, node, func(node *corev1.Node) (*corev1.Node, error) {
		closed = clusterstate.IsClosed(node)
		return clusterstate.MarkRemoval(node, time.Now())
	})
	return closed, err
}

// NoteLeavingEarly records pods on their node, and reports whether that is still waiting for its turn.
func (c *Cluster) NoteLeavingEarly(ctx context.Context, node *corev1.Node, pods []*corev1.Pod) (bool, error) {
	return c.edit(ctx, node, func(node *corev1.Node) (*corev1.Node, error) { return drains.NoteLeavingEarly(node, pods, time.Now()) })
}

// RecordNotice writes what a drain shows the others on its node, and waits until the watched copy has it.
func (c *Cluster) RecordNotice(ctx context.Context, inFlight nodepool.InFlightNode, notice drains.Notice) error {
	recorded := func(s *clusterstate.Snapshot) bool { return notice.RecordedOn(s.NodeOf(inFlight)) }
	snapshot, _ := c.Snapshot()
	if _, err := c.edit(ctx, snapshot.NodeOf(inFlight), notice.Record); err != nil {
		return err
	}
	return c.Await(ctx, recorded)
}

// RecordHurt writes on a node, or takes off it, what a pool's last look has found.
func (c *Cluster) RecordHurt(ctx context.Context, node *corev1.Node, record recovery.HurtRecord) error {
	_, err := c.edit(ctx, node, record.Apply)
	return err
}

// A nodeEdit returns a changed copy of a node, or nil to decline.
type nodeEdit func(*corev1.Node) (*corev1.Node, error)

// edit reports whether the node is now as change returns it. After a conflict it reads the node again.
func (c *Cluster) edit(ctx context.Context, node *corev1.Node, change nodeEdit) (edited bool, err error) {
	stale := false
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if stale {
			node, err = c.NodeOf(ctx, nodepool.InFlightNode{Node: node.Name, ProviderID: node.Spec.ProviderID})
			if err != nil {
				return err
			}
		}
		stale = true
		edited, err = c.editOnce(ctx, node, change)
		return err
	})
	return edited, err
}

func (c *Cluster) editOnce(ctx context.Context, node *corev1.Node, change nodeEdit) (edited bool, err error) {
	if node == nil {
		return false, nil
	}
	changed, err := change(node)
	if err != nil || changed == nil {
		return false, err
	}
	if equality.Semantic.DeepEqual(node, changed) {
		return true, nil
	}
	patch, err := patchIfUnchanged(node, changed)
	if err != nil {
		return false, err
	}
	_, err = c.client.CoreV1().Nodes().Patch(ctx, node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("patch node %s: %w", node.Name, err)
	}
	c.postEvent(ctx, node, clusterstate.EventFor(node, changed))
	return true, nil
}

// patchIfUnchanged makes a patch that carries the resource version: taints are
// replaced as a whole, and somebody else's new one must not be lost.
func patchIfUnchanged(before, after *corev1.Node) ([]byte, error) {
	unversioned := *before
	unversioned.ResourceVersion = ""
	from, err := json.Marshal(&unversioned)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, corev1.Node{})
}

// DeleteNode deletes that very Node, if it is still there.
func (c *Cluster) DeleteNode(ctx context.Context, node *corev1.Node) error {
	err := c.client.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete node %s: %w", node.Name, err)
	}
	return nil
}
