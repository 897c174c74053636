package nodepool

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Manager is what makes and removes a pool's machines. That of a cloud's managed pool is the cloud's name.
type Manager string

// The managers that are no cloud.
const (
	AutoScalingGroup Manager = "autoScalingGroup"
	Karpenter        Manager = "karpenter"
	OtherManager     Manager = "other"
)

// NodePoolLabel holds, on a Node and a NodeClaim, the name of its Karpenter NodePool.
const NodePoolLabel = "karpenter.sh/nodepool"

// KarpenterPrefix goes before a NodePool's name where a pool of the cloud's has the same.
const KarpenterPrefix = "karpenter:"

// ManagerOf returns the manager of one of a cluster's groups.
func ManagerOf(cloud spec.Cloud, group Group) Manager {
	switch {
	case group.Succession != nil:
		return Karpenter
	case cloud == spec.CloudEKS && (group.InPlace || group.Holder != nil):
		return AutoScalingGroup
	}
	return Manager(cloud)
}

// KarpenterPoolOf returns the name by which a file finds a Node's NodePool beside the cloud's groups, or "" if it has none.
func KarpenterPoolOf(node *corev1.Node, clouds []Group) string {
	if name := node.Labels[NodePoolLabel]; name != "" {
		return NameBeside(clouds, name)
	}
	return ""
}

// NameBeside returns a NodePool's name, with the prefix if a pool or a group of the cloud's goes by it too.
func NameBeside(clouds []Group, nodePool string) string {
	for _, group := range clouds {
		if group.Pool == nodePool || group.Name == nodePool {
			return KarpenterPrefix + nodePool
		}
	}
	return nodePool
}
