package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

func newRollbackCommand() *cobra.Command {
	var settings settingFlags
	var run runFlags
	var dryRun bool
	command := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Roll the pools that an upgrade changed back to what it found, and follow that",
		Args:  cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			if dryRun {
				return withRun(command, workers.Read, args[0], func(s session, last control.Run) error {
					return run.planRollback(command, s, last, settings)
				})
			}
			return run.inSession(command, func(s session) error {
				return run.startOrRejoin(command, s, args[0], func(last control.Run) error {
					switch {
					case last.ID == "":
						return control.Unknown(args[0])
					case last.Phase.Ended():
						return run.rollBack(command, s, last, settings)
					case last.Rollback:
						return run.rejoin(command, s, last, nil)
					}
					return badInput(fmt.Errorf("upgrade %[1]s is still %[2]s; run poolroll cancel %[1]s first", last.Name, last.Phase))
				})
			})
		}),
	}
	settings.addTo(command)
	run.addTo(command)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show the plan of the rollback, and change nothing")
	return command
}

func (f *runFlags) rollBack(command *cobra.Command, s session, last control.Run, settings settingFlags) error {
	input, err := f.rollbackOf(command, s, last, settings)
	if err != nil {
		return err
	}
	if len(input.Options.Earlier) == 0 {
		jsonLine(command, f.format, runs.Status{Name: last.Name, Rollback: true, Phase: runs.PhaseSucceeded, Pools: []runs.PoolStatus{}})
		return nil
	}
	if !slices.ContainsFunc(input.Options.Earlier, func(origin runs.Origin) bool { return !origin.ControlPlane }) {
		view.LeftOut(f.format.words(command), runs.ClustersLeftOut(input.Upgrade, input.Options))
		return exitError{exitBlocked, fmt.Errorf("upgrade %s changed only control planes, so nothing was rolled back", last.Name)}
	}
	return f.start(command, s, input)
}

// planRollback also takes a run that has yet to end, so that a person can look before they cancel it.
func (f *runFlags) planRollback(command *cobra.Command, s session, last control.Run, settings settingFlags) error {
	if !last.Phase.Ended() && !last.Rollback {
		fmt.Fprintf(f.format.words(command), "Upgrade %[1]s is still %[2]s, so this is for the pools that it has begun. Run poolroll cancel %[1]s before the rollback.\n",
			last.Name, last.Phase)
	}
	input, err := f.rollbackOf(command, s, last, settings)
	if err != nil {
		return err
	}
	plan, err := makePlan(command.Context(), input, toRunSome)
	if err != nil {
		return err
	}
	return showPlan(command, f.format, plan, view.Complete, input.Options)
}

// rollbackOf returns the input of a run's rollback, and says what that leaves out.
func (f *runFlags) rollbackOf(command *cobra.Command, s session, last control.Run, settings settingFlags) (workflows.UpgradeInput, error) {
	out := f.format.words(command)
	input := workflows.UpgradeInput{Upgrade: spec.Upgrade{Name: last.Name}, Options: f.options}
	input.Options.Rollback, input.Options.Earlier = true, last.Origins()
	if unchanged := last.Unchanged(); len(unchanged) > 0 {
		fmt.Fprintf(out, "These were at the target when it first looked, or only had nodes replaced, so no earlier release is known, and they stay as they are: %s.\n",
			view.Plain(text.JoinNames(unchanged)))
	}
	if len(input.Options.Earlier) == 0 {
		fmt.Fprintf(out, "Upgrade %s changed no pool, so there is nothing to roll back.\n", last.Name)
		return input, nil
	}
	started, err := s.Input(command.Context(), last)
	if err != nil {
		return input, err
	}
	input.Options.Source = started.Options.Source
	input.Upgrade, err = settings.over(started.Upgrade, "upgrade "+last.Name)
	return input, err
}
