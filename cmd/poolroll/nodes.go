package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/inventory"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
)

const formatCSV = "csv"

func newNodesCommand() *cobra.Command {
	var source fileFlags
	var format output
	var options runs.Options
	var each bool
	command := &cobra.Command{
		Use:   "nodes -f FILE",
		Short: "Show how far behind every node is, whoever manages it, and change nothing",
		Long: `Show every Node of the file's clusters, whether or not the file covers it: its version and image, their age,
its target, and when its minor's support ends. JSON and CSV always have a row for each node.

The status is 1 if a cluster could not be read. An outdated node does not change it.`,
		Args: noBareFile,
		RunE: action(func(command *cobra.Command, _ []string) error {
			file, err := source.load(command)
			if err != nil {
				return err
			}
			found, err := takeInventory(command.Context(), file, options)
			if err != nil {
				return err
			}
			if err := showInventory(command, format, found, each); err != nil {
				return err
			}
			view.InventoryNotes(command.ErrOrStderr(), found)
			if len(found.Unread) > 0 {
				return exitError{status: exitFailed}
			}
			return nil
		}),
	}
	source.addPathTo(command)
	format.offer(command, "text", formatJSON, formatCSV)
	addScopeFlags(command, &options)
	command.Flags().BoolVar(&each, "each", false, "print a row for each node, where text otherwise has one for each pool")
	return command
}

func showInventory(command *cobra.Command, format output, found inventory.Inventory, each bool) error {
	switch {
	case format.name == formatCSV:
		return view.InventoryCSV(command.OutOrStdout(), found)
	case each:
		return show(command, format, found, view.InventoryByNode)
	}
	return show(command, format, found, view.InventoryByPool)
}

// takeInventory reads every cluster in this process, with this person's credentials.
func takeInventory(ctx context.Context, file spec.Upgrade, options runs.Options) (inventory.Inventory, error) {
	if err := checkClusterNames(file, options); err != nil {
		return inventory.Inventory{}, err
	}
	reader := activities.New(activities.Config{OpenProvider: workers.OpenProvider})
	defer reader.Close()
	read := func(ctx context.Context, request activities.PlanRequest) (inventory.Inventory, error) {
		return activities.ReadInventory(ctx, reader, request)
	}
	requests := activities.NewPlanRequests(options.Scope(file), options)
	parts, errs := readEach(ctx, read, requests)
	if ctx.Err() != nil {
		return inventory.Inventory{}, ctx.Err()
	}
	for i, err := range errs {
		if err != nil {
			parts[i].Unread = []inventory.Note{{Cluster: requests[i].Cluster.Name, Message: err.Error()}}
		}
	}
	found := inventory.Join(parts...)
	// A typo must not pass for a pool with nothing outdated. A cluster that was not read may have the pool.
	for _, name := range options.Pools {
		if len(found.Unread) == 0 && !slices.ContainsFunc(found.Pools, func(pool inventory.Pool) bool { return slices.Contains(pool.FoundBy, name) }) {
			return found, badInput(fmt.Errorf("--pool: no cluster has a pool %q; poolroll nodes without --pool lists them", name))
		}
	}
	return found, nil
}
