// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"encoding/json"
	"slices"
	"strings"
)

// NodeNames is a set of Nodes' names, which have no comma. It is text so that a Release can be compared, and a list in JSON.
type NodeNames string

// NodeNamesOf returns the set of these names.
func NodeNamesOf(names []string) NodeNames {
	return NodeNames(strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ","))
}

// List returns the names in order.
func (n NodeNames) List() []string {
	return strings.FieldsFunc(string(n), func(r rune) bool { return r == ',' })
}

// Has reports whether a name is in the set.
func (n NodeNames) Has(name string) bool { return slices.Contains(n.List(), name) }

// MarshalJSON writes a list.
func (n NodeNames) MarshalJSON() ([]byte, error) { return json.Marshal(n.List()) }

// UnmarshalJSON reads a list.
func (n *NodeNames) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	*n = NodeNamesOf(names)
	return err
}
