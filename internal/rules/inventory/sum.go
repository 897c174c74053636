package inventory

import (
	"cmp"
	"slices"

	"github.com/poolroll/poolroll/internal/lists"
)

// sumUp fills in a pool's figures from its Nodes' rows.
func sumUp(pool Pool, nodes []Node) Pool {
	pool.Count = len(nodes)
	pool.Outdated = lists.Count(nodes, func(n Node) bool { return n.Outdated != nil && *n.Outdated })
	pool.Unknown = lists.Count(nodes, func(n Node) bool { return n.Outdated == nil })
	pool.Reasons = slices.DeleteFunc([]Reason{ByVersion, ByImage, ByAge, ByDrift}, func(reason Reason) bool {
		return !slices.ContainsFunc(nodes, func(n Node) bool { return slices.Contains(n.Reasons, reason) })
	})
	older := func(a, b int) bool { return a > b }
	pool.Version = worst(nodes, func(n Node) *string { return n.Version }, isBelow)
	pool.NodeAgeDays = worst(nodes, func(n Node) *int { return &n.NodeAgeDays }, older)
	pool.ImageAgeDays = worst(nodes, func(n Node) *int { return n.ImageAgeDays }, older)
	pool.Standard = worst(nodes, func(n Node) *Day { return n.Standard }, cmp.Less)
	pool.Extended = worst(nodes, func(n Node) *Day { return n.Extended }, cmp.Less)
	return pool
}

// worst is nil if there is no Node, or if any one's value is not known.
func worst[T any](nodes []Node, valueOf func(Node) *T, worse func(a, b T) bool) (found *T) {
	for _, node := range nodes {
		value := valueOf(node)
		if value == nil {
			return nil
		}
		if found == nil || worse(*value, *found) {
			found = value
		}
	}
	return found
}
