package memos

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// A large Upgrade keeps only an abridged status under Status. Its lists are packed under
// keys of their own, such as pools/0 and pools/1, so that a change rewrites one page.
const (
	poolPages    = "pools"
	orderPages   = "orders"
	earlierPages = "earlier"
	hookPages    = "hooks"

	pageLength = 50
	// pageDetailsLimit keeps the notes and messages of 2,000 pools to under half of a memo's 2 MiB.
	pageDetailsLimit = 16 << 10
)

func pageKey(list string, number int) string { return fmt.Sprintf("%s/%d", list, number) }

// pagedPool is a pool's status as a page has it.
type pagedPool struct {
	runs.PoolStatus
	// Abridged is set if its details are only in its Pool's result, in the Upgrade's history.
	Abridged bool `json:"abridged,omitempty"`
}

// ChangedPages returns what a large Upgrade must write to its memo, if that has the status before in pages.
func ChangedPages(before, after runs.Status) map[string]any {
	memo := map[string]any{Status: after.Abridge()}
	for number, page := range changedPages(before.Pools, after.Pools) {
		memo[pageKey(poolPages, number)] = pack(poolPage(page))
	}
	for number, page := range changedPages(before.Orders, after.Orders) {
		memo[pageKey(orderPages, number)] = pack(page)
	}
	for number, page := range changedPages(before.Earlier, after.Earlier) {
		memo[pageKey(earlierPages, number)] = pack(page)
	}
	for number, page := range changedPages(before.Hooks, after.Hooks) {
		memo[pageKey(hookPages, number)] = pack(page)
	}
	return memo
}

// changedPages returns the pages that differ, by number. No list ever shrinks.
func changedPages[T any](before, after []T) map[int][]T {
	old := slices.Collect(slices.Chunk(before, pageLength))
	changed := map[int][]T{}
	for number, page := range slices.Collect(slices.Chunk(after, pageLength)) {
		if number >= len(old) || !reflect.DeepEqual(old[number], page) {
			changed[number] = page
		}
	}
	return changed
}

func pack[T any](page []T) packed.Either[[]T] { return packed.Either[[]T]{Value: page, Pack: true} }

// poolPage keeps the pools' details for as long as there is room.
func poolPage(pools []runs.PoolStatus) []pagedPool {
	var page []pagedPool
	room := pageDetailsLimit
	for _, pool := range pools {
		// Only a Pool's own result has the time of its end.
		hasResult := !pool.Ended.IsZero()
		if hasResult && pool.DetailsSize() > room {
			page = append(page, pagedPool{PoolStatus: pool.WithDetailsOf(runs.PoolStatus{}), Abridged: true})
			continue
		}
		room = max(0, room-pool.DetailsSize())
		page = append(page, pagedPool{PoolStatus: pool})
	}
	return page
}

// ReadUpgrade replaces *status with an Upgrade's, if it has published one, whether whole or in pages.
// It returns the indexes of the pools whose details are only in the history.
func ReadUpgrade(w Workflow, status *runs.Status) (abridgedPools []int, err error) {
	if err := Read(w, Status, status); err != nil || !status.Abridged {
		return nil, err
	}
	status.Abridged = false
	status.Orders, err = readPages[runs.GivenOrder](w, orderPages)
	if err != nil {
		return nil, err
	}
	status.Earlier, err = readPages[runs.Origin](w, earlierPages)
	if err != nil {
		return nil, err
	}
	status.Hooks, err = readPages[runs.HookStatus](w, hookPages)
	if err != nil {
		return nil, err
	}
	pools, err := readPages[pagedPool](w, poolPages)
	for i, pool := range pools {
		status.Pools = append(status.Pools, pool.PoolStatus)
		if pool.Abridged {
			abridgedPools = append(abridgedPools, i)
		}
	}
	return abridgedPools, err
}

func readPages[T any](w Workflow, list string) ([]T, error) {
	var all []T
	for number := 0; ; number++ {
		var page packed.Either[[]T]
		if err := Read(w, pageKey(list, number), &page); err != nil || len(page.Value) == 0 {
			return all, err
		}
		all = append(all, page.Value...)
	}
}
