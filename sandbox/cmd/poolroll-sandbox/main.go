// Command poolroll-sandbox runs real Kubernetes control planes behind emulated AKS, GKE and EKS.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/sandbox/internal/component"
	"github.com/poolroll/poolroll/sandbox/internal/controlplane"
	"github.com/poolroll/poolroll/sandbox/internal/sandbox"
)

func main() {
	if name := os.Getenv(controlplane.ComponentVariable); name != "" {
		os.Exit(component.Run(name))
	}
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Cobra's own errors are all about usage, and come before a command runs.
	ran := false
	root := &cobra.Command{
		Use:               "poolroll-sandbox",
		Short:             "A fleet to try poolroll on: real control planes behind emulated clouds",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRun:  func(*cobra.Command, []string) { ran = true },
	}
	root.AddCommand(
		upCommand(),
		restartCommand(),
		folderCommand("show", "Print a running sandbox's pools and machines as JSON", func(ctx context.Context, dir string) error {
			return sandbox.Show(ctx, dir, root.OutOrStdout())
		}),
		folderCommand("record", "Print what has happened in the copies of real clusters as JSON", func(ctx context.Context, dir string) error {
			return sandbox.Record(ctx, dir, root.OutOrStdout())
		}),
		folderCommand("sign-out", "Let every cloud's credentials expire", sandbox.SignOut),
		folderCommand("sign-in", "Sign in to every cloud again", sandbox.SignIn),
	)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "poolroll-sandbox:", err)
	if !ran {
		fmt.Fprintf(os.Stderr, "See %s --help.\n", command.CommandPath())
		return 2
	}
	if errors.As(err, new(sandbox.InputError)) {
		return 2
	}
	return 1
}

func upCommand() *cobra.Command {
	var options sandbox.Options
	var tied bool
	command := &cobra.Command{
		Use:   "up -f FILE --dir DIR",
		Short: "Run the sandbox that a file describes, until SIGTERM or Ctrl-C",
		Args:  cobra.MatchAll(cobra.NoArgs, needs("file", "dir")),
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := context.WithCancel(command.Context())
			defer stop()
			if tied {
				go func() {
					_, _ = io.Copy(io.Discard, command.InOrStdin()) // An error ends the input too.
					stop()
				}()
			}
			return sandbox.Up(ctx, options, command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringVarP(&options.File, "file", "f", "", "the sandbox file, in YAML or JSON")
	flags.StringVar(&options.Dir, "dir", "", "the folder for env, fleet.yaml, kubeconfigs and logs")
	flags.BoolVar(&tied, "tied", false, "stop when standard input closes, as it does when the starter dies")
	flags.Float64Var(&options.HeartbeatFactor, "heartbeat-factor", 5, "slows node heartbeats, and the noticing of a dead node, by this factor")
	return command
}

func restartCommand() *cobra.Command {
	var dir, cluster, minor string
	var outage time.Duration
	command := &cobra.Command{
		Use:   "restart --dir DIR --cluster NAME --version MINOR",
		Short: "Restart a cluster's control plane at a minor, with no call to its cloud",
		Args:  cobra.MatchAll(cobra.NoArgs, needs("dir", "cluster", "version")),
		RunE: func(command *cobra.Command, _ []string) error {
			return sandbox.Restart(command.Context(), dir, cluster, minor, outage)
		},
	}
	flags := command.Flags()
	flags.StringVar(&dir, "dir", "", "the folder that was given to up")
	flags.StringVar(&cluster, "cluster", "", "the cluster's name in the sandbox file")
	flags.StringVar(&minor, "version", "", "the minor to serve, like 1.35")
	flags.DurationVar(&outage, "outage", 0, "how long the API server stays away before it starts again")
	return command
}

// folderCommand is a command on the sandbox that runs in a folder.
func folderCommand(name, short string, run func(ctx context.Context, dir string) error) *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:   name + " --dir DIR",
		Short: short,
		Args:  cobra.MatchAll(cobra.NoArgs, needs("dir")),
		RunE: func(command *cobra.Command, _ []string) error {
			return run(command.Context(), dir)
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the folder that was given to up")
	return command
}

// needs also refuses an empty value, which a required flag would accept.
func needs(flags ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, _ []string) error {
		for _, flag := range flags {
			if command.Flag(flag).Value.String() == "" {
				return fmt.Errorf("--%s is required", flag)
			}
		}
		return nil
	}
}
