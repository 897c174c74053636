package cloud

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// Cluster is one control plane and the machines that join it. Its methods are safe for concurrent
// use and never call back, so an emulator may hold its own lock around those that take no context,
// but for RestartAt.
type Cluster struct {
	Spec      spec.Cluster
	APIServer APIServer
	// Client is an administrator's. It works once the sandbox has called Start.
	Client kubernetes.Interface
	// Restart is set by whoever runs the control plane. An emulator calls RestartAt.
	Restart RestartFunc

	// life ends the boots and terminations that outlast the call that asked for them.
	life context.Context
	log  *slog.Logger

	// These two are nil unless the cluster is a copy.
	likenesses Likenesses
	clock      *clock.Clock

	restarting sync.Mutex
	// edges counts the starts and ends of restarts, so it is odd during one.
	edges atomic.Int64

	mu       sync.Mutex
	minor    string
	started  bool
	machines map[string]*Machine // by Node name, until terminated
	launches int                 // all so far, to number addresses
	peaks    map[string]int      // by copied pool
	// How many launches each of these faults has yet to spoil.
	neverRegister, neverReady int
}

// NewCluster returns a cluster with no machines, which works until ctx ends.
func NewCluster(ctx context.Context, s spec.Cluster, server APIServer, client kubernetes.Interface, log *slog.Logger) *Cluster {
	return &Cluster{
		Spec: s, APIServer: server, Client: client,
		life: ctx, log: log.With("cluster", s.Name),
		minor:         FirstMinor(s),
		machines:      map[string]*Machine{},
		neverRegister: s.Faults.NeverRegister, neverReady: s.Faults.NeverReady,
	}
}

// Start registers the Nodes of the machines launched so far, and ends start-up: from now on
// machines take time to boot and faults apply to them. The sandbox calls it, not the emulator.
func (c *Cluster) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	c.mu.Lock()
	c.started = true
	initial := slices.Collect(maps.Values(c.machines))
	c.mu.Unlock()
	for _, machine := range initial {
		group.Go(func() error {
			if err := machine.register(ctx); err != nil {
				return fmt.Errorf("register node %s: %w", machine.Name, err)
			}
			machine.joined.Store(true)
			go machine.awaitEnd()
			return nil
		})
	}
	return group.Wait()
}

// realBoot is about how long a real machine takes from launch to Node.
const realBoot = 2 * time.Minute

// Scale shrinks one of the real cloud's waits as much as timings.boot shrinks a real boot of two
// minutes: with the default boot of 2s, a minute becomes a second. It is never below 1/1200.
// In a copy it shrinks at least as much as the clock's speed says.
func (c *Cluster) Scale(wait time.Duration) time.Duration {
	return time.Duration(float64(wait) * c.share(func(speed clock.Speed) float64 { return speed.Idle }))
}

// Spend waits for what takes the real cloud this long. A copy counts it in full.
func (c *Cluster) Spend(ctx context.Context, wait time.Duration) error {
	return c.sleep(ctx, c.Unhurried(wait))
}

// Unhurried is Scale with no regard for a copy's speed. It suits a limit on boots, which a busy copy does not skip.
func (c *Cluster) Unhurried(wait time.Duration) time.Duration {
	return time.Duration(float64(wait) * c.share(func(clock.Speed) float64 { return 1 }))
}

// drainLimit stretches a scaled limit, since a copy's clock is slower during a drain.
func (c *Cluster) drainLimit(scaled time.Duration) time.Duration {
	idle := c.share(func(speed clock.Speed) float64 { return speed.Idle })
	draining := c.share(func(speed clock.Speed) float64 { return speed.Draining })
	return time.Duration(float64(scaled) * draining / idle)
}

func (c *Cluster) share(speedOf func(clock.Speed) float64) float64 {
	share := float64(max(c.Spec.Timings.Boot.Duration, 100*time.Millisecond)) / float64(realBoot)
	if c.clock == nil {
		return share
	}
	return min(share, 1/speedOf(c.clock.Speed()))
}

// Throttled draws whether to refuse a call as too many. Ask once per call, before acting on it.
func (c *Cluster) Throttled() bool { return rand.Float64() < c.Spec.Faults.Throttle }

// ReplyLost draws whether to answer with a server error. Ask once per change, after it took effect.
func (c *Cluster) ReplyLost() bool { return rand.Float64() < c.Spec.Faults.LoseReplies }

// Denies reports whether the cloud's identity lacks a permission, by faults.deny or faults.allowOnly.
// Case does not count, as in Azure's and AWS's policies.
func (c *Cluster) Denies(permission string) bool {
	matches := func(listed string) bool { return strings.EqualFold(listed, permission) }
	faults := c.Spec.Faults
	return slices.ContainsFunc(faults.Deny, matches) || faults.AllowOnly != nil && !slices.ContainsFunc(faults.AllowOnly, matches)
}

// TurnsOutBadly reports whether the cloud plays the bad side of an unknown.
func (c *Cluster) TurnsOutBadly(unknown spec.Unknown) bool {
	return slices.Contains(c.Spec.Faults.BadSides, unknown)
}

// Sleep waits for d, or returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
