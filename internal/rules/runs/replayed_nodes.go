// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/text"
)

// nodeLimit is how many nodes one run may name. Every survey of a pool carries them.
const nodeLimit = 200

// CheckNodeOptions refuses a choice of nodes that could mean more than one thing.
func CheckNodeOptions(o Options) error {
	switch {
	case len(o.Nodes) > 0 && o.AllNodes:
		return errors.New("name some nodes or ask for all, but not both")
	case len(o.Nodes) > nodeLimit:
		return fmt.Errorf("%d nodes are named, and one run takes at most %d; split the list", len(o.Nodes), nodeLimit)
	case o.Rollback && (len(o.Nodes) > 0 || o.AllNodes):
		return errors.New("a rollback takes whole pools")
	}
	for _, name := range o.Nodes {
		if name == "" || strings.ContainsAny(name, ", ") || !text.IsPlain(name) {
			return fmt.Errorf("%s is not a node's name; write it as kubectl get nodes does", text.Quote(name))
		}
	}
	return nil
}

// CheckNamedNodes refuses a name that has led to no node, or to two. One that an unfinished run has replaced is done.
func CheckNamedNodes(pools []PoolPlan, o Options) error {
	for _, name := range o.Nodes {
		var holders []string
		replaced := o.Unfinished.Nodes.Has(name)
		for _, pool := range pools {
			if slices.Contains(pool.Named, name) {
				holders = append(holders, pool.String())
			}
			replaced = replaced || slices.Contains(pool.Replaced, name)
		}
		switch {
		case len(holders) > 1:
			return fmt.Errorf("%s each have a node %s; say which with --cluster", text.JoinNames(holders), text.Quote(name))
		case len(holders) == 0 && !replaced:
			return fmt.Errorf("no pool that this run covers has a node %s; poolroll nodes --each gives every node's full name and pool, and says which the file leaves out", text.Quote(name))
		}
	}
	return nil
}
