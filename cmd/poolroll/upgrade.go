package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows"
)

func newUpgradeCommand() *cobra.Command {
	var source fileFlags
	var run runFlags
	command := &cobra.Command{
		Use:   "upgrade -f FILE",
		Short: "Start the upgrade that a file names, or rejoin it, and follow it",
		Args:  nodesOrNothing(&run.options),
		RunE: action(func(command *cobra.Command, _ []string) error {
			file, err := source.loadToRun(command, run.options)
			if err != nil {
				return err
			}
			return run.inSession(command, func(s session) error {
				return run.startOrRejoin(command, s, file.Name, func(last control.Run) error {
					input := workflows.UpgradeInput{Upgrade: file, Options: run.options}
					switch {
					case last.ID == "" || last.Phase.Ended():
						input.Options.Earlier = last.Origins()
						input.Options.Unfinished = runs.UnfinishedRenewal(last.Status, run.options.AllNodes, run.options.Nodes, time.Now())
						input.Options.Source = source.read
						return run.start(command, s, input)
					case last.Rollback:
						return badInput(fmt.Errorf("upgrade %[1]s is being rolled back; follow that with poolroll rollback %[1]s, or cancel it first", file.Name))
					}
					return run.rejoin(command, s, last, &file)
				})
			})
		}),
	}
	source.addTo(command)
	run.addTo(command)
	addNodeFlags(command, &run.options)
	return command
}
