package nodepool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// PoolRef names a pool, both as the file does and as the cloud does.
type PoolRef struct {
	Cluster   string        `json:"cluster"`
	Name      string        `json:"pool"`
	ClusterID string        `json:"clusterID"`
	Location  spec.Location `json:"location"`
	// Karpenter is set if the pool is one of its NodePools, and no group of the cloud's.
	Karpenter bool `json:"karpenter,omitempty"`
	// ControlPlane is set if it is no pool but the cluster's control plane, which takes its turn among them.
	ControlPlane bool `json:"controlPlane,omitempty"`
}

// Pool is a pool's groups as the cloud has them now.
type Pool struct {
	Original Group
	// Spare is nil unless a roll is under way or parked.
	Spare *Group
	// Earlier is the release that the roll under way found, if that is known.
	Earlier spec.Release
	// Resized is set if somebody else has had a word on the size, which the groups' records do not have yet.
	Resized *Resize
	// Lowered is set if somebody else has lowered the size in this roll. Only then are new machines beyond it given up.
	Lowered bool
}

// Resize is the size that follows from somebody else's change.
type Resize struct {
	Size int `json:"size"`
	// Why says what was changed, and what follows.
	Why string `json:"why"`
}

// Names lists the pools that these groups make up.
func Names(groups []Group) []string {
	var names []string
	for _, group := range groups {
		names = append(names, group.Pool)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ResolveName returns the pool that a file means by name: the pool of that name,
// or else the pool that has a group of that name.
func ResolveName(groups []Group, name string) string {
	if slices.Contains(Names(groups), name) {
		return name
	}
	for _, group := range groups {
		if group.Name == name {
			return group.Pool
		}
	}
	return name
}

// Find picks out a pool's groups.
func Find(groups []Group, name string) (Pool, error) {
	own := lists.Filter(groups, func(g Group) bool { return g.Pool == name })
	slices.SortFunc(own, func(a, b Group) int { return cmp.Compare(a.Generation, b.Generation) })
	switch {
	case len(own) == 0:
		return Pool{}, fmt.Errorf("the cluster has no pool %q; it has %s", name, text.JoinNames(Names(groups)))
	case len(own) == 1:
		return Pool{Original: own[0]}, nil
	case len(own) == 2 && own[1].Generation == own[0].Generation+1:
		return Pool{Original: own[0], Spare: &own[1]}, nil
	}
	var names []string
	for _, group := range own {
		names = append(names, group.Name)
	}
	return Pool{}, fmt.Errorf("the groups %s all claim to be pool %q; remove the poolroll tags from those that are not",
		text.JoinNames(names), name)
}

// Groups returns the original, then the spare if there is one.
func (p Pool) Groups() []Group {
	if p.Spare == nil {
		return []Group{p.Original}
	}
	return []Group{p.Original, *p.Spare}
}

// GroupNames returns the names of Groups.
func (p Pool) GroupNames() []string {
	var names []string
	for _, group := range p.Groups() {
		names = append(names, group.Name)
	}
	return names
}

// Group returns the pool's group of this name, or the zero Group.
func (p Pool) Group(name string) Group {
	for _, group := range p.Groups() {
		if group.Name == name {
			return group
		}
	}
	return Group{}
}

// Size is the pool's true size: the recorded one while a roll is under way or
// parked, since the groups then hold surge machines too.
func (p Pool) Size() int {
	if p.Original.Succession != nil {
		return successionSize(p.Original)
	}
	if p.Resized != nil {
		return p.Resized.Size
	}
	size := 0
	for _, group := range p.Groups() {
		if state := group.Fence.State; state == Fenced || state == Parked {
			return group.Fence.Size
		}
		size += group.Desired
	}
	return size
}

// Desired is how many machines the groups aim for.
func (p Pool) Desired() (machines int) {
	for _, group := range p.Groups() {
		machines += group.Desired
	}
	return machines
}

// Touched reports whether a run has left anything of poolroll's on the pool.
func (p Pool) Touched() bool { return p.Spare != nil || p.Original.Fence.State != Unfenced }

// IsEmpty reports whether a group has no machine, and aims for none.
func IsEmpty(g Group) bool { return len(g.Machines) == 0 && g.Desired == 0 }

// Member is a machine of a pool, with its Node.
type Member struct {
	Machine
	Group string
	// Node is nil if the machine has not registered.
	Node *corev1.Node
	// Runs is what the machine is seen to run, as far as that is known.
	Runs spec.Release
}

// Name is the Node's name, or the machine's if it has none.
func (m Member) Name() string {
	if m.Node != nil {
		return m.Node.Name
	}
	return m.ID
}

// Members joins the pool's machines to their Nodes, in order of name.
func (p Pool) Members(nodes []*corev1.Node) []Member {
	index := NodesByProviderID(nodes)
	var members []Member
	for _, group := range p.Groups() {
		for _, machine := range group.Machines {
			member := Member{Machine: machine, Group: group.Name, Runs: spec.Release{Image: machine.Image}}
			if node := index[strings.ToLower(machine.ProviderID)]; node != nil {
				member.Node = node
				member.Runs.Version = strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v")
				member.Runs.Image = cmp.Or(node.Labels[group.ImageLabel], machine.Image)
			}
			members = append(members, member)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name(), b.Name()) })
	return members
}

// NodesByProviderID indexes Nodes by their provider ID in lower case.
func NodesByProviderID(nodes []*corev1.Node) map[string]*corev1.Node {
	index := make(map[string]*corev1.Node, len(nodes))
	for _, node := range nodes {
		if node.Spec.ProviderID != "" {
			index[strings.ToLower(node.Spec.ProviderID)] = node
		}
	}
	return index
}

// CountByZone counts the members in each zone.
func CountByZone(members []Member) map[string]int {
	counts := map[string]int{}
	for _, m := range members {
		counts[m.Zone]++
	}
	return counts
}

// ControlPlaneOf returns the ref of the control plane of a pool's cluster.
func ControlPlaneOf(ref PoolRef) PoolRef {
	return PoolRef{Cluster: ref.Cluster, Name: ControlPlaneName, ClusterID: ref.ClusterID, Location: ref.Location, ControlPlane: true}
}
