package sandbox

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
	"github.com/poolroll/poolroll/sandbox/internal/copied"
	"github.com/poolroll/poolroll/sandbox/internal/standin"
)

// clusterCopy is what a cluster has if it is the copy of a real one.
type clusterCopy struct {
	*copied.Copy
	clock *clock.Clock
	log   *slog.Logger
	// realZones are by the sandbox's names.
	realZones map[string]string
	standIn   atomic.Pointer[standin.StandIn]
}

func (c *cluster) loadCopy(shared *clock.Clock) error {
	if c.spec.Copy == "" {
		return nil
	}
	loaded, err := copied.Load(&c.spec)
	c.copy = &clusterCopy{Copy: loaded, clock: shared}
	return err
}

// restorer is nil for a cluster that starts empty.
func (c *cluster) restorer() func(context.Context, string) error {
	if c.copy == nil {
		return nil
	}
	return func(ctx context.Context, etcdURL string) error {
		return c.copy.Restore(ctx, etcdURL, c.machines.FirstNodes())
	}
}

func (c *cluster) bringToLife(ctx context.Context) error {
	standIn, err := standin.Start(ctx, c.machines, c.copy.clock, c.copy.log)
	c.copy.standIn.Store(standIn)
	if err == nil && c.karpenter != nil {
		return c.karpenter.KeepPace(ctx, c.copy.clock)
	}
	return err
}

// record is the answer of the command of that name.
type record struct {
	Skips    []clock.Skip             `json:"skips"`
	Clusters map[string]clusterRecord `json:"clusters"`
}

type clusterRecord struct {
	standin.Record
	RealZones map[string]string `json:"realZones"`
}

func (s *sandbox) record() record {
	all := record{Skips: s.clock.Skips(), Clusters: map[string]clusterRecord{}}
	for _, c := range s.clusters {
		if c.copy != nil && c.copy.standIn.Load() != nil {
			all.Clusters[c.spec.Name] = clusterRecord{c.copy.standIn.Load().Record(), c.copy.realZones}
		}
	}
	return all
}
