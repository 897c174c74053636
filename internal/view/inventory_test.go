package view

import (
	"encoding/csv"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/inventory"
)

func TestNamesAndVersionsStayTextInCSV(t *testing.T) {
	for name, want := range map[string]string{
		"apps": "apps", "marketing-1": "marketing-1", "march 3": "'march 3", "gpu-1": "gpu-1", "": "", `a,"b"`: `a,"b"`,
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "\t=1": "' =1", "a\n=1": "a =1", "a;=1": "a;'=1",
		"1.30": "'1.30", "007": "'007", "1e5": "'1e5", "TRUE": "'TRUE", "dec-1": "'dec-1",
	} {
		var out strings.Builder
		node := inventory.Node{Cluster: name, Pool: name, Node: name, Version: new("1.30"), OSImage: &name}
		if err := InventoryCSV(&out, inventory.Inventory{Nodes: []inventory.Node{node}}); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatalf("%q: %v in %s", name, err, out.String())
		}
		wanted := map[string]string{"cluster": want, "pool": want, "node": want, "osImage": want, "version": "v1.30", "outdated": "unknown"}
		for i, column := range rows[0] {
			if cell, checked := wanted[column]; checked && rows[1][i] != cell {
				t.Errorf("%q: %s is %q, want %q", name, column, rows[1][i], cell)
			}
		}
	}
}

func TestAKubeletsWordsStayInTheirCell(t *testing.T) {
	var out strings.Builder
	InventoryByNode(&out, inventory.Inventory{Nodes: []inventory.Node{{Node: "odd", Version: new("1.36\nfake\trow\x1b[2J")}}})
	if lines := strings.Split(out.String(), "\n"); !strings.Contains(lines[1], "1.36 fake row [2J") {
		t.Errorf("got\n%s", out.String())
	}
}
