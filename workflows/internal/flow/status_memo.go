package flow

import (
	"reflect"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// StatusMemo is where a workflow publishes its status, to be read with no worker running.
type StatusMemo[T any] struct{ published T }

// Published is the latest status.
func (m *StatusMemo[T]) Published() T { return m.published }

// Publish shows a status in the memo, and details in the UI. It writes only a status
// that has changed, and a replay expects the same writes.
func (m *StatusMemo[T]) Publish(ctx workflow.Context, status T, details string) {
	workflow.SetCurrentDetails(ctx, details)
	if !m.Differs(status) {
		return
	}
	m.published = status
	if err := workflow.UpsertMemo(ctx, map[string]any{memos.Status: status}); err != nil {
		workflow.GetLogger(ctx).Error("cannot publish the status", "error", err)
	}
}

// Differs reports whether Publish would write a status.
//
//workflowcheck:ignore A pure comparison, which the checker follows into the garbage collector.
func (m *StatusMemo[T]) Differs(status T) bool { return !reflect.DeepEqual(m.published, status) }

// Drifted reports whether a wait's end has moved so far that this alone is worth a write, as after an outage or an order.
func Drifted(ctx workflow.Context, published, wait runs.Wait) bool {
	const slack = 10 * time.Second
	return wait.Until.Sub(published.Until).Abs() > slack && Since(ctx, "wait-times")
}
