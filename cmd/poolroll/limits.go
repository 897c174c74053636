package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

func newLimitsCommand() *cobra.Command {
	var format output
	command := &cobra.Command{
		Use:   "limits",
		Short: "Show how many pools may roll at once, which do, and which wait",
		Args:  cobra.NoArgs,
		RunE: action(func(command *cobra.Command, _ []string) error {
			permits, err := readOrNone(command, control.Client.Permits, permits.State{})
			if err != nil {
				return err
			}
			return show(command, format, permits.Shown(), view.Permits)
		}),
	}
	format.addTo(command)
	command.AddCommand(newSetLimitsCommand())
	return command
}

func newSetLimitsCommand() *cobra.Command {
	var change permits.LimitsChange
	command := &cobra.Command{
		Use:   "set",
		Short: "Change limits at once; 0 is the default, and a flag left out changes nothing",
		Args:  cobra.NoArgs,
		RunE: action(func(command *cobra.Command, _ []string) error {
			return changeFleet(command,
				func(s session) error {
					return s.SetLimits(command.Context(), workflows.LimitsChange{LimitsChange: change, Order: caller{}.order()})
				},
				func(permits permits.State) bool { return change.Apply(permits.Limits) == permits.Limits })
		}),
	}
	flags := command.Flags()
	flags.Func("pools", "the `number` of pools that may roll in the whole fleet", setter(&change.Pools, parseLimit))
	flags.Func("pools-per-cloud", "the `number` of pools that may roll on one cloud", setter(&change.PoolsPerCloud, parseLimit))
	flags.Func("pools-per-cluster", "the `number` of pools that may roll in one cluster", setter(&change.PoolsPerCluster, parseLimit))
	flags.Func("surge-nodes", "the `number` of extra machines in the whole fleet", setter(&change.SurgeNodes, parseLimit))
	return command
}

func parseLimit(text string) (int, error) {
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 0 {
		return 0, errors.New("write a whole number, or 0 for the default")
	}
	return limit, nil
}

// changeFleet signals the semaphore, and shows it once the change has taken effect.
func changeFleet(command *cobra.Command, signal func(session) error, inEffect func(permits.State) bool) error {
	return withSession(command, workers.Config{Role: workers.Follow}, func(s session) error {
		if err := signal(s); err != nil {
			return err
		}
		var permits permits.State
		err := wait.PollUntilContextTimeout(command.Context(), 50*time.Millisecond, 2*patience, true, func(context.Context) (done bool, err error) {
			permits, err = s.Permits(command.Context())
			// A semaphore that has only just started has posted nothing yet.
			return err == nil && permits.Holders != nil && inEffect(permits), err
		})
		switch {
		case err == nil:
			view.Permits(command.OutOrStdout(), permits.Shown())
		case errors.Is(err, context.DeadlineExceeded):
			fmt.Fprintln(command.OutOrStdout(), "Temporal has the change. It takes effect as soon as a worker runs.")
		default:
			return err
		}
		return nil
	})
}
