package workflows

import (
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/nodeflow"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

func lasting(d time.Duration) *spec.Duration { return new(spec.Duration(d)) }

// wantAbout allows for the minute that a pass of a held drain takes.
func (h *harness) wantAbout(pattern string, want time.Duration) {
	h.t.Helper()
	if got := h.find(pattern); len(got) != 1 || got[0].at < want || got[0].at > want+2*time.Minute {
		h.t.Errorf("want one %s soon after %s, got %v", pattern, want, got)
	}
}

func TestADrainThatDoesNotGetOnIsToldOfOnceAndEarly(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{30 * time.Minute: 5 * time.Minute, 6 * time.Minute: 3 * time.Minute} {
		h, input := nodeHarness(t)
		input.Settings.DrainTimeout = spec.Duration(timeout)
		holdDrain(h)
		h.ExecuteWorkflow(nodeflow.Run, input)
		h.wantAbout("node-stuck shop/web", want)
	}
}

func TestOrdersMoveADrainsDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		signal string
		order  any
		want   time.Duration
	}{
		"a retry":           {SignalRetryNode, Order{}, 50 * time.Minute},
		"a longer timeout":  {SignalSet, SetOrder{Amendment: spec.Amendment{DrainTimeout: lasting(time.Hour)}}, time.Hour},
		"a shorter timeout": {SignalSet, SetOrder{Amendment: spec.Amendment{DrainTimeout: lasting(time.Minute)}}, 20 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			h, input := nodeHarness(t)
			holdDrain(h)
			h.signalAt(20*time.Minute, c.signal, c.order)
			h.ExecuteWorkflow(nodeflow.Run, input)
			h.wantAbout("node-report failure", c.want)
		})
	}
}

func TestAForcedDrainDeletesAtOnceAndSaysWhat(t *testing.T) {
	h, input := nodeHarness(t)
	input.Settings.OnDrainTimeout = spec.OnTimeoutPause
	input.Settings.DrainTimeout = spec.Duration(time.Millisecond)
	h.mock("Drain", func(r activities.DrainRequest) (activities.DrainResult, error) {
		if r.Drain.Force {
			return activities.DrainResult{Drain: r.Drain}, nil
		}
		return activities.DrainResult{Drain: r.Drain, Holds: []clusterstate.DrainBlocker{{Object: "pod shop/web", Forcible: true}}, Lost: -time.Second}, nil
	})
	h.signalAt(time.Hour, SignalForceNode, Order{})
	h.signalAt(2*time.Hour, protocol.SignalRemoval, protocol.Removal{Removed: true})
	h.ExecuteWorkflow(nodeflow.Run, input)
	h.wantSuccess()
	h.wantFirstAt(`node-report "forcing" shop/web`, time.Hour)
	h.wantInOrder(`node-report "timedOut"`, `node-report "forcing"`, `node-report "drained" "byForce":true`)
}

func nodeOrder(signal, node string) protocol.RoutedOrder {
	return protocol.RoutedOrder{Signal: signal, NodeOrder: NodeOrder{Node: node}}
}

func TestAnOrderAboutATimedOutNodeEndsItsPauseAndNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		pausedAt time.Duration
		want     runs.Phase
	}{
		"alone":                 {time.Hour, runs.PhaseRunning},
		"under a person's":      {30 * time.Second, runs.PhasePaused},
		"with a person's after": {90 * time.Second, runs.PhasePaused},
	} {
		t.Run(name, func(t *testing.T) {
			h, state := poolHarness(t, 0)
			h.signalAt(c.pausedAt, SignalPause, Order{})
			h.signalAt(time.Minute, protocol.SignalNodeReport, protocol.NodeReport{Kind: protocol.NodeTimedOut, MachineID: "n1", TimedOut: "n1 timed out"})
			h.signalAt(2*time.Minute, protocol.SignalNodeOrder, nodeOrder(SignalRetryNode, "n1"))
			var phase runs.Phase
			h.RegisterDelayedCallback(func() {
				phase = queryStatus[runs.PoolStatus](h).Phase
				h.CancelWorkflow()
			}, 3*time.Minute)
			h.ExecuteWorkflow(poolflow.Run, state)
			h.wantFirstAt("retry-node n1", 2*time.Minute)
			if phase != c.want {
				t.Errorf("the pool is %s, want %s", phase, c.want)
			}
		})
	}
}

func TestAPauseNamesADrainThatStillHoldsIt(t *testing.T) {
	h, state := poolHarness(t, 0)
	for i, node := range []string{"n2", "n1"} {
		report := protocol.NodeReport{Kind: protocol.NodeTimedOut, MachineID: node, TimedOut: node + " timed out"}
		h.signalAt(time.Minute+time.Duration(i)*time.Second, protocol.SignalNodeReport, report)
	}
	h.signalAt(2*time.Minute, protocol.SignalNodeOrder, nodeOrder(SignalRetryNode, "n1"))
	var status runs.PoolStatus
	h.RegisterDelayedCallback(func() {
		status = queryStatus[runs.PoolStatus](h)
		h.CancelWorkflow()
	}, 3*time.Minute)
	h.ExecuteWorkflow(poolflow.Run, state)
	if status.Phase != runs.PhasePaused || !strings.Contains(status.Waiting, "n2") || strings.Contains(status.Waiting, "n1") {
		t.Errorf("the pool is %s, and waits for %s", status.Phase, status.Waiting)
	}
}

func TestASecondPauseKeepsTheNameOfTheFirst(t *testing.T) {
	h, input := upgradeHarness(t)
	h.signalAt(time.Second, SignalPause, Order{By: "first"})
	h.signalAt(2*time.Second, SignalPause, Order{By: "second"})
	var waiting string
	h.RegisterDelayedCallback(func() {
		waiting = queryStatus[runs.Status](h).Waiting
		h.CancelWorkflow()
	}, 3*time.Second)
	h.ExecuteWorkflow(runUpgrade, input)
	if !strings.Contains(waiting, "paused by first") {
		t.Errorf("it waits for %s", waiting)
	}
}

func TestANodeThatIsDrainedJustAfterItsSkipIsNotRemoved(t *testing.T) {
	h, state := poolHarness(t, 0)
	h.mock("Reopen", func() error { return nil })
	h.RegisterDelayedCallback(func() {
		h.SignalWorkflow(protocol.SignalNodeOrder, nodeOrder(SignalSkipNode, "n1"))
		h.SignalWorkflow(protocol.SignalNodeReport, protocol.NodeReport{Kind: protocol.NodeDrained, MachineID: "n1"})
	}, time.Minute)
	drainedAt(h, 2*time.Minute, "n2", "n3")
	h.mock("ChangeCloud", func(c activities.Change) (activities.ChangeResult, error) {
		return activities.ChangeResult{Change: c, Done: c.Remove == nil || h.elapsed() >= 3*time.Minute, RetryAfter: time.Minute}, nil
	})
	h.signalAt(150*time.Second, protocol.SignalNodeOrder, nodeOrder(SignalSkipNode, "n2"))
	h.ExecuteWorkflow(poolflow.Run, state)
	h.wantInOrder("cancel n1", "Reopen n1", removeCall+` "n2"`)
	wantNone(h, "ChangeCloud", func(c activities.Change) bool { return len(c.Remove) > 0 && c.Remove[0].Node == "n1" })
	h.wantCount("order-answer drained, removed", 1)
}

func TestManyStuckDrainsMakeOneNoticeAndOneAllClear(t *testing.T) {
	h, state := poolHarness(t, 0)
	for i, node := range []string{"n1", "n2"} {
		at := time.Duration(i+1) * time.Minute
		h.signalAt(at, protocol.SignalStuck, protocol.StuckReport{Node: node, Why: "held"})
		h.signalAt(5*time.Minute+at, protocol.SignalStuck, protocol.StuckReport{Node: node})
	}
	drainedAt(h, 10*time.Minute, "n1", "n2", "n3")
	h.ExecuteWorkflow(poolflow.Run, state)
	h.wantAbout(`Publish "stuck"`, time.Minute)
	h.wantAbout(`Publish "unstuck"`, 7*time.Minute)
}

func TestACheckThatFailsForAWhileIsToldOfAndOnRecord(t *testing.T) {
	h, state := poolHarness(t, 0)
	state.Policy.Checks = []spec.Check{{Name: "errors"}}
	h.mock("RunChecks", func() ([]string, error) {
		if h.elapsed() < 7*time.Minute {
			return []string{"too many"}, nil
		}
		return []string{""}, nil
	})
	var wait runs.Wait
	h.RegisterDelayedCallback(func() { wait = queryStatus[runs.PoolStatus](h).Wait }, time.Minute)
	drainedAt(h, 10*time.Minute, "n1", "n2", "n3")
	h.ExecuteWorkflow(poolflow.Run, state)
	h.wantAbout(`Publish "stuck" errors`, 5*time.Minute)
	h.wantAbout(`Publish "unstuck" errors`, 7*time.Minute)
	if wait.Until.Sub(wait.Since) != spec.DefaultCheckTimeout.Std() || wait.Since.Sub(testStart) > time.Second {
		t.Errorf("the wait is %+v", wait)
	}
	failures := queryStatus[runs.PoolStatus](h).CheckFailures
	if len(failures) != 1 || failures[0].Why != "too many" || failures[0].To.Sub(failures[0].From).Truncate(time.Minute) != 7*time.Minute {
		t.Errorf("the record has %+v", failures)
	}
}

func TestAPermitIsWidenedOnlyWithinTheFleetsLimit(t *testing.T) {
	h := newHarness(t)
	h.mock("FindClosed", func() ([]string, error) { return nil, nil })
	h.signalAt(time.Second, protocol.SignalWiden, permits.Claim{ID: "a", Surge: 9})
	h.RegisterDelayedCallback(h.CancelWorkflow, time.Minute)
	holders := []permits.Claim{{ID: "a", Surge: 1}, {ID: "b", Surge: 2}}
	h.ExecuteWorkflow(runSemaphore, semaphoreState{Continued: true, Permits: permits.State{Limits: permits.Limits{SurgeNodes: 6}, Holders: holders}})
	h.wantCount(`permit "a" "granted":true "surge":4`, 1)
}

// wantOrders takes a piece of each order's refusal, or "" for one that was taken.
func (h *harness) wantOrders(refusals ...string) {
	h.t.Helper()
	orders := queryStatus[runs.Status](h).Orders
	if len(orders) != len(refusals) {
		h.t.Fatalf("the orders on record are %+v, want %d", orders, len(refusals))
	}
	for i, want := range refusals {
		if got := orders[i].Refused; !strings.Contains(got, want) || (got == "") != (want == "") || orders[i].Pending {
			h.t.Errorf("order %d is %+v, want the refusal %q", i, orders[i], want)
		}
	}
}

func TestAStageCanRefuseItsStartersApproval(t *testing.T) {
	h, input := upgradeHarness(t)
	input.Stages[1].Approval, input.Stages[1].AllowSelfApproval = true, new(false)
	input.Options.By = "roller@laptop"
	for i, by := range []string{"early", "", "Roller@desktop", "reviewer@laptop"} {
		h.signalAt(time.Duration(i)*2*time.Hour+time.Second, SignalApprove, Order{By: by})
	}
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantFirstAt("Pool west/apps", 6*time.Hour)
	h.wantOrders("no stage was waiting", "needs the approver's name", "roller@laptop started this run", "")
	h.wantCount("Publish awaits-approval west/apps, west/batch Stage canary 2 of 2 pools", 1)

	h, _ = upgradeHarness(t)
	input.Options.By = ""
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantFailure("give your name as options.by")
	h.wantCount("Pool", 0)
}

func TestSettingsThatAreSetReachRunningAndLaterPools(t *testing.T) {
	h, input := upgradeHarness(t)
	h.signalAt(10*time.Second, SignalSet, map[string]any{"maxSurge": "3", "by": "on-call"})
	h.signalAt(20*time.Second, SignalSet, map[string]any{"drainTimeout": "2h"})
	h.signalAt(30*time.Second, SignalSet, map[string]any{"drainTimeout": 30})
	h.signalAt(40*time.Second, SignalSet, map[string]any{"strategy": "native", "soak": "1h"})
	h.signalAt(50*time.Second, SignalSet, map[string]any{"maxSurge": 0})
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantOrders("", "", "no unit", `unknown field "strategy"`, "cannot go below 1")
	h.wantCount(`set pool/east/apps "maxSurge":3 "drainTimeout":"2h"`, 1)
	h.wantCount(`Pool west/apps "maxSurge":3 "drainTimeout":"2h" "soak":"0s"`, 1)
}

func TestAnOrderAboutANodeIsOnRecordWithItsOutcome(t *testing.T) {
	h, input := upgradeHarness(t)
	h.mock("FindNode", func(name string) (activities.NodeSearch, error) {
		if name == "typo" {
			return activities.NodeSearch{Refused: "there is none"}, nil
		}
		return activities.NodeSearch{Pool: testPool, Node: "n1"}, nil
	})
	h.mock("JudgeDrainOrder", func(_ nodepool.PoolRef, _ string, force bool) (string, error) {
		return map[bool]string{true: "only data holds it"}[force], nil
	})
	h.signalAt(time.Second, SignalSkipNode, NodeOrder{Node: "typo"})
	h.signalAt(2*time.Second, SignalForceNode, NodeOrder{Node: "n1"})
	h.signalAt(3*time.Second, SignalSkipNode, NodeOrder{Node: "east/n1"})
	h.signalAt(4*time.Second, protocol.SignalAnswer, protocol.Answer{Number: 2})
	h.signalAt(5*time.Second, SignalRetryNode, NodeOrder{Node: "n1"})
	h.signalAt(10*time.Minute, SignalSkipSoak, Order{})
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantOrders("there is none", "only data holds it", "", "its pool ended first", "no node was soaking")
	h.wantCount("node-order pool/east/apps", 2)
}

func TestALaterPoolClaimsItsPlannedSurgeAndAsksForTheRest(t *testing.T) {
	h, input := upgradeHarness(t)
	h.mock("PlanBlockers", func(request activities.PlanRequest) (runs.Plan, error) {
		ref := nodepool.PoolRef{Cluster: request.Cluster.Name, ClusterID: request.Cluster.Name, Name: "apps"}
		return runs.Plan{Pools: []runs.PoolPlan{{PoolRef: ref, Settings: spec.DefaultSettings(), Size: 20, Surge: 2}}}, nil
	})
	h.signalAt(time.Second, SignalSet, SetOrder{Amendment: spec.Amendment{MaxSurge: &spec.Amount{Value: 10}}})
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantCount(`Pool west/apps "maxSurge":10 "surge":2 "surgeSet":true`, 1)
}

func TestATriggersRunHeedsARollbackThatCameSinceItsPlan(t *testing.T) {
	h, input := upgradeHarness(t)
	input.Options.Cause = "a tick"
	h.mock("FindHolds", func() ([]runs.Hold, error) { return []runs.Hold{{Upgrade: "by-hand", PoolID: "west/apps"}}, nil })
	h.ExecuteWorkflow(runUpgrade, input)
	h.wantFailure("the rollback of by-hand took it back")
	h.wantCount("Pool", 2)
}
