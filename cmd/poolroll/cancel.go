package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

func newCancelCommand() *cobra.Command {
	var who caller
	command := &cobra.Command{
		Use:   "cancel NAME",
		Short: "Stop an upgrade, and wait until its pools are restored",
		Args:  cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			// The order goes in before this process starts a worker, so no new node starts.
			var run control.Run
			err := withRun(command, workers.Read, args[0], func(s session, latest control.Run) error {
				if run = latest; run.Phase.Ended() {
					return nil
				}
				return s.Signal(command.Context(), run.Name, workflows.SignalCancel, who.order())
			})
			if err != nil {
				return err
			}
			if run.Over() {
				fmt.Fprintf(command.OutOrStdout(), "%s has already ended: %s.\n", view.Capital(titleOf(run)), run.Phase)
				view.Unfinished(command.OutOrStdout(), run.Status)
				return unrestored(run.Status)
			}
			return withSession(command, workers.Config{Role: workers.Follow}, func(s session) error {
				status, err := follower{}.follow(command, s, run.Name, run.ID)
				switch {
				case err != nil:
					return err
				case status.Phase == runs.PhaseFailed && !run.Restoring:
					return exitError{status: exitFailed}
				}
				return unrestored(status)
			})
		}),
	}
	who.addTo(command)
	return command
}

// unrestored fails if a run has left a pool neither restored nor parked.
func unrestored(status runs.Status) error {
	var pools []string
	for _, pool := range status.Pools {
		if pool.Unrestored() {
			pools = append(pools, pool.String())
		}
	}
	if len(pools) == 0 {
		return nil
	}
	return exitError{exitFailed, fmt.Errorf("not restored: %s; poolroll cleanup does that", text.JoinNames(pools))}
}
