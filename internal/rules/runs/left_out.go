package runs

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// namedNodes is how many of its nodes a LeftOut names.
const namedNodes = 8

// With returns the entry with what there is to say of its Nodes.
func (l LeftOut) With(nodes []*corev1.Node) LeftOut {
	l.Count = len(nodes)
	for _, node := range nodes {
		l.Nodes = append(l.Nodes, node.Name)
		version := strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v")
		if l.Oldest == "" || spec.Lowers(spec.Release{Version: l.Oldest}, spec.Release{Version: version}) {
			l.Oldest = version
		}
	}
	slices.Sort(l.Nodes)
	l.Nodes = l.Nodes[:min(len(l.Nodes), namedNodes)]
	return l
}
