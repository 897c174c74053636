package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

// runFlags are the flags of a command that starts a run.
type runFlags struct {
	options runs.Options
	detach  bool
	caller  caller
	follower
}

func (f *runFlags) addTo(command *cobra.Command) {
	addScopeFlags(command, &f.options)
	flags := command.Flags()
	flags.BoolVar(&f.detach, "detach", false, "start it and return; needs a running poolroll serve")
	f.addNoWaitTo(command)
	f.caller.addTo(command)
	f.format.addTo(command)
	command.MarkFlagsMutuallyExclusive("detach", "no-wait")
	flags.BoolVar(&f.options.IgnoreBlockers, "ignore-blockers", false, "try in spite of blockers; this never permits a loss of data")
	flags.BoolVar(&f.options.SkipBlockedPools, "skip-blocked-pools", false, "roll the pools that have no blocker, and end with status 3 if any had")
	flags.IntVar(&f.options.Priority, "priority", 0, "get permits ahead of upgrades with a lower `number`")
	flags.BoolVar(&f.options.IgnoreWindows, "ignore-windows", false, "start nodes whatever the file's maintenance windows and exclusions say")
}

var errNotServed = badInput(errors.New("--detach needs something to carry the upgrade on; start poolroll serve first, or leave the flag out"))

func (f *runFlags) inSession(command *cobra.Command, use func(session) error) error {
	if !f.detach {
		return withSession(command, workers.Config{Role: workers.Follow}, use)
	}
	err := withSession(command, workers.Config{Role: workers.Read}, func(s session) error {
		if !s.Served() {
			return errNotServed
		}
		return use(s)
	})
	if errors.Is(err, workers.ErrNoState) {
		return errNotServed
	}
	return err
}

// startOrRejoin calls decide with an upgrade's latest run, which is the zero Run if it has had none.
// It calls it again if another command has started a run meanwhile.
func (f *runFlags) startOrRejoin(command *cobra.Command, s session, name string, decide func(last control.Run) error) error {
	for {
		last, err := s.Read(command.Context(), name, "")
		if err != nil && !errors.Is(err, control.ErrUnknown) {
			return err
		}
		if last.Restoring {
			fmt.Fprintf(f.format.words(command), "The last run of %s was stopped from outside. Waiting for its pools to be restored.\n", name)
			_, err = follower{format: f.format}.follow(command, s, name, last.ID)
			if err != nil {
				return err
			}
			continue
		}
		if err := decide(last); !errors.Is(err, control.ErrRunning) {
			return err
		}
	}
}

// planLine is the first line of a run's JSON.
type planLine struct {
	Plan runs.Plan `json:"plan"`
}

func purposeOf(options runs.Options) planPurpose {
	if options.SkipBlockedPools {
		return toRunSome
	}
	return toRunAll
}

// start plans a run, and starts it unless there are blockers.
func (f *runFlags) start(command *cobra.Command, s session, input workflows.UpgradeInput) error {
	plan, err := makePlan(command.Context(), input, purposeOf(input.Options))
	if err != nil {
		return err
	}
	detail := view.Brief
	if input.Options.Rollback {
		detail = view.Complete
	}
	if since := input.Options.Unfinished.Since; slices.ContainsFunc(plan.Pools, func(pool runs.PoolPlan) bool {
		return !since.IsZero() && pool.To.Renewal.Since.Equal(since)
	}) {
		fmt.Fprintf(f.format.words(command), "Carrying on from the last run: nodes made since %s are not replaced again.\n", since.Local().Format(time.DateTime))
	}
	view.Plan(f.format.words(command), plan, detail)
	jsonLine(command, f.format, planLine{plan})
	if blockers := plan.Blockers(input.Options); len(blockers) > 0 && !input.Options.SkipBlockedPools {
		jsonLine(command, f.format, runs.RefusedRun(plan, blockers))
		return exitError{exitBlocked, fmt.Errorf("nothing was changed, because of %s", text.Plural(len(blockers), "blocker"))}
	}
	signed := f.caller.order()
	input.Options.By, input.Options.Reason = signed.By, signed.Reason
	runID, err := s.Start(command.Context(), input)
	if err != nil {
		return err
	}
	fmt.Fprintf(f.format.words(command), "Started %s.\n", runs.Title(input.Name, input.Options.Rollback))
	return f.join(command, s, input.Name, runID)
}

// join follows a run to its end, unless it is to be left to itself.
func (f *runFlags) join(command *cobra.Command, s session, name, runID string) error {
	words := f.format.words(command)
	if link := s.Link(workflows.UpgradeID(name), runID); link != "" {
		fmt.Fprintln(words, "Temporal UI:", link)
	}
	if !f.detach {
		return outcome(f.follow(command, s, name, runID))
	}
	fmt.Fprintf(words, "Follow it with: poolroll status %s\n", name)
	if f.format.name != formatJSON {
		return nil
	}
	run, err := s.Read(command.Context(), name, runID)
	if err == nil {
		jsonLine(command, f.format, run.Status)
	}
	return err
}
