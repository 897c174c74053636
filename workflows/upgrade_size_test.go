package workflows

import (
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	commonpb "go.temporal.io/api/common/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/bigfleet"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
)

// meteredHarness measures its workflow. Each of its pools takes an hour.
func meteredHarness(t *testing.T) (*harness, *bigfleet.Meter) {
	h := newHarness(t)
	meter := &bigfleet.Meter{}
	h.SetTestTimeout(5 * time.Minute)
	h.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{h, meter}, DeadlockDetectionTimeout: time.Minute})
	h.mock("Validate", func() error { return nil })
	h.mock("PlanBlockers", bigfleet.Plan)
	h.mock("SignalChildren", func([]activities.ChildOrder) error { return nil })
	var started atomic.Int64
	h.RegisterWorkflowWithOptions(func(ctx workflow.Context, input bigfleet.PoolInput) (bigfleet.Result, error) {
		// The environment hangs if a thousand timers fire at once.
		err := workflow.Sleep(ctx, time.Hour+time.Duration(started.Add(1))*time.Millisecond)
		return bigfleet.End(ctx, input, runs.PhaseSucceeded), err
	}, workflow.RegisterOptions{Name: PoolWorkflow})
	return h, meter
}

// lastStage is when the fifth stage of a big fleet has started all its pools.
const lastStage = 4*time.Hour + 10*time.Minute

// pauseAndResume gives so many orders, and returns them. With no time between, one task gets them all.
func (h *harness) pauseAndResume(from, between time.Duration, orders int) (given []string) {
	for i := range orders {
		given = append(given, []string{SignalPause, SignalResume}[i%2])
	}
	if between == 0 {
		h.ordersInOneTask(from, given...)
		return given
	}
	for i, signal := range given {
		h.signalAt(from+time.Duration(i)*between, signal, Order{By: "firstname.lastname@platform-engineering.example.com"})
	}
	return given
}

func TestAnUpgradeOfTheMostPoolsStaysWithinTemporalsLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs 2,000 children")
	}
	h, meter := meteredHarness(t)
	file := bigfleet.File(poolLimit)
	input := UpgradeInput{Upgrade: file, Options: runs.Options{Earlier: bigfleet.Origins(file)}}
	given := slices.Concat(h.pauseAndResume(lastStage, time.Minute, 36), h.pauseAndResume(lastStage+40*time.Minute, 0, 4))
	h.RegisterDelayedCallback(func() { meter.Answered(queryStatus[runs.Status](h)) }, lastStage)
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantSuccess()
	meter.Usage().Check(t)

	if relayed := h.relayedOrders(); !slices.Equal(relayed, given) {
		t.Errorf("the pools were given %v, want %v", relayed, given)
	}
	if result := h.result(); !result.Abridged || result.Phase != runs.PhaseSucceeded {
		t.Errorf("the result is %s, and abridged is %t", result.Phase, result.Abridged)
	}
	status := readMemo(t, meter)
	if len(status.Orders) != len(given) || !slices.Equal(status.Earlier, input.Options.Earlier) {
		t.Errorf("the memo has %d orders and %d origins", len(status.Orders), len(status.Earlier))
	}
	if done := lists.Count(status.Pools, func(p runs.PoolStatus) bool { return p.Phase == runs.PhaseSucceeded }); done != poolLimit {
		t.Errorf("the memo has %d pools that succeeded", done)
	}
}

func TestASmallUpgradeKeepsItsWholeStatusInOneMemoAndSignalsItsPools(t *testing.T) {
	h, meter := meteredHarness(t)
	h.pauseAndResume(10*time.Minute, time.Minute, 4)
	h.ExecuteWorkflow(runUpgrade, UpgradeInput{Upgrade: bigfleet.File(20)})
	memo := meter.Memo()
	var status runs.Status
	check(t, json.Unmarshal(memo[memos.Status], &status))
	if diff := cmp.Diff(h.result(), status); diff != "" || len(memo) != 1 || len(status.Pools) != 20 {
		t.Errorf("the memo has %d keys and %d pools, and (-result +memo):\n%s", len(memo), len(status.Pools), diff)
	}
	h.wantCount("pause", 2*4)
	h.wantCount("SignalChildren", 0)
	wantNone(h, PoolWorkflow, func(state poolflow.State) bool { return state.PackResult })
}

func TestALargeUpgradeEndsWithItsWholeStatusInOneMemoIfThatFits(t *testing.T) {
	h, meter := meteredHarness(t)
	// The orders make it large.
	h.pauseAndResume(10*time.Minute, time.Second, 400)
	h.ExecuteWorkflow(runUpgrade, UpgradeInput{Upgrade: bigfleet.File(20)})
	memo := meter.Memo()
	var status runs.Status
	check(t, json.Unmarshal(memo[memos.Status], &status))
	if diff := cmp.Diff(h.result(), status); diff != "" || len(memo) == 1 || len(status.Pools) != 20 {
		t.Errorf("the memo has %d keys and %d pools; want pages, and the result beside them", len(memo), len(status.Pools))
	}
}

func TestOrdersThatPiledUpWithNoWorkerFitInOneTask(t *testing.T) {
	const pools = 200
	h, meter := meteredHarness(t)
	file := bigfleet.File(pools)
	file.Stages = nil
	given := h.pauseAndResume(10*time.Minute, 0, 120)
	// Its first attempt is refused for good, and the orders must not go with it.
	attempts := 0
	h.mock("SignalChildren", func([]activities.ChildOrder) error {
		attempts++
		if attempts == 1 {
			return temporal.NewNonRetryableApplicationError("refused", "", nil)
		}
		return nil
	})
	h.ExecuteWorkflow(runUpgrade, UpgradeInput{Upgrade: file})
	h.wantSuccess()
	meter.Usage().Check(t)

	signalled := (len(h.find("pause")) + len(h.find("resume"))) / pools
	if relayed := h.relayedOrders()[ordersAtOnce:]; !slices.Equal(relayed, given[signalled:]) {
		t.Errorf("of %d orders, %d were signalled and %d relayed", len(given), signalled, len(relayed))
	}
	if status := readMemo(t, meter); len(status.Orders) != len(given) || len(status.Pools) != pools {
		t.Errorf("the memo has %d orders and %d pools", len(status.Orders), len(status.Pools))
	}
}

func TestTheRelayWaitsForItsSignalsOnlyWhereItMust(t *testing.T) {
	const pools = 3
	for name, c := range map[string]struct {
		then func(workflow.Context, *relay)
		want time.Duration
	}{
		"there is room for more":    {func(ctx workflow.Context, r *relay) { r.makeRoom(ctx, pendingSignalLimit-pools) }, 0},
		"one more would be refused": {func(ctx workflow.Context, r *relay) { r.makeRoom(ctx, pendingSignalLimit-pools+1) }, time.Minute},
		"the activity would overtake them": {func(ctx workflow.Context, r *relay) {
			r.broadcast(ctx, make([]string, ownSignalBudget), SignalResume, Order{}, nil)
			check(t, r.sender.Wait(ctx))
		}, time.Minute},
	} {
		h := newHarness(t)
		h.signalDelay = time.Minute
		h.mock("SignalChildren", func() error { return nil })
		var waited time.Duration
		h.ExecuteWorkflow(func(ctx workflow.Context) error {
			var r relay
			r.broadcast(ctx, make([]string, pools), SignalPause, Order{}, nil)
			c.then(ctx, &r)
			waited = workflow.Now(ctx).Sub(testStart).Truncate(time.Minute)
			return nil
		})
		h.wantSuccess()
		if waited != c.want {
			t.Errorf("%s: it waited %s, want %s", name, waited, c.want)
		}
	}
}

func TestARunThatWouldOutgrowItsHistoryIsRefusedBeforeAnyPoolBegins(t *testing.T) {
	h, _ := meteredHarness(t)
	// This is what the plans have taken.
	h.SetCurrentHistorySize(45 << 20)
	h.ExecuteWorkflow(runUpgrade, UpgradeInput{Upgrade: bigfleet.File(200)})
	h.wantFailure("of a history, and Temporal allows 50; split the file")
	h.wantCount("Pool", 0)
}

func TestAPoolPacksItsResultOnlyIfItIsAskedTo(t *testing.T) {
	for _, pack := range []bool{false, true} {
		h, state := poolHarness(t, time.Hour)
		state.Settings.ProvisionTimeout = spec.Duration(time.Minute)
		state.PackResult = pack
		h.ExecuteWorkflow(poolflow.Run, state)
		failure, _ := errors.AsType[*temporal.ApplicationError](h.GetWorkflowError())
		var keys map[string]json.RawMessage
		check(t, failure.Details(&keys))
		status, ok := statusInError(failure)
		if isPacked := keys["gzip"] != nil; isPacked != pack || !ok || status.Phase != runs.PhaseFailed {
			t.Errorf("asked for packing %t, it failed with %s", pack, keys)
		}
	}
}

func (h *harness) result() (status runs.Status) {
	check(h.t, h.GetWorkflowResult(&status))
	return status
}

func (h *harness) relayedOrders() (signals []string) {
	for _, c := range h.find("SignalChildren") {
		for _, order := range c.args[0].([]activities.ChildOrder) {
			signals = append(signals, order.Signal)
		}
	}
	return signals
}

func readMemo(t *testing.T, meter *bigfleet.Meter) (status runs.Status) {
	memo := &commonpb.Memo{Fields: map[string]*commonpb.Payload{}}
	for key, value := range meter.Memo() {
		payload, err := converter.GetDefaultDataConverter().ToPayload(value)
		check(t, err)
		memo.Fields[key] = payload
	}
	described := &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: &workflowpb.WorkflowExecutionInfo{Memo: memo}}
	_, err := memos.ReadUpgrade(memos.Workflow{DescribeWorkflowExecutionResponse: described}, &status)
	check(t, err)
	return status
}

func TestATriggerOfTheMostPoolsStaysWithinTemporalsLimits(t *testing.T) {
	h, meter := meteredHarness(t)
	file := bigfleet.File(poolLimit)
	// A run that was cancelled leaves the longest record, here of two targets for each pool.
	origins := bigfleet.Origins(file)
	last := runs.LastRun{Origins: slices.Concat(origins, origins), GivenUp: origins}
	h.mock("ReadLastRun", func() (runs.LastRun, error) { return last, nil })
	var started UpgradeInput
	h.RegisterWorkflowWithOptions(func(_ workflow.Context, input UpgradeInput) error {
		started = input
		return input.complaint
	}, workflow.RegisterOptions{Name: UpgradeWorkflow})
	h.messageAt(time.Minute, "again", "")
	h.RegisterDelayedCallback(h.CancelWorkflow, time.Hour)
	h.ExecuteWorkflow(runTrigger, triggerState{Trigger: runs.Trigger{File: file}})
	meter.Usage().Check(t)
	if len(started.Clusters) != len(file.Clusters) || !slices.Equal(started.Options.Earlier, last.Origins) {
		t.Errorf("the upgrade got %d clusters and %d origins: %v", len(started.Clusters), len(started.Options.Earlier), started.complaint)
	}
}
