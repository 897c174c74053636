package workflows

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

const (
	// slowestLook is how often the clusters of a long wait are looked at.
	slowestLook = 15 * time.Second
	// An Upgrade cannot continue as new. So after freeChanges, each one makes the rest before the next look longer.
	freeChanges   = 50
	restPerChange = 10 * time.Second
	// outageTime is later than a busy worker takes up a timer.
	outageTime = 20 * time.Second
	// longestWatch is when an activity that has seen no change is started again.
	longestWatch = 7 * 24 * time.Hour
)

// stageWait holds the next stage for a time, and for as long as anything is wrong in the one that has ended.
type stageWait struct {
	*upgrade
	stage spec.Stage
	times runs.Wait
	watch activities.StageWatch
	// checkPlans and poolPlans are the indexes of the plans that the watch's checks and pools come from.
	checkPlans, poolPlans []int
	troubles              []trouble
	changes               int
	// timeIsUp is set at the wait's end, or by an order.
	timeIsUp bool
}

// trouble is a check that fails, or a pool whose workloads are worse off than before its roll.
type trouble struct {
	activities.Trouble
	since time.Time
	// told is set once people have been.
	told bool
}

// waitAfter goes through the waits of stages that have ended.
func (u *upgrade) waitAfter(ctx workflow.Context, stages []int) error {
	for _, i := range stages {
		stage := u.AllStages()[i]
		u.status.Stage = stage.Name
		if stage.Wait > 0 {
			u.wait = u.newStageWait(ctx, i)
			err := u.wait.run(ctx)
			u.wait = nil
			if err != nil {
				return err
			}
		}
		if u.status.FailedWait == stage.Name {
			u.status.FailedWait = ""
		}
	}
	return nil
}

func (u *upgrade) newStageWait(ctx workflow.Context, index int) *stageWait {
	stage := u.AllStages()[index]
	now := workflow.Now(ctx)
	w := &stageWait{upgrade: u, stage: stage, times: runs.Wait{Since: now, Until: now.Add(stage.Wait.Std())}}
	w.watch.Upgrade = u.Name
	known := map[string]bool{}
	for i, pool := range u.status.Pools {
		if u.stageOf[i] != index {
			continue
		}
		// After a failed wait, the pools that an earlier run has rolled are up to date.
		if !pool.Started.IsZero() || stage.Name == u.status.FailedWait && pool.Phase == runs.PhaseUpToDate {
			w.watch.Pools = append(w.watch.Pools, pool.PoolRef)
			w.poolPlans = append(w.poolPlans, i)
		}
		for _, check := range u.plans[i].Policy.Checks {
			if key := keyOfCheck(check); !known[key] {
				known[key] = true
				w.watch.Checks = append(w.watch.Checks, activities.ClusterCheck{Cluster: pool.Cluster, Check: check})
				w.checkPlans = append(w.checkPlans, i)
			}
		}
	}
	return w
}

//workflowcheck:ignore A check has no map, so it is always written alike.
func keyOfCheck(check spec.Check) string {
	key, _ := json.Marshal(check) // Its bounds are finite, so this does not fail.
	return string(key)
}

func (w *stageWait) run(ctx workflow.Context) error {
	if !flow.Since(ctx, "watched-waits") {
		return w.sleep(ctx)
	}
	defer w.end(ctx)
	for seen := false; ; {
		w.timeIsUp = w.timeIsUp || !workflow.Now(ctx).Before(w.times.Until)
		w.show(ctx)
		// Only a look that began after the end may let the next stage in.
		isLast := w.timeIsUp && !seen
		if !seen {
			if err := w.look(ctx); err != nil {
				return err
			}
		}
		if err := w.judge(ctx); err != nil {
			return err
		}
		if len(w.troubles) == 0 && isLast {
			return nil
		}
		if len(w.troubles) == 0 && w.timeIsUp {
			seen = false
			continue
		}
		w.show(ctx)
		var err error
		if seen, err = w.awaitChange(ctx); err != nil {
			return err
		}
	}
}

// sleep is the wait of a run that had begun it before waits were watched.
func (w *stageWait) sleep(ctx workflow.Context) error {
	w.show(ctx)
	timer := workflow.NewTimerWithOptions(ctx, w.stage.Wait.Std(), workflow.TimerOptions{Summary: "Waiting for the end of a stage's wait"})
	return workflow.Await(ctx, func() bool { return w.timeIsUp || timer.IsReady() && ctx.Err() == nil })
}

func (w *stageWait) show(ctx workflow.Context) {
	what := fmt.Sprintf("the end of the wait after stage %s, at %s", w.stage.Name, w.times.Until.UTC().Format(time.RFC3339))
	times := w.times
	if w.timeIsUp {
		what = "a last look at stage " + w.stage.Name
	}
	if len(w.troubles) > 0 {
		first := slices.MinFunc(w.troubles, func(a, b trouble) int { return w.deadline(a).Compare(w.deadline(b)) })
		var clauses []string
		for _, t := range w.troubles {
			clauses = append(clauses, w.name(t)+": "+t.Why)
		}
		what = fmt.Sprintf("stage %s to be well again: %s", w.stage.Name, text.JoinClauses(clauses))
		times = runs.Wait{Since: first.since, Until: w.deadline(first)}
	}
	w.showWait(ctx, what, times)
}

func (w *stageWait) look(ctx workflow.Context) error {
	step := workflow.WithStartToCloseTimeout(flow.Step(ctx, "Look at stage "+w.stage.Name), recordTimeout)
	return w.takeIn(ctx, workflow.ExecuteActivity(step, acts.WatchStage, w.watch))
}

// awaitChange watches until something is due, and reports whether it has seen a change before that.
func (w *stageWait) awaitChange(ctx workflow.Context) (seen bool, err error) {
	watch := w.watch
	watch.Every = min(max(time.Second, w.stage.Wait.Std()/20), slowestLook)
	watch.Rest = max(watch.Every, time.Duration(w.changes-freeChanges)*restPerChange)
	for _, t := range w.troubles {
		watch.Known = append(watch.Known, t.Watched)
	}
	watching, stop := workflow.WithCancel(ctx)
	defer stop()
	// It changes nothing, so there is no need to wait for it to stop.
	step := workflow.WithWaitForCancellation(flow.Step(watching, "Watch stage "+w.stage.Name), false)
	change := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(step, longestWatch), acts.WatchStage, watch)
	wasUp, amended := w.timeIsUp, w.amended
	met := func() bool { return change.IsReady() || w.timeIsUp != wasUp || w.amended != amended }
	began, due := workflow.Now(ctx), w.nextDue()
	_, err = flow.Await(ctx, due.Sub(began), "Waiting for "+w.status.Waiting, met)
	w.excuseOutage(ctx, began, due)
	if err != nil || !change.IsReady() {
		return false, err
	}
	w.changes++
	return true, w.takeIn(ctx, change)
}

// excuseOutage keeps a watch that has ended late out of the timeouts, since no worker may have run from its start.
func (w *stageWait) excuseOutage(ctx workflow.Context, began, due time.Time) {
	now := workflow.Now(ctx)
	if now.Sub(due) < outageTime || due.Before(began) {
		return
	}
	for i := range w.troubles {
		w.troubles[i].since = w.troubles[i].since.Add(now.Sub(began))
	}
	w.note("stage " + w.stage.Name + " was not watched for a part of its wait, in which no worker ran")
}

func (w *stageWait) nextDue() time.Time {
	var due []time.Time
	if !w.timeIsUp {
		due = append(due, w.times.Until)
	}
	for _, t := range w.troubles {
		due = append(due, w.deadline(t))
		if !t.told {
			due = append(due, w.stuckAt(t))
		}
	}
	return slices.MinFunc(due, time.Time.Compare)
}

// takeIn keeps a clock for each trouble of a look, and records those that have come or gone.
func (w *stageWait) takeIn(ctx workflow.Context, result workflow.Future) error {
	var look activities.StageLook
	if err := result.Get(ctx, &look); err != nil {
		return err
	}
	if len(look.Unwatched) > 0 {
		w.note("the wait after stage " + w.stage.Name + " could not watch the workloads of " + text.JoinNames(look.Unwatched) +
			", since Temporal has no count of them from before their roll")
	}
	now := workflow.Now(ctx)
	var troubles []trouble
	for _, found := range look.Troubles {
		t := trouble{since: now}
		known := slices.IndexFunc(w.troubles, func(t trouble) bool { return t.Watched == found.Watched })
		if known >= 0 {
			t = w.troubles[known]
			w.troubles = slices.Delete(w.troubles, known, known+1)
		}
		t.Trouble = found
		// However this run stops from here on, the next one waits again.
		w.status.FailedWait = w.stage.Name
		if known < 0 && t.IsCheck {
			w.status.CheckFailures = runs.WithCheckFailure(w.status.CheckFailures, w.spellOf(t))
		}
		troubles = append(troubles, t)
	}
	for _, over := range w.troubles {
		if over.IsCheck {
			w.status.CheckFailures = runs.WithCheckPassed(w.status.CheckFailures, w.spellOf(over), now)
		}
		if over.told {
			w.tell(ctx, over, runs.ChangeUnstuck, w.name(over)+" is well again")
		}
	}
	w.troubles = troubles
	return nil
}

// judge tells people of the troubles that last, and fails for one that has outlasted its timeout.
func (w *stageWait) judge(ctx workflow.Context) error {
	now := workflow.Now(ctx)
	w.status.Stuck = nil
	for i, t := range w.troubles {
		if !now.Before(w.deadline(t)) {
			return fmt.Errorf("in the wait after stage %s, %s has failed for %s: %s. "+
				"No later stage has begun. Mend that and run the same command, which waits again, or run poolroll rollback %s",
				w.stage.Name, w.name(t), w.timeout(t), t.Why, w.Name)
		}
		if !t.told && !now.Before(w.stuckAt(t)) {
			w.troubles[i].told = true
			w.tell(ctx, t, runs.ChangeStuck, fmt.Sprintf("in the wait after stage %s, %s has failed for %s, and ends the run in %s: %s",
				w.stage.Name, w.name(t), flow.InSeconds(now.Sub(t.since)), flow.InSeconds(w.deadline(t).Sub(now)), t.Why))
		}
		if w.troubles[i].told {
			w.status.Stuck = append(w.status.Stuck, runs.Stuck{Check: w.name(t), Since: t.since})
		}
	}
	return nil
}

func (w *stageWait) end(ctx workflow.Context) {
	w.status.Stuck = nil
	for _, t := range w.troubles {
		if t.told {
			w.tell(ctx, t, runs.ChangeCleared, "")
		}
	}
}

func (w *stageWait) tell(ctx workflow.Context, t trouble, change runs.Change, message string) {
	milestone := w.milestone()
	milestone.Change = change
	milestone.Message = message
	milestone.Cluster = w.planOf(t).Cluster
	milestone.Pool = w.planOf(t).Name
	if t.IsCheck {
		milestone.Check = w.watch.Checks[t.Index].Check.Name
	}
	w.outbox.Add(ctx, milestone)
}

func (w *stageWait) planOf(t trouble) runs.PoolPlan {
	if t.IsCheck {
		return w.amendedPlan(w.checkPlans[t.Index])
	}
	return w.amendedPlan(w.poolPlans[t.Index])
}

func (w *stageWait) name(t trouble) string {
	if t.IsCheck {
		check := w.watch.Checks[t.Index]
		return "health check " + check.Check.Name + " of " + check.Cluster
	}
	return "a workload of " + w.planOf(t).String()
}

// timeout is the same as during the roll.
func (w *stageWait) timeout(t trouble) spec.Duration {
	if t.IsCheck {
		return spec.CheckTimeout(w.watch.Checks[t.Index].Check)
	}
	return w.planOf(t).Settings.DrainTimeout
}

func (w *stageWait) deadline(t trouble) time.Time { return t.since.Add(w.timeout(t).Std()) }

func (w *stageWait) stuckAt(t trouble) time.Time {
	return t.since.Add(spec.StuckAfter(w.planOf(t).Settings, w.timeout(t)))
}

func (w *stageWait) spellOf(t trouble) runs.CheckFailure {
	check := w.watch.Checks[t.Index]
	return runs.CheckFailure{Check: check.Check.Name, Cluster: check.Cluster, Stage: w.stage.Name, From: t.since, Why: t.Why}
}
