package poolflow

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// A pool has one alert for each check, and one for all its drains, since a single budget can hold dozens.

func (r *report) isStuck(subject runs.Stuck) bool {
	return slices.ContainsFunc(r.Status.Stuck, func(s runs.Stuck) bool { return s.Node == subject.Node && s.Check == subject.Check })
}

func (r *report) hasAlertFor(subject runs.Stuck) bool {
	return slices.ContainsFunc(r.Status.Stuck, func(s runs.Stuck) bool { return s.Check == subject.Check })
}

func (r *report) stick(ctx workflow.Context, subject runs.Stuck, why string) {
	if !r.hasAlertFor(subject) {
		r.tellOf(ctx, subject, runs.ChangeStuck, why)
	}
	r.addStuck(subject)
}

func (r *report) addStuck(subject runs.Stuck) {
	if !r.isStuck(subject) {
		r.Status.Stuck = slices.Concat(r.Status.Stuck, []runs.Stuck{subject})
	}
}

// unstick says how something has got on again. With no words it has not, and other notices tell what became of it.
func (r *report) unstick(ctx workflow.Context, subject runs.Stuck, how string) {
	if !r.isStuck(subject) {
		return
	}
	r.Status.Stuck = lists.Filter(r.Status.Stuck, func(s runs.Stuck) bool { return s.Node != subject.Node || s.Check != subject.Check })
	switch {
	case r.hasAlertFor(subject):
	case how == "":
		r.tellOf(ctx, subject, runs.ChangeCleared, "")
	default:
		r.tellOf(ctx, subject, runs.ChangeUnstuck, how)
	}
}

func (r *report) clearStuck(ctx workflow.Context) {
	for _, subject := range r.Status.Stuck {
		r.unstick(ctx, subject, "")
	}
}

func (r *report) tellOf(ctx workflow.Context, subject runs.Stuck, change runs.Change, message string) {
	milestone := r.poolMilestone(message)
	milestone.Change = change
	milestone.Node = subject.Node
	milestone.Check = subject.Check
	r.outbox.Add(ctx, milestone)
}
