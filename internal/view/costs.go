package view

import (
	"fmt"
	"io"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// costTable has a row for each pool whose strategies were compared.
func costTable(out io.Writer, plan runs.Plan) {
	strategies := []spec.Strategy{spec.Reimage, spec.Replace, spec.Direct, spec.Native}
	rows := [][]string{{"UNDER", "reimage", "replace", "direct", "native"}}
	for _, pool := range plan.Pools {
		if len(pool.Strategies) == 0 {
			continue
		}
		row := []string{pool.String()}
		for _, strategy := range strategies {
			cell := "cannot"
			if i := slices.IndexFunc(pool.Strategies, func(cost runs.Cost) bool { return cost.Strategy == strategy }); i >= 0 {
				cell = describeCost(pool.Strategies[i])
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	if len(rows) > 1 {
		line(out, "")
		table(out, rows)
	}
}

func describeCost(cost runs.Cost) string {
	if cost.Strategy == spec.Native {
		return planned(cost.Estimate) + ", the cloud's way"
	}
	return fmt.Sprintf("%s, %s, %d extra", planned(cost.Estimate), text.Plural(cost.Moves, "move"), cost.Surge)
}
