package activities

import (
	"context"
	"slices"

	"go.temporal.io/sdk/activity"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// Archive keeps runs' reports for longer than Temporal keeps the runs.
type Archive interface {
	// LastRun is the highest number among an upgrade's reports, or 0.
	LastRun(name string) int
	// Keep writes the report of a run that is about to end so.
	Keep(ctx context.Context, name, runID string, ending runs.Ending) error
}

// Predecessor is what a run takes over from the one before it.
type Predecessor struct {
	Run        int      `json:"run"`
	FailedWait string   `json:"failedWait,omitempty"`
	Unmended   []string `json:"unmended,omitempty"`
	HooksOwed  []string `json:"hooksOwed,omitempty"`
}

// FindPredecessor looks at the calling Upgrade's earlier runs.
func (a *Activities) FindPredecessor(ctx context.Context, name string) (Predecessor, error) {
	own := activity.GetInfo(ctx).WorkflowExecution
	all, err := memos.Runs(ctx, a.config.Temporal, memos.OfID(own.ID))
	if err != nil {
		return Predecessor{}, err
	}
	earlier, err := memos.Statuses(slices.DeleteFunc(all, func(run memos.Workflow) bool { return run.RunID() == own.RunID }))
	if err != nil {
		return Predecessor{}, err
	}
	var last Predecessor
	if len(earlier) > 0 {
		runs.Number(earlier)
		latest := earlier[len(earlier)-1]
		last = Predecessor{Run: latest.Run, FailedWait: latest.FailedWait, Unmended: latest.Unmended, HooksOwed: latest.HooksOwed}
	}
	if a.config.Archive != nil {
		last.Run = max(last.Run, a.config.Archive.LastRun(name))
	}
	return last, nil
}

// KeepReport archives the calling Upgrade's report, if this worker keeps any.
func (a *Activities) KeepReport(ctx context.Context, name string, ending runs.Ending) error {
	if a.config.Archive == nil {
		return nil
	}
	return a.config.Archive.Keep(ctx, name, activity.GetInfo(ctx).WorkflowExecution.RunID, ending)
}
