package nodepool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// GroupSettings are the owner's settings of a pool's groups, by group name.
type GroupSettings map[string]map[string]string

// Comparison is what came of comparing a pool with its known settings, apart from the edits.
type Comparison struct {
	// Compared is unset in the results of a release that read other settings.
	Compared bool `json:"compared,omitempty"`
	// CloudChanges came with poolroll's own writes, and Renewed has the known settings with them.
	CloudChanges []string      `json:"cloudChanges,omitempty"`
	Renewed      GroupSettings `json:"renewed,omitempty"`
}

// Settings returns the pool's settings now, but keeps what known has for a group.
func (p Pool) Settings(known GroupSettings) GroupSettings {
	settings := GroupSettings{}
	for _, group := range p.Groups() {
		settings[group.Name] = group.Settings
		if before := known[group.Name]; before != nil {
			settings[group.Name] = before
		}
	}
	return settings
}

// DescribeChange says, for a message, that a setting of a group has another value now.
func DescribeChange(setting, group, before, after string) string {
	return fmt.Sprintf("%s of %s went from %s to %s", setting, group, cmp.Or(before, "unset"), cmp.Or(after, "unset"))
}

// ChangedSince returns, in order, the keys of Settings that differ from before.
func (g Group) ChangedSince(before map[string]string) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(g.Settings)))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return before[key] == g.Settings[key] })
}

// Edits says what somebody else has changed on a held pool since known was read.
func (p Pool) Edits(known GroupSettings) []string {
	var edits []string
	for _, group := range p.Groups() {
		// A NodePool's record is on its nodes, and rightly goes with the last of them.
		if group.Succession == nil && (group.Fence.State != Fenced || group.RecordLost) {
			edits = append(edits, "poolroll's tags were taken off "+group.Name)
		}
		before := known[group.Name]
		if before == nil {
			continue
		}
		for _, key := range group.ChangedSince(before) {
			edits = append(edits, DescribeChange(key, group.Name, before[key], group.Settings[key]))
		}
	}
	return edits
}
