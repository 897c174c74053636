package activities

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
)

// confirmedFor is how long one look at the Lease covers a burst of changes. Taking a Lease over lasts far longer.
const confirmedFor = time.Second

// underLease returns a context in which the cluster is changed only while the pool's Lease is ours.
func (a *Activities) underLease(ctx context.Context, ref nodepool.PoolRef) context.Context {
	if !activity.IsActivity(ctx) {
		// The doctor has no Temporal, and a Lease of its own.
		return ctx
	}
	return a.underLeaseOf(ctx, keyOf(ref))
}

func (a *Activities) underLeaseOf(ctx context.Context, key leaseKey) context.Context {
	var mu sync.Mutex
	var confirmed time.Time
	return kube.Guarded(ctx, func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		// The wall clock, since the other stands still while a laptop sleeps.
		now := time.Now().Round(0)
		if now.Sub(confirmed).Abs() < confirmedFor {
			return nil
		}
		err := a.checkLease(ctx, key)
		if err == nil {
			confirmed = now
		}
		return err
	})
}

// checkLease stops a worker that was away so long that the pool changed hands.
func (a *Activities) checkLease(ctx context.Context, key leaseKey) error {
	lease, err := a.reclaimLease(ctx, key)
	if err != nil || lease.ours() {
		return err
	}
	return providers.Errorf(providers.Refused, "the pool's Lease has gone to %s", lease.describeHolder())
}

// otherHolder describes another installation whose Lease on a pool has not run out, or is "". Within one, the Semaphore keeps order.
func (a *Activities) otherHolder(ctx context.Context, ref nodepool.PoolRef) (string, error) {
	if !activity.IsActivity(ctx) {
		return "", nil
	}
	lease, err := a.readLease(ctx, keyOf(ref))
	if err != nil || lease.Installation == "" || lease.ours() || time.Since(lease.Renewed) > lease.Duration {
		return "", err
	}
	return lease.describeHolder(), nil
}
