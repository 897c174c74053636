package runs

import (
	"cmp"
	"slices"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Hold keeps triggers from taking a pool to a release that a person has taken it back from.
type Hold struct {
	// Upgrade is the one that was rolled back.
	Upgrade string       `json:"upgrade"`
	PoolID  string       `json:"id"`
	Release spec.Release `json:"release"`
}

// HoldsOf returns the holds that stand after these runs, the oldest first. A run that begins the pool toward the release ends one.
func HoldsOf(all []Status) (holds []Hold) {
	byPool := map[string][]Hold{}
	for _, run := range all {
		if run.Rollback {
			for _, hold := range holdsBy(run) {
				if !slices.Contains(byPool[hold.PoolID], hold) {
					byPool[hold.PoolID] = append(byPool[hold.PoolID], hold)
				}
			}
			continue
		}
		for _, pool := range run.Pools {
			if !pool.Started.IsZero() && byPool[pool.ID()] != nil {
				byPool[pool.ID()] = slices.DeleteFunc(byPool[pool.ID()], func(hold Hold) bool { return hold.Release.Admits(pool.To) })
			}
		}
	}
	for _, own := range byPool {
		holds = append(holds, own...)
	}
	slices.SortStableFunc(holds, func(a, b Hold) int { return cmp.Compare(a.PoolID, b.PoolID) })
	return holds
}

func holdsBy(rollback Status) (holds []Hold) {
	covered := lists.GroupBy(rollback.Pools, PoolStatus.ID)
	// Until it has its plan, it may be for any of them.
	planning := len(rollback.Pools) == 0 && !rollback.Phase.Ended()
	for _, origin := range rollback.Earlier {
		if !origin.ControlPlane && (planning || covered[origin.ID] != nil) {
			holds = append(holds, Hold{Upgrade: rollback.Name, PoolID: origin.ID, Release: origin.To})
		}
	}
	return holds
}
