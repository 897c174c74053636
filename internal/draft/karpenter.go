package draft

import (
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// NodePools is what a cluster's API server says of Karpenter's.
type NodePools struct {
	// Names are spelt as the file must spell them.
	Names []string
	// Err is why they are not known, if they are not.
	Err error
	// Wanted is set if the file is to roll them. Otherwise a comment only names them.
	Wanted bool
}

const holdDrift = "Before you change a NodeClass, give its NodePools the budget {nodes: '0', reasons: [Drifted]}, or Karpenter replaces the nodes by itself."

// AddNodePools comes after the cloud's pools have been added.
func (c *Cluster) AddNodePools(found NodePools) {
	switch {
	case found.Err != nil:
		c.Notes = append(c.Notes, "If it has Karpenter NodePools, they are left alone, since they could not be read: "+found.Err.Error())
		return
	case len(found.Names) == 0:
		return
	case !found.Wanted:
		c.Notes = append(c.Notes, "These Karpenter NodePools are left alone: "+strings.Join(found.Names, ", ")+".", c.howToOptIn())
	case c.Pools == nil:
		// A list of the NodePools alone would leave out the cloud's pools.
		c.Karpenter = new(true)
		c.Notes = append(c.Notes, "karpenter: true rolls the drifted nodes of every NodePool. It now has "+strings.Join(found.Names, ", ")+".")
	default:
		c.Pools = slices.Concat(c.Pools, nodePoolEntries(found.Names))
	}
	c.Notes = append(c.Notes, holdDrift)
}

func (c *Cluster) howToOptIn() string {
	if c.Pools == nil {
		return "To roll them, add karpenter: true to this entry, or run init with --karpenter."
	}
	return "To roll them, add their names to pools, or run init with --karpenter."
}

func nodePoolEntries(names []string) (pools []Pool) {
	for _, name := range names {
		pools = append(pools, Pool{PoolChoice: spec.PoolChoice{Name: name}, Notes: []string{"A Karpenter NodePool. Its drifted nodes are replaced."}})
	}
	return pools
}
