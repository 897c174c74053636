package flow

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// WorkingTime names the change that made timeouts leave out the time in which nothing could work.
const WorkingTime = "working-time"

// stepTime is how long the steps between two waits may take, and what is counted of a longer gap.
const stepTime = 2 * time.Second

// WorkClock is the time that timeouts go by. It stands still while no worker or Temporal runs, a step is
// being retried, or the workflow is paused. It knows those by a gap that no wait accounts for. One coroutine uses it.
type WorkClock struct {
	// Idle is how far it is behind the workflow's own time.
	Idle time.Duration `json:"idle,omitempty"`
	// Read is when it was last read, by the workflow's own time.
	Read time.Time `json:"clockRead,omitzero"`
}

// Now returns the working time.
func (c *WorkClock) Now(ctx workflow.Context) time.Time { return c.readAfter(ctx, 0) }

// Time runs a wait of at most limit.
func (c *WorkClock) Time(ctx workflow.Context, limit time.Duration, wait func()) {
	c.readAfter(ctx, 0)
	wait()
	c.readAfter(ctx, limit)
}

// readAfter leaves out nearly all of a wait that ended late, since the outage may have begun at its start.
func (c *WorkClock) readAfter(ctx workflow.Context, waited time.Duration) time.Time {
	now := workflow.Now(ctx)
	if gap := now.Sub(c.Read); !c.Read.IsZero() && gap > max(waited, 0)+stepTime && Since(ctx, WorkingTime) {
		c.Idle += gap - stepTime
	}
	c.Read = now
	return now.Add(-c.Idle)
}
