package clusterstate

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// FullyStarted returns the nodes that are furthest through their start. The others
// may yet get labels from their agents, such as a volume driver's zone.
func FullyStarted(s *Snapshot, nodes []*corev1.Node) []*corev1.Node {
	agentsReady := func(node *corev1.Node) bool {
		return !slices.ContainsFunc(DaemonsFor(s, node), func(set *appsv1.DaemonSet) bool { return !DaemonReadyOn(s, set, node) })
	}
	for _, started := range []func(*corev1.Node) bool{NodeReady, agentsReady} {
		if some := lists.Filter(nodes, started); len(some) > 0 {
			nodes = some
		}
	}
	return nodes
}

// Dependants returns the pods on some nodes that work there, and that a controller will make again on other nodes.
func Dependants(s *Snapshot, nodes []*corev1.Node) (pods []*corev1.Pod) {
	for _, node := range nodes {
		for _, pod := range s.podsOn[node.Name] {
			if kind := OwnerKind(pod); kind != "" && kind != "Node" && Live(pod) && !Broken(pod) {
				pods = append(pods, pod)
			}
		}
	}
	slices.SortFunc(pods, ComparePods)
	return pods
}

// oldNodes are the nodes that a roll gives up, as the standard for those that follow them.
type oldNodes struct {
	cluster *Snapshot
	group   nodepool.Group
	started []*corev1.Node
	// meeting counts the started nodes that meet each need, by its name.
	meeting map[string]int
}

// NeedsOn returns what the pods on a group's old nodes have found there, and would have to find on a new node.
func NeedsOn(s *Snapshot, group nodepool.Group, nodes []*corev1.Node) []Need {
	old := &oldNodes{cluster: s, group: group, started: FullyStarted(s, nodes), meeting: map[string]int{}}
	byName := map[string]Need{}
	largest := corev1.ResourceList{}
	for _, pod := range Dependants(s, nodes) {
		for _, need := range old.needsOf(pod) {
			byName[DescribeNeed(need)] = need
		}
		if !Movable(pod) {
			continue
		}
		for name, amount := range RequestsOf(pod) {
			if name != corev1.ResourcePods && amount.Cmp(largest[name]) > 0 {
				largest[name] = amount
			}
		}
	}
	var needs []Need
	for _, name := range slices.Sorted(maps.Keys(largest)) {
		if need := old.resourceNeed(name, largest[name], nodes); !need.Amount.IsZero() {
			needs = append(needs, need)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		needs = append(needs, byName[name])
	}
	return needs
}

// resourceNeed asks for no more than the smallest of the nodes that have the resource at all.
func (o *oldNodes) resourceNeed(name corev1.ResourceName, largest resource.Quantity, nodes []*corev1.Node) Need {
	amounts := []resource.Quantity{largest}
	for _, node := range nodes {
		if has := node.Status.Allocatable[name]; has.Sign() > 0 {
			amounts = append(amounts, has)
		}
	}
	if len(amounts) == 1 {
		return Need{}
	}
	need := Need{Resource: name, Amount: slices.MinFunc(amounts, func(a, b resource.Quantity) int { return a.Cmp(b) })}
	// A group of mixed machine types may bring a small one now and then.
	isSize := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
	need.Everywhere = !isSize && o.allMeet(need)
	return need
}

// needsOf returns the labels and taints that a pod needs.
func (o *oldNodes) needsOf(pod *corev1.Pod) (needs []Need) {
	node := o.cluster.Node(pod.Spec.NodeName)
	if Movable(pod) {
		needs = taintNeedsOf(pod, node)
	}
	for _, terms := range labelTermsOf(o.cluster, pod) {
		needs = append(needs, o.labelNeeds(terms, pod, node)...)
	}
	// A label may have been taken off since the pod was scheduled.
	needs = lists.Filter(needs, func(need Need) bool { return Meets(node, need) })
	for i := range needs {
		needs[i].Everywhere = o.allMeet(needs[i])
	}
	return needs
}

// labelNeeds keeps of a pod's terms what it is fair to ask of a new node.
func (o *oldNodes) labelNeeds(terms []corev1.NodeSelectorTerm, pod *corev1.Pod, node *corev1.Node) (needs []Need) {
	var alternatives [][]corev1.NodeSelectorRequirement
	for _, term := range terms {
		var all []corev1.NodeSelectorRequirement
		for _, r := range term.MatchExpressions {
			// A cloud or an operator picks its DaemonSets for each node by such labels, and picks others after an upgrade.
			if !Movable(pod) && (IsCloudsLabel(r.Key) || IsAgentsLabel(r.Key)) {
				continue
			}
			if fair, asked := o.loosen(r, pod, node); asked {
				all = append(all, fair)
			}
		}
		if len(all) == 0 {
			return nil
		}
		alternatives = append(alternatives, all)
	}
	if len(alternatives) != 1 {
		return []Need{{Labels: alternatives}}
	}
	for _, r := range alternatives[0] {
		needs = append(needs, labelNeed(r))
	}
	return needs
}

// everyNodeHas are the labels that come with the kubelet and the cloud, and that a pool cannot lose.
var everyNodeHas = []string{corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelOSStable}

// loosen asks only for a label's key where its value rightly differs from node to node. A
// requirement that the pod's own node does not meet stays as it is: it belongs to another alternative.
func (o *oldNodes) loosen(r corev1.NodeSelectorRequirement, pod *corev1.Pod, node *corev1.Node) (fair corev1.NodeSelectorRequirement, asked bool) {
	excludes := r.Operator == corev1.NodeSelectorOpNotIn || r.Operator == corev1.NodeSelectorOpDoesNotExist
	switch {
	case !LabelsMeet(node.Labels, r):
		return r, true
	case slices.Contains(everyNodeHas, r.Key), r.Key == o.group.NameLabel, r.Key == o.group.ImageLabel:
		return r, false
	case !differsByDesign(o.group, node, r.Key, pod) && o.allMeet(labelNeed(r)):
		return r, true
	}
	return corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOpExists}, !excludes
}

func labelNeed(r corev1.NodeSelectorRequirement) Need {
	return Need{Labels: [][]corev1.NodeSelectorRequirement{{r}}}
}

func (o *oldNodes) allMeet(need Need) bool {
	name := DescribeNeed(need)
	count, known := o.meeting[name]
	if !known {
		count = lists.Count(o.started, func(node *corev1.Node) bool { return Meets(node, need) })
		o.meeting[name] = count
	}
	return count == len(o.started)
}
