package main

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/view"
)

const (
	formatJSON     = "json"
	formatHTML     = "html"
	formatMarkdown = "markdown"
)

// output is the -o flag.
type output struct{ name string }

func (o *output) addTo(command *cobra.Command) { o.offer(command, "text", formatJSON) }

// offer adds the flag with these formats, of which the first is the default.
func (o *output) offer(command *cobra.Command, formats ...string) {
	last := len(formats) - 1
	choices := strings.Join(formats[:last], ", ") + " or " + formats[last]
	o.name = formats[0]
	command.Flags().FuncP("output", "o", "the `format`: "+choices, func(text string) error {
		if o.name = text; !slices.Contains(formats, text) {
			return errors.New("use " + choices)
		}
		return nil
	})
	complete(command, "output", formats...)
}

// words is where a command that follows a run writes for people. In JSON, standard output has nothing else.
func (o output) words(command *cobra.Command) io.Writer {
	if o.name == formatJSON {
		return command.ErrOrStderr()
	}
	return command.OutOrStdout()
}

// jsonLine writes an object, if the format is JSON.
func jsonLine[T any](command *cobra.Command, o output, value T) {
	if o.name == formatJSON {
		view.JSONLine(command.OutOrStdout(), value)
	}
}

// complete tells shells a flag's values.
func complete(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// show prints a value as JSON, or as text for people.
func show[T any](command *cobra.Command, o output, value T, asText func(io.Writer, T)) error {
	if o.name != formatJSON {
		asText(command.OutOrStdout(), value)
		return nil
	}
	encoder := json.NewEncoder(command.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
