// Command poolroll upgrades Kubernetes node pools on AKS, GKE and EKS.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/doctor"
	"github.com/poolroll/poolroll/internal/rehearse"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
)

// The exit statuses other than success.
const (
	exitFailed       = 1
	exitBadInput     = 2
	exitBlocked      = 3
	exitAwaitsPerson = 4
)

// exitError is an error with its exit status. With no cause, all has been said.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

func badInput(cause error) error { return exitError{exitBadInput, cause} }

// inputErrors are bad input, whichever command meets them.
var inputErrors = []error{
	workers.ErrSettings, workers.ErrNoState,
	control.ErrUnknown, control.ErrNoRun, control.ErrNoTrigger, control.ErrBadSchedule, control.ErrNoHPA,
	doctor.ErrNoPool,
}

func main() {
	// client-go would print to the terminal what poolroll reports in its own words.
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	command, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	exit, fromCommand := errors.AsType[exitError](err)
	if !fromCommand {
		exit = exitError{exitBadInput, fmt.Errorf("%w; see %s --help", err, command.CommandPath())}
	}
	if exit.cause != nil {
		fmt.Fprintln(os.Stderr, "poolroll:", view.Plain(exit.cause.Error()))
	}
	os.Exit(exit.status)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "poolroll",
		Short: "Upgrade Kubernetes node pools on AKS, GKE and EKS",
		Long: `poolroll upgrades Kubernetes node pools on AKS, GKE and EKS.

Exit status: 0 done, 1 failed or cancelled, 2 bad usage or input, 3 blockers found,
4 waiting for a person, under --no-wait.`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().BoolFunc(rehearse.TiedFlag, "end when standard input closes", func(string) error {
		go endWithInput()
		return nil
	})
	cobra.CheckErr(root.PersistentFlags().MarkHidden(rehearse.TiedFlag))
	root.AddCommand(
		newInitCommand(), newValidateCommand(), newSchemaCommand(), newReportCommand(), newHistoryCommand(),
		newNodesCommand(), newDoctorCommand(), newPlanCommand(), newRehearseCommand(), newUpgradeCommand(), newStatusCommand(), newRollbackCommand(),
		newPauseCommand(), newResumeCommand(), newApproveCommand(), newSkipSoakCommand(), newCancelCommand(),
		newSkipWaitCommand(), newNodeCommand(), newSetCommand(),
		newLimitsCommand(), newCleanupCommand(), newTriggerCommand(), newEventsCommand(), newHPACommand(),
		newServeCommand(), newWorkerCommand(), newAgentCommand(), newWebhookCommand(), newVersionCommand(),
	)
	return root
}

// endWithInput keeps a rehearsed run from outliving its rehearsal. It ends as a crash would, which loses nothing.
func endWithInput() {
	_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input too.
	os.Exit(exitFailed)
}

// group is a command that only holds others. An unknown one is bad usage.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

// action makes a command's errors failures, unless it says otherwise. What
// cobra itself refuses is then all that is left, and that is bad usage.
func action(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if _, classified := errors.AsType[exitError](err); err == nil || classified {
			return err
		}
		if slices.ContainsFunc(inputErrors, func(kind error) bool { return errors.Is(err, kind) }) {
			return badInput(err)
		}
		return exitError{exitFailed, err}
	}
}
