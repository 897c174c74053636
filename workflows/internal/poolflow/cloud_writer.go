package poolflow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// WriterState is what the cloud writer carries.
type WriterState struct {
	// ComparedSinceWrite is set from a comparison of the pool's settings until the next write.
	ComparedSinceWrite bool `json:"baselineCurrent,omitempty"`
}

// cloudWriter makes every change to the cloud, one at a time, because a pool takes one operation at a time.
type cloudWriter struct {
	*WriterState
	ref      nodepool.PoolRef
	job      *Job
	claim    *permits.Claim
	report   *report
	news     *news
	patience *patience
	// background is the write that runs beside the main line, and cancel ends it.
	background flow.Task
	cancel     workflow.CancelFunc
}

// start writes beside the main line, which goes on starting nodes. Requests that
// come in meanwhile make up the next batch.
func (w *cloudWriter) start(ctx workflow.Context, write func(workflow.Context) error) {
	ctx, cancel := workflow.WithCancel(ctx)
	w.cancel = cancel
	w.background = flow.Go(ctx, func(ctx workflow.Context) {
		if err := write(ctx); err != nil && !temporal.IsCanceledError(err) {
			w.news.fail(flow.Reason(err))
		}
		cancel()
		w.news.wake()
	})
}

func (w *cloudWriter) busy() bool { return w.background.Running() }

func (w *cloudWriter) awaitIdle(ctx workflow.Context) error { return w.background.Wait(ctx) }

// abandon ends the background write at once, or a removal after its last chance.
func (w *cloudWriter) abandon() {
	if w.busy() {
		w.cancel()
	}
}

// stop abandons the background write, and waits for it.
func (w *cloudWriter) stop(ctx workflow.Context) error {
	w.abandon()
	return w.awaitIdle(ctx)
}

// wroteSinceComparison reports whether the cloud may have changed a setting by itself,
// along with a write, since the pool's settings were last compared.
func (w *cloudWriter) wroteSinceComparison() bool { return w.busy() || !w.ComparedSinceWrite }

func (w *cloudWriter) setCompared(whole bool) { w.ComparedSinceWrite = whole }

func (w *cloudWriter) fence(ctx workflow.Context, groups []activities.GroupSummary, state nodepool.FenceState, size int) error {
	for _, group := range groups {
		request := activities.FenceRequest{Fence: nodepool.Fence{State: state, Size: size}, Ceiling: max(1, size+w.claim.Surge, group.Desired)}
		what := fmt.Sprintf("mark %s as %s", group.Name, state)
		if err := w.change(ctx, what, activities.Change{Group: group.Name, Fence: &request}); err != nil {
			return err
		}
	}
	return nil
}

// unfence gives a group its owner's settings again.
func (w *cloudWriter) unfence(ctx workflow.Context, group string, request activities.FenceRequest) error {
	return w.change(ctx, "restore the settings of "+group, activities.Change{Group: group, Fence: &request})
}

func (w *cloudWriter) clone(ctx workflow.Context, group string, toward spec.Release) error {
	return w.change(ctx, "copy "+group, activities.Change{Group: group, Clone: &toward})
}

func (w *cloudWriter) retarget(ctx workflow.Context, group string, request activities.RetargetRequest) error {
	return w.change(ctx, fmt.Sprintf("set %s to %s", group, request.Release), activities.Change{Group: group, Retarget: &request})
}

func (w *cloudWriter) resize(ctx workflow.Context, sizing nodepool.Sizing) error {
	what := fmt.Sprintf("bring %s to %s", sizing.Group, text.Plural(sizing.Total, "machine"))
	request := activities.ResizeRequest{Total: sizing.Total, PerZone: sizing.PerZone, Succeed: sizing.Succeed}
	return w.change(ctx, what, activities.Change{Group: sizing.Group, Resize: &request})
}

// remove gives up, in one call, those of the nodes that share the first one's
// group. It returns that batch, with each node removed or back to draining: with together, all alike.
func (w *cloudWriter) remove(ctx workflow.Context, drained []nodepool.InFlightNode, together bool) ([]nodepool.InFlightNode, error) {
	group := drained[0].Group
	batch := slices.DeleteFunc(slices.Clone(drained), func(node nodepool.InFlightNode) bool { return node.Group != group })
	slices.SortFunc(batch, func(a, b nodepool.InFlightNode) int { return cmp.Compare(a.Name(), b.Name()) })

	// A cancel lets it end, so that we know which machines have gone. That wait is short, since
	// the other nodes are not reopened before it is over. These stay closed by their marks.
	abandoned := func(idle time.Duration) bool {
		return ctx.Err() != nil && idle >= lastChance && flow.Since(ctx, flow.CloudDeadlines)
	}
	removal := activities.Change{Group: group, Remove: batch, Together: together, Waive: w.job.Policy.Waive}
	made, err := w.apply(flow.Uncancelled(ctx), "remove "+listNames(batch), removal, abandoned)
	if err != nil {
		return nil, err
	}
	for i, node := range batch {
		if slices.Contains(made.Remove, node) {
			batch[i].State = nodepool.InFlightRemoved
		} else {
			batch[i].State = nodepool.InFlightDraining
		}
	}
	return batch, nil
}

// deleteGroup outlasts a cancel: a restore could not park a group that is half deleted.
func (w *cloudWriter) deleteGroup(ctx workflow.Context, group string) error {
	return w.change(flow.Uncancelled(ctx), "delete "+group, activities.Change{Group: group, Delete: true})
}

func (w *cloudWriter) direct(ctx workflow.Context, what string, step nodepool.Step) error {
	return w.change(ctx, what, activities.Change{Group: step.Group, Direct: &step})
}

// roll has the cloud roll a group itself.
func (w *cloudWriter) roll(ctx workflow.Context, group string, request activities.RollRequest) error {
	return w.change(ctx, fmt.Sprintf("roll %s to %s", group, request.Release), activities.Change{Group: group, Roll: &request})
}

// abort stops what the cloud is doing to a group. If it cannot, the caller waits.
func (w *cloudWriter) abort(ctx workflow.Context, group string) {
	if err := w.change(ctx, "stop the operation on "+group, activities.Change{Group: group, Abort: true}); err != nil {
		w.report.note(flow.Reason(err))
	}
}

func (w *cloudWriter) change(ctx workflow.Context, what string, change activities.Change) error {
	_, err := w.apply(ctx, what, change, func(time.Duration) bool { return false })
	return err
}

// apply sees one change through, and returns it as it was made in the end.
func (w *cloudWriter) apply(
	ctx workflow.Context, what string, change activities.Change, abandoned func(idle time.Duration) bool,
) (activities.Change, error) {
	change.Pool = w.ref
	w.ComparedSinceWrite = false
	w.report.setWriting("the cloud to " + what)
	defer w.report.setWriting("")
	made, err := flow.ChangeCloud(ctx, what, change, func(wait flow.CloudWait) error {
		if err := w.patience.check(ctx, wait.Idle, wait.What); err != nil {
			return err
		}
		if abandoned(wait.Idle) {
			return gaveUp(wait.Idle, wait.What)
		}
		w.report.setWriting(wait.What)
		w.report.publish(ctx)
		return nil
	}, w.report.note)
	if _, stuck := errors.AsType[flow.StuckError](err); stuck {
		w.patience.runOut(ctx)
	}
	return made, err
}
