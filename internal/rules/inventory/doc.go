// Package inventory says of every Node how far behind it is, for poolroll nodes. None of it runs in a workflow.
//
// Come here to add a column, or a reason for which a node is outdated.
package inventory
