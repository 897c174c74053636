// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package hpa

import (
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Name is the HPA's NAMESPACE/NAME.
func (f FederatedHPA) Name() string { return clusterstate.ObjectName(&f.HPA) }

// Apply takes a new HPA and selection. With no sites, every cluster leaves.
func (f *Federation) Apply(next FederatedHPA) {
	f.FederatedHPA = next
	f.Orphaning = false
	f.Shares = slices.Clone(f.Shares)
	sharesAt := map[spec.Location][]int{}
	for i := range f.Shares {
		f.Shares[i].Leaving = true
		place := spec.PlaceOf(f.Shares[i].Location)
		sharesAt[place] = append(sharesAt[place], i)
	}
	sitesAt := lists.GroupBy(next.Sites, func(site spec.Site) spec.Location { return spec.PlaceOf(site.Location) })
	for _, site := range next.Sites {
		place := spec.PlaceOf(site.Location)
		isOwn := func(i int) bool { return f.Shares[i].Leaving && f.Shares[i].isAt(site, sitesAt[place]) }
		i := len(f.Shares)
		if own := slices.IndexFunc(sharesAt[place], isOwn); own >= 0 {
			i = sharesAt[place][own]
		} else {
			f.Shares = append(f.Shares, Share{})
		}
		f.Shares[i].Site = site
		f.Shares[i].Leaving = false
	}
}

// isAt reports whether a site is the share's cluster. Under its old name, it
// may have another profile or role, unless some other site is certainly that cluster.
func (s Share) isAt(site spec.Site, all []spec.Site) bool {
	certain := func(other spec.Site) bool { return s.Location.Is(other.Location) }
	return certain(site) || s.Cluster == site.Cluster && spec.MayBeSameCluster(s.Location, site.Location) && !slices.ContainsFunc(all, certain)
}

// fixed reports whether the share's HPA cannot be changed now.
func (s Share) fixed() bool { return s.Seen && (s.Reading.Trouble != "" || s.Reading.Lent) }

// Settled reports whether every cluster that can be changed has its orders.
func (f Federation) Settled() bool {
	return !slices.ContainsFunc(f.Shares, func(s Share) bool { return s.Seen && !s.fixed() && s.Reading.Bounds != s.Order })
}

// NextRested returns when the next cluster's rest ends, or the zero time.
func (f Federation) NextRested(now time.Time) (next time.Time) {
	for _, s := range f.Shares {
		if end := s.Reading.Scaled.Add(f.Cooldown.Std()); end.After(now) && (next.IsZero() || end.Before(next)) {
			next = end
		}
	}
	return next
}

// Status shows the ledger to people.
func (f Federation) Status() Status {
	status := Status{
		Name:       f.Name(),
		Global:     BoundsOf(&f.HPA),
		Clusters:   []ClusterStatus{},
		LastMove:   f.LastMove,
		Moved:      f.Moved,
		Deleting:   len(f.Sites) == 0,
		Unreleased: f.Unreleased,
	}
	for _, s := range f.Shares {
		r := s.Reading
		status.Clusters = append(status.Clusters, ClusterStatus{s.Cluster, r.Bounds, r.Current, r.Desired, s.note()})
	}
	return status
}

func (s Share) note() string {
	switch {
	case s.Reading.Trouble != "":
		return "keeps its share: " + s.Reading.Trouble
	case s.Reading.Lent:
		return "a drain has given it a second replica"
	case s.Leaving:
		return "losing its HPA"
	case s.Reading.Rolling:
		return "its nodes are being upgraded"
	case s.Order.Min > s.Goal.Min && s.Cushion > 0:
		return "its minimum is a cushion for a peer's upgrade"
	case s.Seen && s.Goal.Max == 0:
		return "no HPA: there are fewer replicas than clusters"
	}
	return ""
}

// BoundsOf returns an HPA's least and most replicas.
func BoundsOf(hpa *Autoscaler) Bounds {
	return Bounds{Min: clusterstate.ReplicaCount(hpa.Spec.MinReplicas), Max: int(hpa.Spec.MaxReplicas)}
}
