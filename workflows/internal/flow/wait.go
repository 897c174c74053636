package flow

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Await waits for a condition, on a timer that shows in the UI what for.
func Await(ctx workflow.Context, limit time.Duration, what string, met func() bool) (bool, error) {
	timed, cancel := workflow.WithCancel(ctx)
	defer cancel()
	return workflow.AwaitWithOptions(timed, workflow.AwaitOptions{
		Timeout:      max(limit, time.Millisecond),
		TimerOptions: workflow.TimerOptions{Summary: brief(what)},
	}, met)
}

// Sleep waits on a timer that shows in the UI what for.
func Sleep(ctx workflow.Context, d time.Duration, what string) error {
	return workflow.NewTimerWithOptions(ctx, d, workflow.TimerOptions{Summary: brief(what)}).Get(ctx, nil)
}

// AwaitDelivery waits for messages to other workflows. One that has ended needs none.
func AwaitDelivery(ctx workflow.Context, messages []workflow.Future) {
	for _, message := range messages {
		if err := message.Get(ctx, nil); err != nil {
			workflow.GetLogger(ctx).Debug("a workflow had ended before our message", "error", err)
		}
	}
}

// StallTime is longer than any activity that is not being retried, and than any poll of the pool's window.
const StallTime = 2 * time.Minute

// Stalled reports whether nothing could be done for most of the time since began,
// as when a sign-in has lapsed. A limit on patience with the cloud then starts again.
func Stalled(ctx workflow.Context, began time.Time) bool {
	return StalledFor(ctx, workflow.Now(ctx).Sub(began))
}

// StalledFor is Stalled for a time that has been measured.
func StalledFor(ctx workflow.Context, took time.Duration) bool {
	return took > StallTime && Since(ctx, "patience-after-stall")
}

// StuckNotices names the change that tells people of a drain or a check before it times out.
const StuckNotices = "stuck-notices"

// InSeconds is a time for a message.
func InSeconds(d time.Duration) spec.Duration { return spec.Duration(d.Round(time.Second)) }
