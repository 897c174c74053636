package workflows

import (
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// The signals to a Trigger.
const (
	// SignalStore carries the StoredFile that takes the stored one's place.
	SignalStore = "store"
	// SignalEvent carries a spec.Event.
	SignalEvent = "event"
)

// StoredFile is an upgrade file, and where it was read from if that is known.
type StoredFile struct {
	spec.Upgrade
	Source runs.Source `json:"source,omitzero"`
}

const (
	// rememberedEvents is how many events later a repeat is still known for one.
	rememberedEvents = 500
	// slowestRunPoll is how late a run may start after the one before it has ended.
	slowestRunPoll = time.Minute
	// proofTries is how often, a minute apart, unreachable clusters are asked whether an event's target is allowed.
	proofTries = 60
)

// triggerState is all that a Trigger carries when it continues as new.
type triggerState struct {
	runs.Trigger
	Shown runs.TriggerStatus `json:"status"`
	Inbox []spec.Event       `json:"inbox,omitempty"`
	Seen  []string           `json:"seen,omitempty"`
	// Tries counts the plans that could not judge the first event of the inbox.
	Tries int `json:"tries,omitempty"`
	// Due is the latest event that has yet to be acted on, and DueSince when the first came.
	Due      *spec.Event `json:"due,omitempty"`
	DueSince time.Time   `json:"dueSince,omitzero"`
	// Insisted is set if somebody asked for the run, knowing how the last one ended.
	Insisted bool `json:"insisted,omitempty"`
	// Reported stands for the blockers that the latest run has told people of.
	Reported string `json:"reported,omitempty"`
}

type trigger struct {
	triggerState
	// stored tells of a new file, so that work on the one before is dropped.
	stored flow.Wakeup
	memo   flow.StatusMemo[runs.TriggerStatus]
}

// runTrigger holds an upgrade file until it is terminated, and runs it on events.
func runTrigger(ctx workflow.Context, state triggerState) error {
	t := &trigger{triggerState: state, stored: flow.NewWakeup(ctx)}
	inbox := flow.NewInbox(ctx)
	flow.On(ctx, inbox, SignalStore, func(file StoredFile) {
		t.Trigger = runs.Trigger{File: file.Upgrade, Source: file.Source}
		t.Reported = ""
		t.stored.Send()
	})
	flow.On(ctx, inbox, SignalEvent, t.onEvent)
	inbox.Open(ctx)
	if err := workflow.SetQueryHandler(ctx, StatusQuery, func() (runs.TriggerStatus, error) { return t.Shown, nil }); err != nil {
		return err
	}

	for !flow.HistoryFull(ctx) {
		t.publish(ctx)
		if err := t.step(ctx); err != nil {
			return err
		}
	}
	inbox.Flush(ctx)
	return workflow.NewContinueAsNewError(ctx, TriggerWorkflow, t.triggerState)
}

func (t *trigger) step(ctx workflow.Context) error {
	// Each step begins with the file as it is now.
	t.stored.Take()
	switch {
	case len(t.Inbox) > 0:
		return t.judgeEvent(ctx)
	case t.Due != nil:
		return t.startDueRun(ctx)
	}
	return workflow.Await(ctx, func() bool { return len(t.Inbox) > 0 || t.stored.Pending() || flow.HistoryFull(ctx) })
}

func keyOf(event spec.Event) string { return string(event.Source) + " " + event.ID }

func (t *trigger) onEvent(event spec.Event) {
	key := keyOf(event)
	if slices.Contains(t.Seen, key) {
		return
	}
	// A tick does no harm twice, and ticks would crowd out all other memory.
	if event.Source != spec.SourceSchedule {
		t.Seen = append(t.Seen[max(0, len(t.Seen)+1-rememberedEvents):], key)
	}
	t.Inbox = append(t.Inbox, event)
}

// judgeEvent takes in the next event. However many come, they leave one run due.
func (t *trigger) judgeEvent(ctx workflow.Context) error {
	event := t.Inbox[0]
	if why := t.Ignores(event); why != "" {
		t.dropEvent()
		t.showOutcome(ctx, event, "ignored: "+why)
		return nil
	}
	picked, unproven := t.Pick(event.Target)
	refusal := ""
	if unproven != (spec.Target{}) {
		plan := t.plan(ctx, picked.Upgrade())
		if ctx.Err() != nil || t.stored.Pending() {
			return ctx.Err()
		}
		refusal = plan.Refusal(unproven)
		unreached := plan.Unreached()
		if refusal != "" && len(unreached) > 0 && t.Tries < proofTries {
			return t.awaitClusters(ctx, unreached)
		}
		if refusal != "" && len(plan.Findings) > 0 {
			refusal += ". The plan also has blockers: " + runs.DescribeFindings(plan.Findings)
		}
	}
	t.dropEvent()
	if refusal != "" {
		return t.refuse(ctx, event, refusal)
	}
	if t.Due == nil {
		t.DueSince = workflow.Now(ctx)
	}
	t.Trigger = picked
	t.Due = &event
	t.Insisted = t.Insisted || event.Source == spec.SourceNATS
	return nil
}

func (t *trigger) dropEvent() {
	t.Inbox = t.Inbox[1:]
	t.Tries = 0
}

func (t *trigger) awaitClusters(ctx workflow.Context, clusters []string) error {
	defer func() { t.Shown.Waiting = "" }()
	t.Tries++
	t.Shown.Waiting = text.JoinNames(clusters) + " to answer, to see whether the event's target is allowed"
	t.publish(ctx)
	_, err := flow.Await(ctx, time.Minute, "Waiting for "+t.Shown.Waiting, t.stored.Pending)
	return err
}

// startDueRun starts the run that is due, once no other is under way, and if it has anything to do.
func (t *trigger) startDueRun(ctx workflow.Context) error {
	file := t.Upgrade()
	var last runs.LastRun
	reading := workflow.ExecuteActivity(flow.Step(ctx, "See how the last run stands"), acts.ReadLastRun, UpgradeID(file.Name))
	if err := reading.Get(ctx, &last); err != nil {
		return err
	}
	if last.Running {
		return t.awaitRun(ctx)
	}
	t.Shown.Waiting = "the plan"
	t.publish(ctx)
	plan := t.plan(ctx, file)
	if ctx.Err() != nil || t.stored.Pending() {
		return ctx.Err()
	}

	// A message to this very trigger may undo its own upgrade's rollback, as it may repeat a run that was stopped.
	holds := lists.Filter(last.Holds, func(hold runs.Hold) bool { return !t.Insisted || hold.Upgrade != file.Name })
	verdict := t.decide(ctx, plan, last, holds)
	if verdict.starts {
		err := t.start(ctx, UpgradeInput{Upgrade: file, Options: runs.Options{
			Cause: t.Due.String(), Source: t.Source, Earlier: last.Origins, Holds: holds, SkipBlockedPools: file.On.SkipBlockedPools,
		}})
		if temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return nil
		}
		if err != nil {
			return err
		}
		t.Shown.Runs++
	}
	t.Reported = verdict.blockers
	t.showOutcome(ctx, *t.Due, verdict.outcome)
	t.Due = nil
	t.Insisted = false
	t.Shown.Waiting = ""
	return nil
}

// A verdict is what comes of a run that is due.
type verdict struct {
	starts  bool
	outcome string
	// blockers is the key of those that people know of afterwards.
	blockers string
}

func (t *trigger) decide(ctx workflow.Context, plan runs.Plan, last runs.LastRun, holds []runs.Hold) verdict {
	if plan.Current() {
		return verdict{outcome: "nothing to do: the fleet is at the target"}
	}
	if objection := last.Objection(plan); objection != "" && !t.Insisted {
		return verdict{outcome: "held: " + objection}
	}
	plan.Findings = slices.Concat(plan.Findings, runs.TriggerBlockers(t.File, plan, holds))
	if len(plan.Findings) == 0 || !flow.Since(ctx, "blockers-told-once") {
		return verdict{starts: true, outcome: "started the upgrade"}
	}
	standstill := runs.StandstillOf(plan)
	why := runs.DescribeAcrossFleet(plan.Findings)
	switch {
	case standstill.Free > 0 && t.File.On.SkipBlockedPools:
		return verdict{starts: true, outcome: "started the upgrade, without the pools that are blocked: " + why, blockers: standstill.Key}
	case standstill.Free == 0 && standstill.OnlyHolds:
		return verdict{outcome: "held: " + why}
	}
	// A run that only meets its blockers changes nothing. It puts them on record and tells people, which once is enough.
	return verdict{starts: standstill.Key != t.Reported || t.Insisted, outcome: "blocked, so no pool began: " + why, blockers: standstill.Key}
}

func (t *trigger) awaitRun(ctx workflow.Context) error {
	// Whoever sent the event could not know how this run will end.
	t.Insisted = false
	t.Shown.Waiting = "the run that is under way to end"
	t.publish(ctx)
	poll := min(max(time.Second, workflow.Now(ctx).Sub(t.DueSince)/10), slowestRunPoll)
	_, err := flow.Await(ctx, poll, "Waiting for "+t.Shown.Waiting, func() bool { return len(t.Inbox) > 0 })
	return err
}

func (t *trigger) plan(ctx workflow.Context, file spec.Upgrade) (plan runs.Plan) {
	for _, part := range planClusters(ctx, file, runs.Options{}) {
		plan.Add(part)
	}
	return plan
}

// start runs the upgrade as a child that outlives the trigger.
func (t *trigger) start(ctx workflow.Context, input UpgradeInput) error {
	detached := flow.Uncancelled(ctx)
	detached = workflow.WithChildOptions(detached, workflow.ChildWorkflowOptions{
		WorkflowID:        UpgradeID(input.Name),
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary:     "Upgrade " + text.Plural(len(input.Clusters), "cluster") + ", on an event",
	})
	return workflow.ExecuteChildWorkflow(detached, UpgradeWorkflow, input).GetChildWorkflowExecution().Get(ctx, nil)
}

func (t *trigger) refuse(ctx workflow.Context, event spec.Event, why string) error {
	// It started nothing, so it may be sent again once the cause is mended.
	t.Seen = slices.DeleteFunc(t.Seen, func(key string) bool { return key == keyOf(event) })
	err := workflow.ExecuteActivity(flow.Step(ctx, "Store a dead letter"), acts.Bury, t.File.Name, event, why).Get(ctx, nil)
	t.showOutcome(ctx, event, "refused: "+why)
	return err
}

func (t *trigger) showOutcome(ctx workflow.Context, event spec.Event, outcome string) {
	t.Shown.Last = fmt.Sprintf("%s: %s", event, outcome)
	t.Shown.LastAt = workflow.Now(ctx)
}

func (t *trigger) publish(ctx workflow.Context) {
	status := t.Status()
	status.Runs = t.Shown.Runs
	status.Waiting = t.Shown.Waiting
	status.Last = t.Shown.Last
	status.LastAt = t.Shown.LastAt
	t.Shown = status
	t.memo.Publish(ctx, status, flow.AsText("Started "+text.Plural(status.Runs, "run"), flow.WaitingLine(status.Waiting), status.Last))
}

// runTick is what a trigger's Temporal Schedule starts. The trigger then asks the clouds.
func runTick(ctx workflow.Context, name string) error {
	event := spec.Event{ID: workflow.Now(ctx).UTC().Format(time.RFC3339), Source: spec.SourceSchedule}
	return workflow.SignalExternalWorkflow(ctx, TriggerID(name), "", SignalEvent, event).Get(ctx, nil)
}
