package workflows

import (
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

var (
	testStart = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	testPool  = nodepool.PoolRef{Cluster: "east", Name: "apps", ClusterID: "east"}
)

// harness runs one workflow on a skipping clock, and records all that it sends.
type harness struct {
	interceptor.WorkerInterceptorBase
	*testsuite.TestWorkflowEnvironment
	t testing.TB
	// closed are the IDs of the workflows to which a signal fails.
	closed []string
	// signalDelay is how long a signal takes to reach another workflow.
	signalDelay time.Duration
	// watchTime is after how long a stage's watch comes back. With none, it sees no change.
	watchTime time.Duration

	mu    sync.Mutex
	calls []call
}

func newHarness(t testing.TB) *harness {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	h := &harness{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t}
	h.SetStartTime(testStart)
	h.SetTestTimeout(time.Minute)
	h.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{h}, DeadlockDetectionTimeout: time.Minute})
	h.mock("Publish", func([]activities.Letter) ([]activities.Letter, error) { return nil, nil })
	h.mock("FindPredecessor", func() (activities.Predecessor, error) { return activities.Predecessor{}, nil })
	h.mock("FindHolds", func() ([]runs.Hold, error) { return nil, nil })
	h.mock("KeepReport", func() error { return nil })
	h.mock("WatchStage", func() (activities.StageLook, error) { return activities.StageLook{}, nil })
	return h
}

func (h *harness) mock(name string, fn any) {
	h.t.Helper()
	h.mustKnow(name)
	h.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name, DisableAlreadyRegisteredCheck: true})
}

func (h *harness) signalAt(at time.Duration, name string, payload any) {
	h.RegisterDelayedCallback(func() { h.SignalWorkflow(name, payload) }, at)
}

// ordersInOneTask gives orders, a second apart by their stamps, while no worker runs.
func (h *harness) ordersInOneTask(at time.Duration, signals ...string) {
	h.RegisterDelayedCallback(func() {
		for i, signal := range signals {
			h.SignalWorkflowSkippingWorkflowTask(signal, Order{At: testStart.Add(time.Duration(i) * time.Second)})
		}
		h.SignalWorkflow("a signal that only brings a task", nil)
	}, at)
}

// record runs beside a workflow, and has no say in what that does.
//
//workflowcheck:ignore
func (h *harness) record(ctx workflow.Context, name string, args ...any) {
	text, err := json.Marshal(args)
	if err != nil {
		h.t.Error(err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, call{name: name, args: args, text: name + " " + string(text), at: workflow.Now(ctx).Sub(testStart)})
}

// elapsed is the workflow's time at its latest call.
func (h *harness) elapsed() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.calls[len(h.calls)-1].at
}

func (h *harness) wantSuccess() {
	h.t.Helper()
	if err := h.GetWorkflowError(); err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) wantFailure(text string) {
	h.t.Helper()
	if err := h.GetWorkflowError(); err == nil || !strings.Contains(err.Error(), text) {
		h.t.Fatalf("ended with %v, want %q", err, text)
	}
}

func queryStatus[T any](h *harness) (status T) {
	answer, err := h.QueryWorkflow(StatusQuery)
	check(h.t, err)
	check(h.t, answer.Get(&status))
	return status
}

// carried is the input with which the workflow continued as new.
func carried[T any](h *harness) (state T) {
	h.t.Helper()
	next, ok := errors.AsType[*workflow.ContinueAsNewError](h.GetWorkflowError())
	if !ok {
		h.t.Fatalf("ended with %v, want it to continue as new", h.GetWorkflowError())
	}
	if err := converter.GetDefaultDataConverter().FromPayloads(next.Input, &state); err != nil {
		h.t.Fatal(err)
	}
	return state
}

func (h *harness) InterceptWorkflow(
	_ workflow.Context, next interceptor.WorkflowInboundInterceptor,
) interceptor.WorkflowInboundInterceptor {
	return &recorderIn{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, h: h}
}

type recorderIn struct {
	interceptor.WorkflowInboundInterceptorBase
	h *harness
}

func (r *recorderIn) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return r.Next.Init(&recorderOut{WorkflowOutboundInterceptorBase: interceptor.WorkflowOutboundInterceptorBase{Next: next}, h: r.h})
}

type recorderOut struct {
	interceptor.WorkflowOutboundInterceptorBase
	h *harness
}

func (r *recorderOut) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	r.h.record(ctx, name, args...)
	if name == "WatchStage" && args[0].(activities.StageWatch).Every > 0 {
		return r.watchStage(ctx, args[0].(activities.StageWatch))
	}
	// A mock sends no heartbeat, and the environment times that by the wall clock, even through the wait for a retry.
	return r.Next.ExecuteActivity(workflow.WithHeartbeatTimeout(ctx, 0), name, args...)
}

// watchStage waits in the workflow's time, which stands still while a mock runs.
func (r *recorderOut) watchStage(ctx workflow.Context, watch activities.StageWatch) workflow.Future {
	future, settable := workflow.NewFuture(ctx)
	if r.h.watchTime > 0 {
		workflow.Go(ctx, func(ctx workflow.Context) {
			if workflow.Sleep(ctx, r.h.watchTime) == nil {
				settable.Chain(r.Next.ExecuteActivity(workflow.WithHeartbeatTimeout(ctx, 0), "WatchStage", watch))
			}
		})
	}
	return future
}

func (r *recorderOut) ExecuteChildWorkflow(ctx workflow.Context, name string, args ...any) workflow.ChildWorkflowFuture {
	r.h.record(ctx, name, args...)
	// The environment applies any other policy to children that have ended too, and hangs on a thousand.
	options := workflow.GetChildWorkflowOptions(ctx)
	options.ParentClosePolicy = enumspb.PARENT_CLOSE_POLICY_ABANDON
	return r.Next.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), name, args...)
}

func (r *recorderOut) SignalExternalWorkflow(ctx workflow.Context, id, _, name string, arg any) workflow.Future {
	r.h.record(ctx, name, id, arg)
	if slices.Contains(r.h.closed, id) {
		return settled(ctx, errClosed)
	}
	if r.h.signalDelay == 0 {
		return settled(ctx, nil)
	}
	future, settable := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		err := workflow.Sleep(ctx, r.h.signalDelay)
		r.h.record(ctx, "arrived", name, id)
		settable.Set(nil, err)
	})
	return future
}

func (r *recorderOut) RequestCancelExternalWorkflow(ctx workflow.Context, id, _ string) workflow.Future {
	r.h.record(ctx, "cancel", id)
	return settled(ctx, nil)
}

var errClosed = errors.New("unknown external workflow execution")

func settled(ctx workflow.Context, err error) workflow.Future {
	future, settable := workflow.NewFuture(ctx)
	settable.Set(nil, err)
	return future
}
