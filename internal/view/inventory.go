package view

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/inventory"
	"github.com/poolroll/poolroll/internal/text"
)

const unknownValue = "unknown"

// InventoryByPool writes a row for each pool, with the worst of its nodes.
func InventoryByPool(out io.Writer, all inventory.Inventory) {
	rows := [][]string{{"CLUSTER", "POOL", "MANAGER", "IN FILE", "NODES", "OUTDATED", "OLDEST VERSION", "TARGET", "NODE AGE", "IMAGE AGE", "SUPPORT ENDS", "EXTENDED"}}
	for _, pool := range all.Pools {
		row := []string{
			pool.Cluster, cmp.Or(pool.Pool, "-"), string(pool.Manager), yesOrNo(&pool.Covered), fmt.Sprint(pool.Count), outdatedCount(pool),
			orUnknown(pool.Version), targetOf(pool.Target, false), inDays(pool.NodeAgeDays), inDays(pool.ImageAgeDays),
			orUnknown(pool.Standard), orUnknown(pool.Extended),
		}
		if pool.Count == 0 {
			row = append(row[:6], "-", targetOf(pool.Target, false), "-", "-", "-", "-")
		}
		rows = append(rows, row)
	}
	inventoryTable(out, rows, all)
}

// InventoryByNode writes a row for each node.
func InventoryByNode(out io.Writer, all inventory.Inventory) {
	rows := [][]string{{"CLUSTER", "POOL", "NODE", "MANAGER", "IN FILE", "OUTDATED", "VERSION", "IMAGE", "TARGET", "NODE AGE", "IMAGE AGE", "SUPPORT ENDS", "EXTENDED"}}
	for _, node := range all.Nodes {
		rows = append(rows, []string{
			node.Cluster, cmp.Or(node.Pool, "-"), node.Node, string(node.Manager), yesOrNo(&node.Covered), withReasons(yesOrNo(node.Outdated), node.Reasons),
			orUnknown(node.Version), orUnknown(node.Image), targetOf(node.Target, true), inDays(&node.NodeAgeDays), inDays(node.ImageAgeDays),
			orUnknown(node.Standard), orUnknown(node.Extended),
		})
	}
	inventoryTable(out, rows, all)
}

func inventoryTable(out io.Writer, rows [][]string, all inventory.Inventory) {
	// A kubelet reports what it likes, and must not add a row or a column.
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.Join(strings.Fields(cell), " ")
		}
	}
	table(out, rows)
	var outdated, unknown, uncovered int
	for _, pool := range all.Pools {
		outdated += pool.Outdated
		unknown += pool.Unknown
		if !pool.Covered {
			uncovered += pool.Outdated
		}
	}
	sum := fmt.Sprintf("%s: %d outdated", text.Plural(len(all.Nodes), "node"), outdated)
	if uncovered > 0 {
		sum += fmt.Sprintf(" (%d outside this file)", uncovered)
	}
	if unknown > 0 {
		sum += fmt.Sprintf(", %d unknown", unknown)
	}
	if len(all.Unread) > 0 {
		sum += fmt.Sprintf("; %s not read", text.Plural(len(all.Unread), "cluster"))
	}
	line(out, "\n%s.", sum)
}

// InventoryNotes writes why values are unknown, and then the clusters that are missing.
func InventoryNotes(out io.Writer, all inventory.Inventory) {
	for _, note := range all.Notes {
		line(out, "Note: %s: %s", strings.TrimSuffix(note.Cluster+"/"+note.Pool, "/"), note.Message)
	}
	for _, unread := range all.Unread {
		line(out, "poolroll: cluster %s cannot be read, so its nodes are missing: %s", unread.Cluster, unread.Message)
	}
}

func outdatedCount(pool inventory.Pool) string {
	outdated := withReasons(fmt.Sprint(pool.Outdated), pool.Reasons)
	switch pool.Unknown {
	case 0:
		return outdated
	case pool.Count:
		return unknownValue
	}
	return fmt.Sprintf("%s, %d unknown", outdated, pool.Unknown)
}

func withReasons(verdict string, reasons []inventory.Reason) string {
	if len(reasons) == 0 {
		return verdict
	}
	return verdict + " (" + joinReasons(reasons, ", ") + ")"
}

func joinReasons(reasons []inventory.Reason, separator string) string {
	var names []string
	for _, reason := range reasons {
		names = append(names, string(reason))
	}
	return strings.Join(names, separator)
}

func targetOf(target inventory.Target, withImage bool) string {
	words := orUnknown(cmp.Or(target.TargetVersion, target.TargetImage))
	if withImage && target.TargetVersion != nil && target.TargetImage != nil {
		words += " (" + *target.TargetImage + ")"
	}
	if target.Refused {
		words += ", refused"
	}
	return words
}

func orUnknown[T any](value *T) string {
	if value == nil {
		return unknownValue
	}
	return fmt.Sprint(*value)
}

func inDays(days *int) string {
	if days == nil {
		return unknownValue
	}
	return fmt.Sprintf("%dd", *days)
}

func yesOrNo(answer *bool) string {
	switch {
	case answer == nil:
		return unknownValue
	case *answer:
		return "yes"
	}
	return "no"
}
