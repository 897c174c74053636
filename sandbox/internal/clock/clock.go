// Package clock lets a sandbox skip its waits. It runs at real speed while a cluster reacts to
// something, so the time that this machine needs for that is never multiplied.
package clock

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	tick = 10 * time.Millisecond
	// settle is how long nothing must have happened before all are taken to be waiting.
	settle = 200 * time.Millisecond
	// Each end of a wait costs a settle, and a large cluster has thousands, so waits end together.
	// slack is the share of its length by which one may end early for that.
	slack = 0.1
	// In a crowd of so many, one may also end early or late by leeway.
	crowd  = 30
	leeway = 3 * time.Second
)

// Speed is how many times faster than real time the clock runs while it skips.
type Speed struct {
	Idle float64 `json:"idle"`
	// Draining holds while a node is being drained, since a drain's timeout runs on the wall's clock.
	Draining float64 `json:"draining"`
}

// Skip is time that passed on this clock alone.
type Skip struct {
	At time.Time     `json:"at"`
	By time.Duration `json:"by"`
}

// Clock is safe for concurrent use.
type Clock struct {
	speed Speed

	mu      sync.Mutex
	skipped time.Duration
	skips   []Skip
	stirred time.Time
	waits   map[*wait]bool
	drains  []func() bool
}

type wait struct {
	earliest, latest time.Time
	over             chan struct{}
}

// New returns a clock that ends no wait until it runs.
func New(speed Speed) *Clock { return &Clock{speed: speed, waits: map[*wait]bool{}} }

// Speed returns what New was given.
func (c *Clock) Speed() Speed { return c.speed }

// Skips returns them in order.
func (c *Clock) Skips() []Skip {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.skips)
}

// Stir says that something has happened which others may react to.
func (c *Clock) Stir() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stirred = time.Now()
}

// Heed adds a way to tell that a node is being drained. It is called with no lock held.
func (c *Clock) Heed(draining func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drains = append(c.drains, draining)
}

// Sleep waits for d on this clock, or returns ctx's error.
func (c *Clock) Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	w := c.add(d)
	defer c.remove(w)
	select {
	case <-w.over:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Clock) add(d time.Duration) *wait {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stirred = time.Now()
	end := c.stirred.Add(c.skipped + d)
	w := &wait{earliest: end.Add(-time.Duration(slack * float64(d))), latest: end, over: make(chan struct{})}
	c.waits[w] = true
	return w
}

func (c *Clock) remove(w *wait) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waits, w)
}

// Run keeps the time until ctx ends.
func (c *Clock) Run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			c.advance(c.rate())
		case <-ctx.Done():
			return
		}
	}
}

func (c *Clock) rate() float64 {
	c.mu.Lock()
	drains := c.drains
	c.mu.Unlock()
	if slices.ContainsFunc(drains, func(draining func() bool) bool { return draining() }) {
		return c.speed.Draining
	}
	return c.speed.Idle
}

func (c *Clock) advance(rate float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waits) == 0 {
		return
	}
	wall := time.Now()
	next := slices.MinFunc(slices.Collect(maps.Keys(c.waits)), func(a, b *wait) int { return a.latest.Compare(b.latest) }).latest
	skipping := rate > 1 && wall.Sub(c.stirred) >= settle
	var give time.Duration
	if skipping && len(c.waits) >= crowd {
		give = leeway
	}
	next = next.Add(give)
	if by := min(time.Duration((rate-1)*float64(tick)), next.Sub(wall.Add(c.skipped))); skipping && by > 0 {
		c.skip(wall, by)
	}
	now := wall.Add(c.skipped)
	if now.Before(next) {
		return
	}
	c.stirred = wall
	for w := range c.waits {
		if !now.Add(give).Before(w.latest) || skipping && !now.Before(w.earliest) {
			close(w.over)
			delete(c.waits, w)
		}
	}
}

// skip keeps one entry for each tenth of a second.
func (c *Clock) skip(wall time.Time, by time.Duration) {
	c.skipped += by
	if last := len(c.skips) - 1; last >= 0 && wall.Sub(c.skips[last].At) < 10*tick {
		c.skips[last].By += by
		return
	}
	c.skips = append(c.skips, Skip{At: wall, By: by})
}
