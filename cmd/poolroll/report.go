package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
)

func newReportCommand() *cobra.Command {
	var format output
	var number int
	command := &cobra.Command{
		Use:     "report NAME",
		Short:   "Print the account of one run of an upgrade, as one HTML page",
		Example: "  poolroll report spring-patch > spring-patch.html",
		Args:    cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			return withSession(command, workers.Config{Role: workers.Read}, func(s session) error {
				history, err := s.History(command.Context(), args[0])
				if err == nil && command.Flags().Changed("run") {
					history, err = control.UpTo(history, number)
				}
				if err != nil {
					return err
				}
				report, err := s.Report(command.Context(), history)
				switch {
				case err != nil:
					return err
				case format.name == formatHTML:
					return view.ReportPage(command.OutOrStdout(), report)
				}
				return show(command, format, report, view.ReportMarkdown)
			})
		}),
	}
	format.offer(command, formatHTML, formatMarkdown, formatJSON)
	command.Flags().IntVar(&number, "run", 0, "the run's `number`, as poolroll history gives it; by default the latest")
	return command
}

// runList is the JSON of poolroll history.
type runList struct {
	Runs []runs.Summary `json:"runs"`
}

func newHistoryCommand() *cobra.Command {
	var format output
	command := &cobra.Command{
		Use:   "history [NAME]",
		Short: "List the runs of one upgrade or of all, rollbacks included, the oldest first",
		Args:  cobra.MaximumNArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			var history []control.Run
			err := withSession(command, workers.Config{Role: workers.Read}, func(s session) (err error) {
				if len(args) == 0 {
					history, err = s.AllHistory(command.Context())
				} else {
					history, err = s.History(command.Context(), args[0])
				}
				return err
			})
			if err != nil && (len(args) > 0 || !errors.Is(err, workers.ErrNoState)) {
				return err
			}
			list := runList{Runs: []runs.Summary{}}
			for _, run := range history {
				list.Runs = append(list.Runs, runs.SummaryOf(run.Status))
			}
			return show(command, format, list, func(out io.Writer, list runList) { view.History(out, list.Runs) })
		}),
	}
	format.addTo(command)
	return command
}
