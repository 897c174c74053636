package activities

import (
	"context"
	"time"
)

const (
	workTick = 100 * time.Millisecond
	// longestTick is what a tick counts for at most. One that is later was held up with the whole process.
	longestTick = time.Second
)

// timeWork starts a clock that stands still while the process is suspended. The function stops and reads it.
func timeWork(ctx context.Context) func() time.Duration {
	ctx, stop := context.WithCancel(ctx)
	worked := make(chan time.Duration, 1)
	go func() {
		var sum time.Duration
		for last := time.Now(); ; {
			err := sleep(ctx, workTick)
			now := time.Now()
			sum += min(now.Sub(last), longestTick)
			last = now
			if err != nil {
				worked <- sum
				return
			}
		}
	}()
	return func() time.Duration {
		stop()
		return <-worked
	}
}
