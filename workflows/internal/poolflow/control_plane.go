package poolflow

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// othersLimit outlasts the Lease of an installation that is lost.
const othersLimit = 2 * leaseDuration

// PlaneState is what a ControlPlane carries beyond what a Pool does.
type PlaneState struct {
	HopsMade int `json:"hopsMade,omitempty"`
	// Served is the latest version that the API server was seen to arrive at.
	Served string `json:"served,omitempty"`
}

// plane is one run of the ControlPlane workflow. It takes its turn, its orders and its Lease as a Pool does.
type plane struct{ *pool }

// RunControlPlane is the workflow.
func RunControlPlane(ctx workflow.Context, state State) (Result, error) {
	p, err := newPool(ctx, &state)
	if err != nil {
		return Result{}, err
	}
	return plane{p}.run(ctx)
}

func (p plane) run(ctx workflow.Context) (Result, error) {
	err := p.upgrade(ctx)
	if errors.Is(err, flow.ErrHistoryFull) {
		err = p.continueAsNew(ctx)
	}
	if workflow.IsContinueAsNewError(err) {
		return Result{}, err
	}
	phase := p.explain(ctx, err)
	if phase == runs.PhaseFailed {
		p.warnUpgrade(flow.Uncancelled(ctx))
	}
	if err != nil && p.gate.Begun {
		p.report.Status.Message = sentences(p.report.Status.Message, p.whereItStands())
	}
	p.permit.release(ctx)
	return p.finish(ctx, phase)
}

func (p plane) upgrade(ctx workflow.Context) error {
	if p.job.ClearLeases {
		return cmp.Or(p.lease.take(ctx), errUpToDate)
	}
	if _, err := p.permit.take(ctx); err != nil {
		return err
	}
	for p.state.HopsMade < len(p.job.Hops) {
		if err := p.hop(ctx, p.job.Hops[p.state.HopsMade]); err != nil {
			return err
		}
		p.state.HopsMade++
		p.report.Status.Done++
	}
	return nil
}

// hop is the runbook.
func (p plane) hop(ctx workflow.Context, hop runs.Hop) error {
	before, err := p.check(ctx, hop)
	if err != nil {
		return err
	}
	if hop.From != hop.To {
		// No cloud stops this, so a cancel waits for it, and keeps the pools away meanwhile.
		if err := p.upgradePlane(flow.Uncancelled(ctx), hop, before); err != nil {
			return err
		}
	}
	for _, step := range hop.AddOns {
		if err := p.upgradeAddOn(ctx, step); err != nil {
			return err
		}
	}
	p.report.setStep("checking the cluster at " + hop.To)
	if err := p.workloads.await(ctx); err != nil {
		return err
	}
	return p.health.await(ctx)
}

// check waits until the hop may begin. Before the first, it gives its permit back for as long as that takes.
func (p plane) check(ctx workflow.Context, hop runs.Hop) (activities.HopReview, error) {
	for {
		review, err := p.examine(ctx, hop)
		if err != nil {
			return review, err
		}
		may, err := p.gate.mayStart(ctx)
		switch {
		case err != nil:
			return review, err
		case may && p.gate.Skip:
			// Another pool has failed. What cannot be undone does not go on after that.
			return review, errSkipped
		case may:
			p.begin(ctx, review)
			return review, nil
		case p.gate.Begun:
			err = p.gate.awaitMayStart(ctx)
		default:
			err = p.permit.awaitTurn(ctx)
		}
		if err != nil {
			return review, err
		}
	}
}

func (p plane) begin(ctx workflow.Context, review activities.HopReview) {
	p.gate.begin()
	p.workloads.begin(&review.Census)
	p.post(ctx, memos.Before, memos.Found{Census: &review.Census})
	p.report.Status.Started = cmp.Or(p.report.Status.Started, workflow.Now(ctx))
}

// examine fails unless the control plane is ours, healthy and free of blockers, and nobody else rolls its pools.
func (p plane) examine(ctx workflow.Context, hop runs.Hop) (review activities.HopReview, err error) {
	p.report.Status.Phase = runs.PhaseRunning
	p.report.setStep("checking that it is safe to go to " + hop.To)
	p.report.publish(ctx)
	if err := p.lease.take(ctx); err != nil {
		return review, err
	}
	if err := p.health.await(ctx); err != nil {
		return review, err
	}
	request := activities.HopRequest{
		Plane: p.ref, Hops: p.job.Hops[p.state.HopsMade:], AddOns: p.job.AddOns, Waive: p.job.Policy.Waive, IgnoreBlockers: p.job.IgnoreBlockers,
	}
	defer p.report.clearWaiting()
	for began := workflow.Now(ctx); ; {
		review = activities.HopReview{}
		if err := workflow.ExecuteActivity(flow.Step(ctx, "Check the hop to "+hop.To), acts.ReviewHop, request).Get(ctx, &review); err != nil {
			return review, err
		}
		switch {
		case review.HeldBy != "" && workflow.Now(ctx).Sub(began) > othersLimit:
			return review, errors.New(review.HeldBy + "; run this again when that has ended")
		case review.HeldBy != "":
			err = p.report.sleep(ctx, backoff(ctx, began), "the cluster to itself: "+review.HeldBy)
		case review.Blockers != "":
			return review, BlockedError{review.Blockers}
		default:
			return review, cmp.Or(p.lease.awaitCurrent(ctx), p.news.failure())
		}
		if err != nil {
			return review, err
		}
	}
}

func (p plane) upgradePlane(ctx workflow.Context, hop runs.Hop, before activities.HopReview) error {
	p.report.setStep("upgrading it to " + hop.To + "; its API server may be away")
	p.report.publish(ctx)
	request := activities.PlaneRequest{Version: hop.To, Token: tokenOf(ctx)}
	if err := p.writer.change(ctx, "upgrade the control plane to "+hop.To, activities.Change{ControlPlane: &request}); err != nil {
		return err
	}
	moved, err := p.awaitServed(ctx, hop.To, before)
	if err != nil {
		return err
	}
	p.state.Served = hop.To
	p.report.note(fmt.Sprintf("its API server went from %s to %s", hop.From, hop.To))
	if !p.lease.LeaseLost {
		// A server that is starting may refuse a renewal of the Lease.
		p.news.Failure = ""
	}
	if len(moved) > 0 {
		return fmt.Errorf("the cloud has changed pools along with the control plane, which poolroll did not ask for: %s. Look at them before you go on",
			text.JoinClauses(moved))
	}
	return nil
}

// awaitServed takes the API server's own word, and not the cloud's. It returns the pools that have changed with the hop.
func (p plane) awaitServed(ctx workflow.Context, version string, before activities.HopReview) (moved []string, err error) {
	defer p.report.clearWaiting()
	request := activities.ArrivalRequest{Plane: p.ref, Version: version, Releases: before.Releases}
	for began := p.report.clock.Now(ctx); ; {
		var arrival activities.Arrival
		if err := workflow.ExecuteActivity(flow.Step(ctx, "Ask the API server for its version"), acts.CheckArrival, request).Get(ctx, &arrival); err != nil {
			return nil, err
		}
		waited := p.report.clock.Now(ctx).Sub(began)
		switch timeout := p.job.Settings.ProvisionTimeout; {
		case arrival.NotYet == "":
			return arrival.Moved, nil
		case waited >= timeout.Std():
			return nil, fmt.Errorf("the cloud reports %s, but after %s the API server has not got there: %s", version, timeout, arrival.NotYet)
		}
		what := fmt.Sprintf("the API server to serve %s (%s)", version, arrival.NotYet)
		if err := p.report.sleep(ctx, min(max(quickPoll, waited/4), 30*time.Second), what); err != nil {
			return nil, err
		}
	}
}

func (p plane) upgradeAddOn(ctx workflow.Context, step runs.AddOnStep) error {
	if err := cmp.Or(ctx.Err(), p.gate.awaitUnpaused(ctx)); err != nil {
		return err
	}
	what := fmt.Sprintf("add-on %s to %s", step.Name, step.To)
	p.report.setStep("updating " + what)
	p.report.publish(ctx)
	request := activities.AddOnRequest{Name: step.Name, Version: step.To, Token: tokenOf(ctx)}
	if err := p.writer.change(flow.Uncancelled(ctx), "update "+what, activities.Change{AddOn: &request}); err != nil {
		return err
	}
	p.report.note(fmt.Sprintf("add-on %s went from %s to %s", step.Name, step.From, step.To))
	return nil
}

func tokenOf(ctx workflow.Context) string { return workflow.GetInfo(ctx).FirstRunID }

func (p plane) whereItStands() string {
	return fmt.Sprintf("The control plane was last seen to serve %s. The same command carries on from there", cmp.Or(p.state.Served, p.job.Hops[0].From))
}
