package poolflow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// idlePoll is for a pool that is paused, and still has to grow for Pending pods.
const idlePoll = time.Minute

// WindowState is what the window carries.
type WindowState struct {
	LaunchesState
	// LeavingSince is when each machine that the cloud is deleting was first seen so.
	LeavingSince map[string]time.Time `json:"leavingSince,omitempty"`
	// CanaryPassed is set once moved pods have come up for every node that began with the first.
	CanaryPassed bool `json:"canaryPassed,omitempty"`
}

// window runs a rollout as a sliding window. Each turn reads the pool, hands the cloud
// at most one batch, starts the nodes whose turn has come, and waits for news.
type window struct {
	*parts
	state    *WindowState
	launches launches
	sizer    sizer
	// lastNews is when the pool was last woken.
	lastNews time.Time
}

func newWindow(parts *parts, state *WindowState) *window {
	return &window{
		parts:    parts,
		state:    state,
		launches: launches{LaunchesState: &state.LaunchesState, timeout: &parts.job.Settings.ProvisionTimeout, clock: parts.report.clock},
	}
}

// open begins a rollout.
func (w *window) open(ctx workflow.Context, next *rollout.Rollout) {
	// The pool may have grown since its permit was asked for.
	next.Surge = min(next.Surge, w.permit.Claim.Surge)
	next.Began = workflow.Now(ctx)
	next.Suspects = w.workloads.suspects()
	w.nodes.openRollout(next)
	w.launches.forget()
}

// surge turns until the rollout's first batch counts.
func (w *window) surge(ctx workflow.Context) error {
	w.lastNews = workflow.Now(ctx)
	w.launches.lastRead = w.report.clock.Now(ctx)
	w.sizer = sizer{report: w.report, writer: w.writer}
	return w.turnWhile(ctx, func(current *rollout.Rollout) bool { return !current.Surged })
}

// slide turns until the rollout has ended.
func (w *window) slide(ctx workflow.Context) error {
	return w.turnWhile(ctx, func(*rollout.Rollout) bool { return true })
}

func (w *window) turnWhile(ctx workflow.Context, goOn func(*rollout.Rollout) bool) error {
	for w.nodes.Rollout != nil && goOn(w.nodes.Rollout) {
		err := w.mayTurn(ctx)
		if err == nil {
			err = w.turn(ctx, w.nodes.Rollout)
		}
		if err != nil {
			w.early.stop()
			return err
		}
	}
	return nil
}

// mayTurn fails if the window has to stop, or the Pool to continue as new.
func (w *window) mayTurn(ctx workflow.Context) error {
	if err := w.lease.awaitCurrent(ctx); err != nil {
		return err
	}
	if err := w.news.failure(); err != nil {
		return err
	}
	if !flow.HistoryFull(ctx) {
		return nil
	}
	if err := w.writer.awaitIdle(ctx); err != nil {
		return err
	}
	return flow.ErrHistoryFull
}

func (w *window) turn(ctx workflow.Context, current *rollout.Rollout) error {
	if err := w.takeInOrders(ctx, current); err != nil {
		return err
	}
	// What is read while the cloud is being changed is no ground for another change.
	settled := !w.writer.busy()
	slots := len(current.Slots)
	actions, err := w.read(ctx, current)
	if err != nil {
		return err
	}
	if len(actions.Edits) > 0 {
		return w.pauseForEdits(ctx, current, actions.Edits)
	}
	w.edits.none()
	w.recordProgress(ctx, current, actions)
	if err := w.checkLaunches(ctx, current, actions); err != nil {
		return err
	}
	if err := w.checkLeaving(ctx, actions.Leaving); err != nil {
		return err
	}
	switch {
	case w.news.failure() != nil:
		// The next turn ends with it, once the Lease is known to be ours.
		return nil
	case !slices.Equal(current.Skipped, w.report.Status.SkippedNodes), actions.Done && len(current.Slots) < slots-len(actions.Gone):
		// An order has come since the reading.
		return nil
	case actions.Done && settled:
		return w.close(actions.Skipped)
	}
	return w.act(ctx, current, actions, settled)
}

// takeInOrders does the part of people's orders that takes time.
func (w *window) takeInOrders(ctx workflow.Context, current *rollout.Rollout) error {
	current.Skipped = w.report.Status.SkippedNodes
	if err := w.nodes.releaseSkipped(ctx); err != nil {
		return err
	}
	return w.newSurge.ask(ctx, current)
}

func (w *window) read(ctx workflow.Context, current *rollout.Rollout) (rollout.Actions, error) {
	w.news.catchUp()
	if w.nodes.Recovered && len(w.nodes.undrained()) == 0 {
		w.state.CanaryPassed = true
	}
	current.Canary = !w.state.CanaryPassed
	actions, err := w.reader.readWindow(ctx, *current)
	if err == nil {
		w.launches.excuseStall(ctx)
	}
	return actions, err
}

func (w *window) pauseForEdits(ctx workflow.Context, current *rollout.Rollout, changes []string) error {
	if err := w.edits.pause(ctx, changes, current); err != nil {
		return err
	}
	w.launches.restartClocks()
	return nil
}

func (w *window) recordProgress(ctx workflow.Context, current *rollout.Rollout, actions rollout.Actions) {
	status := &w.report.Status
	status.Done += len(actions.Gone)
	status.Total = max(status.Total, status.Done+actions.Old)
	w.nodes.forget(actions.Gone)
	current.Removed += len(actions.Gone)
	current.Surged = actions.Surged
	current.MayGrow = actions.MayGrow
	if actions.Note != "" {
		w.report.note(actions.Note)
	}
	if !actions.Surged {
		w.report.setStep(runs.StepSurging + current.To)
		return
	}
	current.Opened = cmp.Or(current.Opened, workflow.Now(ctx))
	w.report.setStep(runs.StepShifting + current.To)
}

// checkLaunches shows which machines the window waits for, and fails if waiting longer cannot help.
func (w *window) checkLaunches(ctx workflow.Context, current *rollout.Rollout, actions rollout.Actions) error {
	var pending []string
	for _, machine := range actions.Lags {
		pending = append(pending, machine.What)
	}
	switch leaving := slices.Concat(actions.Lingering, actions.Leaving); {
	case len(pending) > 0:
		w.report.setWaiting("new nodes: " + text.JoinClauses(pending))
	case len(leaving) > 0:
		w.report.setWaiting(text.JoinNames(leaving) + " to be gone")
	default:
		w.report.clearWaiting()
	}
	err := w.launches.check(ctx, current.To, actions)
	if len(pending) > 0 {
		w.report.setTimeLimit(ctx, w.launches.longestWait(ctx), w.job.Settings.ProvisionTimeout)
	}
	return err
}

// checkLeaving fails if the cloud does not get a machine deleted. On some clouds no operation tells of that.
func (w *window) checkLeaving(ctx workflow.Context, leaving []string) error {
	now := w.report.clock.Now(ctx)
	clocks := map[string]time.Time{}
	var overdue []string
	for _, machine := range leaving {
		clocks[machine] = cmp.Or(w.state.LeavingSince[machine], now)
		if now.Sub(clocks[machine]) > flow.CloudLimit {
			overdue = append(overdue, machine)
		}
	}
	w.state.LeavingSince = clocks
	if len(overdue) == 0 || !flow.Since(ctx, flow.CloudDeadlines) {
		return nil
	}
	w.patience.runOut(ctx)
	return fmt.Errorf("the cloud has been deleting %s for %s; look for a lifecycle hook or an operation that is stuck",
		text.JoinNames(overdue), flow.CloudLimit)
}

func (w *window) close(skipped []string) error {
	// One that has gone by itself keeps the pool from nothing.
	w.report.Status.SkippedNodes = skipped
	if quarantined := w.report.Status.Quarantined; len(quarantined) > 0 {
		return errors.New(describeQuarantine(quarantined))
	}
	w.early.stop()
	w.nodes.closeRollout()
	w.report.clearWaiting()
	return nil
}

// act does what a reading asks for, as far as the gate and the health checks allow.
func (w *window) act(ctx workflow.Context, current *rollout.Rollout, actions rollout.Actions, settled bool) error {
	may, err := w.gate.mayStart(ctx)
	if err != nil {
		return err
	}
	drained := w.nodes.in(nodepool.InFlightDrained)
	if actions.KeepDrained {
		drained = nil
	}
	movesPods := may && len(actions.Start)+len(actions.Next) > 0
	removesMachines := settled && len(drained) > 0
	healthy := true
	if movesPods || removesMachines {
		healthy, err = w.health.passes(ctx)
		if err != nil {
			return err
		}
	} else if !may && len(drained) == 0 {
		w.health.restartClocks(ctx)
	}
	if !healthy {
		drained = nil
	}
	well, err := w.workloadsAllowMore(ctx, actions.Injuries, movesPods)
	if err != nil {
		return err
	}
	healthy = healthy && well
	if !healthy {
		actions.Next = nil
	}

	if settled {
		w.startWrite(ctx, current, actions, drained)
	}
	if err := w.nodes.mark(ctx, actions.Markings); err != nil {
		return err
	}
	if err := w.nodes.deleteOrphans(ctx, actions.Orphans); err != nil {
		return err
	}
	// Under a pause the nodes in flight finish, and are replaced.
	if healthy && w.gate.open() {
		if err := w.nodes.start(ctx, actions.Start); err != nil {
			return err
		}
	}
	w.early.offer(ctx, current, actions.Next)
	return w.awaitNews(ctx, current, actions, healthy)
}

// workloadsAllowMore reports whether more pods may move. A drained machine may go
// all the same, since what fails may be waiting for a pod that needs its successor.
func (w *window) workloadsAllowMore(ctx workflow.Context, injuries []recovery.Injury, movesPods bool) (bool, error) {
	var harm recovery.Harm
	if movesPods {
		harm = w.workloads.harmAmong(injuries)
	}
	if len(w.nodes.undrained()) > 0 {
		w.workloads.restartClock()
	}
	return w.workloads.well(ctx, harm)
}

// startWrite starts the most urgent change: machines take longest to come.
func (w *window) startWrite(ctx workflow.Context, current *rollout.Rollout, actions rollout.Actions, drained []nodepool.InFlightNode) {
	surge, surgeChanged := w.newSurge.due(current, actions)
	switch {
	case surgeChanged:
		w.writer.start(ctx, func(ctx workflow.Context) error { return w.newSurge.apply(ctx, current, surge) })
	case actions.Resize != nil:
		w.writer.start(ctx, func(ctx workflow.Context) error { return w.sizer.resize(ctx, *actions.Resize) })
	case actions.Grow != nil:
		w.writer.start(ctx, func(ctx workflow.Context) error { return w.sizer.grow(ctx, current, *actions.Grow) })
	case len(drained) > 0:
		w.sizer.forget()
		w.writer.start(ctx, func(ctx workflow.Context) error { return w.nodes.removeDrained(ctx, drained) })
	}
}

func (w *window) awaitNews(ctx workflow.Context, current *rollout.Rollout, actions rollout.Actions, healthy bool) error {
	poll := slowPoll
	var longer time.Duration
	switch {
	case !w.gate.open() && len(current.Slots)+len(actions.Lags) == 0 && !w.writer.busy():
		poll = idlePoll
	case len(actions.Leaving)+len(actions.Orphans)+actions.Unlaunched > 0 || !healthy:
		poll = backoff(ctx, w.lastNews)
	default:
		longer = w.longerRest(ctx, actions)
	}
	rest := max(poll, longer)
	limit := min(rest, cmp.Or(actions.LookAgainIn, rest), w.launches.untilOverdue(ctx), w.gate.untilWindowChanges(ctx))
	woken, err := w.report.await(ctx, limit, w.news.woken)
	switch {
	case woken:
		w.lastNews = workflow.Now(ctx)
	case err == nil && poll == slowPoll:
		return w.nodes.checkWorkflows(ctx)
	}
	return err
}

// longerRest has a window that only waits for its drains or for the cloud writer, which both report, look ever more rarely.
// Early moves need a recent reading, and neither a failed launch nor a Pending pod sends word.
func (w *window) longerRest(ctx workflow.Context, actions rollout.Actions) time.Duration {
	hearsOfAll := len(actions.Next) == 0 && !actions.MayGrow && (w.writer.busy() || len(actions.Lags) == 0)
	rest := min(workflow.Now(ctx).Sub(w.lastNews)/4, idlePoll)
	if !hearsOfAll || rest <= slowPoll || !flow.Since(ctx, "longer-rests") {
		return 0
	}
	return rest
}
