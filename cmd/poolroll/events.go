package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
)

func newEventsCommand() *cobra.Command {
	var format output
	var reading events.Reading
	var dead bool
	var since *spec.Duration
	command := &cobra.Command{
		Use:   "events [NAME]",
		Short: "Print the life cycle of upgrades, pools and nodes, and follow it",
		Args:  cobra.MaximumNArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			if reading.Since = time.Unix(0, 0); since != nil {
				reading.Since = time.Now().Add(-since.Std())
			}
			if len(args) == 1 {
				reading.Upgrade = args[0]
			}
			err := withSession(command, workers.Config{Role: workers.Read}, func(s session) error {
				return s.WithBus(command.Context(), func(ctx context.Context, bus *events.Bus) error {
					if dead {
						return bus.FollowDeadLetters(ctx, reading, func(letter events.DeadLetter) error { return printDeadLetter(command, format, letter) })
					}
					return bus.FollowMilestones(ctx, reading, func(milestone runs.Milestone) error { return printMilestone(command, format, milestone) })
				})
			})
			if command.Context().Err() != nil {
				// Ctrl-C is how following ends.
				return nil
			}
			return err
		}),
	}
	format.addTo(command)
	flags := command.Flags()
	flags.Func("since", "leave out what is older than this `time`, such as 1h", setter(&since, spec.ParseDuration))
	flags.BoolVar(&reading.Stored, "no-follow", false, "print what is stored, and end")
	flags.BoolVar(&dead, "dead", false, "print the events that no trigger could act on, each with its reason")
	return command
}

func printMilestone(command *cobra.Command, format output, milestone runs.Milestone) error {
	if format.name != formatJSON {
		view.Stamped(command.OutOrStdout(), milestone.At, milestone.String())
		return nil
	}
	event, err := events.CloudEventOf(milestone)
	if err != nil {
		return err
	}
	return json.NewEncoder(command.OutOrStdout()).Encode(event)
}

func printDeadLetter(command *cobra.Command, format output, letter events.DeadLetter) error {
	if format.name == formatJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(letter)
	}
	view.Stamped(command.OutOrStdout(), letter.At, letter.Subject+": "+letter.Reason)
	return nil
}
