package permits_test

import (
	"testing"

	"github.com/poolroll/poolroll/internal/rules/permits"
)

func TestAControlPlaneHasItsClusterToItselfAndIsNotPassed(t *testing.T) {
	state := permits.State{Limits: permits.Limits{PoolsPerCluster: 5}}
	expect := func(want ...string) {
		t.Helper()
		granted, _ := state.Grant()
		if len(granted) != len(want) || len(want) > 0 && granted[0].ID != want[0] {
			t.Fatalf("granted %v, want %v", granted, want)
		}
	}
	state.Request(permits.Claim{ID: "first", ClusterID: "east"})
	expect("first")
	state.Request(permits.Claim{ID: "plane", ClusterID: "east", ControlPlane: true})
	state.Request(permits.Claim{ID: "later", ClusterID: "east"})
	state.Request(permits.Claim{ID: "elsewhere", ClusterID: "west"})
	expect("elsewhere")
	state.Release("first")
	expect("plane")
	expect()
	state.Release("plane")
	expect("later")
}
