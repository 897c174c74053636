package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/providers"
)

const (
	leastPoll, mostPoll = 150 * time.Millisecond, time.Second
	// operationLimit is far more operations than any change needs. A cloud that
	// reports success and changes nothing would otherwise be asked for ever.
	operationLimit = 25
)

// changePass is one call of ChangeCloud.
type changePass struct {
	acts   *Activities
	cloud  providers.Provider
	kind   changeKind
	change Change
	notes  []string
}

func (p *changePass) note(notes ...string) {
	p.notes = append(p.notes, lists.Filter(notes, func(note string) bool { return !slices.Contains(p.notes, note) })...)
}

// ChangeCloud takes a change as far as it gets in one pass.
func (a *Activities) ChangeCloud(ctx context.Context, change Change) (ChangeResult, error) {
	kind, err := change.kind()
	if err != nil {
		return ChangeResult{}, err
	}
	cloud, err := a.providerOf(ctx, change.Pool)
	if err != nil {
		return ChangeResult{}, err
	}
	ctx = a.underLease(ctx, change.Pool)
	p := &changePass{acts: a, cloud: cloud, kind: kind, change: change}
	end := time.Now().Add(passTime)
	waitBegan := time.Now()
	if change.Operation != providers.NoOperation {
		// It has outlasted an earlier pass.
		waitBegan = waitBegan.Add(-passTime)
	}
	for {
		ended := p.change.Operations
		done, err := p.advance(ctx)
		if p.change.Operations > ended {
			waitBegan = time.Now()
		}
		result := ChangeResult{Change: p.change, Done: done, Notes: p.notes}
		if failure, ok := errors.AsType[*providers.Error](err); ok && failure.Kind.Passing() {
			result.Obstacle = failure.Message
			result.RetryAfter = failure.RetryAfter
		} else if err != nil || done {
			return result, err
		}
		wait := max(pollAfter(time.Since(waitBegan), result.Obstacle != ""), result.RetryAfter)
		if time.Until(end) < wait {
			return result, nil
		}
		if err := sleep(ctx, wait); err != nil {
			return result, err
		}
	}
}

// pollAfter is how long to rest in a wait of this age. A poll is one call, but a try that meets an obstacle has read the group first.
func pollAfter(age time.Duration, obstructed bool) time.Duration {
	if obstructed {
		return max(2*leastPoll, min(age, 2*mostPoll))
	}
	return max(leastPoll, min(age/5, mostPoll))
}

// advance makes the change's next call, if the last operation has ended.
func (p *changePass) advance(ctx context.Context) (done bool, err error) {
	change := &p.change
	if err := pollOperation(ctx, p.cloud, change); err != nil {
		p.acts.markFailedRemoval(ctx, *change)
		return false, err
	}
	if change.Operation != providers.NoOperation {
		return false, nil
	}
	if change.Operations > operationLimit+len(change.Remove) {
		return false, providers.Errorf(providers.Refused,
			"the cloud accepted %d operations on %s, and it is still not as asked", change.Operations, change.Group)
	}
	if !slices.Contains(kindsWithoutLease, p.kind) {
		if err := p.acts.checkLease(ctx, keyOf(change.Pool)); err != nil {
			return false, err
		}
	}
	change.Operation, err = p.call(ctx)
	if providers.KindOf(err) == providers.Refused && slices.Contains(kindsThatNeedAFence, p.kind) {
		return false, p.repair(ctx, err)
	}
	return err == nil && change.Operation == providers.NoOperation, err
}

// The first two are the whole cluster's. The API server, and so the Lease, is away while a control plane is
// upgraded. Its workflow has looked at the Lease just before, and the cloud makes one such change at a time.
var kindsWithoutLease = []changeKind{kindCapUpgrades, kindReleasePools, kindControlPlane}

var kindsThatNeedAFence = []changeKind{kindClone, kindRetarget, kindResize, kindRemove, kindDelete, kindDirect}

// pollOperation clears the change's operation once it has ended, well or badly.
func pollOperation(ctx context.Context, cloud providers.Provider, change *Change) error {
	if change.Operation == providers.NoOperation {
		return nil
	}
	ended, err := cloud.Poll(ctx, change.Operation)
	forgotten := !ended && providers.KindOf(err) == providers.Gone
	if !ended && !forgotten {
		return err
	}
	change.Operation = providers.NoOperation
	change.Operations++
	if forgotten {
		// A cloud forgets old operations. The next call sees what came of this one.
		return nil
	}
	return err
}

// call makes the provider's call for the change's kind.
func (p *changePass) call(ctx context.Context) (providers.Operation, error) {
	cloud, change := p.cloud, &p.change
	switch p.kind {
	case kindFence:
		return p.fence(ctx)
	case kindClone:
		return cloud.Clone(ctx, change.Group, *change.Clone)
	case kindRetarget:
		operation, err := cloud.Retarget(ctx, change.Group, *change.Retarget)
		if err == nil {
			change.Retarget.Rehearse = false
		}
		return operation, err
	case kindResize:
		return p.resize(ctx)
	case kindRemove:
		return p.remove(ctx)
	case kindDelete:
		return p.deleteGroup(ctx)
	case kindRoll:
		return p.roll(ctx)
	case kindAbort:
		return cloud.Abort(ctx, change.Group)
	case kindDirect:
		return p.direct(ctx)
	case kindControlPlane, kindAddOn, kindReleasePools:
		return p.changePlane(ctx)
	case kindCapUpgrades:
		if capper, has := cloud.(providers.UpgradeCapper); has {
			return capper.CapUpgrades(ctx, *change.CapUpgrades, change.Operations)
		}
		return providers.NoOperation, providers.Errorf(providers.Refused, "this cloud has no cap on concurrent upgrades")
	}
	return providers.NoOperation, refuseChange("is of a kind that has no call (" + string(p.kind) + ")")
}
