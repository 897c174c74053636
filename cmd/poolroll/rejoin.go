package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows"
)

// rejoin follows a run that is under way. It ends well only if all that this command
// asks for is at its target, or with --detach on its way there. A rollback has no file.
func (f *runFlags) rejoin(command *cobra.Command, s session, running control.Run, file *spec.Upgrade) error {
	started, err := s.Input(command.Context(), running)
	if err != nil {
		return err
	}
	name, title := running.Name, titleOf(running)
	anyScope := started.Options
	anyScope.Clusters, anyScope.Pools = nil, nil
	if !anyScope.Includes(f.options) {
		return badInput(fmt.Errorf("%s is running for other nodes; give the same --node or --all-nodes as it has, if any, to rejoin it, or wait until it has ended", title))
	}
	if !started.Options.Includes(f.options) {
		return badInput(fmt.Errorf("%s is running for %s only; give the same --cluster and --pool to rejoin it, or wait until it has ended",
			title, text.JoinNames(slices.Concat(started.Options.Clusters, started.Options.Pools))))
	}
	sameFile := file == nil || running.StartedWith(*file, started.Upgrade)
	if f.detach && isStopping(running) {
		return exitError{exitFailed, fmt.Errorf("%s is running, but will not finish every pool; see poolroll status %s, and run this again once it has ended", title, name)}
	}
	if f.detach && !sameFile {
		if err := f.requireCovered(command, *file, running.Pools); err != nil {
			return err
		}
	}
	fmt.Fprintf(f.format.words(command), "Rejoining %s.\n", title)
	if !sameFile || !started.Options.SameFlags(f.options) {
		fmt.Fprintf(f.format.words(command), "It was started with another file or other flags, and keeps those. To use these, run poolroll cancel %s first.\n", name)
	}
	if f.caller.reason != "" && f.caller.reason != running.Reason {
		fmt.Fprintln(f.format.words(command), "It keeps the reason that it was started with, so this one is not on record.")
	}
	err = f.join(command, s, name, running.ID)
	if exit, _ := errors.AsType[exitError](err); exit.status == exitAwaitsPerson && !sameFile {
		// Whoever then approves would take the run for this file's.
		return cmp.Or(f.requireCovered(command, *file, running.Pools), err)
	}
	if err != nil || sameFile || f.detach {
		return err
	}
	return f.requireCovered(command, *file, nil)
}

func isStopping(run control.Run) bool {
	isCancel := func(order runs.GivenOrder) bool { return order.Signal == workflows.SignalCancel }
	return slices.ContainsFunc(run.Orders, isCancel) || slices.ContainsFunc(run.Pools, runs.PoolStatus.FallsShort)
}

// requireCovered fails if a file has a pool that is neither at its target nor among those that are being taken there.
func (f *runFlags) requireCovered(command *cobra.Command, file spec.Upgrade, underWay []runs.PoolStatus) error {
	plan, err := makePlan(command.Context(), workflows.UpgradeInput{Upgrade: file, Options: f.options}, toRunAll)
	if err != nil {
		return err
	}
	left := plan.LeftOutBy(underWay)
	if len(left) == 0 {
		return nil
	}
	return exitError{exitFailed, fmt.Errorf("this file asks for more than the run that it joined: %s; run the same command again once that has ended",
		text.JoinClauses(left))}
}
