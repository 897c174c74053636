package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows"
)

// ErrNoRun means that Temporal has no run of that number.
var ErrNoRun = errors.New("no such run")

// History returns the runs of an upgrade that Temporal still has, the oldest first, each with its number.
func (c Client) History(ctx context.Context, name string) ([]Run, error) {
	latest, err := c.Read(ctx, name, "")
	if err != nil {
		return nil, err
	}
	listed, err := memos.Runs(ctx, c.Temporal, memos.OfID(workflows.UpgradeID(name)))
	if err != nil {
		return nil, err
	}
	var all []Run
	for _, upgrade := range listed {
		// The list may lack the latest, or have one that has started since.
		if upgrade.RunID() == latest.ID {
			break
		}
		run, err := c.read(ctx, name, upgrade)
		if err != nil {
			return nil, err
		}
		all = append(all, run)
	}
	all = append(all, latest)
	statuses := statusesOf(all)
	runs.Number(statuses)
	for i := range all {
		all[i].Run = statuses[i].Run
	}
	return all, nil
}

func statusesOf(all []Run) (statuses []runs.Status) {
	for _, run := range all {
		statuses = append(statuses, run.Status)
	}
	return statuses
}

// AllHistory is History for every upgrade.
func (c Client) AllHistory(ctx context.Context) ([]Run, error) {
	names, err := c.upgradeNames(ctx)
	if err != nil {
		return nil, err
	}
	var all []Run
	for _, name := range names {
		own, err := c.History(ctx, name)
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
	}
	slices.SortStableFunc(all, func(a, b Run) int { return a.Started.Compare(b.Started) })
	return all, nil
}

// UpTo cuts a history off after the run of this number.
func UpTo(history []Run, number int) ([]Run, error) {
	i := slices.IndexFunc(history, func(run Run) bool { return run.Run == number })
	if i < 0 {
		first, last := history[0], history[len(history)-1]
		return nil, fmt.Errorf("%w: Temporal has runs %d to %d of %s; poolroll history %[4]s lists them", ErrNoRun, first.Run, last.Run, last.Name)
	}
	return history[:i+1], nil
}
