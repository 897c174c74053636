package nodeflow

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// StuckState is what a Node knows of its drain's progress.
type StuckState struct {
	// HeldBy are the objects that have held the drain since Progressed.
	HeldBy     []string  `json:"heldBy,omitempty"`
	Progressed time.Time `json:"progressed,omitzero"`
	// Stuck is set once the Pool has been told, until the drain ends.
	Stuck bool `json:"stuck,omitempty"`
}

// watchProgress tells the Pool of a drain that the same objects have held for long, or that has a quarter of its time left.
func (n *node) watchProgress(ctx workflow.Context, holds []clusterstate.DrainBlocker) error {
	now := workflow.Now(ctx)
	var objects []string
	for _, hold := range holds {
		objects = append(objects, hold.Object)
	}
	if !slices.Equal(objects, n.HeldBy) {
		n.HeldBy = objects
		n.Progressed = now
	}
	timeout := n.Settings.DrainTimeout
	left := n.Deadline.Sub(now)
	stuck := len(holds) > 0 && (n.Stuck || now.Sub(n.Progressed) >= spec.StuckAfter(n.Settings, timeout) || left < timeout.Std()/4)
	if stuck == n.Stuck || !flow.Since(ctx, flow.StuckNotices) {
		return nil
	}
	n.Stuck = stuck
	report := protocol.StuckReport{Node: n.name}
	if stuck {
		report.Since = n.Progressed
		report.Why = fmt.Sprintf("node %s has been draining for %s, and times out in %s: %s",
			n.name, flow.InSeconds(now.Sub(n.stepBegan())), flow.InSeconds(max(0, left)), text.JoinClauses(clusterstate.DescribeBlockers(holds)))
	}
	return workflow.SignalExternalWorkflow(ctx, protocol.PoolID(n.Pool), "", protocol.SignalStuck, report).Get(ctx, nil)
}
