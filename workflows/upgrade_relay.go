package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

const (
	// pendingSignalLimit is how many signals Temporal lets a workflow have on their way.
	pendingSignalLimit = 2000
	// ownSignalBudget is how many orders an Upgrade signals by itself. Each takes two events or more.
	ownSignalBudget = 1500
	// ordersAtOnce keeps an activity's input small.
	ordersAtOnce = 100
	// relayTimeout is for one attempt to reach all the pools, however slow Temporal is.
	relayTimeout = 30 * time.Minute
	relayRetry   = 15 * time.Second
)

// relay passes orders on to an Upgrade's pools, in the order in which they came. It begins with a signal
// for each pool. Once that would fill the history, an activity signals them all, for a few events.
type relay struct {
	// sent counts the workflow's own signals, and underWay has those that may not have arrived.
	sent     int
	underWay []workflow.Future

	byActivity bool
	// queue has the orders that the activity has yet to deliver, and queued counts all that it ever had.
	queue  []activities.ChildOrder
	queued int
	sender flow.Task
}

// broadcast gives an order to the Pools of these IDs, and does not wait: one that has ended needs none.
func (r *relay) broadcast(ctx workflow.Context, poolIDs []string, signal string, order Order, amendment *spec.Amendment) {
	if !r.byActivity && r.sent+len(poolIDs) > ownSignalBudget {
		r.byActivity = flow.Since(ctx, "relay-orders-by-activity")
	}
	if !r.byActivity {
		var payload any = order
		if amendment != nil {
			payload = SetOrder{Order: order, Amendment: *amendment}
		}
		for _, id := range poolIDs {
			r.signal(ctx, id, signal, payload)
		}
		return
	}
	r.queued++
	r.queue = append(r.queue, activities.ChildOrder{
		Number: r.queued, Signal: signal, By: order.By, At: order.At, Amendment: amendment,
		LastEvent: workflow.GetInfo(ctx).GetCurrentHistoryLength(),
	})
	if !r.sender.Running() {
		r.sender = flow.Go(ctx, r.deliverQueue)
	}
}

// signal sends one signal from the workflow itself, ahead of the queue.
func (r *relay) signal(ctx workflow.Context, poolID, signal string, payload any) workflow.Future {
	delivery := workflow.SignalExternalWorkflow(ctx, poolID, "", signal, payload)
	r.sent++
	r.underWay = append(r.underWay, delivery)
	return delivery
}

// makeRoom waits until Temporal would take so many more signals at once.
func (r *relay) makeRoom(ctx workflow.Context, signals int) {
	r.underWay = slices.DeleteFunc(r.underWay, workflow.Future.IsReady)
	if len(r.underWay)+signals > pendingSignalLimit && flow.Since(ctx, "room-for-signals") {
		r.awaitSignals(ctx)
	}
}

func (r *relay) awaitSignals(ctx workflow.Context) {
	for {
		r.underWay = slices.DeleteFunc(r.underWay, workflow.Future.IsReady)
		if len(r.underWay) == 0 {
			return
		}
		flow.AwaitDelivery(ctx, slices.Clone(r.underWay))
	}
}

func (r *relay) deliverQueue(ctx workflow.Context) {
	for len(r.queue) > 0 {
		// A later order must not overtake a signal.
		r.awaitSignals(ctx)
		orders := r.queue[:min(len(r.queue), ordersAtOnce)]
		step := workflow.WithStartToCloseTimeout(flow.Step(ctx, "Pass "+text.Plural(len(orders), "order")+" on to the pools"), relayTimeout)
		err := workflow.ExecuteActivity(step, acts.SignalChildren, orders).Get(ctx, nil)
		if err == nil {
			r.queue = r.queue[len(orders):]
			continue
		}
		workflow.GetLogger(ctx).Error("cannot pass orders on to the pools", "error", err)
		if err := flow.Sleep(ctx, relayRetry, "Waiting to pass the orders on again"); err != nil {
			return
		}
	}
}
