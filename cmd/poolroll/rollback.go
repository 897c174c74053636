package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/cmd/poolroll/internal/view"
	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows"
)

func newRollbackCommand() *cobra.Command {
	var settings settingFlags
	var run runFlags
	command := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Roll the pools that an upgrade changed back to what it found, and follow that",
		Args:  cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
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
	return command
}

func (f *runFlags) rollBack(command *cobra.Command, s session, last control.Run, settings settingFlags) error {
	out, origins := command.OutOrStdout(), last.Origins()
	if unchanged := last.Unchanged(); len(unchanged) > 0 {
		fmt.Fprintf(out, "These were at the target when it first looked, so no earlier release is known, and they stay as they are: %s.\n",
			view.Plain(text.JoinNames(unchanged)))
	}
	if len(origins) == 0 {
		fmt.Fprintf(out, "Upgrade %s changed no pool, so there is nothing to roll back.\n", last.Name)
		return nil
	}
	started, err := s.Input(command.Context(), last)
	if err != nil {
		return err
	}
	input := workflows.UpgradeInput{Options: f.options}
	input.Options.Rollback, input.Options.Earlier = true, origins
	if input.Upgrade, err = settings.over(started.Upgrade, "upgrade "+last.Name); err != nil {
		return err
	}
	return f.start(command, s, input)
}
