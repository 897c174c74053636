// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"fmt"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// LeftOut is a part of the fleet that a run does not roll: a pool, the nodes that are in none, or a whole cluster.
type LeftOut struct {
	Cluster string           `json:"cluster,omitempty"`
	Pool    string           `json:"pool,omitempty"`
	Manager nodepool.Manager `json:"manager,omitempty"`
	// Count is how many Nodes it has, and Nodes names the first few. Both are zero if they were not read.
	Count int      `json:"count,omitempty"`
	Nodes []string `json:"nodes,omitempty"`
	// Oldest is the lowest version among their kubelets.
	Oldest string `json:"oldestVersion,omitempty"`
	Why    string `json:"why"`
	// More is set on the last of a list that was shortened, to the number of entries that it stands for.
	More int `json:"more,omitempty"`
}

// ClustersLeftOut are those of a file that the options pass over, and the control planes that a rollback cannot take back.
func ClustersLeftOut(file spec.Upgrade, o Options) (left []LeftOut) {
	named := lists.SetOf(o.Clusters)
	for _, cluster := range file.Clusters {
		if len(o.Clusters) > 0 && !named[cluster.Name] && !o.Rollback {
			left = append(left, LeftOut{Cluster: cluster.Name, Why: "--cluster does not name it"})
		}
		for _, origin := range o.Earlier {
			if o.Rollback && origin.ControlPlane && origin.Cluster == cluster.Name {
				why := fmt.Sprintf("its upgrade from %s is not rolled back, nor are its add-ons or what hooks did: %s", origin.From, Undoing(cluster.Cloud()))
				left = append(left, LeftOut{Cluster: cluster.Name, Pool: origin.Pool, Why: why})
			}
		}
	}
	return left
}

// FewLeftOut keeps a status small. One entry stands for all those past the first few.
func FewLeftOut(all []LeftOut) []LeftOut {
	const most = 40
	if len(all) <= most {
		return all
	}
	var rest LeftOut
	for _, left := range all[most:] {
		rest.More += max(left.More, 1)
	}
	rest.Why = fmt.Sprintf("and %d more, which poolroll plan --all lists", rest.More)
	return append(all[:most:most], rest)
}
