// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"slices"
	"strings"
	"time"
)

// Of returns the count for a pool of this size. A percentage rounds up.
func (a Amount) Of(size int) int {
	if a.Percent {
		return (a.Value*size + 99) / 100
	}
	return a.Value
}

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String leaves out trailing zeros: 30m, not 30m0s.
func (d Duration) String() string {
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func (o Object) String() string { return o.Kind + " " + o.path() }

// path is how a waiver names the object.
func (o Object) path() string {
	if o.Namespace == "" {
		return o.Name
	}
	return o.Namespace + "/" + o.Name
}

// PoolObject is a pool as the object of a finding.
func PoolObject(name string) Object { return Object{Kind: "Pool", Name: name} }

// ClusterObject is a cluster as the object of a finding.
func ClusterObject(name string) Object { return Object{Kind: "Cluster", Name: name} }

// IsFinal reports whether a blocker leaves nothing to try, so that neither a
// waiver nor --ignore-blockers lifts it.
func IsFinal(c Code) bool {
	switch c {
	case CodeUnreachable, CodeUnknownPool, CodeUnsupportedPool, CodeTargetRefused, CodeSettingRefused, CodeRolledBack, CodeStageBlocked:
		return true
	}
	return false
}

func (e Event) String() string {
	return strings.Join(strings.Fields(string(e.Source)+" "+string(e.Kind)+" event "+e.ID), " ")
}

// EventConcerns reports whether the event is about a cluster, or about none at all.
func EventConcerns(e Event, cluster Cluster) bool {
	if e.Cluster != "" {
		return e.Cluster == cluster.Name
	}
	return len(e.Locations) == 0 || slices.ContainsFunc(e.Locations, func(named Location) bool {
		own := cluster.canonical()
		// Pub/Sub gives the project's number, which its ID does not reveal.
		if named.Cloud() == CloudGKE && isNumber(named.GKE.Project) != isNumber(own.GKE.Project) {
			named.GKE.Project = own.GKE.Project
		}
		return named.canonical() == own && named.EKS.mayShareAccount(cluster.EKS)
	})
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }
