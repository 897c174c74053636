package audit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	// hurtRecord is how a run that fails tells the next one of the pods that it has hurt.
	hurtRecord = "annotation poolroll.io/hurt="
)

// checkMarks compares each node at the end with the same node at the start.
func (e Expect) checkMarks(start, end *cluster) []Violation {
	var found []Violation
	for name, node := range end.nodes {
		report := func(detail string) { found = append(found, Violation{Restored, "node " + name, detail}) }
		own, shared := marksOn(node)
		var ownBefore, sharedBefore []string
		if before := start.nodes[name]; before != nil && before.UID == node.UID {
			ownBefore, sharedBefore = marksOn(before)
		}
		for _, mark := range slices.Concat(own, without(shared, sharedBefore)) {
			if e.succeeds() || !strings.HasPrefix(mark, hurtRecord) {
				report("left with " + mark)
			}
		}
		// On a node that an earlier run left marked, these may be that run's to lift.
		if len(ownBefore) == 0 {
			for _, mark := range without(sharedBefore, shared) {
				report("lost its owner's " + mark)
			}
		}
	}
	return found
}

// marksOn lists the marks that only poolroll sets, and those that it shares
// with the node's owner.
func marksOn(node *corev1.Node) (own, shared []string) {
	add := func(mark string, isShared bool) {
		switch {
		case isShared:
			shared = append(shared, mark)
		case strings.Contains(mark, " sandbox.poolroll.io/"):
			// The sandbox sets these, and poolroll knows nothing of them.
		case strings.Contains(strings.ToLower(mark), "poolroll"):
			own = append(own, mark)
		}
	}
	for key, value := range node.Labels {
		add("label "+key+"="+value, key == corev1.LabelNodeExcludeBalancers)
	}
	for key, value := range node.Annotations {
		add("annotation "+key+"="+value, key == scaleDownDisabled || key == doNotDisrupt)
	}
	for _, taint := range node.Spec.Taints {
		add("taint "+taint.ToString(), false)
	}
	if node.Spec.Unschedulable {
		add("cordon", true)
	}
	return own, shared
}

func without(marks, others []string) []string {
	return slices.DeleteFunc(slices.Clone(marks), func(mark string) bool { return slices.Contains(others, mark) })
}
