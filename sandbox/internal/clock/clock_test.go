package clock

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// timed returns how long a wait took on the wall, and on the clock.
func timed(t *testing.T, c *Clock, d time.Duration) (wall, counted time.Duration) {
	began, earlier := time.Now(), skipped(c)
	if err := c.Sleep(t.Context(), d); err != nil {
		t.Error(err)
	}
	return time.Since(began), time.Since(began) + skipped(c) - earlier
}

func skipped(c *Clock) (sum time.Duration) {
	for _, skip := range c.Skips() {
		sum += skip.By
	}
	return sum
}

func expectAbout(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > 2*tick {
		t.Errorf("%s is %s, want %s", what, got, want)
	}
}

func TestAWaitIsSkippedAndStillCountsInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Speed{Idle: 60, Draining: 10})
		var draining atomic.Bool
		c.Heed(draining.Load)
		go c.Run(t.Context())

		wall, counted := timed(t, c, 3*time.Minute)
		expectAbout(t, "the time on the wall", wall, 3*time.Second+settle)
		expectAbout(t, "the time on the clock", counted, 3*time.Minute)

		draining.Store(true)
		wall, _ = timed(t, c, time.Minute)
		expectAbout(t, "the time on the wall during a drain", wall, 6*time.Second+settle*9/10)
	})
}

func TestNothingIsSkippedWhileTheClusterIsBusyOrNobodyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Speed{Idle: 60, Draining: 60})
		go c.Run(t.Context())
		time.Sleep(time.Minute)
		go func() {
			for t.Context().Err() == nil {
				c.Stir()
				select {
				case <-time.After(settle / 2):
				case <-t.Context().Done():
				}
			}
		}()
		wall, _ := timed(t, c, 20*time.Second)
		expectAbout(t, "the time on the wall", wall, 20*time.Second)
		if skips := c.Skips(); len(skips) > 0 {
			t.Errorf("it skipped %v", skips)
		}
	})
}
