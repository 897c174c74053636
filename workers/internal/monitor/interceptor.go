package monitor

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/providers"
)

// kindObstacle stands for the failures that a change to the cloud waits out
// itself. Its result does not say which kind they were.
const kindObstacle = "obstacle"

const (
	outcomeOK          = "ok"
	outcomeFailed      = "failed"
	outcomeInterrupted = "interrupted"
)

// Interceptor measures a worker's activities. It goes last, where errors are
// still as the activities made them.
func (m metrics) Interceptor() interceptor.WorkerInterceptor {
	m.startWorkerCounters()
	return &workerMeter{metrics: m}
}

type workerMeter struct {
	interceptor.WorkerInterceptorBase
	metrics metrics
}

func (w *workerMeter) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &activityMeter{interceptor.ActivityInboundInterceptorBase{Next: next}, w.metrics}
}

type activityMeter struct {
	interceptor.ActivityInboundInterceptorBase
	metrics
}

func (m *activityMeter) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	m.running.Inc()
	defer m.running.Dec()
	name, began, letters := activity.GetInfo(ctx).ActivityType.Name, time.Now(), unstored(in.Args...)
	result, err := m.Next.ExecuteActivity(ctx, in)
	m.durations.WithLabelValues(name).Observe(time.Since(began).Seconds())

	outcome := outcomeOK
	switch {
	case err == nil:
		m.countStored(letters, unstored(result))
		if change, ok := result.(activities.ChangeResult); ok && change.Obstacle != "" {
			m.cloudFailures.WithLabelValues(kindObstacle).Inc()
		}
	case ctx.Err() != nil:
		outcome = outcomeInterrupted
	default:
		outcome = outcomeFailed
		if kind := providers.KindOf(err); kind != "" {
			m.cloudFailures.WithLabelValues(string(kind)).Inc()
		}
	}
	m.activities.WithLabelValues(name, outcome).Inc()
	return result, err
}

// unstored returns the letters among an activity's arguments or results that NATS has yet to take.
func unstored(values ...any) []activities.Letter {
	for _, value := range values {
		if letters, ok := value.([]activities.Letter); ok {
			return slices.DeleteFunc(slices.Clone(letters), func(letter activities.Letter) bool { return letter.Stored })
		}
	}
	return nil
}

func (m metrics) countStored(before, after []activities.Letter) {
	for _, letter := range before {
		if !slices.ContainsFunc(after, func(left activities.Letter) bool { return left.ID == letter.ID }) {
			m.milestones.WithLabelValues(string(letter.Level), string(letter.Change)).Inc()
		}
	}
}
