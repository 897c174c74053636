package draft

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

func TestNodePoolsAreRolledOnlyOnRequest(t *testing.T) {
	system := []nodepool.Group{{Name: "system", Pool: "system"}}
	unsupported := []nodepool.Group{{Name: "system", Pool: "system", Unsupported: "it is odd"}}
	names := []string{"general", "karpenter:system"}
	for name, test := range map[string]struct {
		groups  []nodepool.Group
		found   NodePools
		pools   []string
		optsIn  bool
		comment string
	}{
		"not wanted":               {system, NodePools{Names: names}, []string{"system"}, false, "left alone: general, karpenter:system."},
		"wanted":                   {system, NodePools{Names: names, Wanted: true}, []string{"system", "general", "karpenter:system"}, false, "reasons: [Drifted]"},
		"unread":                   {system, NodePools{Err: errors.New("no\nroute"), Wanted: true}, []string{"system"}, false, `could not be read: no\nroute`},
		"alone":                    {nil, NodePools{Names: names}, nil, false, "add karpenter: true"},
		"alone and wanted":         {nil, NodePools{Names: names, Wanted: true}, nil, true, "reasons: [Drifted]"},
		"beside an unrollable one": {unsupported, NodePools{Names: names, Wanted: true}, names, false, "it is odd"},
	} {
		clusters, text := readBack(t, FromSightings([]Sighting{{At: onEKS("main", "", "us-east-1"), Groups: test.groups, NodePools: test.found}}))
		var pools []string
		for _, pool := range clusters[0].Pools {
			pools = append(pools, pool.Name)
		}
		if !slices.Equal(pools, test.pools) || (clusters[0].Karpenter != nil) != test.optsIn || !strings.Contains(text, test.comment) {
			t.Errorf("%s: want %v and %q in:\n%s", name, test.pools, test.comment, text)
		}
	}
}
