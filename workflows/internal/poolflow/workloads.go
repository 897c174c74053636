package poolflow

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// collectorLimit is how long Kubernetes gets to delete the pods of a Node that has gone, on top of the drain timeout. It takes a minute.
const collectorLimit = 3 * time.Minute

// WorkloadsState is what workloads carries.
type WorkloadsState struct {
	// Census is nil for a pool that the first release began. That pool goes on as it would have.
	Census *recovery.Census `json:"census,omitempty"`
	// HurtSince is when the harm that stands was first seen.
	HurtSince time.Time `json:"hurtSince,omitzero"`
}

// workloads keeps the pool from going on, and from succeeding, while a workload is worse off than before.
type workloads struct {
	*WorkloadsState
	ref     nodepool.PoolRef
	timeout *spec.Duration
	report  *report
	// crowdedOut is what the latest look had to say of expendable pods.
	crowdedOut []string
}

func (w *workloads) begin(census *recovery.Census) { w.Census = census }

func (w *workloads) suspects() []types.UID {
	if w.Census == nil {
		return nil
	}
	return w.Census.Suspects
}

func (w *workloads) harmAmong(injuries []recovery.Injury) recovery.Harm {
	if w.Census == nil {
		return recovery.Harm{}
	}
	return w.Census.HarmAmong(injuries)
}

// well takes in a reading. It fails if there has been harm for the whole drain timeout.
func (w *workloads) well(ctx workflow.Context, harm recovery.Harm) (bool, error) {
	if harm.What == "" {
		w.HurtSince = time.Time{}
		return true, nil
	}
	w.HurtSince = cmp.Or(w.HurtSince, w.report.clock.Now(ctx))
	if w.timeLeft(ctx) <= 0 {
		return false, fmt.Errorf("workloads have not recovered within %s: %s. %s", w.timeout, harm.What, drains.Advice(harm.OnNewNodes))
	}
	w.report.setWaiting("workloads to recover: " + harm.What)
	w.report.setTimeLimit(ctx, w.timeout.Std()-w.timeLeft(ctx), *w.timeout)
	return false, nil
}

// restartClock is for harm that nothing waits on just now, or that a drain waits on with a timeout of its own.
func (w *workloads) restartClock() { w.HurtSince = time.Time{} }

func (w *workloads) timeLeft(ctx workflow.Context) time.Duration {
	return w.HurtSince.Add(w.timeout.Std()).Sub(w.report.clock.Now(ctx))
}

// recordHarm leaves word in the cluster of what a failed roll has hurt, for the next run.
// It returns a sentence about that, if there is any.
func (w *workloads) recordHarm(ctx workflow.Context) string {
	if w.Census == nil || len(w.Census.Ready) == 0 || !flow.Since(ctx, "record-harm") {
		return ""
	}
	var look activities.WorkloadsLook
	step := flow.OptionalStep(ctx, "Record the workloads that were hurt")
	// It reads the cloud, and may have to wait for the account's budget of calls.
	step = workflow.WithScheduleToCloseTimeout(step, time.Minute)
	if err := workflow.ExecuteActivity(step, acts.LookAtWorkloads, w.ref, *w.Census).Get(ctx, &look); err != nil {
		workflow.GetLogger(ctx).Warn("could not record the workloads that were hurt", "error", err)
	}
	if look.Harm.What == "" {
		return ""
	}
	return "When it ended, " + look.Harm.What
}

// await waits until every workload of the census has been seen as well as it was.
func (w *workloads) await(ctx workflow.Context) error {
	if w.Census == nil || len(w.Census.Ready) == 0 {
		return nil
	}
	defer w.report.clearWaiting()
	w.restartClock()
	look := activities.WorkloadsLook{Rest: *w.Census}
	sawOrphans := false
	for began := w.report.clock.Now(ctx); ; {
		census := look.Rest
		look = activities.WorkloadsLook{}
		step := flow.Step(ctx, "Look at the workloads that were moved")
		if err := workflow.ExecuteActivity(step, acts.LookAtWorkloads, w.ref, census).Get(ctx, &look); err != nil {
			return err
		}
		waited := w.report.clock.Now(ctx).Sub(began)
		sawOrphans = sawOrphans || look.Harm.Orphans
		if sawOrphans && waited < collectorLimit {
			w.restartClock()
		}
		if well, err := w.well(ctx, look.Harm); well || err != nil {
			w.crowdedOut = look.Notes
			return err
		}
		// This wait cannot continue as new, so a long one is polled rarely.
		poll := max(time.Second, waited/4)
		if err := w.report.sleep(ctx, min(poll, w.timeLeft(ctx)), w.report.waitingFor); err != nil {
			return err
		}
	}
}
