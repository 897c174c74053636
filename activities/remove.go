package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/errgroup"

	"github.com/poolroll/poolroll/internal/rules/ledger"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
)

// remove is the only place where machines are destroyed. It takes a last look at
// each of them before every call, however recently it was drained.
func (a *Activities) remove(ctx context.Context, cloud providers.Provider, change *Change) (providers.Operation, error) {
	cluster, err := a.cluster(ctx, change.Pool.Location)
	if err != nil {
		return providers.NoOperation, err
	}
	look := a.newLastLook(ctx, cluster, change.Pool, change.Group, change.Waive)
	mayGo := make([]bool, len(change.Remove))
	var looks errgroup.Group
	looks.SetLimit(parallelPatches)
	for i, inFlight := range change.Remove {
		looks.Go(func() (err error) {
			mayGo[i], err = readyForRemoval(ctx, look, inFlight)
			return err
		})
	}
	if err := looks.Wait(); err != nil {
		return providers.NoOperation, err
	}

	var empty []nodepool.InFlightNode
	var machineIDs []string
	for i, inFlight := range change.Remove {
		if mayGo[i] {
			empty = append(empty, inFlight)
			machineIDs = append(machineIDs, inFlight.MachineID)
		}
	}
	if change.Together && len(empty) < len(change.Remove) {
		empty = nil
	}
	change.Remove = empty
	if len(empty) == 0 {
		return providers.NoOperation, nil
	}
	err = a.editLedger(ctx, change.Pool, func(kept *ledger.Ledger) error {
		kept.BeginRemoval(change.Group, machineIDs, time.Now())
		return nil
	})
	if err != nil {
		return providers.NoOperation, err
	}
	operation, err := cloud.Remove(ctx, change.Group, machineIDs)
	if err != nil {
		a.markFailedRemoval(ctx, *change)
	}
	return operation, err
}

// readyForRemoval reports whether a node passes its last look. It marks such a node before
// the cloud is asked, so that the node stays closed whatever becomes of the answer.
func readyForRemoval(ctx context.Context, look lastLook, inFlight nodepool.InFlightNode) (bool, error) {
	// Only a node that was seen empty is put up for removal.
	blockers, err := look.blockers(ctx, inFlight, true)
	if err != nil || len(blockers) > 0 {
		return false, err
	}
	return look.cluster.MarkRemoval(ctx, inFlight)
}

// markFailedRemoval marks a batch once more, since the cloud may have accepted a part of it
// just now, however long ago the call began.
func (a *Activities) markFailedRemoval(ctx context.Context, change Change) {
	var patches errgroup.Group
	patches.SetLimit(parallelPatches)
	for _, inFlight := range change.Remove {
		patches.Go(func() error {
			cluster, err := a.cluster(ctx, change.Pool.Location)
			if err != nil {
				return err
			}
			_, err = cluster.MarkRemoval(ctx, inFlight)
			return err
		})
	}
	if err := patches.Wait(); err != nil {
		// The removal's own failure is the one to report.
		activity.GetLogger(ctx).Warn("cannot mark the nodes of a removal that failed", "error", err)
	}
}

// DeleteNodes deletes the Nodes that have outlived their machines. It does not ask
// the cloud: the orphans come from a survey, which has seen the machines gone.
func (a *Activities) DeleteNodes(ctx context.Context, ref nodepool.PoolRef, orphans []nodepool.InFlightNode) error {
	ctx = a.underLease(ctx, ref)
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return err
	}
	snapshot, _ := cluster.Snapshot()
	for _, inFlight := range orphans {
		node := snapshot.NodeOf(inFlight)
		if node == nil {
			continue
		}
		if err := cluster.DeleteNode(ctx, node); err != nil {
			return err
		}
	}
	return nil
}
