package flow

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
)

// CloudLimit is how long a cloud may work on one operation, or refuse a change as busy or broken.
const CloudLimit = 6 * time.Hour

// CloudDeadlines names the change that gave every wait for a cloud an end.
const CloudDeadlines = "cloud-deadlines"

// StuckError is a cloud that did not get on within its limit.
type StuckError struct{ Message string }

func (e StuckError) Error() string { return e.Message }

// CloudWait is how a change stands after a pass that did not finish it.
type CloudWait struct {
	// What is awaited, for a status.
	What string
	// Idle is the time since an operation last began or ended.
	Idle time.Duration
}

// ChangeCloud sees one change through, and returns it as it was made in the end. It
// calls waiting whenever a pass does not finish it, and gives up if that returns an error.
// It hands note what a pass has to say of an owner's changes.
func ChangeCloud(
	ctx workflow.Context, what string, change activities.Change, waiting func(CloudWait) error, note func(...string),
) (activities.Change, error) {
	began := workflow.Now(ctx)
	clocks := cloudClocks{unobstructed: began, advanced: began}
	for {
		asked := workflow.Now(ctx)
		var pass activities.ChangeResult
		if err := workflow.ExecuteActivity(Step(ctx, "Cloud: "+what), acts.ChangeCloud, change).Get(ctx, &pass); err != nil {
			if ctx.Err() != nil {
				return change, ctx.Err()
			}
			return change, fmt.Errorf("could not %s: %s", what, Reason(err))
		}
		note(pass.Notes...)
		if pass.Done {
			return pass.Change, nil
		}
		wait, err := clocks.check(ctx, what, asked, change, pass)
		if err != nil {
			return pass.Change, err
		}
		change = pass.Change
		if err := waiting(wait); err != nil {
			return change, err
		}
		poll := max(pass.RetryAfter, CloudPoll(workflow.Now(ctx).Sub(began), wait.Idle))
		due := workflow.Now(ctx).Add(poll)
		if err := Sleep(ctx, poll, "Waiting for "+wait.What); err != nil {
			return change, err
		}
		if now := workflow.Now(ctx); now.Sub(due) > StallTime && Since(ctx, WorkingTime) {
			clocks = cloudClocks{unobstructed: now, advanced: now}
		}
	}
}

// CloudPoll is how long to wait before asking again about work of this age. Work that has long
// been idle is asked about rarely, which keeps its hours to a small part of a history.
func CloudPoll(age, idle time.Duration) time.Duration {
	return min(age/10, max(30*time.Second, idle/60), 5*time.Minute)
}

type cloudClocks struct {
	// unobstructed is the last pass without an obstacle, and advanced the last at which an operation began or ended.
	unobstructed, advanced time.Time
}

// check takes in a pass that began at asked, and fails if the cloud is stuck.
func (c *cloudClocks) check(
	ctx workflow.Context, what string, asked time.Time, before activities.Change, pass activities.ChangeResult,
) (CloudWait, error) {
	now := workflow.Now(ctx)
	wait := CloudWait{What: "the cloud to " + what}
	switch {
	case pass.Obstacle == "", Stalled(ctx, asked):
		c.unobstructed = now
	case now.Sub(c.unobstructed) > CloudLimit:
		return wait, StuckError{fmt.Sprintf("could not %s in %s: %s", what, CloudLimit, pass.Obstacle)}
	default:
		wait.What += " (" + pass.Obstacle + ")"
	}

	after := pass.Change
	if after.Operation != before.Operation || after.Operations != before.Operations || now.Sub(asked) > StallTime {
		c.advanced = now
	}
	wait.Idle = now.Sub(c.advanced)
	// The cloud's own roll may rightly take days, so its caller goes by the nodes.
	if after.Roll == nil && wait.Idle > CloudLimit && Since(ctx, CloudDeadlines) {
		const advice = "look at the operation in the cloud's console"
		return wait, StuckError{fmt.Sprintf("could not %s: the cloud has been at it for %s; %s", what, CloudLimit, advice)}
	}
	return wait, nil
}
