package view

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/poolroll/poolroll/internal/rules/inventory"
)

// InventoryCSV writes a row for each node, under the names that JSON has.
func InventoryCSV(out io.Writer, all inventory.Inventory) error {
	rows := [][]string{{
		"cluster", "pool", "node", "manager", "version", "outdated", "reasons", "drift", "covered", "targetVersion", "targetImage", "targetRefused",
		"minorsBehind", "image", "osImage", "created", "nodeAgeDays", "imageDate", "imageAgeDays", "supportEnds", "extendedSupportEnds",
	}}
	for _, n := range all.Nodes {
		rows = append(rows, []string{
			textCell(n.Cluster), textCell(n.Pool), textCell(n.Node), textCell(string(n.Manager)), versionCell(n.Version),
			orUnknown(n.Outdated), joinReasons(n.Reasons, " "), textCell(n.Drift), fmt.Sprint(n.Covered),
			versionCell(n.TargetVersion), textCell(orUnknown(n.TargetImage)), fmt.Sprint(n.Refused),
			orUnknown(n.MinorsBehind), textCell(orUnknown(n.Image)), textCell(orUnknown(n.OSImage)),
			n.Created.Format(time.RFC3339), fmt.Sprint(n.NodeAgeDays), orUnknown(n.ImageDate), orUnknown(n.ImageAgeDays),
			orUnknown(n.Standard), orUnknown(n.Extended),
		})
	}
	return csv.NewWriter(out).WriteAll(rows)
}

const months = `jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?`

var (
	// converted is what a spreadsheet may take for a formula, a number, a truth value or a date.
	converted = regexp.MustCompile(`(?i)^(\PL|(true|false)$|(` + months + `)[-./ ]*\d[-./ \d]*$)`)
	// splitFormula would begin a cell in a spreadsheet that splits lines at semicolons.
	splitFormula = regexp.MustCompile(`;([\s"]*[-=+@])`)
)

// textCell puts an apostrophe before what would not stay text.
func textCell(value string) string {
	value = flat(value)
	value = splitFormula.ReplaceAllString(value, ";'$1")
	if converted.MatchString(value) {
		return "'" + value
	}
	return value
}

// versionCell has a leading v, without which 1.30 would become 1.3.
func versionCell(version *string) string {
	if version == nil {
		return unknownValue
	}
	return textCell("v" + *version)
}
