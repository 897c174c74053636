package activities

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"k8s.io/client-go/util/retry"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// LeaseRequest asks for a pool's Lease, or renews it.
type LeaseRequest struct {
	Pool     nodepool.PoolRef `json:"pool"`
	Upgrade  string           `json:"upgrade"`
	Duration time.Duration    `json:"duration"`
	// Renew is set by a holder. It then fails to get a Lease that has gone, since
	// another installation may have had the pool meanwhile.
	Renew bool `json:"renew,omitempty"`
	// Over is the renewal time of another's Lease that was seen to run out.
	Over time.Time `json:"over,omitzero"`
}

// LeaseResult is empty if the Lease is ours.
type LeaseResult struct {
	// Holder says who else has it.
	Holder   string        `json:"holder,omitempty"`
	Renewed  time.Time     `json:"renewed,omitzero"`
	Duration time.Duration `json:"duration,omitempty"`
}

// leaseKey names a pool's Lease.
type leaseKey struct {
	at     spec.Location
	poolID string
}

func keyOf(ref nodepool.PoolRef) leaseKey { return leaseKey{ref.Location, ref.ID()} }

// poolLease is a pool's Lease, and what this installation goes by in one.
type poolLease struct {
	kube.Lease
	us kube.Holder
}

func (l poolLease) ours() bool { return l.Installation == l.us.Installation && !l.inAnotherFolder() }

func (l poolLease) inAnotherFolder() bool {
	return l.Installation == l.us.Installation && l.Folder != "" && l.us.Folder != "" && l.Folder != l.us.Folder
}

func (l poolLease) describeHolder() string {
	if l.inAnotherFolder() {
		return "another copy of this state folder: " + l.Description
	}
	return cmp.Or(l.Description, l.Installation, "somebody who has deleted it")
}

// HoldLease keeps other installations off a pool. Within one installation the
// workflow's ID does that, so a Lease of our own is always free to take.
func (a *Activities) HoldLease(ctx context.Context, request LeaseRequest) (result LeaseResult, err error) {
	// A pool that restores may renew twice at once.
	err = retry.OnError(retry.DefaultRetry, kube.Outraced, func() error {
		result, err = a.holdLease(ctx, request)
		return err
	})
	return result, err
}

func (a *Activities) holdLease(ctx context.Context, request LeaseRequest) (LeaseResult, error) {
	read := a.readLease
	if request.Renew {
		read = a.reclaimLease
	}
	lease, err := read(ctx, keyOf(request.Pool))
	if err != nil {
		return LeaseResult{}, err
	}
	free := lease.Installation == "" || lease.Renewed.Equal(request.Over)
	if !lease.ours() && (request.Renew || !free) {
		return LeaseResult{Holder: lease.describeHolder(), Renewed: lease.Renewed, Duration: lease.Duration}, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return LeaseResult{}, err
	}
	holder := lease.us
	holder.Description = fmt.Sprintf("upgrade %s of another installation (%s, on %s)", request.Upgrade, holder.Installation, host)
	holder.Renewed, holder.Duration = time.Now(), request.Duration
	return LeaseResult{}, lease.Take(ctx, holder)
}

// ReleaseLease deletes a pool's Lease, if it is ours.
func (a *Activities) ReleaseLease(ctx context.Context, ref nodepool.PoolRef) error {
	lease, err := a.readLease(ctx, keyOf(ref))
	if err != nil || !lease.ours() {
		return err
	}
	return lease.Delete(ctx)
}

func (a *Activities) readLease(ctx context.Context, key leaseKey) (poolLease, error) {
	installation, err := a.installations.Get(ctx, activity.GetInfo(ctx).Namespace)
	if err != nil {
		return poolLease{}, err
	}
	cluster, err := a.cluster(ctx, key.at)
	if err != nil {
		return poolLease{}, err
	}
	lease, err := cluster.Lease(ctx, key.poolID)
	return poolLease{lease, kube.Holder{Installation: installation, Folder: a.config.Folder}}, err
}

// installationOf names an installation by the ID of its Temporal namespace, which
// lasts exactly as long as its workflows do.
func (a *Activities) installationOf(ctx context.Context, namespace string) (string, error) {
	request := &workflowservice.DescribeNamespaceRequest{Namespace: namespace}
	described, err := a.config.Temporal.WorkflowService().DescribeNamespace(ctx, request)
	return described.GetNamespaceInfo().GetId(), err
}
