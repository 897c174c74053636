package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// orderAttempts keeps an order from taking effect long after it was given, when a cluster answers again.
const orderAttempts = 3

// onNodeOrder records an order as pending. The node's pool has the last word on it.
func (u *upgrade) onNodeOrder(ctx workflow.Context, signal string, order NodeOrder) {
	const longestName = 512
	order.Node = fmt.Sprintf("%.*s", longestName, order.Node)
	routed := protocol.RoutedOrder{NodeOrder: order, Signal: signal, Number: len(u.status.Orders)}
	u.record(ctx, runs.GivenOrder{Signal: signal, Node: order.Node, Pending: true}, order.Order, func(ctx workflow.Context, _ Order) string {
		workflow.Go(ctx, func(ctx workflow.Context) {
			if refused := routeToPool(ctx, routed); refused != "" {
				u.onAnswer(ctx, protocol.Answer{Number: routed.Number, Refused: refused})
			}
		})
		return ""
	})
}

// routeToPool says why the order did not get there, if it did not.
func routeToPool(ctx workflow.Context, order protocol.RoutedOrder) (refused string) {
	var found activities.NodeSearch
	search := flow.StepOfTries(ctx, "Find the node of an order", orderAttempts)
	err := workflow.ExecuteActivity(search, acts.FindNode, order.Node).Get(ctx, &found)
	if err == nil && found.Refused == "" && order.Signal != SignalSkipNode {
		look := flow.StepOfTries(ctx, "See whether the order would help", orderAttempts)
		id, force := NodeID(found.Pool, found.Node), order.Signal == SignalForceNode
		err = workflow.ExecuteActivity(look, acts.JudgeDrainOrder, found.Pool, id, force).Get(ctx, &found.Refused)
	}
	switch {
	case err != nil:
		return "the node could not be looked at: " + flow.Reason(err)
	case found.Refused != "":
		return found.Refused
	}
	order.Node = found.Node
	if err := workflow.SignalExternalWorkflow(ctx, PoolID(found.Pool), "", protocol.SignalNodeOrder, order).Get(ctx, nil); err != nil {
		return poolEndedFirst
	}
	return ""
}

const poolEndedFirst = "its pool ended first"

func (u *upgrade) onAnswer(ctx workflow.Context, answer protocol.Answer) {
	if answer.Number < 0 || answer.Number >= len(u.status.Orders) || !u.status.Orders[answer.Number].Pending {
		return
	}
	u.settleOrder(answer)
	u.publish(ctx)
}

func (u *upgrade) settleOrder(answer protocol.Answer) {
	// The memo holds the old list.
	u.status.Orders = slices.Clone(u.status.Orders)
	u.status.Orders[answer.Number].Pending = false
	u.status.Orders[answer.Number].Refused = answer.Refused
}

func (u *upgrade) dropPendingOrders() {
	for number, order := range u.status.Orders {
		if order.Pending {
			u.settleOrder(protocol.Answer{Number: number, Refused: poolEndedFirst})
		}
	}
}
