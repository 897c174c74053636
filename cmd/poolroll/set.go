package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows"
)

func newSetCommand() *cobra.Command {
	var amendment spec.Amendment
	command := orderCommand(new(caller), "set NAME", "Change the surge or the timeouts of a running upgrade, for all its pools", func(o ordering) error {
		done := fmt.Sprintf("Set %s for the rest of %s.", amendment, titleOf(o.run))
		fixed := poolNames(o.run, func(pool runs.PoolStatus) bool { return spec.CloudSetsSurge(pool.Strategy, pool.Location.Cloud()) })
		if amendment.MaxSurge != nil && len(fixed) > 0 {
			done += " The surge of " + text.JoinNames(fixed) + " stays, since it comes with the cloud's own roll or blue-green upgrade."
		}
		if begun := poolNames(o.run, isInCloudsRoll); len(begun) > 0 {
			done += " The cloud's own roll of " + text.JoinNames(begun) + " keeps the settings that it began with."
		}
		return giveAndHear(o, workflows.SignalSet, workflows.SetOrder{Order: o.order, Amendment: amendment}, done)
	})
	command.PreRunE = func(*cobra.Command, []string) error { return amendment.Check() }
	flags := command.Flags()
	flags.Func("max-surge", maxSurgeUsage, setter(&amendment.MaxSurge, spec.ParseAmount))
	flags.Func("drain-timeout", drainTimeoutUsage, setter(&amendment.DrainTimeout, spec.ParseDuration))
	flags.Func("provision-timeout", provisionTimeoutUsage, setter(&amendment.ProvisionTimeout, spec.ParseDuration))
	flags.Func("soak", soakUsage, setter(&amendment.Soak, spec.ParseDuration))
	return command
}
