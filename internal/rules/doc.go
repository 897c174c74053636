// Package rules holds no code. The packages under it make all of poolroll's decisions, as functions that do no I/O.
// Each may import only those above it in this list:
//
//	strictyaml    reads YAML, and refuses unknown keys
//	flaw          a mistake in a file, and its place
//	spec          the upgrade file
//	nodepool      a pool's groups and machines, and its next large step
//	clusterstate  questions about a cluster's nodes and pods
//	drains        one node's drain
//	recovery      whether workloads are as well as they were
//	ledger        the second record of a pool in mid-roll
//	rollout       the exchange of a pool's machines
//	permits       which pools may roll at once
//	runs          a run's plan, status and report; triggers
//	review        the findings of a plan
//	inventory     how far behind each Node is
//	journey       a control plane's hops, and the Jobs of hooks
//	rehearsal     the copy of a cluster, and what its upgrade in the sandbox means
//	hpa           the federated HPA
//
// Most rules run in activities. A history keeps their results, so they are free to change. Those that run inside a
// workflow are run again at each replay, and must give the answers that they gave before. They are in files named
// replayed.go or replayed_*.go, or in a package whose comment says so. docs/crashes.md says how to change one.
package rules
