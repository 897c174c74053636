package activities

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/rules/ledger"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// editLedger changes a pool's ledger. It starts again if a survey and a change to the cloud have crossed.
func (a *Activities) editLedger(ctx context.Context, ref nodepool.PoolRef, edit func(*ledger.Ledger) error) error {
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return err
	}
	return retry.OnError(retry.DefaultRetry, kube.Outraced, func() error {
		kept, err := cluster.Ledger(ctx, ref.ID())
		if err != nil {
			return err
		}
		if err := edit(&kept.Ledger); err != nil {
			return err
		}
		return kept.Save(a.underLease(ctx, ref))
	})
}

// observePool reads a pool for the roll that holds it, and brings its ledger up to date. The ledger is
// read first: a resize of ours that begins in between then fails the write, and is not taken for an owner's.
func (a *Activities) observePool(
	ctx context.Context, ref nodepool.PoolRef, read func(context.Context, *ledger.Ledger) (nodepool.Pool, error),
) (pool nodepool.Pool, err error) {
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return pool, err
	}
	err = a.editLedger(ctx, ref, func(kept *ledger.Ledger) error {
		began := time.Now()
		pool, err = read(lookAt(ctx, cluster), kept)
		if err == nil {
			pool = withLedger(ctx, cluster, kept, ref.Name, pool, began)
		}
		return err
	})
	return pool, err
}

// recordRenewal keeps in a fenced pool's ledger which nodes its run set out to replace.
func (a *Activities) recordRenewal(ctx context.Context, ref nodepool.PoolRef, pool nodepool.Pool, renewal spec.Renewal) error {
	if renewal.Reason == "" || !pool.Touched() {
		return nil
	}
	return a.editLedger(ctx, ref, func(kept *ledger.Ledger) error {
		kept.Renewal = renewal
		return nil
	})
}

// peekAtLedger is for a plan, whose role may not cover Leases.
func peekAtLedger(ctx context.Context, cluster *kube.Cluster, poolID string) (*ledger.Ledger, error) {
	kept, err := cluster.Ledger(ctx, poolID)
	if apierrors.IsForbidden(err) {
		return &ledger.Ledger{}, nil
	}
	if err != nil {
		return nil, err
	}
	return &kept.Ledger, nil
}

// withLedger returns a pool with all that its ledger knows, and writes nothing. A lagging count is judged
// by when its reading began, since the calls may have waited.
func withLedger(
	ctx context.Context, cluster *kube.Cluster, kept *ledger.Ledger, name string, pool nodepool.Pool, began time.Time,
) nodepool.Pool {
	autoscales := func() bool {
		return pool.Original.Scaling.Auto && (!pool.Original.AutoscalerInCluster || cluster.ClusterAutoscaler(ctx).Absent == "")
	}
	return kept.Observe(name, pool, ledger.Circumstances{Now: began, Autoscales: autoscales})
}
