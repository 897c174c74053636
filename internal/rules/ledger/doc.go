// Package ledger is the second record of a pool in mid-roll, which lives in its cluster.
//
// It holds a copy of each group's tags and the release that the roll found (ledger.go), and how many
// machines poolroll has left each group aiming for, by which it knows an owner's resize (size.go).
package ledger
