package draft

import (
	"fmt"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// namesOf gives each cluster its cloud's name for it. Namesakes also get what tells them
// apart, so that a name means the same cluster in whatever order they were found.
func namesOf(clusters []Cluster) []string {
	sharing := map[likeness]int{}
	for _, cluster := range clusters {
		for marks := range markCount + 1 {
			sharing[cluster.likeness(marks)]++
		}
	}
	var names []string
	taken := map[string]bool{}
	numbered := map[string]int{}
	for _, cluster := range clusters {
		own := cluster.ownName()
		long := cluster.nameAmong(sharing)
		name := long
		// A longer name may be some other cluster's own.
		for taken[name] || name != own && sharing[likeness{name: name}] > 0 {
			numbered[long]++
			name = fmt.Sprint(long, "-", numbered[long]+1)
		}
		taken[name] = true
		names = append(names, name)
	}
	return names
}

const markCount = 3

// likeness is what some clusters have in common: a name, and the first so many marks.
type likeness struct {
	name  string
	count int
	marks [markCount]string
}

func (c Cluster) likeness(count int) likeness {
	like, marks := likeness{name: c.ownName(), count: count}, c.marks()
	copy(like.marks[:], marks[:count])
	return like
}

func (c Cluster) ownName() string { return spec.Describe(c.Location).Cluster }

// nameAmong adds each mark that sets the cluster apart from some of the namesakes that are left.
func (c Cluster) nameAmong(sharing map[likeness]int) string {
	name := c.ownName()
	for i, mark := range c.marks() {
		if sharing[c.likeness(i+1)] < sharing[c.likeness(i)] && mark != "" {
			name += "-" + mark
		}
	}
	return name
}

// marks say where a cluster is, with the most telling first.
func (c Cluster) marks() [markCount]string {
	at := spec.Describe(c.Location)
	return [markCount]string{string(at.Cloud), at.Qualifiers[0], at.Qualifiers[1]}
}
