package workflows

import (
	"fmt"
	"slices"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

const (
	// taskLimit is what Temporal allows the commands of one workflow task.
	taskLimit = 4 << 20

	howToLighten = "move waivers and checks to the clusters or pools that need them, use a waiver's namespace in place of many objects, "
)

// CheckRoom refuses an input that Temporal's limits would stop. With no pools planned yet, it goes
// by those that the file lists. It leaves no margin, so as to refuse nothing that fits.
func (in UpgradeInput) CheckRoom(planned []runs.PoolPlan) error {
	fileSize := packed.PlainSize(in.Upgrade)
	if fileSize > packed.MaxPayload {
		return packed.TooLarge("the file, as JSON with its aliases and flags filled in,", fileSize, packed.MaxPayload,
			"split it into several upgrades, or give shared waivers and checks once, at its top")
	}
	input, err := in.MarshalJSON()
	if err != nil {
		return err
	}
	if len(input) > packed.MaxPayload {
		return packed.TooLarge("the file, with the record of its earlier runs,", len(input), packed.MaxPayload,
			"split it into several upgrades, or give it a new name")
	}
	if err := in.checkRoomToPlan(planned, len(input)+fileSize); err != nil {
		return err
	}
	return checkRoomForNodes(planned)
}

// checkRoomForNodes refuses a pool that Temporal would end in mid-roll, with nothing restored, as it starts a window of nodes.
func checkRoomForNodes(planned []runs.PoolPlan) error {
	for _, pool := range planned {
		if pool.UpToDate || pool.Settings.Strategy == spec.Native {
			continue
		}
		window := min(pool.Surge+pool.Settings.MaxUnavailable.Of(pool.Size), pool.Size)
		if size := window * packed.PlainSize(drains.NewRules(pool.Settings, pool.Policy)); size > taskLimit {
			what := fmt.Sprintf("starting %d nodes of %s at once, each with the pool's waivers,", window, pool.PoolRef)
			return packed.TooLarge(what, size, taskLimit, howToLighten+"or lower maxSurge and maxUnavailable")
		}
	}
	return nil
}

// checkRoomToPlan follows planClusters, from a history of the given size.
func (in UpgradeInput) checkRoomToPlan(planned []runs.PoolPlan, history int) error {
	poolsOf := lists.GroupBy(planned, func(pool runs.PoolPlan) string { return pool.Cluster })
	requests := activities.NewPlanRequests(in.Options.Scope(in.Upgrade), in.Options)
	done := 0
	for batch := range slices.Chunk(requests, parallelPlans) {
		task := 0
		for _, request := range batch {
			asked, answer := packed.PlainSize(request), leastAnswer(request)
			if pools := poolsOf[request.Cluster.Name]; pools != nil {
				answer = packed.PlainSize(runs.Plan{Pools: pools})
			}
			if size := max(asked, answer); size > packed.MaxPayload {
				what := fmt.Sprintf("the plan of cluster %s, with each pool's waivers and checks,", request.Cluster.Name)
				return packed.TooLarge(what, size, packed.MaxPayload, howToLighten+"or split its pools among several upgrades")
			}
			task += asked
			history += asked + answer
			done++
		}
		switch {
		case task > taskLimit:
			what := fmt.Sprintf("planning %d clusters at once, each with the file's waivers and checks,", len(batch))
			return packed.TooLarge(what, task, taskLimit, howToLighten+howToShrink)
		case history > historyLimit:
			what := fmt.Sprintf("the history of planning the first %d clusters, each with the file's waivers and checks,", done)
			return packed.TooLarge(what, history, historyLimit, howToLighten+howToShrink)
		}
	}
	return nil
}

// leastAnswer is the size of the waivers and checks in a cluster's plan, which has them once for each pool.
func leastAnswer(request activities.PlanRequest) int {
	sizeOf := func(policy spec.Policy) int {
		const keys = len(`{"waive":[],"checks":[]}`)
		return max(0, packed.PlainSize(policy)-keys)
	}
	shared := sizeOf(request.File.Policy) + sizeOf(request.Cluster.Policy)
	size := 0
	for _, pool := range request.Cluster.Pools {
		if len(request.Options.Pools) == 0 || slices.Contains(request.Options.Pools, pool.Name) {
			size += shared + sizeOf(pool.Policy)
		}
	}
	if request.Cluster.Pools == nil && len(request.Options.Pools) == 0 {
		return shared
	}
	return size
}
