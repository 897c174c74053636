// Package rehearsal decides what the copy of a cluster holds, how its upgrade is run in the sandbox, and what the run means.
//
// The files named copy_*.go build each object anew from the fields that scheduling and eviction depend on.
// A field that they do not name never leaves the cluster, so add one there and to docs/rehearse.md.
package rehearsal
