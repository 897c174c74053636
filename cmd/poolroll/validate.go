package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

func newValidateCommand() *cobra.Command {
	var source fileFlags
	var format output
	command := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check an upgrade file, with no network",
		Args:  cobra.MaximumNArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			if len(args) == 1 && source.path != "" {
				return badInput(fmt.Errorf("give one file, not both %s and %s", source.path, args[0]))
			} else if len(args) == 1 {
				source.path = args[0]
			}
			file, err := source.loadToRun(command, runs.Options{})
			if err != nil {
				return err
			}
			return show(command, format, file, func(out io.Writer, file spec.Upgrade) {
				fmt.Fprintf(out, "Upgrade %s is valid, and has %s.\n", file.Name, text.Plural(len(file.Clusters), "cluster"))
			})
		}),
	}
	source.addTo(command)
	format.addTo(command)
	return command
}

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the upgrade file's JSON Schema, for editors",
		Args:  cobra.NoArgs,
		RunE: action(func(command *cobra.Command, _ []string) error {
			schema, err := spec.Schema()
			if err == nil {
				_, err = command.OutOrStdout().Write(schema)
			}
			return err
		}),
	}
}
