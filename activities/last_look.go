package activities

import (
	"context"
	"slices"
	"sync"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// lastLook asks what stands against destroying the machines of one group.
type lastLook struct {
	cluster *kube.Cluster
	waivers []spec.Waiver
	// group reads the cloud at most once, and is called only for a machine that has lost its Node.
	group func() (nodepool.Group, error)
}

func (a *Activities) newLastLook(ctx context.Context, cluster *kube.Cluster, ref nodepool.PoolRef, group string, waivers []spec.Waiver) lastLook {
	return lastLook{cluster: cluster, waivers: waivers, group: sync.OnceValues(func() (nodepool.Group, error) {
		cloud, err := a.providerOf(ctx, ref)
		if err != nil {
			return nodepool.Group{}, err
		}
		return cloud.Group(ctx, group)
	})}
}

// blockers asks the API server itself for a pod or data that would be lost, or a node that is open to new pods.
func (l lastLook) blockers(ctx context.Context, inFlight nodepool.InFlightNode, seenEmpty bool) ([]clusterstate.DrainBlocker, error) {
	node, err := l.cluster.NodeOf(ctx, inFlight)
	if err != nil {
		return nil, err
	}
	if node == nil {
		return l.withoutNode(inFlight, seenEmpty)
	}
	if !clusterstate.IsClosed(node) {
		return []clusterstate.DrainBlocker{{Object: "node " + node.Name, Why: "is not cordoned"}}, nil
	}
	return l.cluster.RemovalBlockers(ctx, inFlight, node, l.waivers)
}

// withoutNode keeps a machine that may hold data, unless the cloud shows that there is no machine left to keep.
func (l lastLook) withoutNode(inFlight nodepool.InFlightNode, seenEmpty bool) ([]clusterstate.DrainBlocker, error) {
	snapshot, _ := l.cluster.Snapshot()
	blockers := clusterstate.BlockersWithoutNode(snapshot, inFlight, seenEmpty, l.waivers)
	if len(blockers) == 0 {
		return nil, nil
	}
	group, err := l.group()
	if err != nil && providers.KindOf(err) != providers.Gone {
		return nil, err
	}
	if !slices.ContainsFunc(group.Machines, func(m nodepool.Machine) bool { return m.ID == inFlight.MachineID && !m.Leaving }) {
		return nil, nil
	}
	return blockers, nil
}
