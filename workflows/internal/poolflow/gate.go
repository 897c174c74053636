package poolflow

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// GateState is what the gate carries.
type GateState struct {
	// Begun is set from just before the pool's first change.
	Begun bool `json:"touched,omitempty"`
	// Skip is set if the pool is not to begin.
	Skip bool `json:"skip,omitempty"`
	// Paused and Halted are what the pool waits for when it, or the whole fleet, is paused.
	Paused string `json:"paused,omitempty"`
	Halted string `json:"halted,omitempty"`
	// BeforeTimeouts is set while Paused is for drains that have timed out, to what it was before them.
	BeforeTimeouts *string `json:"beforeTimeouts,omitempty"`
	// TimedOutNode is the one of them that Paused names.
	TimedOutNode string `json:"timedOutNode,omitempty"`
	// LastOrder is the time of the latest pause or resume that had one.
	LastOrder time.Time `json:"lastOrder,omitzero"`
	// Opening is the latest reading of the maintenance windows.
	Opening spec.Opening `json:"opening,omitzero"`
}

// gate says whether the pool, or its next node, may start: nobody has paused the pool or
// the fleet, and its maintenance window is open. What is in flight does not ask.
type gate struct {
	*GateState
	calendar spec.Calendar
	report   *report
	news     *news
	writer   *cloudWriter
}

// closedFor is what the gate waits for, or nothing if it is open.
func (g *gate) closedFor() string { return cmp.Or(g.Paused, g.Halted, g.Opening.Closed) }

func (g *gate) open() bool { return g.closedFor() == "" }

// mayStart is open, with the maintenance windows read again if that is due.
func (g *gate) mayStart(ctx workflow.Context) (bool, error) {
	if now := workflow.Now(ctx); len(g.calendar) > 0 && !now.Before(g.Opening.Until) {
		var opening spec.Opening
		reading := workflow.ExecuteActivity(flow.Step(ctx, "Read the maintenance windows"), acts.ReadCalendar, g.calendar, now)
		if err := reading.Get(ctx, &opening); err != nil {
			return false, err
		}
		g.Opening = opening
	}
	return g.open(), nil
}

// untilWindowChanges is how long the maintenance window stays open, or closed.
func (g *gate) untilWindowChanges(ctx workflow.Context) time.Duration {
	if len(g.calendar) == 0 {
		return 24 * time.Hour
	}
	return g.Opening.Until.Sub(workflow.Now(ctx))
}

// awaitMayStart waits until the gate opens, or the pool is skipped.
func (g *gate) awaitMayStart(ctx workflow.Context) error {
	for {
		if may, err := g.mayStart(ctx); err != nil || may || g.skipped() {
			return err
		}
		if err := g.interruption(ctx); err != nil {
			return err
		}
		g.report.publish(ctx)
		what := g.closedFor()
		changed := func() bool { return g.closedFor() != what || g.skipped() || g.interruption(ctx) != nil }
		if _, err := flow.Await(ctx, g.untilWindowChanges(ctx), "Waiting for "+what, changed); err != nil {
			return err
		}
	}
}

// interruption is why a wait at the gate cannot go on.
func (g *gate) interruption(ctx workflow.Context) error {
	if err := g.news.failure(); err != nil {
		return err
	}
	// Node events go on arriving, however long the wait is. A write must not be cut in two.
	if flow.HistoryFull(ctx) && !g.writer.busy() {
		return flow.ErrHistoryFull
	}
	return nil
}

// awaitResume holds the pool for as long as it is paused.
func (g *gate) awaitResume(ctx workflow.Context) error {
	if g.Paused == "" {
		return nil
	}
	return g.await(ctx, func() bool { return g.Paused == "" })
}

// awaitUnpaused also waits for the fleet, but not for a maintenance window: add-ons are the rest of a hop that one has let begin.
func (g *gate) awaitUnpaused(ctx workflow.Context) error {
	return g.await(ctx, func() bool { return g.Paused == "" && g.Halted == "" })
}

func (g *gate) await(ctx workflow.Context, met func() bool) error {
	g.report.publish(ctx)
	if err := workflow.Await(ctx, func() bool { return met() || g.interruption(ctx) != nil }); err != nil {
		return err
	}
	if met() {
		return g.news.failure()
	}
	return g.interruption(ctx)
}

// begin lets the pool through. From here on it cannot be skipped, and must be restored.
func (g *gate) begin() { g.Begun = true }

func (g *gate) skip() { g.Skip = true }

func (g *gate) skipped() bool { return g.Skip && !g.Begun }

// takeOrder refuses a pause or a resume that a later one has overtaken on its way from the Upgrade.
func (g *gate) takeOrder(ctx workflow.Context, order protocol.Order) bool {
	if order.At.IsZero() {
		return true
	}
	if order.At.Before(g.LastOrder) && flow.Since(ctx, flow.OrdersByTime) {
		return false
	}
	g.LastOrder = order.At
	return true
}

func (g *gate) pause(why string) {
	g.Paused = fmt.Sprintf("poolroll resume %s (%s)", g.report.Status.Upgrade, why)
	g.BeforeTimeouts = nil
	g.news.wake()
}

// askPerson pauses the pool of its own accord.
func (g *gate) askPerson(ctx workflow.Context, why string) {
	g.pause(why)
	g.report.tellAwaitsPerson(ctx, g.Paused)
}

// askAboutDrain is askPerson for a pause that an order about the node ends too.
func (g *gate) askAboutDrain(ctx workflow.Context, node, why string) {
	before := cmp.Or(g.BeforeTimeouts, new(g.Paused))
	g.askPerson(ctx, why)
	g.BeforeTimeouts = before
	g.TimedOutNode = node
}

// drainsGoOn ends the pause for them, and no other.
func (g *gate) drainsGoOn() {
	if g.BeforeTimeouts != nil {
		g.Paused = *g.BeforeTimeouts
		g.BeforeTimeouts = nil
	}
}

func (g *gate) resume() {
	g.Paused = ""
	g.BeforeTimeouts = nil
	g.news.wake()
}

func (g *gate) halt(ctx workflow.Context, by string) {
	g.Halted = runs.FleetResume(by)
	// The order went to the Semaphore, so the run has no other record of it.
	if flow.Since(ctx, "note-fleet-pause") {
		g.report.note("the whole fleet was paused by " + by + " while this pool had its permit")
	}
}

func (g *gate) endHalt() { g.Halted = "" }
