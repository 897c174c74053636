package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

func newTriggerCommand() *cobra.Command {
	return group("trigger", "Store upgrade files that events start", newTriggerAddCommand(), newTriggerListCommand(), newTriggerRemoveCommand())
}

func newTriggerAddCommand() *cobra.Command {
	var source fileFlags
	command := &cobra.Command{
		Use:   "add -f FILE",
		Short: "Store an upgrade file, in place of any of the same name",
		Args:  noBareFile,
		RunE: action(func(command *cobra.Command, _ []string) error {
			file, err := source.loadToRun(command, runs.Options{})
			if err != nil {
				return err
			}
			return withSession(command, workers.Config{Role: workers.Follow}, func(s session) error {
				// Opening the bus makes the stream, so that an event is kept before any worker has run.
				err := s.WithBus(command.Context(), func(context.Context, *events.Bus) error { return nil })
				if err != nil && !errors.Is(err, workers.ErrNoBus) {
					return err
				}
				if err := s.AddTrigger(command.Context(), workflows.StoredFile{Upgrade: file, Source: source.read}); err != nil {
					return err
				}
				fmt.Fprintf(command.OutOrStdout(), "Stored trigger %s. A NATS message on %s starts it.\n", file.Name, events.TriggerSubject(file.Name))
				if !s.Served() {
					fmt.Fprintln(command.OutOrStdout(), "It hears events only while poolroll serve runs.")
				}
				return nil
			})
		}),
	}
	source.addTo(command)
	return command
}

func newTriggerListCommand() *cobra.Command {
	var format output
	command := &cobra.Command{
		Use:   "list",
		Short: "List the triggers, and what came of each one's latest event",
		Args:  cobra.NoArgs,
		RunE: action(func(command *cobra.Command, _ []string) error {
			statuses, err := readOrNone(command, control.Client.Triggers, []runs.TriggerStatus{})
			if err != nil {
				return err
			}
			return show(command, format, statuses, view.Triggers)
		}),
	}
	format.addTo(command)
	return command
}

func newTriggerRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a trigger; a run that it has started goes on",
		Args:  cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			return withSession(command, workers.Config{Role: workers.Read}, func(s session) error {
				if err := s.RemoveTrigger(command.Context(), args[0], caller{}.order()); err != nil {
					return err
				}
				fmt.Fprintf(command.OutOrStdout(), "Removed trigger %s.\n", args[0])
				return nil
			})
		}),
	}
}
