package workflows_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// ordered are large enough for an order to leave other nodes to do.
func ordered() []scenario {
	all := []scenario{selfManaged, viaSpare, replaced}
	for i := range all {
		all[i].name += ", to order"
		all[i].config.Size = 3
		all[i].config.Unavailable = 0
	}
	return all
}

// orderAt gives the Pool a signal at one cloud call of a roll.
func (r *rig) orderAt(at cloudCall, signal string, order any) runs.PoolStatus {
	r.cloud.meddle = func(call cloudCall) mishap {
		if call.number == at.number {
			r.server.signal(poolID, signal, order)
		}
		return mishap{}
	}
	defer func() { r.cloud.meddle = nil }()
	return r.roll()
}

// eachOrderTime takes every few calls, to save time.
func (s sweep) eachOrderTime(t *testing.T, test func(*testing.T, *rig, cloudCall)) {
	for i, call := range s.cleanRoll(t) {
		if thorough() || i%3 == 0 {
			t.Run(fmt.Sprint(call.number, " ", call), func(t *testing.T) { test(t, newRig(t, s.scenario, s.seed), call) })
		}
	}
}

func TestASkippedNodeOutlivesTheRollWheneverTheOrderComes(t *testing.T) {
	eachSweep(t, ordered(), func(t *testing.T, s sweep) {
		taken := 0
		s.eachOrderTime(t, func(t *testing.T, r *rig, call cloudCall) {
			var old []string
			for _, node := range r.pool.Snapshot().Nodes {
				old = append(old, node.Name)
			}
			chosen := old[(call.number+call.number/3)%len(old)]
			status := r.orderAt(call, protocol.SignalNodeOrder, protocol.RoutedOrder{Signal: workflows.SignalSkipNode, NodeOrder: workflows.NodeOrder{Node: chosen}})
			if len(status.SkippedNodes) == 0 {
				r.checkSuccess(status)
				return
			}
			taken++
			r.checkEnd(status)
			left := slices.DeleteFunc(old, func(name string) bool { return r.pool.Snapshot().Node(name) == nil })
			if !slices.Equal(left, []string{chosen}) || status.Phase != runs.PhaseFailed || !status.OnlySkips {
				t.Errorf("after a skip of %s, %v are left, and the pool has %s: %s", chosen, left, status.Phase, status.Message)
			}
			r.checkSuccess(r.roll())
		})
		if taken < 2 {
			t.Errorf("only %d orders were taken", taken)
		}
	})
}

func TestARollKeepsToASurgeThatIsSetAtAnyTime(t *testing.T) {
	for _, change := range [][2]int{{1, 3}, {2, 1}} {
		from, to := change[0], change[1]
		scenarios := ordered()
		for i := range scenarios {
			scenarios[i].name += fmt.Sprintf(" from %d to %d", from, to)
			scenarios[i].config.Surge = from
		}
		eachSweep(t, scenarios, func(t *testing.T, s sweep) {
			s.eachOrderTime(t, func(t *testing.T, r *rig, call cloudCall) {
				order := workflows.SetOrder{Amendment: spec.Amendment{MaxSurge: &spec.Amount{Value: to}}}
				// A machine that was asked for before the order may still come, but not after a later removal.
				// The environment delivers a signal only once its clock moves.
				most, last, binds := 0, 0, false
				var given time.Time
				r.cloud.meddle = func(now cloudCall) mishap {
					if now.number == call.number {
						given = r.server.env.Now()
						r.pool.Surge = max(from, to)
						r.server.signal(poolID, workflows.SignalSet, order)
					}
					machines := r.pool.Machines()
					if binds && machines > last && machines > r.config.Size+to {
						t.Errorf("at %s the pool has grown to %s", now, r.pool)
					}
					binds = binds || now.number > call.number && now.verb == remove && r.server.env.Now().After(given)
					most, last = max(most, machines), machines
					return mishap{}
				}
				r.checkSuccess(r.roll())
				if want := r.config.Size + to; call.number == 0 && most < want {
					t.Errorf("the pool had up to %d machines, want %d", most, want)
				}
			})
		})
	}
}

func TestTheOthersGoOnAroundASkippedNodeThatIsNotReady(t *testing.T) {
	r := newRig(t, ordered()[0], 0)
	broken := r.pool.Snapshot().Nodes[0].Name
	r.pool.Break(broken)
	r.cloud.meddle = func(call cloudCall) mishap {
		if call.verb == resize {
			r.server.signal(poolID, protocol.SignalNodeOrder, protocol.RoutedOrder{Signal: workflows.SignalSkipNode, NodeOrder: workflows.NodeOrder{Node: broken}})
		}
		return mishap{}
	}
	if status := r.roll(); !status.OnlySkips || status.Done < 2 {
		t.Errorf("the pool has ended after %d machines: %s", status.Done, status.Message)
	}
}
