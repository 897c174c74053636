// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package clusterstate

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func (h DrainBlocker) String() string { return h.Object + " " + h.Why }

// DescribeBlockers returns a clause for each.
func DescribeBlockers(blockers []DrainBlocker) []string {
	var clauses []string
	for _, blocker := range blockers {
		clauses = append(clauses, blocker.String())
	}
	return clauses
}

// ObjectName returns NAMESPACE/NAME, or the name alone if there is no namespace.
func ObjectName(object metav1.Object) string {
	if object.GetNamespace() == "" {
		return object.GetName()
	}
	return object.GetNamespace() + "/" + object.GetName()
}

// ReplicaCount reads a replicas field, whose default is 1.
func ReplicaCount(replicas *int32) int {
	if replicas == nil {
		return 1
	}
	return int(*replicas)
}
