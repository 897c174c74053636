package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
)

func newStatusCommand() *cobra.Command {
	var watcher follower
	var watch bool
	command := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show one upgrade, or list them all",
		Args:  cobra.MaximumNArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			if watcher.noWait && !watch {
				return badInput(errors.New("--no-wait goes with --watch"))
			}
			if watch && len(args) == 0 {
				return badInput(errors.New("--watch needs an upgrade's name; poolroll status lists them"))
			}
			if len(args) == 1 {
				return withRun(command, workers.Read, args[0], func(s session, run control.Run) error {
					if watch {
						return outcome(watcher.follow(command, s, run.Name, run.ID))
					}
					status, err := s.withAttendance(command.Context(), run)
					if err != nil {
						return err
					}
					return show(command, watcher.format, status, view.Status)
				})
			}
			statuses := []runs.Status{}
			err := withSession(command, workers.Config{Role: workers.Read}, func(s session) error {
				latest, err := s.List(command.Context())
				for _, run := range latest {
					status, err := s.withAttendance(command.Context(), run)
					if err != nil {
						return err
					}
					statuses = append(statuses, status)
				}
				return err
			})
			if err != nil && !errors.Is(err, workers.ErrNoState) {
				return err
			}
			return show(command, watcher.format, statuses, view.Statuses)
		}),
	}
	watcher.format.addTo(command)
	watcher.addNoWaitTo(command)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "follow it to its end, and exit as poolroll upgrade would")
	return command
}

// withAttendance returns a run's status, which says so if nothing is carrying the run on.
func (s session) withAttendance(ctx context.Context, run control.Run) (_ runs.Status, err error) {
	if run.Unattended, err = s.Unattended(ctx, run); run.Unattended {
		run.Waiting, run.Wait = s.missingWorker(), runs.Wait{}
	}
	return run.Status, err
}
