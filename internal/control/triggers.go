package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows"
)

var (
	// ErrNoTrigger means that no trigger has this name.
	ErrNoTrigger = errors.New("no such trigger")
	// ErrBadSchedule means that Temporal refuses a file's on.schedule.
	ErrBadSchedule = errors.New("on.schedule")
)

// AddTrigger stores a file, in place of any of the same name. It returns once
// every event will find it.
func (c Client) AddTrigger(ctx context.Context, file workflows.StoredFile) error {
	// This goes first, so that a schedule that is refused changes nothing.
	if err := c.schedule(ctx, file.Name, file.On.Schedule); err != nil {
		return err
	}
	id := workflows.TriggerID(file.Name)
	_, err := c.Temporal.SignalWithStartWorkflow(ctx, id, workflows.SignalStore, file, client.StartWorkflowOptions{
		TaskQueue: workflows.TaskQueue, StaticSummary: "Run the upgrade on events",
		Memo: map[string]any{memos.Status: runs.Trigger{File: file.Upgrade}.Status()},
	}, workflows.TriggerWorkflow)
	if err != nil {
		return fmt.Errorf("store trigger %s: %w", file.Name, err)
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		names, err := c.TriggerNames(ctx)
		return slices.Contains(names, file.Name), err
	})
}

// schedule makes a trigger's Temporal Schedule match a cron line, or removes it.
func (c Client) schedule(ctx context.Context, name, cron string) error {
	handle := c.Temporal.ScheduleClient().GetHandle(ctx, workflows.TriggerID(name))
	if cron == "" {
		return ignoreNotFound(handle.Delete(ctx))
	}
	spec := client.ScheduleSpec{CronExpressions: []string{cron}}
	_, err := c.Temporal.ScheduleClient().Create(ctx, client.ScheduleOptions{
		ID: handle.GetID(), Spec: spec,
		Action: &client.ScheduleWorkflowAction{
			ID: "tick/" + name, Workflow: workflows.TickWorkflow, Args: []any{name}, TaskQueue: workflows.TaskQueue,
		},
		Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_SKIP,
		// The default would replay a year of ticks that were missed.
		CatchupWindow: time.Hour,
	})
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		update := func(now client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			now.Description.Schedule.Spec = &spec
			return &client.ScheduleUpdate{Schedule: &now.Description.Schedule}, nil
		}
		err = handle.Update(ctx, client.ScheduleUpdateOptions{DoUpdate: update})
	}
	if _, refused := errors.AsType[*serviceerror.InvalidArgument](err); refused {
		return fmt.Errorf(`%w: Temporal refuses %q; write a cron line such as "0 6 * * *", or "@every 6h": %w`, ErrBadSchedule, cron, err)
	}
	return err
}

// RemoveTrigger ends a trigger. A run that it has started goes on.
func (c Client) RemoveTrigger(ctx context.Context, name string, order workflows.Order) error {
	if err := c.schedule(ctx, name, ""); err != nil {
		return err
	}
	// There is nothing to put back, and this needs no worker.
	return asNoTrigger(name, c.Temporal.TerminateWorkflow(ctx, workflows.TriggerID(name), "", "removed by "+order.By))
}

// Deliver gives a trigger an event.
func (c Client) Deliver(ctx context.Context, name string, event spec.Event) error {
	err := c.Temporal.SignalWorkflow(ctx, workflows.TriggerID(name), "", workflows.SignalEvent, event)
	return asNoTrigger(name, err)
}

// TriggerNames lists the triggers. One that has just been removed may be among them.
func (c Client) TriggerNames(ctx context.Context) ([]string, error) {
	return c.openNames(ctx, workflows.TriggerWorkflow, workflows.TriggerID(""))
}

// Triggers returns every trigger's status, by name.
func (c Client) Triggers(ctx context.Context) ([]runs.TriggerStatus, error) {
	names, err := c.TriggerNames(ctx)
	if err != nil {
		return nil, err
	}
	statuses := []runs.TriggerStatus{}
	for _, name := range names {
		status := runs.TriggerStatus{Name: name}
		trigger, err := memos.Describe(ctx, c.Temporal, workflows.TriggerID(name), "")
		if err != nil {
			return nil, err
		}
		if err := memos.Read(trigger, memos.Status, &status); err != nil {
			return nil, err
		}
		status.Waiting = cmp.Or(retryReason(trigger), status.Waiting)
		if trigger.Open() {
			statuses = append(statuses, status)
		}
	}
	return statuses, nil
}

func asNoTrigger(name string, err error) error {
	// Temporal calls a name invalid that is too long for any workflow to have.
	_, invalid := errors.AsType[*serviceerror.InvalidArgument](err)
	_, unknown := errors.AsType[*serviceerror.NotFound](err)
	if invalid || unknown {
		return fmt.Errorf("%w: %.80q; poolroll trigger list shows them", ErrNoTrigger, name)
	}
	return err
}

func ignoreNotFound(err error) error {
	if _, unknown := errors.AsType[*serviceerror.NotFound](err); unknown {
		return nil
	}
	return err
}
