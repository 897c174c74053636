package ledger_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/rules/ledger"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

var start = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)

// roll is a pool of six with its ledger.
type roll struct {
	ledger.Ledger
	pool       nodepool.Pool
	now        time.Time
	autoscales bool
}

// fenced gives the original so many machines, and a spare the second number, if there is one.
func fenced(state nodepool.FenceState, desired ...int) *roll {
	r := &roll{now: start}
	for i, machines := range desired {
		group := nodepool.Group{
			Name: []string{"apps", "spare"}[i], Pool: "apps", Generation: i, Desired: machines, Record: "tags",
			Fence: nodepool.Fence{State: state, Size: 6}, Release: spec.Release{Version: "1.35"},
		}
		if i == 0 {
			r.Open(nodepool.Group{Release: group.Release})
			r.pool.Original = group
		} else {
			r.pool.Spare = &group
		}
		r.Copy(group)
		r.EndFence(group)
	}
	return r
}

func (r *roll) observe() nodepool.Pool {
	return r.Observe("apps", r.pool, ledger.Circumstances{Now: r.now, Autoscales: func() bool { return r.autoscales }})
}

func TestWhatAnotherResizeMeansForThePoolsSize(t *testing.T) {
	original := func(n int) func(*roll) { return func(r *roll) { r.pool.Original.Desired = n } }
	spare := func(n int) func(*roll) { return func(r *roll) { r.pool.Spare.Desired = n } }
	for _, c := range []struct {
		situation string
		roll      *roll
		change    func(*roll)
		want      int
	}{
		{"one group is raised", fenced(nodepool.Fenced, 7), original(9), 9},
		{"one group is lowered", fenced(nodepool.Parked, 7), original(4), 4},
		{"the size is applied again", fenced(nodepool.Fenced, 2, 5), original(6), 6},
		{"the original is raised past the size", fenced(nodepool.Fenced, 2, 5), original(8), 8},
		{"a part of the pool gets one more", fenced(nodepool.Fenced, 2, 5), original(3), 6},
		{"a part of the pool is emptied", fenced(nodepool.Parked, 2, 5), original(0), 6},
		{"the whole original is lowered", fenced(nodepool.Parked, 6, 1), original(4), 4},
		{"its autoscaler lowers it", fenced(nodepool.Parked, 6, 1), func(r *roll) { r.autoscales, r.pool.Original.Desired = true, 5 }, 6},
		{"its autoscaler takes one of the extras", fenced(nodepool.Parked, 9), func(r *roll) { r.autoscales, r.pool.Original.Desired = true, 8 }, 6},
		{"the spare is emptied", fenced(nodepool.Parked, 1, 6), spare(0), 6},
		{"the spare is raised past the size", fenced(nodepool.Parked, 1, 6), spare(8), 8},
		{"it is raised past its owner's maximum", fenced(nodepool.Fenced, 7), func(r *roll) {
			r.pool.Original.Desired, r.pool.Original.Scaling = 9, nodepool.Scaling{Min: 1, Max: 8}
		}, 8},
		{"the maximum falls below the size", fenced(nodepool.Fenced, 2, 5), func(r *roll) {
			r.pool.Original.Overruled, r.pool.Original.Scaling = &nodepool.Scaling{}, nodepool.Scaling{Auto: true, Min: 1, Max: 4}
		}, 4},
	} {
		c.change(c.roll)
		// The second reading finds nothing new, and must not lose the first.
		for range 2 {
			if got := c.roll.observe(); got.Resized == nil || got.Size() != c.want {
				t.Errorf("%s: the size is %d, want %d: %+v", c.situation, got.Size(), c.want, got.Resized)
			}
		}
	}
}

func TestPoolrollsOwnChangesAreNobodyElses(t *testing.T) {
	r := fenced(nodepool.Fenced, 6)
	expect := func(desired ...int) {
		t.Helper()
		for _, r.pool.Original.Desired = range desired {
			if resized := r.observe().Resized; resized != nil {
				t.Fatalf("at %d: %s", r.pool.Original.Desired, resized.Why)
			}
		}
	}
	r.BeginResize("apps", 9, r.now)
	expect(6, 8, 9)
	r.EndResize("apps", r.now)
	// A read may trail the write.
	expect(9, 6, 9)
	r.now = r.now.Add(time.Hour)
	for range 2 {
		r.BeginRemoval("apps", []string{"a", "b"}, r.now)
	}
	r.now = r.now.Add(time.Hour)
	expect(9, 8, 7)
	r.pool.Original.LosesMachines = true
	expect(5)

	r.pool.Original.Desired = 9
	if got := r.observe().Size(); got != 9 {
		t.Errorf("once the removal has shown, a return to 9 gives the size %d", got)
	}
}

func TestAResizeStandsUntilEveryGroupsTagsHaveIt(t *testing.T) {
	r := fenced(nodepool.Fenced, 6, 1)
	r.pool.Original.Desired = 8
	r.observe()
	for _, group := range []*nodepool.Group{&r.pool.Original, r.pool.Spare} {
		if r.Resized == nil {
			t.Fatalf("it is forgotten before %s has it", group.Name)
		}
		group.Fence.Size = 8
		r.Copy(*group)
		r.EndFence(*group)
	}
	if got := r.observe(); got.Resized != nil || got.Size() != 8 {
		t.Errorf("the size is %d, with %+v", got.Size(), got.Resized)
	}
}

func TestAPoolThatTheFirstReleaseParkedIsResizedOnlyBeyondDoubt(t *testing.T) {
	for desired, want := range map[int]int{4: 6, 12: 6, 13: 13} {
		r := fenced(nodepool.Parked, desired)
		r.Ledger = ledger.Ledger{}
		if got := r.observe().Size(); got != want {
			t.Errorf("with %d machines the size is %d, want %d", desired, got, want)
		}
	}
}

func TestGroupsThatHaveLostTheirTagsAreKnownByTheLedger(t *testing.T) {
	r := fenced(nodepool.Fenced, 2, 5)
	r.pool.Original = nodepool.Group{Name: "apps", Pool: "apps", Desired: 2, Record: "as it is now"}
	r.pool.Spare = &nodepool.Group{Name: "spare", Pool: "spare", Desired: 5}
	if _, err := nodepool.Find(r.FillAll("apps", r.pool.Groups()), "spare"); err == nil {
		t.Error("the spare passes for a pool of its own")
	}
	got := r.observe()
	notes := strings.Join(ledger.OwnersChanges(got), "\n")
	if got.Size() != 6 || got.Earlier.Version != "1.35" || r.RecordOf("apps") != "tags" || strings.Count(notes, "tags were taken off") != 2 {
		t.Errorf("the size is %d, from %s, by the record %q:\n%s", got.Size(), got.Earlier, r.RecordOf("apps"), notes)
	}
}

func TestAResizeThatComesWithTheLossOfTheTagsIsHeldAgainstTheNewLimits(t *testing.T) {
	for most, want := range map[int]int{30: 9, 8: 8} {
		r := fenced(nodepool.Fenced, 6)
		r.pool.Original.Scaling.Max = 7
		r.observe()
		recorded := r.pool.Original
		r.pool.Original = nodepool.Group{Name: "apps", Desired: 9}
		r.observe()
		recorded.Desired, recorded.Scaling.Max = 9, most
		r.pool.Original = recorded
		if got := r.observe().Size(); got != want {
			t.Errorf("with a maximum of %d the size is %d, want %d", most, got, want)
		}
	}
}

func TestTagsThatPoolrollWasTakingOffAreNoLoss(t *testing.T) {
	r := fenced(nodepool.Fenced, 6)
	r.Releasing = true
	r.pool.Original.Fence = nodepool.Fence{}
	if got := r.observe(); got.Touched() || len(r.Groups) > 0 {
		t.Errorf("the pool is taken for %+v", got.Original.Fence)
	}
}

func TestASpareFollowsItsOriginalsLimitsUnlessItHasItsOwn(t *testing.T) {
	r := fenced(nodepool.Parked, 2, 5)
	r.pool.Original.Scaling.Max = 30
	if got := r.LimitsOf(r.observe(), "spare"); got != "apps" {
		t.Errorf("the spare takes the limits of %q", got)
	}
	r.pool.Spare.Overruled, r.pool.Spare.Scaling.Max = &nodepool.Scaling{}, 9
	r.observe()
	r.pool.Spare.Overruled = nil
	if got := r.LimitsOf(r.observe(), "spare") + r.LimitsOf(r.observe(), "apps"); got != "" {
		t.Errorf("limits are taken from %q", got)
	}
}

func TestALedgerKeepsItsForm(t *testing.T) {
	const stored = `{"earlier":{"version":"1.35"},"groups":{"apps":{"generation":1,"record":"a=b","fence":{"state":"held","size":6},` +
		`"scaling":{"auto":true,"min":2,"max":9},"ownLimits":true,"aim":{"known":true,"least":6,"most":7,"asked":7,"removing":["i-1"],` +
		`"recent":{"least":5,"most":7},"written":"2026-03-01T09:00:00Z"}}},"tracksSize":true,"resized":{"size":8,"why":"because"},` +
		`"relimited":true,"lowered":true,"releasing":true}`
	var read ledger.Ledger
	if err := json.Unmarshal([]byte(stored), &read); err != nil {
		t.Fatal(err)
	}
	written, err := json.Marshal(read)
	if diff := cmp.Diff(stored, string(written)); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}
