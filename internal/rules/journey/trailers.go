package journey

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// TrailerOf describes a pool that the run takes to a target.
func TrailerOf(cloud spec.Cloud, pool nodepool.Pool, members []nodepool.Member, to spec.Release) Trailer {
	t := Trailer{
		Name: pool.Original.Pool, Manager: nodepool.ManagerOf(cloud, pool.Original), Unfinished: pool.Touched(),
		Minor: spec.MinorOf(pool.Original.Release.Version),
	}
	for _, m := range members {
		t.lowerTo(m.Runs.Version)
	}
	t.Ceiling = cmp.Or(spec.MinorOf(to.Version), t.Minor)
	return t
}

func (t *Trailer) lowerTo(version string) {
	if minor := spec.MinorOf(version); minor > 0 {
		t.Minor = min(cmp.Or(t.Minor, minor), minor)
	}
}

// Bystanders describes the groups and Nodes that a run does not roll. The oldest Node that is in no group stands for all such.
func Bystanders(cloud spec.Cloud, groups []nodepool.Group, nodes []*corev1.Node) (trailers []Trailer) {
	byName := map[string]*Trailer{}
	for _, group := range groups {
		t := cmp.Or(byName[group.Pool], &Trailer{Name: group.Pool, Manager: nodepool.ManagerOf(cloud, group)})
		t.Unfinished = t.Unfinished || group.Fence.State != nodepool.Unfenced && !group.Scratch
		t.lowerTo(group.Release.Version)
		byName[group.Pool] = t
	}
	stray := Trailer{Manager: nodepool.OtherManager}
	for _, node := range nodes {
		version := node.Status.NodeInfo.KubeletVersion
		own := slices.IndexFunc(groups, func(g nodepool.Group) bool { return g.NameLabel != "" && node.Labels[g.NameLabel] == g.Name })
		switch nodePool := nodepool.KarpenterPoolOf(node, groups); {
		case nodePool != "":
			byName[nodePool] = cmp.Or(byName[nodePool], &Trailer{Name: nodePool, Manager: nodepool.Karpenter})
			byName[nodePool].lowerTo(version)
		case own >= 0:
			byName[groups[own].Pool].lowerTo(version)
		case spec.MinorOf(version) > 0 && (stray.Minor == 0 || spec.MinorOf(version) < stray.Minor):
			stray.Name, stray.Minor = node.Name, spec.MinorOf(version)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		trailers = append(trailers, *byName[name])
	}
	return append(trailers, stray)
}
