package activities

import (
	"testing"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

func TestARenewalThatHasOnlyToRestoreIsStillOurOwnRoll(t *testing.T) {
	to := spec.Release{Version: "1.36", Renewal: spec.Renewal{Drifted: true}}
	for state, want := range map[nodepool.FenceState]bool{nodepool.Unfenced: false, nodepool.Delegated: false, nodepool.Fenced: true, nodepool.Parked: true} {
		pool := nodepool.Pool{Original: nodepool.Group{Release: spec.Release{Version: "1.36"}, Fence: nodepool.Fence{State: state}}}
		if got := renewsWithin(pool, nil, to); got != want {
			t.Errorf("fence %q: got %v, want %v", state, got, want)
		}
	}
}
