package journey

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// NodePools names Karpenter's that have Nodes.
func NodePools(nodes []*corev1.Node) (names []string) {
	for _, node := range nodes {
		if name := node.Labels[nodepool.NodePoolLabel]; name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// UnheldDrift returns a blocker for each NodePool that a new minor may set rolling. unread is why it is not known which are held.
func UnheldDrift(names, held []string, unread error) (findings []runs.Finding) {
	why := "its budgets do not hold drift"
	if unread != nil {
		why = fmt.Sprintf("its budgets could not be read (%v)", unread)
	}
	for _, name := range lists.Filter(names, func(name string) bool { return !slices.Contains(held, name) }) {
		findings = append(findings, runs.Finding{
			Code: spec.CodeDriftNotHeld, Severity: runs.Blocker, Object: spec.PoolObject(name),
			Message: "if its NodeClass follows the control plane's version, Karpenter itself replaces every node after each hop, and " + why,
			Fix:     `add the budget {nodes: "0", reasons: [Drifted]} to the NodePool, or waive this finding if its image is pinned`,
		})
	}
	return findings
}

// Fargate warns if a hop begins with pods on Fargate behind the control plane. AWS's pages differ on whether EKS refuses that.
func Fargate(nodes []*corev1.Node, hops []runs.Hop) []runs.Finding {
	raising := lists.Filter(hops, func(hop runs.Hop) bool { return hop.RaisesMinor })
	if len(raising) == 0 {
		return nil
	}
	last := raising[len(raising)-1]
	behind := lists.Filter(nodes, func(node *corev1.Node) bool {
		return node.Labels["eks.amazonaws.com/compute-type"] == "fargate" && spec.MinorOf(node.Status.NodeInfo.KubeletVersion) < spec.MinorOf(last.From)
	})
	if len(behind) == 0 {
		return nil
	}
	return []runs.Finding{{
		Code: spec.CodeNodeSkew, Severity: runs.Warning, Object: spec.Object{Kind: "Node", Name: behind[0].Name},
		Message: fmt.Sprintf("%s on Fargate will be older than %s when the hop to %s begins, and EKS may refuse it for that",
			text.Plural(len(behind), "pod"), last.From, last.To),
		Fix: "go one minor at a time, and restart those pods before each",
	}}
}
