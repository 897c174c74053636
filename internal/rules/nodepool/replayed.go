// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package nodepool

import (
	"cmp"
	"strings"
)

// ControlPlaneName stands for a pool's name in a control plane's PoolRef.
const ControlPlaneName = "controlPlane"

// ID is the same for every file that means this pool.
func (r PoolRef) ID() string {
	if r.ControlPlane {
		return r.ClusterID + "/:" + ControlPlaneName
	}
	if r.Karpenter {
		return r.ClusterID + "/" + KarpenterPrefix + WithoutPrefix(r.Name)
	}
	return r.ClusterID + "/" + r.Name
}

func (r PoolRef) String() string { return r.Cluster + "/" + r.Name }

// Name is the Node's name, or the machine's if it has none.
func (n InFlightNode) Name() string { return cmp.Or(n.Node, n.MachineID) }

// WithoutPrefix returns Karpenter's own name for a NodePool.
func WithoutPrefix(name string) string { return strings.TrimPrefix(name, KarpenterPrefix) }
