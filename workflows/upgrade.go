package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// UpgradeInput starts an Upgrade. In JSON it is an upgrade file, with one more key.
type UpgradeInput struct {
	spec.Upgrade
	Options runs.Options `json:"options,omitzero"`
	// complaint is what was wrong with the JSON that it was read from.
	complaint error
	// olderComplaint is what a worker that took no number in quotes found wrong with it.
	olderComplaint error
}

type upgrade struct {
	UpgradeInput
	status runs.Status
	memo   upgradeMemo
	relay  relay
	outbox *flow.Outbox
	// plans and stageOf run parallel to status.Pools.
	plans   []runs.PoolPlan
	stageOf []int
	staging spec.Staging

	// unplanned are the blockers of skipped clusters that have no pool to show them on.
	unplanned   []runs.Finding
	cancelledBy string
	lastOrder   Order
	// amended has all that people have set, and the latest of those orders.
	amended SetOrder
	// needsOtherApprover is set if the current stage refuses the starter's approval.
	needsOtherApprover bool
	// wait is the stage's that is under way, if any is.
	wait *stageWait
	// didAll is set if the run has done all but what it was told to skip.
	didAll bool
	// paused is what a paused upgrade waits for.
	paused string
	// failing are the IDs of the pools that count against the failure budget.
	failing    []string
	endedPools int
	// everyCluster is the file's, since a stage's hook may run in one that the options leave out.
	everyCluster []spec.Cluster
	// inheritedHooks are the places whose after hooks an earlier run has left owed.
	inheritedHooks []string
	// inLanes is set while a stage's clusters go their own ways, and hookFailure once a hook has stopped the run.
	inLanes     bool
	hookFailure error
}

// runUpgrade resolves every pool's target once, and then rolls stage by stage.
func runUpgrade(ctx workflow.Context, input UpgradeInput) (runs.Status, error) {
	u := newUpgrade(ctx, input)
	u.outbox.Open(ctx)
	ctx = u.takeOrders(ctx)
	if err := workflow.SetQueryHandler(ctx, StatusQuery, func() (runs.Status, error) { return asPayload(u.shown()), nil }); err != nil {
		return u.status, err
	}
	return u.finish(ctx, u.run(ctx))
}

func newUpgrade(ctx workflow.Context, input UpgradeInput) *upgrade {
	status := runs.Status{
		Name:      input.Name,
		Phase:     runs.PhaseRunning,
		Started:   workflow.Now(ctx),
		Pools:     []runs.PoolStatus{},
		StartedBy: cmp.Or(input.Options.By, input.Options.Cause),
		Reason:    fmt.Sprintf("%.*s", runs.ReasonLimit, input.Options.Reason),
		Cause:     input.Options.Cause,
		Rollback:  input.Options.Rollback,
		Earlier:   input.Options.Earlier,
	}
	for _, stage := range input.Stages {
		status.Stages = append(status.Stages, stage.Name)
	}
	return &upgrade{UpgradeInput: input, status: status, outbox: flow.NewOutbox(ctx, &flow.OutboxState{}), everyCluster: input.Clusters}
}

func (u *upgrade) run(ctx workflow.Context) error {
	if err := u.followPredecessor(ctx); err != nil {
		return err
	}
	if err := u.plan(ctx); err != nil {
		return err
	}
	if err := u.checkRoom(ctx); err != nil {
		return err
	}
	u.clearLeases(ctx)
	// ended are the stages whose waits are due before another begins.
	var ended []int
	for i, stage := range u.AllStages() {
		pools := u.pendingPools(i)
		if len(pools) == 0 && !u.owesHooks(i) {
			if err := u.capUpgrades(ctx, i); err != nil {
				return err
			}
			if stage.Name != "" && stage.Name == u.status.FailedWait && slices.Contains(u.stageOf, i) {
				ended = append(ended, i)
			}
			continue
		}
		if err := u.waitAfter(ctx, ended); err != nil {
			return err
		}
		if err := u.enterStage(ctx, i, ended); err != nil {
			return err
		}
		if err := u.checkHolds(ctx, pools); err != nil {
			return err
		}
		if err := u.capUpgrades(ctx, i); err != nil {
			return err
		}
		if err := u.rollStage(ctx, i, pools); err != nil {
			return err
		}
		ended = []int{i}
	}
	return u.skippedError()
}

// skippedError names what was left out for its blockers, or on an order. The fleet is then not
// upgraded, so the run must not pass for a success.
func (u *upgrade) skippedError() error {
	var blocked, nodes, reasons []string
	for _, pool := range u.status.Pools {
		if pool.Blocked {
			blocked = append(blocked, pool.String())
		}
		for _, node := range pool.SkippedNodes {
			nodes = append(nodes, "node "+node+" of "+pool.String())
		}
	}
	for _, finding := range u.unplanned {
		blocked = append(blocked, finding.Object.String()+" ("+finding.Message+")")
	}
	if len(blocked) > 0 {
		reasons = append(reasons, "skipped for blockers: "+text.JoinNames(blocked))
	}
	if len(nodes) > 0 {
		reasons = append(reasons, "skipped on an order: "+text.JoinNames(nodes))
	}
	if len(reasons) == 0 {
		return nil
	}
	u.status.Blocked = len(nodes) == 0
	u.status.OnlySkips = len(nodes) > 0
	u.didAll = true
	return errors.New(text.JoinAllClauses(reasons) + "; the rest is done")
}

// pendingPools returns the indexes of a stage's pools that have something to do.
func (u *upgrade) pendingPools(stage int) []int {
	var pools []int
	for i, pool := range u.status.Pools {
		if u.stageOf[i] == stage && pool.Phase == runs.PhasePending {
			pools = append(pools, i)
		}
	}
	return pools
}

// poolsOf returns the statuses of the pools of some stages.
func (u *upgrade) poolsOf(stages ...int) (pools []runs.PoolStatus) {
	for i, pool := range u.status.Pools {
		if slices.Contains(stages, u.stageOf[i]) {
			pools = append(pools, pool)
		}
	}
	return pools
}

// enterStage waits for a stage's approval. Ended are the stages before it whose results the approver should know.
func (u *upgrade) enterStage(ctx workflow.Context, index int, ended []int) error {
	stage := u.AllStages()[index]
	last := u.status.Stage
	u.status.Stage = stage.Name
	u.status.AwaitsApproval = stage.Approval
	u.needsOtherApprover = spec.IsRefused(stage.AllowSelfApproval)
	if stage.Approval {
		u.showWaiting(ctx, fmt.Sprintf("approval of stage %s (poolroll approve %s)", stage.Name, u.Name))
		milestone := u.milestone()
		milestone.Change = runs.ChangeAwaitsApproval
		milestone.Message = u.status.Waiting
		pending := lists.Filter(u.poolsOf(index), func(pool runs.PoolStatus) bool { return pool.Phase == runs.PhasePending })
		milestone.Summary = "It takes " + runs.DescribeTargets(pending) + "."
		if len(ended) > 0 {
			milestone.Summary += fmt.Sprintf(" Stage %s has ended with %s.", last, runs.SumUp(u.poolsOf(ended...)))
		}
		u.outbox.Add(ctx, milestone)
	}
	err := workflow.Await(ctx, func() bool { return !u.status.AwaitsApproval && u.paused == "" })
	if stage.Approval && flow.Since(ctx, "approval-clears-alert") {
		u.outbox.Add(ctx, runs.Milestone{Level: runs.LevelUpgrade, Change: runs.ChangeCleared, Upgrade: u.Name})
	}
	u.showWaiting(ctx, "")
	return err
}

func (u *upgrade) showWaiting(ctx workflow.Context, what string) {
	u.showWait(ctx, what, runs.Wait{Since: workflow.Now(ctx)})
}

// showWait changes the times only with the words, since a replay expects the same writes.
func (u *upgrade) showWait(ctx workflow.Context, what string, wait runs.Wait) {
	switch what {
	case "":
		u.status.Wait = runs.Wait{}
	case u.status.Waiting:
	default:
		u.status.Wait = wait
	}
	u.status.Waiting = what
	u.publish(ctx)
}

// shown is a copy of the status, as people see it.
func (u *upgrade) shown() runs.Status {
	status := u.status
	status.Pools = slices.Clone(status.Pools)
	status.Hooks = slices.Clone(status.Hooks)
	if u.paused != "" && !status.Phase.Ended() {
		status.Phase = runs.PhasePaused
		status.Waiting = u.paused
		status.Wait = runs.Wait{Since: u.lastOrder.At}
	}
	return status
}

func (u *upgrade) milestone() runs.Milestone {
	milestone := runs.Milestone{Level: runs.LevelUpgrade, Upgrade: u.Name, Rollback: u.status.Rollback, Stage: u.status.Stage, Message: u.status.Message}
	switch {
	case u.status.Phase.Ended():
		milestone.Blocked = u.status.Blocked
		milestone.OnlySkips = u.status.OnlySkips
		milestone.Mended = u.didAll && len(u.status.Unmended) == 0
		if len(u.status.Pools) > 0 {
			milestone.Summary = runs.SumUp(u.status.Pools) + "."
		}
	case u.paused != "":
		milestone.Message = u.paused
	case !u.outbox.Begun:
		milestone.Message = u.status.Cause
	}
	return milestone
}

func (u *upgrade) publish(ctx workflow.Context) {
	status := u.shown()
	u.outbox.AddPhase(ctx, status.Phase, u.milestone())
	flow.IndexPhase(ctx, status.Name, status.Phase)
	u.memo.publish(ctx, status, upgradeDetails(status))
}

// upgradeDetails is the status as Temporal's UI shows it.
func upgradeDetails(status runs.Status) string {
	headline := runs.Title(status.Name, status.Rollback) + ": " + string(status.Phase)
	if status.Stage != "" {
		headline += ", stage " + status.Stage
	}
	lines := []string{headline, flow.WaitingLine(status.Waiting), status.Message}
	for _, pool := range status.Pools {
		lines = append(lines, fmt.Sprintf("%s: %s → %s, %s", pool.PoolRef, pool.From, pool.To, pool.Phase))
	}
	return flow.AsText(lines...)
}

// unfinishedError names the pools that did not get to their target, if there are any.
func (u *upgrade) unfinishedError(pools []int) error {
	var failed []string
	onlyBlocked := true
	for _, i := range pools {
		pool := u.status.Pools[i]
		if stopsLaterStages(pool) {
			failed = append(failed, pool.String())
			onlyBlocked = onlyBlocked && pool.Blocked
		}
	}
	if len(failed) == 0 {
		return nil
	}
	u.status.Blocked = onlyBlocked
	return errors.New(text.JoinNames(failed) + " did not finish")
}
