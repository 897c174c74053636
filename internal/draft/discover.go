package draft

import (
	"fmt"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Sighting is what a cloud says of a cluster that it has listed.
type Sighting struct {
	At        spec.Location
	Plane     spec.ControlPlane
	Tags      map[string]string
	Groups    []nodepool.Group
	NodePools NodePools
	// Err is why the rest is missing, if it is.
	Err error
}

// FromSightings gives each cluster one entry, with the first way in by which it could be read.
func FromSightings(sightings []Sighting) (file File) {
	read := map[string]bool{}
	for _, seen := range sightings {
		if seen.Err == nil && !read[seen.Plane.ID] {
			read[seen.Plane.ID] = true
			file.add(seen)
		}
	}
	var listed spec.LocationIndex
	for _, cluster := range file.Clusters {
		listed.Add(cluster.Location)
	}
	for _, seen := range sightings {
		if seen.Err != nil && listed.Find(seen.At) < 0 {
			listed.Add(seen.At)
			file.Clusters = append(file.Clusters, Cluster{Location: seen.At, Notes: []string{"Its pools could not be read: " + seen.Err.Error()}})
		}
	}
	return file
}

func (f *File) add(seen Sighting) {
	cluster := Cluster{Location: seen.At, Tags: seen.Tags, Notes: []string{"Its control plane is at " + seen.Plane.Version + "."}}
	// A profile may mean another account where the file is run.
	if spec.Describe(seen.At).Identity != "" {
		cluster.Location = seen.At.Pinned(seen.Plane)
	}
	for _, group := range seen.Groups {
		switch {
		case group.Unsupported != "":
			f.LeftOut = append(f.LeftOut, fmt.Sprintf("Pool %s of %s is left out: %s", group.Name, seen.Plane.ID, group.Unsupported))
		// A spare goes by its original's name.
		case !slices.ContainsFunc(cluster.Pools, func(pool Pool) bool { return pool.Name == group.Pool }):
			note := fmt.Sprintf("%s at %s", text.Plural(group.Desired, "node"), group.Release)
			cluster.Pools = append(cluster.Pools, Pool{PoolChoice: spec.PoolChoice{Name: group.Pool}, Notes: []string{note}})
		}
	}
	// An entry with no pools would stand for all of them.
	if len(cluster.Pools) == 0 && len(seen.Groups) > 0 {
		cluster.Pools = []Pool{}
	}
	cluster.AddNodePools(seen.NodePools)
	switch {
	case len(cluster.Pools) > 0 || len(seen.Groups) == 0:
		f.Clusters = append(f.Clusters, cluster)
	case len(seen.NodePools.Names) > 0:
		f.LeftOut = append(f.LeftOut, "The Karpenter NodePools of "+seen.Plane.ID+" are left out; to roll them, run init with --karpenter")
	}
}
