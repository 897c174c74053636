package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Reading is all that was read of one cluster.
type Reading struct {
	Cluster string
	// ControlPlane is its version.
	ControlPlane string
	Pools        []PoolReading
	// Support is by minor, and ImageDates by image. Both lack what is not known.
	Support    map[string]Support
	ImageDates map[string]time.Time
	Now        time.Time
}

// PoolReading is a pool with its Nodes, or the Nodes that are in none.
type PoolReading struct {
	Name    string
	FoundBy []string
	Manager nodepool.Manager
	Covered bool
	// Asked and Settings are the file's. For a pool that it does not name, they are the cluster's.
	Asked    spec.Target
	Settings spec.Settings
	// Members has one for each Node. Its ID is empty if the Node's machine was not seen.
	Members []nodepool.Member
	// Resolved is what the pool's provider makes of Asked, or nil if it has not said.
	Resolved *spec.Release
	Refused  bool
}

// MembersOf gives each Node its machine, if the pool has it. A machine with no Node is left out.
func MembersOf(pool nodepool.Pool, nodes []*corev1.Node) []nodepool.Member {
	seen := map[*corev1.Node]nodepool.Member{}
	for _, m := range pool.Members(nodes) {
		seen[m.Node] = m
	}
	members := make([]nodepool.Member, len(nodes))
	for i, node := range nodes {
		runs := spec.Release{Version: strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v"), Image: node.Labels[pool.Original.ImageLabel]}
		members[i] = nodepool.Member{Node: node, Runs: runs}
		if m, found := seen[node]; found {
			members[i] = m
		}
	}
	slices.SortFunc(members, func(a, b nodepool.Member) int { return cmp.Compare(a.Name(), b.Name()) })
	return members
}

// Minors are those that the Nodes run.
func (r Reading) Minors() []string {
	return r.distinct(func(runs spec.Release) string { return Minor(runs.Version) })
}

// Images are those that the Nodes are known to run.
func (r Reading) Images() []string {
	return r.distinct(func(runs spec.Release) string { return runs.Image })
}

func (r Reading) distinct(part func(spec.Release) string) []string {
	found := map[string]bool{}
	for _, pool := range r.Pools {
		for _, m := range pool.Members {
			found[part(m.Runs)] = true
		}
	}
	delete(found, "")
	return slices.Sorted(maps.Keys(found))
}

// Inventory makes the rows.
func (r Reading) Inventory() (all Inventory) {
	for _, pool := range r.Pools {
		judge := newJudge(pool, r.ControlPlane, r.Now)
		var rows []Node
		for _, m := range pool.Members {
			rows = append(rows, r.row(judge, m))
		}
		sum := sumUp(Pool{Cluster: r.Cluster, Pool: pool.Name, FoundBy: pool.FoundBy, Manager: pool.Manager, Target: judge.target()}, rows)
		if slices.Contains(sum.Reasons, ByDrift) && pool.Covered && pool.Manager != nodepool.Karpenter && !pool.Settings.ReplaceDrifted {
			all.Notes = append(all.Notes, Note{r.Cluster, pool.Name, "an upgrade replaces a node for drift alone only under replaceDrifted: true"})
		}
		all.Nodes = append(all.Nodes, rows...)
		all.Pools = append(all.Pools, sum)
	}
	return all
}

func (r Reading) row(j judge, m nodepool.Member) Node {
	created := m.Node.CreationTimestamp.UTC()
	row := Node{
		Cluster: r.Cluster, Pool: j.Name, Node: m.Node.Name, Manager: j.Manager, Target: j.target(), Drift: m.Drift,
		Version: known(m.Runs.Version), MinorsBehind: minorsBehind(m.Runs.Version, r.ControlPlane), Support: r.Support[Minor(m.Runs.Version)],
		Image: known(m.Runs.Image), OSImage: known(m.Node.Status.NodeInfo.OSImage),
		Created: created, NodeAgeDays: daysSince(created, r.Now),
	}
	row.Outdated, row.Reasons = j.verdict(m)
	if built := r.ImageDates[m.Runs.Image]; !built.IsZero() {
		row.ImageDate = DayOf(built)
		row.ImageAgeDays = new(daysSince(built, r.Now))
	}
	return row
}
