package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows"
)

func newApproveCommand() *cobra.Command {
	return orderCommand(new(caller), "approve NAME", "Let the stage that waits for approval begin", func(o ordering) error {
		if !o.run.AwaitsApproval {
			return badInput(fmt.Errorf("%s is %s, and no stage of it waits for approval", titleOf(o.run), o.run.Phase))
		}
		return giveAndHear(o, workflows.SignalApprove, o.order, "Approved stage "+o.run.Stage+" of "+titleOf(o.run)+".")
	})
}

func newSkipWaitCommand() *cobra.Command {
	return orderCommand(new(caller), "skip-wait NAME", "End a stage's wait; a check or a workload that is failing still holds the next stage", func(o ordering) error {
		return giveAndHear(o, workflows.SignalSkipWait, o.order,
			"Ended the wait after stage "+o.run.Stage+" of "+titleOf(o.run)+". It goes on once a last look finds that stage well.")
	})
}

func newPauseCommand() *cobra.Command {
	var who caller
	return forFleetToo(&who, workflows.SignalPause, orderCommand(&who, "pause NAME", "Let the nodes in flight finish, and start no new one", pause))
}

func pause(o ordering) error {
	done := "Paused " + titleOf(o.run) + "."
	if o.run.Phase == runs.PhasePaused {
		done = "Nothing has changed: " + titleOf(o.run) + " was paused already."
	}
	if err := o.give(workflows.SignalPause, done); err != nil {
		return err
	}
	unpausable := poolNames(o.run, isInCloudsRoll)
	if len(unpausable) > 0 {
		return exitError{exitFailed, fmt.Errorf("no further pool begins, but the cloud's own roll of %s cannot be paused, and goes on",
			text.JoinNames(unpausable))}
	}
	return nil
}

func isInCloudsRoll(pool runs.PoolStatus) bool {
	return pool.Strategy == spec.Native && !pool.Started.IsZero()
}

func newResumeCommand() *cobra.Command {
	var who caller
	return forFleetToo(&who, workflows.SignalResume, orderCommand(&who, "resume NAME", "Let a paused upgrade go on", resume))
}

func resume(o ordering) error {
	done := "Resumed " + titleOf(o.run) + "."
	pausedPools := poolNames(o.run, func(pool runs.PoolStatus) bool { return pool.Phase == runs.PhasePaused && !pool.OutsideWindow })
	// A pause may still be on its way to the status.
	if o.run.Phase != runs.PhasePaused && len(pausedPools) == 0 && !o.run.Busy {
		done = "Nothing was resumed: " + titleOf(o.run) + " is not paused." + whatElse(o.run)
	}
	if err := o.give(workflows.SignalResume, done); err != nil {
		return err
	}
	if fleet, err := o.Permits(o.command.Context()); err == nil && fleet.HaltedBy != "" {
		o.say("The whole fleet is still paused, so it waits for poolroll resume --all.")
	}
	return nil
}

func newSkipSoakCommand() *cobra.Command {
	return orderCommand(new(caller), "skip-soak NAME", "End the soaks of the nodes that are in one", func(o ordering) error {
		soaks := func(pool runs.PoolStatus) bool {
			return slices.ContainsFunc(pool.Nodes, func(node runs.NodeStatus) bool { return node.Step == runs.NodeSoak })
		}
		done := "Skipped the current soaks of " + titleOf(o.run) + "."
		if !slices.ContainsFunc(o.run.Pools, soaks) {
			done = "Nothing was skipped: no node of " + titleOf(o.run) + " is soaking." + whatElse(o.run)
		}
		return o.give(workflows.SignalSkipSoak, done)
	})
}

// whatElse names the order that a person may have meant.
func whatElse(run control.Run) string {
	switch {
	case run.AwaitsPerson != "":
		return " It waits for " + run.AwaitsPerson + "."
	case !run.Wait.Until.IsZero():
		return fmt.Sprintf(" It is in the wait after stage %s, which poolroll skip-wait %s ends.", run.Stage, run.Name)
	case slices.ContainsFunc(run.Pools, func(pool runs.PoolStatus) bool { return pool.OutsideWindow }):
		return " It waits for a maintenance window."
	}
	return ""
}

// poolNames names those of a run's pools that have not ended, and are chosen.
func poolNames(run control.Run, chosen func(runs.PoolStatus) bool) (names []string) {
	for _, pool := range run.Pools {
		if !pool.Phase.Ended() && chosen(pool) {
			names = append(names, pool.String())
		}
	}
	return names
}

// forFleetToo lets a command take --all in place of an upgrade's name.
func forFleetToo(who *caller, signal string, command *cobra.Command) *cobra.Command {
	all := command.Flags().Bool("all", false, "the whole fleet, upgrades yet to start included")
	command.Use += " | --all"
	command.Args = func(_ *cobra.Command, args []string) error {
		if *all && len(args) == 0 || !*all && len(args) == 1 {
			return nil
		}
		return errors.New("give either an upgrade's name or --all")
	}
	forOne := command.RunE
	command.RunE = action(func(command *cobra.Command, args []string) error {
		if !*all {
			return forOne(command, args)
		}
		return changeFleet(command,
			func(s session) error { return s.SignalFleet(command.Context(), signal, who.order()) },
			func(permits permits.State) bool { return (permits.HaltedBy != "") == (signal == workflows.SignalPause) })
	})
	return command
}
