package control

import (
	"context"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/workflows"
)

const (
	// pollLasts is longer than a live worker's wait for a task. Temporal lists a dead one for minutes.
	pollLasts = 90 * time.Second
	// overdueAfter is longer than a live worker leaves a task waiting.
	overdueAfter = 10 * time.Second
)

// HasWorker reports whether any worker has asked for work lately.
func (c Client) HasWorker(ctx context.Context) (bool, error) {
	queue, err := c.Temporal.DescribeTaskQueue(ctx, workflows.TaskQueue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	lately := func(poller *taskqueuepb.PollerInfo) bool {
		return time.Since(poller.GetLastAccessTime().AsTime()) < pollLasts
	}
	return slices.ContainsFunc(queue.GetPollers(), lately), err
}

// Unattended reports whether a run has more to do, and no worker is there to do it.
func (c Client) Unattended(ctx context.Context, run Run) (bool, error) {
	if run.Over() || run.overdue {
		return !run.Over(), nil
	}
	hasWorker, err := c.HasWorker(ctx)
	return !hasWorker, err
}

// overdue reports whether no worker has taken up a workflow's task. A pool that rolls has one at each renewal of its Lease.
func overdue(workflow memos.Workflow) bool {
	task := workflow.GetPendingWorkflowTask()
	if task.GetState() == enumspb.PENDING_WORKFLOW_TASK_STATE_SCHEDULED && time.Since(task.GetScheduledTime().AsTime()) > overdueAfter {
		return true
	}
	return slices.ContainsFunc(workflow.GetPendingActivities(), func(activity *workflowpb.PendingActivityInfo) bool {
		// A retry's time is when it falls due.
		return activity.GetState() == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED && time.Since(activity.GetScheduledTime().AsTime()) > overdueAfter
	})
}
