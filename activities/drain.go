package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/errgroup"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// DrainRequest asks for one pass of a drain.
type DrainRequest struct {
	Pool  nodepool.PoolRef `json:"pool"`
	Drain drains.Drain     `json:"drain"`
	// Within shortens the pass.
	Within time.Duration `json:"within"`
}

// DrainResult is how a drain stands after a pass. With no Holds, it has ended.
type DrainResult struct {
	Drain     drains.Drain                `json:"drain"`
	Holds     []clusterstate.DrainBlocker `json:"holds,omitempty"`
	Abandoned []clusterstate.DrainBlocker `json:"abandoned,omitempty"`
	// Deadlock says how the drain waits for its own end, if it does.
	Deadlock string `json:"deadlock,omitempty"`
	// Grace is the longest that one of the node's pods may take to stop.
	Grace time.Duration `json:"grace,omitempty"`
	// Noted is set if the pass ended early, so that the pods it found are on record
	// before they are evicted. A pass that died would take its memory of them along.
	Noted bool `json:"noted,omitempty"`
	// Lost is how long the pass waited for a worker, a sign-in or the API server. The drain's timeout leaves it out.
	Lost time.Duration `json:"lost,omitempty"`
	// Worked is all that the timeout counts of the time since the last pass. It is nil in the first release's results.
	Worked *time.Duration `json:"worked,omitempty"`
}

// Drain evicts a cordoned node's pods for one pass, as fast as their budgets
// allow. It looks again whenever the cluster changes.
func (a *Activities) Drain(ctx context.Context, request DrainRequest) (DrainResult, error) {
	ctx = a.underLease(ctx, request.Pool)
	cluster, err := a.cluster(ctx, request.Pool.Location)
	if err != nil {
		return DrainResult{}, err
	}
	pass := drainPass{evictor: newEvictor(cluster), pool: request.Pool, drain: request.Drain}
	pass.look = a.newLastLook(ctx, cluster, request.Pool, request.Drain.Slot.Group, request.Drain.Rules.Waive)
	pass.recorded = pass.noted()
	worked := timeWork(ctx)
	result, err := pass.run(ctx, min(request.Within, passTime))
	result.Worked = new(worked())
	if pass.charged {
		result.Worked = new(time.Duration)
	}
	if err == nil && len(result.Holds) > 0 && activity.IsActivity(ctx) {
		// A watch stands still in silence while the API server refuses connections. This call shows it, and the pass is then lost time.
		err = a.checkLease(ctx, keyOf(request.Pool))
	}
	attempt := attemptInfo(ctx)
	result.Lost = attempt.StartedTime.Sub(attempt.ScheduledTime)
	return result, err
}

// drainPass is one call of Drain.
type drainPass struct {
	evictor
	pool  nodepool.PoolRef
	drain drains.Drain
	look  lastLook
	// recorded is how much of what the drain has noted is in the workflow's history.
	recorded int
	// charged is set if the latest step found a budget still charged for an eviction that was cut off.
	charged bool
}

// noted counts the pods and volumes that the drain has found on its node.
func (p *drainPass) noted() int { return len(p.drain.Residents) + len(p.drain.Volumes) }

// run takes steps until the drain has ended, has something to put on record, or is out of time.
func (p *drainPass) run(ctx context.Context, within time.Duration) (DrainResult, error) {
	began := time.Now()
	for {
		snapshot, changed := p.cluster.Snapshot()
		result, err := p.step(ctx, snapshot)
		end := began.Add(within)
		if p.charged {
			// The drain's clock stands still, so a short pass would only be followed by another.
			end = began.Add(passTime)
		}
		if err != nil || result.Noted || result.Deadlock != "" || len(result.Holds) == 0 || !time.Now().Before(end) {
			return result, err
		}
		if err := awaitChange(ctx, changed, end, settleTime); err != nil {
			return DrainResult{}, err
		}
	}
}

// step does what the rules ask for on one reading of the cluster.
func (p *drainPass) step(ctx context.Context, snapshot *clusterstate.Snapshot) (DrainResult, error) {
	inFlight := p.drain.Slot
	node := snapshot.NodeOf(inFlight)
	if node != nil && (!node.Spec.Unschedulable || clusterstate.MarkingOf(node) != clusterstate.Draining) {
		// The watch is behind, or somebody lifted the cordon and pods would come back.
		err := cordon(ctx, p.cluster, p.pool, inFlight)
		blocker := clusterstate.DrainBlocker{Object: "node " + inFlight.Node, Why: "is not cordoned"}
		return DrainResult{Drain: p.drain, Holds: []clusterstate.DrainBlocker{blocker}}, err
	}

	actions := p.drain.NextActions(snapshot, time.Now())
	p.charged = actions.Charged
	p.drain.Meter.Add(actions.Holds, time.Now())
	if p.noted() > p.recorded && len(actions.Holds) > 0 {
		return DrainResult{Drain: p.drain, Holds: actions.Holds, Noted: true}, nil
	}
	if notice := (drains.Notice{Departures: actions.Departures, Unreplaced: p.drain.Unreplaced}); !notice.RecordedOn(node) {
		if err := p.cluster.RecordNotice(ctx, inFlight, notice); err != nil {
			return DrainResult{}, err
		}
	}
	if err := p.rescaleAndDelete(ctx, actions); err != nil {
		return DrainResult{}, err
	}
	refusals, err := p.evict(ctx, actions.Evict)
	if err != nil {
		return DrainResult{}, err
	}
	for i, blocker := range actions.Holds {
		why := refusals[blocker.Object]
		if why != "" {
			actions.Holds[i].Why = why
		}
	}
	if len(actions.Holds) == 0 {
		inFlight.Forced = p.drain.Force
		actions.Holds, err = p.look.blockers(ctx, inFlight, !p.drain.Emptied.IsZero())
	}
	return DrainResult{Drain: p.drain, Holds: actions.Holds, Abandoned: actions.Abandoned, Deadlock: actions.Deadlock, Grace: actions.Grace}, err
}

func (p *drainPass) rescaleAndDelete(ctx context.Context, actions drains.Actions) error {
	var calls errgroup.Group
	for _, deployment := range actions.AddReplica {
		calls.Go(func() error {
			return p.cluster.AddReplica(ctx, deployment, clusterstate.ExtraReplica{Pool: p.pool.ID(), Node: p.drain.Slot.Node})
		})
	}
	for _, deployment := range actions.RemoveReplica {
		calls.Go(func() error { return p.cluster.RemoveReplica(ctx, deployment) })
	}
	for _, pod := range actions.Delete {
		calls.Go(func() error { return p.cluster.Delete(ctx, pod) })
	}
	return calls.Wait()
}
