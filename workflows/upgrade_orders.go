package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"
	strictjson "sigs.k8s.io/json"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// takeOrders starts handling signals, and returns the context that a cancel ends.
func (u *upgrade) takeOrders(ctx workflow.Context) workflow.Context {
	// Orders are passed on after a cancel too: a restore can be waiting for one.
	uncancelled := flow.Uncancelled(ctx)
	ctx, cancel := workflow.WithCancel(ctx)
	inbox := flow.NewInbox(ctx)
	recorded := func(signal string, act action) func(Order) {
		return func(order Order) { u.record(uncancelled, runs.GivenOrder{Signal: signal}, order, act) }
	}
	approve := recorded(SignalApprove, u.onApprove)
	flow.OnPauseAndResume(ctx, inbox, recorded(SignalPause, u.onPause), recorded(SignalResume, u.onResume))
	flow.On(ctx, inbox, SignalSkipSoak, recorded(SignalSkipSoak, u.onSkipSoak))
	flow.On(ctx, inbox, SignalApprove, func(order Order) {
		if u.status.AwaitsApproval || flow.Since(uncancelled, "idle-approvals-on-record") {
			approve(order)
		}
	})
	flow.On(ctx, inbox, SignalCancel, recorded(SignalCancel, func(_ workflow.Context, order Order) string {
		u.cancelledBy = protocol.Sender(order)
		cancel()
		return ""
	}))
	flow.On(ctx, inbox, protocol.SignalPoolFailed, u.onPoolFailed)
	flow.On(ctx, inbox, SignalSkipWait, recorded(SignalSkipWait, u.onSkipWait))
	flow.On(ctx, inbox, SignalSet, func(typed typedSetOrder) { u.onSet(uncancelled, typed) })
	for _, signal := range []string{SignalSkipNode, SignalRetryNode, SignalForceNode} {
		flow.On(ctx, inbox, signal, func(order NodeOrder) { u.onNodeOrder(uncancelled, signal, order) })
	}
	flow.On(ctx, inbox, protocol.SignalAnswer, func(answer protocol.Answer) { u.onAnswer(uncancelled, answer) })
	inbox.Open(ctx)
	return ctx
}

// An action carries an order out, or says why that does nothing.
type action func(workflow.Context, Order) (refused string)

// record puts an order in the status, around what it does.
func (u *upgrade) record(ctx workflow.Context, given runs.GivenOrder, order Order, act action) {
	given.By = protocol.Sender(order)
	given.Reason = fmt.Sprintf("%.*s", runs.ReasonLimit, order.Reason)
	given.At = workflow.Now(ctx)
	given.Stage = u.status.Stage
	// The pools must be able to tell which of two orders came later, and the clock stands still within a task.
	order.At = given.At.Add(time.Duration(len(u.status.Orders) + 1))
	given.Refused = act(ctx, order)
	u.status.Orders = slices.Concat(u.status.Orders, []runs.GivenOrder{given})
	u.publish(ctx)
}

func (u *upgrade) onPause(ctx workflow.Context, order Order) (refused string) {
	if u.paused != "" {
		refused = "it was paused already"
		order.By = u.lastOrder.By
	}
	u.lastOrder = order
	u.paused = fmt.Sprintf("poolroll resume %s (paused by %s)", u.Name, protocol.Sender(order))
	u.forward(ctx, SignalPause, order)
	return refused
}

func (u *upgrade) onResume(ctx workflow.Context, order Order) (refused string) {
	if u.paused == "" && len(u.runningPoolIDs()) == 0 {
		refused = "nothing was paused"
	}
	u.lastOrder = order
	u.paused = ""
	u.forward(ctx, SignalResume, order)
	return refused
}

func (u *upgrade) onSkipSoak(ctx workflow.Context, order Order) (refused string) {
	if len(u.runningPoolIDs()) == 0 {
		refused = "no node was soaking"
	}
	u.forward(ctx, SignalSkipSoak, order)
	return refused
}

// onApprove is for the stage that waits, never for one to come.
func (u *upgrade) onApprove(_ workflow.Context, order Order) string {
	switch {
	case !u.status.AwaitsApproval:
		return "no stage was waiting for approval"
	case u.needsOtherApprover && order.By == "":
		return "stage " + u.status.Stage + " needs the approver's name"
	case u.needsOtherApprover && runs.SamePerson(order.By, u.Options.By):
		return fmt.Sprintf("%s started this run, and stage %s needs somebody else's approval", u.Options.By, u.status.Stage)
	}
	u.status.AwaitsApproval = false
	u.status.Waiting = ""
	u.status.Wait = runs.Wait{}
	return ""
}

func (u *upgrade) onSkipWait(workflow.Context, Order) string {
	switch {
	case u.wait == nil:
		return "no stage's wait is under way"
	case u.wait.timeIsUp:
		return "its time is up already, and it still waits for " + u.status.Waiting
	}
	u.wait.timeIsUp = true
	return ""
}

// typedSetOrder is a SetOrder as a person may type it for Temporal's CLI, with what was wrong with it.
type typedSetOrder struct {
	SetOrder
	complaint error
}

func (o *typedSetOrder) UnmarshalJSON(data []byte) error {
	// Who gave it is worth knowing even if the rest is wrong.
	if err := json.Unmarshal(data, &o.Order); err != nil {
		return err
	}
	unread, err := strictjson.UnmarshalStrict(data, &o.SetOrder)
	o.complaint = cmp.Or(append([]error{err}, unread...)...)
	return nil
}

func (u *upgrade) onSet(ctx workflow.Context, typed typedSetOrder) {
	u.record(ctx, runs.GivenOrder{Signal: SignalSet, Change: typed.String()}, typed.Order, func(ctx workflow.Context, order Order) string {
		if err := cmp.Or(typed.complaint, typed.Check()); err != nil {
			return fmt.Sprintf("%.300s", err)
		}
		if err := u.checkSurge(typed.Amendment); err != nil {
			return err.Error()
		}
		u.amended = SetOrder{Order: order, Amendment: typed.After(u.amended.Amendment)}
		u.relay.broadcast(ctx, u.runningPoolIDs(), SignalSet, order, new(u.amended.Amendment))
		return ""
	})
}

// checkSurge refuses a surge that Temporal could not carry, or that is all of an amendment and fits no pool.
func (u *upgrade) checkSurge(amendment spec.Amendment) error {
	if amendment.MaxSurge == nil {
		return nil
	}
	var takers []runs.PoolPlan
	for i, plan := range u.plans {
		if !u.status.Pools[i].Phase.Ended() && !spec.CloudSetsSurge(plan.Settings.Strategy, plan.Location.Cloud()) {
			takers = append(takers, amend(plan, amendment))
		}
	}
	if len(u.plans) > 0 && len(takers) == 0 && amendment == (spec.Amendment{MaxSurge: amendment.MaxSurge}) {
		return errors.New("the pools that are left get their surge from the cloud's own roll or blue-green upgrade")
	}
	return checkRoomForNodes(takers)
}

// catchUp gives a pool the orders that came while it was being started.
func (u *upgrade) catchUp(ctx workflow.Context, pool int, pausedAtStart string, amendedAtStart SetOrder) {
	id := PoolID(u.status.Pools[pool].PoolRef)
	if u.amended != amendedAtStart {
		u.relay.signal(ctx, id, SignalSet, u.amended)
	}
	if u.paused == pausedAtStart {
		return
	}
	signal := SignalPause
	if u.paused == "" {
		signal = SignalResume
	}
	u.relay.signal(ctx, id, signal, u.lastOrder)
}

// forward passes an order on to the pools that have been started.
func (u *upgrade) forward(ctx workflow.Context, signal string, order Order) {
	u.relay.broadcast(ctx, u.runningPoolIDs(), signal, order, nil)
}

// skipQueuedPools tells the pools not to begin. That cannot wait behind people's orders.
func (u *upgrade) skipQueuedPools(ctx workflow.Context) {
	u.relay.makeRoom(ctx, len(u.runningPoolIDs()))
	var skips []workflow.Future
	for _, id := range u.runningPoolIDs() {
		skips = append(skips, u.relay.signal(ctx, id, protocol.SignalSkip, nil))
	}
	flow.AwaitDelivery(ctx, skips)
}

func (u *upgrade) runningPoolIDs() []string {
	var ids []string
	for _, pool := range u.status.Pools {
		if pool.Phase == runs.PhaseRunning {
			ids = append(ids, PoolID(pool.PoolRef))
		}
	}
	return ids
}
