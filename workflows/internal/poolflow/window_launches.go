package poolflow

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// LaunchesState is what launches carries.
type LaunchesState struct {
	// NotReadySince is when the wait for each pending machine began.
	NotReadySince map[string]time.Time `json:"lagging,omitempty"`
	// OldFailure is the ID of the launch failure that came before our request.
	OldFailure *string `json:"oldFailure,omitempty"`
}

// launches watches a rollout's new machines until they count, or provisionTimeout is up.
type launches struct {
	*LaunchesState
	timeout *spec.Duration
	clock   *flow.WorkClock
	// lastRead is when the last reading ended.
	lastRead time.Time
}

func (l *launches) forget() { *l.LaunchesState = LaunchesState{} }

func (l *launches) restartClocks() { l.NotReadySince = nil }

// excuseStall takes a stall out of the timeout, in a run whose clock does not.
func (l *launches) excuseStall(ctx workflow.Context) {
	now := l.clock.Now(ctx)
	if len(l.NotReadySince) > 0 && flow.StalledFor(ctx, now.Sub(l.lastRead)) {
		for _, key := range workflow.DeterministicKeys(l.NotReadySince) {
			l.NotReadySince[key] = l.NotReadySince[key].Add(now.Sub(l.lastRead))
		}
	}
	l.lastRead = now
}

// check takes in a reading, and fails if waiting longer cannot help.
func (l *launches) check(ctx workflow.Context, group string, actions rollout.Actions) error {
	overdue := l.track(l.clock.Now(ctx), actions.Lags)
	failure := actions.LaunchFailure
	if l.OldFailure == nil {
		l.OldFailure = &failure.ID
	}
	switch {
	case actions.Fault != "":
		return errors.New(actions.Fault)
	case failure.ID != "" && failure.ID != *l.OldFailure:
		advice := sentences(failure.Message, "Raise the quota, lower maxSurge, or try when the zone has capacity")
		return fmt.Errorf("the cloud could not launch a machine in %s: %s", group, advice)
	case len(overdue) > 0:
		return l.describeOverdue(overdue)
	}
	return nil
}

func (l *launches) describeOverdue(overdue []rollout.Pending) error {
	var lacks []string
	for _, machine := range overdue {
		lacks = append(lacks, machine.What)
	}
	fix := cmp.Or(overdue[0].Fix, "Check the machine's boot log and the image, or raise provisionTimeout")
	return fmt.Errorf("after %s, %s. %s", l.timeout, text.JoinClauses(lacks), fix)
}

// track keeps a clock for each pending machine, and returns the overdue ones.
func (l *launches) track(now time.Time, pending []rollout.Pending) (overdue []rollout.Pending) {
	clocks := map[string]time.Time{}
	for _, machine := range pending {
		since := cmp.Or(l.NotReadySince[machine.Key], now)
		clocks[machine.Key] = since
		if now.Sub(since) >= l.timeout.Std() {
			overdue = append(overdue, machine)
		}
	}
	l.NotReadySince = clocks
	return overdue
}

func (l *launches) untilOverdue(ctx workflow.Context) time.Duration {
	until := idlePoll
	for _, key := range workflow.DeterministicKeys(l.NotReadySince) {
		until = min(until, l.NotReadySince[key].Add(l.timeout.Std()).Sub(l.clock.Now(ctx)))
	}
	return until
}

func (l *launches) longestWait(ctx workflow.Context) (longest time.Duration) {
	for _, key := range workflow.DeterministicKeys(l.NotReadySince) {
		longest = max(longest, l.clock.Now(ctx).Sub(l.NotReadySince[key]))
	}
	return longest
}
