package view

import (
	"io"
	"strconv"

	"github.com/poolroll/poolroll/internal/rules/permits"
)

// Permits writes the limits, then the holders, then the waiters in their order.
func Permits(out io.Writer, semaphore permits.State) {
	limit := func(value int) string {
		if value == 0 {
			return "none"
		}
		return strconv.Itoa(value)
	}
	limits := semaphore.Limits
	table(out, [][]string{
		{"LIMIT", "VALUE"},
		{"pools", limit(limits.Pools)},
		{"pools-per-cloud", limit(limits.PoolsPerCloud)},
		{"pools-per-cluster", limit(limits.PoolsPerCluster)},
		{"surge-nodes", limit(limits.SurgeNodes)},
	})
	if semaphore.HaltedBy != "" {
		line(out, "\nThe fleet is paused by %s, until poolroll resume --all.", semaphore.HaltedBy)
	}

	rows := [][]string{{"POOL", "UPGRADE", "SURGE", "PRIORITY", "STATE"}}
	add := func(claim permits.Claim, state string) {
		rows = append(rows, []string{claim.Pool, claim.Upgrade, strconv.Itoa(claim.Surge), strconv.Itoa(claim.Priority), state})
	}
	for _, claim := range semaphore.Holders {
		add(claim, "holds a permit")
	}
	for _, claim := range semaphore.Waiters {
		add(claim, "waits: "+semaphore.Why(claim))
	}
	if len(rows) > 1 {
		line(out, "")
		table(out, rows)
	}
	if semaphore.MoreWaiters > 0 {
		line(out, "and %d more waiting", semaphore.MoreWaiters)
	}
}
