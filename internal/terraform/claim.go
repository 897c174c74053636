package terraform

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/poolroll/poolroll/internal/draft"
)

// claim is what a resource says of a pool, or with no pool, of a cluster's tags.
type claim struct {
	state, address string
	pool           draft.Pool
	tags           map[string]string
}

// claim notes what the resource that is being read says, and sets conflict if another state says otherwise.
func (v *inventory) claim(key poolKey, next claim) {
	next.state, next.address = v.state, v.address
	for _, earlier := range v.claims[key] {
		// States are read in turn, so the rest are this one's too.
		if earlier.state == next.state {
			break
		}
		var what string
		switch {
		case !maps.Equal(earlier.tags, next.tags):
			what = "this cluster too, with other tags"
		case earlier.pool.Address != next.pool.Address:
			what = "pool " + next.pool.Name + " too"
		case !reflect.DeepEqual(earlier.pool, next.pool):
			what = "pool " + next.pool.Name + " too, with other settings"
		default:
			continue
		}
		v.conflict = fmt.Errorf("%s has %s, as %s; give only the state that manages it", earlier.state, what, earlier.address)
	}
	v.claims[key] = append(v.claims[key], next)
}
