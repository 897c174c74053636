package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/workflows"
)

func newNodeCommand() *cobra.Command {
	return group("node", "Skip, retry or force one node of a running upgrade",
		nodeCommand("skip", "Leave a node as it is, and let the others go on; the run then ends with status 1", workflows.SignalSkipNode,
			"Skipped node %s. It stays as it is and takes pods again, and the others go on."),
		nodeCommand("retry", "Give a node's drain its whole timeout again, also after a quarantine or a skip", workflows.SignalRetryNode,
			"Node %s gets another try, with its whole drain timeout."),
		nodeCommand("force", "Delete the pods that hold a node's drain, whatever their budgets; this gives up no local data", workflows.SignalForceNode,
			"Forcing node %s: its pods are deleted whatever their budgets. Those with local data or no controller stay, unless the file gives them up."),
	)
}

func nodeCommand(name, short, signal, done string) *cobra.Command {
	command := orderCommand(new(caller), name+" NAME NODE", short, func(o ordering) error {
		return giveAndHear(o, signal, workflows.NodeOrder{Order: o.order, Node: o.args[0]}, fmt.Sprintf(done, o.args[0]))
	})
	command.Long = short + ".\n\nIf two clusters have a node of that name, write CLUSTER/NODE."
	return command
}
