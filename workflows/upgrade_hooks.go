package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// hooks are those of one cluster or stage.
type hooks struct {
	*upgrade
	own spec.Hooks
	// place is "cluster NAME" or "stage NAME". cluster is set for the first.
	place, cluster string
	// clusters are the file's that it is about.
	clusters []string
}

// A rollback runs none: they were written for the way forward.
func (u *upgrade) hooksOf(own spec.Hooks, place, cluster string, clusters ...string) hooks {
	if u.Options.Rollback {
		own = spec.Hooks{}
	}
	return hooks{upgrade: u, own: own, place: place, cluster: cluster, clusters: clusters}
}

func (u *upgrade) stageHooks(index int) hooks {
	stage := u.AllStages()[index]
	var clusters []string
	if stage.Hooks != nil {
		for _, cluster := range u.everyCluster {
			if u.staging.Of(cluster) == index {
				clusters = append(clusters, cluster.Name)
			}
		}
	}
	return u.hooksOf(spec.HooksOf(stage), "stage "+stage.Name, "", clusters...)
}

func (u *upgrade) clusterHooks(cluster spec.Cluster) hooks {
	return u.hooksOf(spec.HooksFor(u.Upgrade, cluster), "cluster "+cluster.Name, cluster.Name, cluster.Name)
}

// owesHooks reports whether an earlier run has left after hooks to do in a stage.
func (u *upgrade) owesHooks(stage int) bool {
	return len(u.status.HooksOwed) > 0 && (u.stageHooks(stage).due() && slices.Contains(u.stageOf, stage) ||
		slices.ContainsFunc(u.Clusters, func(c spec.Cluster) bool { return u.staging.Of(c) == stage && u.clusterHooks(c).due() }))
}

func (h hooks) exist() bool { return len(h.own.Before)+len(h.own.After) > 0 }

func (h hooks) owed() bool {
	return len(h.own.After) > 0 && slices.Contains(h.status.HooksOwed, h.place)
}

// due is owed, unless the run leaves some of the place undone. A narrowed run cannot tell what the run that owes them has left.
func (h hooks) due() bool {
	if !h.owed() {
		return false
	}
	narrowed := len(h.Options.Pools)+len(h.Options.Nodes) > 0 ||
		len(h.Options.Clusters) > 0 && slices.ContainsFunc(h.clusters, func(name string) bool { return !slices.Contains(h.Options.Clusters, name) })
	blocked := slices.ContainsFunc(h.status.Pools, func(pool runs.PoolStatus) bool { return pool.Blocked && slices.Contains(h.clusters, pool.Cluster) }) ||
		slices.ContainsFunc(h.unplanned, func(f runs.Finding) bool { return slices.Contains(h.clusters, f.Cluster) })
	return !blocked && (!narrowed || !slices.Contains(h.inheritedHooks, h.place))
}

// before first puts the after hooks on record as owed, so that a later run does them though it finds nothing else to do.
func (h hooks) before(ctx workflow.Context) error {
	if len(h.own.After) > 0 && !h.owed() {
		h.status.HooksOwed = slices.Concat(h.status.HooksOwed, []string{h.place})
	}
	return h.runEach(ctx, h.own.Before, "before "+h.place)
}

func (h hooks) after(ctx workflow.Context) error {
	if !h.due() {
		if h.owed() {
			h.note("the hooks after " + h.place + " wait for a run that finishes all of it")
		}
		return nil
	}
	if err := h.runEach(ctx, h.own.After, "after "+h.place); err != nil {
		return err
	}
	h.status.HooksOwed = slices.DeleteFunc(slices.Clone(h.status.HooksOwed), func(place string) bool { return place == h.place })
	return nil
}

func (h hooks) runEach(ctx workflow.Context, list []spec.Hook, when string) error {
	for _, hook := range list {
		name := cmp.Or(h.cluster, hook.Cluster, h.everyCluster[0].Name)
		cluster := h.everyCluster[slices.IndexFunc(h.everyCluster, func(c spec.Cluster) bool { return c.Name == name })]
		if err := h.awaitTurn(ctx, cluster, "hook "+hook.Name+" "+when); err != nil {
			return err
		}
		if err := h.runHook(ctx, hook, when, cluster); err != nil {
			return err
		}
	}
	return nil
}

// awaitTurn holds a hook while the run or the fleet is paused, or its cluster is outside its maintenance window.
func (h hooks) awaitTurn(ctx workflow.Context, cluster spec.Cluster, what string) error {
	for began := workflow.Now(ctx); ; {
		if err := workflow.Await(ctx, func() bool { return h.paused == "" || h.hookFailure != nil }); err != nil || h.hookFailure != nil {
			return cmp.Or(err, h.hookFailure)
		}
		var haltedBy string
		if err := workflow.ExecuteActivity(flow.Step(ctx, "Ask whether the fleet is paused"), acts.FleetPausedBy, SemaphoreID).Get(ctx, &haltedBy); err != nil {
			return err
		}
		if haltedBy != "" {
			// A hook has no permit, so the Semaphore does not tell it. This workflow cannot continue as new, so a long pause is polled rarely.
			h.showWaiting(ctx, runs.FleetResume(haltedBy)+", for "+what)
			poll := min(max(2*time.Second, workflow.Now(ctx).Sub(began)/10), time.Hour)
			if _, err := flow.Await(ctx, poll, "Waiting for the fleet to be resumed", func() bool { return h.hookFailure != nil }); err != nil {
				return err
			}
			continue
		}
		calendar := h.CalendarFor(cluster)
		if len(calendar) == 0 || h.Options.IgnoreWindows {
			return ctx.Err()
		}
		var opening spec.Opening
		reading := workflow.ExecuteActivity(flow.Step(ctx, "Read the maintenance windows"), acts.ReadCalendar, calendar, workflow.Now(ctx))
		if err := reading.Get(ctx, &opening); err != nil || opening.Closed == "" {
			return err
		}
		h.showWaiting(ctx, opening.Closed+", for "+what)
		if _, err := flow.Await(ctx, opening.Until.Sub(workflow.Now(ctx)), "Waiting for "+opening.Closed, func() bool { return h.hookFailure != nil }); err != nil {
			return err
		}
	}
}

func (h hooks) runHook(ctx workflow.Context, hook spec.Hook, when string, cluster spec.Cluster) error {
	i := len(h.status.Hooks)
	h.status.Hooks = append(h.status.Hooks, runs.HookStatus{Name: hook.Name, When: when, Cluster: cluster.Name, Phase: runs.PhaseRunning, Started: workflow.Now(ctx)})
	run := journey.HookRun{
		Hook: hook, RunID: workflow.GetInfo(ctx).WorkflowExecution.RunID, When: when,
		Upgrade: h.Name, Stage: h.status.Stage, Cluster: cluster.Name, Version: cmp.Or(cluster.Target.Version, h.Target.Version),
	}
	failure := h.runJob(ctx, i, h.locationOf(cluster), run)

	status := &h.status.Hooks[i]
	status.Ended = workflow.Now(ctx)
	var err error
	switch {
	case failure == "":
		status.Phase = runs.PhaseSucceeded
	case ctx.Err() != nil:
		status.Phase, status.Message, err = runs.PhaseCancelled, "a Job that had begun was left to end by itself", ctx.Err()
	default:
		status.Phase, status.Message = runs.PhaseFailed, failure
		err = fmt.Errorf("%s failed: %s. Mend that, and run the same command again", status, failure)
		h.hookFailure = cmp.Or(h.hookFailure, err)
	}
	h.showRunning(ctx)
	return err
}

// runJob returns why the hook has failed, if it has.
func (h hooks) runJob(ctx workflow.Context, i int, at spec.Location, run journey.HookRun) (failure string) {
	what := h.status.Hooks[i].String()
	h.showRunning(ctx)
	var job activities.HookJob
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Start "+what), acts.StartHook, at, run).Get(ctx, &job); err != nil {
		return flow.Reason(err)
	}
	h.status.Hooks[i].Job = job.Namespace + "/" + job.Name
	h.showRunning(ctx)

	const slack = time.Hour
	waiting := workflow.WithStartToCloseTimeout(flow.Step(ctx, "Wait for "+what), spec.HookTimeout(run.Hook).Std()+slack)
	err := workflow.ExecuteActivity(workflow.WithWaitForCancellation(waiting, false), acts.AwaitHook, job).Get(ctx, &failure)
	uncancelled := flow.Uncancelled(ctx)
	if err := workflow.ExecuteActivity(flow.OptionalStep(uncancelled, "Let the Job expire"), acts.ExpireHook, job).Get(uncancelled, nil); err != nil {
		h.note(fmt.Sprintf("Job %s stays in %s until you delete it: %s", h.status.Hooks[i].Job, run.Cluster, flow.Reason(err)))
	}
	switch {
	case err != nil:
		return flow.Reason(err)
	case failure == activities.HookDeleted:
		return failure
	case failure != "":
		return fmt.Sprintf("%s (see kubectl -n %s describe job %s, in cluster %s)", failure, job.Namespace, job.Name, run.Cluster)
	}
	return ""
}

// locationOf has the account that the plan has found, if it has read the cluster.
func (h hooks) locationOf(cluster spec.Cluster) spec.Location {
	if i := slices.IndexFunc(h.plans, func(plan runs.PoolPlan) bool { return plan.Cluster == cluster.Name }); i >= 0 {
		return h.plans[i].Location
	}
	return cluster.Location
}

func (h hooks) showRunning(ctx workflow.Context) {
	var running []string
	for _, hook := range h.status.Hooks {
		switch {
		case hook.Phase != runs.PhaseRunning:
		case hook.Job == "":
			running = append(running, hook.String())
		default:
			running = append(running, hook.String()+" (Job "+hook.Job+")")
		}
	}
	if len(running) == 0 {
		h.showWaiting(ctx, "")
		return
	}
	h.showWaiting(ctx, text.JoinNames(running))
}
