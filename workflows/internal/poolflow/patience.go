package poolflow

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

const (
	// cancelPatience is how long a cancelled pool waits for a busy cloud, in all.
	cancelPatience = time.Hour
	// lastChance is what each further wait gets once patience has run out.
	lastChance = 10 * time.Minute
)

// PatienceState is what patience carries.
type PatienceState struct {
	// PatienceEnds is zero for as long as no end is in sight.
	PatienceEnds time.Time `json:"patienceEnds,omitzero"`
}

// patience cuts short the waits for the cloud that no cancel reaches, such as a restore's. Each has
// a limit of hours, and a restore would otherwise spend that on every change to a group that is stuck.
type patience struct {
	*PatienceState
	// cancelled is the error of the workflow's own context.
	cancelled func() error
	// checked is when a wait last asked.
	checked time.Time
}

// runOut is called once the cloud has been found stuck.
func (p *patience) runOut(ctx workflow.Context) {
	p.PatienceEnds = workflow.Now(ctx)
	p.checked = p.PatienceEnds
}

// check fails if a wait for what, in which nothing has happened for so long, is to end.
// The time after a cancel counts from the first check that sees it.
func (p *patience) check(ctx workflow.Context, idle time.Duration, what string) error {
	now := workflow.Now(ctx)
	// No poll is as long as this.
	if gap := now.Sub(p.checked); gap > lastChance && !p.checked.IsZero() && !p.PatienceEnds.IsZero() && flow.Since(ctx, flow.WorkingTime) {
		p.PatienceEnds = p.PatienceEnds.Add(gap)
	}
	p.checked = now
	if p.PatienceEnds.IsZero() && p.cancelled() != nil {
		p.PatienceEnds = now.Add(cancelPatience)
	}
	ranOut := !p.PatienceEnds.IsZero() && !now.Before(p.PatienceEnds)
	if idle < lastChance || !ranOut && !flow.HistoryHalfSpent(ctx) || !flow.Since(ctx, flow.CloudDeadlines) {
		return nil
	}
	return gaveUp(idle, what)
}

func gaveUp(idle time.Duration, what string) error {
	return fmt.Errorf("gave up after %s waiting for %s", spec.Duration(idle.Round(time.Minute)), what)
}
