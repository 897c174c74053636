package nodeflow

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// firstPass is short, so that a drain that is blocked soon says by what.
const firstPass = 2 * time.Second

var errQuarantined = errors.New("quarantined")

func (n *node) drain(ctx workflow.Context) error {
	n.enter(ctx, runs.NodeDrain)
	for within := firstPass; ; {
		if err := workflow.Await(ctx, func() bool { return !n.AwaitingResume }); err != nil {
			return err
		}
		if n.Deadline.IsZero() {
			n.Deadline = workflow.Now(ctx).Add(n.Settings.DrainTimeout.Std())
		}
		pass, err := n.drainPass(ctx, within)
		if err != nil {
			return err
		}
		if pass.Noted {
			continue
		}
		within = n.Settings.DrainTimeout.Std()
		if err := n.watchProgress(ctx, pass.Holds); err != nil {
			return err
		}
		if len(pass.Holds) == 0 {
			n.Deadline = time.Time{}
			n.ForceOrdered = false
			n.note(clusterstate.DescribeBlockers(pass.Abandoned))
			return nil
		}
		n.publish(ctx, runs.NodeDrain, text.JoinClauses(clusterstate.DescribeBlockers(pass.Holds)), runs.Wait{Since: n.stepBegan(), Until: n.Deadline})
		switch {
		case n.ForceOrdered && !n.Drain.Force:
			err = n.force(ctx, pass, true)
		case pass.Deadlock != "":
			err = n.giveUp(ctx, pass)
		case !workflow.Now(ctx).Before(n.Deadline):
			err = n.timeOut(ctx, pass)
		}
		if err != nil {
			return err
		}
		if flow.HistoryFull(ctx) {
			return flow.ErrHistoryFull
		}
	}
}

func (n *node) drainPass(ctx workflow.Context, within time.Duration) (activities.DrainResult, error) {
	request := activities.DrainRequest{Pool: n.Pool, Drain: n.Drain, Within: min(within, n.Deadline.Sub(workflow.Now(ctx)))}
	var pass activities.DrainResult
	asked := workflow.Now(ctx)
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Drain "+n.name), acts.Drain, request).Get(ctx, &pass); err != nil {
		return pass, err
	}
	n.Drain = pass.Drain
	n.Holds = pass.Holds
	lost := pass.Lost
	if pass.Worked != nil {
		lost = workflow.Now(ctx).Sub(asked) - *pass.Worked
	}
	n.Deadline = n.Deadline.Add(lost)
	n.Progressed = n.Progressed.Add(lost)
	return pass, nil
}

// timeOut does what onDrainTimeout says. Without an error the drain goes on.
func (n *node) timeOut(ctx workflow.Context, pass activities.DrainResult) error {
	timeout := n.Settings.DrainTimeout
	why := fmt.Sprintf("not drained within %s: %s", timeout, text.JoinAllClauses(clusterstate.DescribeBlockers(pass.Holds)))
	// If moved pods do not come back, the new nodes may be at fault, and going on
	// by force or past this node would spread that.
	unrecovered := lists.Filter(pass.Holds, func(blocker clusterstate.DrainBlocker) bool {
		return blocker.Broken || !blocker.Moved.IsZero() && workflow.Now(ctx).Sub(blocker.Moved) > timeout.Std()/2
	})

	switch action := n.Settings.OnDrainTimeout; {
	case action == spec.OnTimeoutPause:
		return n.askPerson(ctx, why)
	case len(unrecovered) > 0:
		onNewNodes := slices.ContainsFunc(unrecovered, func(blocker clusterstate.DrainBlocker) bool { return blocker.OnNewNode })
		return errors.New(why + ". " + drains.Advice(onNewNodes))
	case action == spec.OnTimeoutForce && (!n.Drain.Force || n.Drain.Ordered):
		return n.force(ctx, pass, false)
	case action == spec.OnTimeoutQuarantine:
		return n.quarantine(ctx, why)
	}
	return errors.New(why + ". Fix that or raise drainTimeout")
}

// giveUp ends a drain that waits for its own end. Neither more time nor a rollback would help.
func (n *node) giveUp(ctx workflow.Context, pass activities.DrainResult) error {
	why := "not drained, and waiting cannot help: " + pass.Deadlock
	n.Drain.Deadlocked = time.Time{}
	if n.Settings.OnDrainTimeout == spec.OnTimeoutPause {
		return n.askPerson(ctx, why)
	}
	return errors.New(why + ". Let one more of its pods be away, loosen the rule that places them, or raise maxSurge")
}

func (n *node) askPerson(ctx workflow.Context, why string) error {
	n.AwaitingResume = true
	n.Deadline = time.Time{}
	return n.report(ctx, protocol.NodeReport{Kind: protocol.NodeTimedOut, TimedOut: fmt.Sprintf("node %s was %s", n.name, why)})
}

// force has the next passes delete the pods that will not be evicted.
func (n *node) force(ctx workflow.Context, pass activities.DrainResult, ordered bool) error {
	n.Drain.Force = true
	n.Drain.Ordered = ordered
	n.Deadline = workflow.Now(ctx).Add(n.Settings.DrainTimeout.Std() + pass.Grace)
	var pods []string
	for _, blocker := range pass.Holds {
		if blocker.Forcible && (!ordered || !blocker.LeftToFinish) {
			pods = append(pods, blocker.Object)
		}
	}
	if len(pods) == 0 {
		return nil
	}
	n.Forced = append(n.Forced, pods...)
	return n.report(ctx, protocol.NodeReport{Kind: protocol.NodeForcing, Forced: pods})
}

func (n *node) quarantine(ctx workflow.Context, why string) error {
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Quarantine "+n.name), acts.Quarantine, n.Pool, n.Drain.Slot).Get(ctx, nil); err != nil {
		return err
	}
	if err := n.report(ctx, protocol.NodeReport{Kind: protocol.NodeQuarantined, Quarantined: why}); err != nil {
		return err
	}
	return errQuarantined
}

func (n *node) note(notes []string) {
	for _, note := range notes {
		if !slices.Contains(n.Notes, note) {
			n.Notes = append(n.Notes, note)
		}
	}
}
