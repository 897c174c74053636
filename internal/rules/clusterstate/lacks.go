package clusterstate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
)

// Lack is a need that a new node does not meet, with the pods that have nowhere else to go.
type Lack struct {
	Need Need
	Pods []*corev1.Pod
}

// Refuges are the nodes that could take a pool's pods in place of a new node.
type Refuges struct {
	// Own are the pool's new nodes, and Others those of other pools.
	Own, Others []*corev1.Node
}

// RefugesOf finds them among the serving nodes that no roll is giving up. Old are the pool's own old nodes.
func RefugesOf(s *Snapshot, old, fresh []*corev1.Node) Refuges {
	inPool := map[string]bool{}
	for _, node := range slices.Concat(old, fresh) {
		inPool[node.Name] = true
	}
	others := lists.Filter(s.Nodes, func(node *corev1.Node) bool {
		return !inPool[node.Name] && Serving(node) && MarkingOf(node) != Waiting
	})
	slices.SortFunc(others, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return Refuges{Own: lists.Filter(fresh, Serving), Others: others}
}

// LacksOf returns the needs that a node does not meet, if some of these pods would be left with no place for it.
func LacksOf(s *Snapshot, node *corev1.Node, needs []Need, pods []*corev1.Pod, refuges Refuges) (lacks []Lack) {
	for _, need := range needs {
		if Meets(node, need) {
			continue
		}
		hosts := refuges.Others
		if !need.Everywhere {
			hosts = slices.Concat(refuges.Own, hosts)
		}
		hosts = lists.Filter(hosts, func(host *corev1.Node) bool { return Meets(host, need) })
		keptAway := lists.Filter(pods, func(pod *corev1.Pod) bool { return keepsAway(s, node, need, pod) })
		stranded := NewRoom(s, hosts).Place(lists.Filter(keptAway, Movable))
		// A DaemonSet that ran on all of the pool is needed on all of it. One that ran on a few nodes may get another only once those have gone.
		if need.Everywhere {
			stranded = append(stranded, lists.Filter(keptAway, func(pod *corev1.Pod) bool { return !Movable(pod) })...)
		}
		if len(stranded) > 0 {
			slices.SortFunc(stranded, ComparePods)
			lacks = append(lacks, Lack{Need: need, Pods: stranded})
		}
	}
	return lacks
}

// keepsAway reports whether a need that a node does not meet is one that keeps a pod from it.
func keepsAway(s *Snapshot, node *corev1.Node, need Need, pod *corev1.Pod) bool {
	switch {
	case need.Resource != "":
		asked := RequestsOf(pod)[need.Resource]
		return Movable(pod) && asked.Cmp(node.Status.Allocatable[need.Resource]) > 0
	case need.Taint != "":
		return Movable(pod) && !Meets(node, Need{Taint: need.Taint, Tolerations: pod.Spec.Tolerations})
	}
	// The pod must fail on one of the need's own labels. Its zone or host name are another matter.
	needed := slices.Concat(need.Labels...)
	fails := func(r corev1.NodeSelectorRequirement) bool { return !LabelsMeet(node.Labels, r) }
	failsNeed := func(r corev1.NodeSelectorRequirement) bool {
		return fails(r) && slices.ContainsFunc(needed, func(other corev1.NodeSelectorRequirement) bool { return other.Key == r.Key }) &&
			(Movable(pod) || !IsCloudsLabel(r.Key) && !IsAgentsLabel(r.Key))
	}
	return slices.ContainsFunc(labelTermsOf(s, pod), func(terms []corev1.NodeSelectorTerm) bool {
		met := slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool { return !slices.ContainsFunc(term.MatchExpressions, fails) })
		return !met && slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool { return slices.ContainsFunc(term.MatchExpressions, failsNeed) })
	})
}
