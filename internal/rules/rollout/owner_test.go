package rollout_test

import (
	"testing"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

func TestAnOwnersChangeIsTakenInBeforeAnyNodeStarts(t *testing.T) {
	e := rulestest.NewScenario(3, "a", "b", "c")
	shift := e.Surge("a")
	e.Pool.Resized = &nodepool.Resize{Size: 6}
	got := e.NextActions(shift)
	if got.Grow == nil || got.Grow.Size != 6 || got.Grow.Spread["c"] != 2 || len(got.Start) > 0 || got.Resize != nil {
		t.Errorf("got %+v", got)
	}
}

func TestNewMachinesBeyondTheSizeGoOnlyIfItsOwnerHasLoweredIt(t *testing.T) {
	for lowered, starts := range map[bool]int{true: 1, false: 0} {
		e := rulestest.NewScenario(2, "a")
		shift, group := e.Surge("a", "a", "a"), &e.Pool.Original
		shift.Surged, e.Nodes, group.Machines, group.Desired = true, e.Nodes[2:], group.Machines[2:], 3
		group.InPlace, e.Pool.Lowered = false, lowered
		if got := e.NextActions(shift); len(got.Start) != starts || got.Done == lowered {
			t.Errorf("where the size was lowered is %t: %+v", lowered, got)
		}
	}
}
