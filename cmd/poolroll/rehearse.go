package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/rehearse"
	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/view"
)

// rehearseFlags are those of upgrade, and a rehearsal's own.
type rehearseFlags struct {
	source fileFlags
	runFlags
	save, from, report string
	// timings are zero where no flag gives them.
	timings rehearsal.Timings
	speed   float64
}

func newRehearseCommand() *cobra.Command {
	var f rehearseFlags
	command := &cobra.Command{
		Use:   "rehearse -f FILE",
		Short: "Run an upgrade on a copy of its clusters, on this machine, and say what would happen",
		Long: fmt.Sprintf(`Run an upgrade on a copy of its clusters, on this machine, and say what would happen.

It changes nothing in the real clusters, and needs the program poolroll-sandbox. It takes up to
%d clusters with %d nodes and %d pods in all.

Exit status: 0 the upgrade finishes, 1 it does not, 2 bad usage or input, 3 blockers found.`, rehearsal.MostClusters, rehearsal.MostNodes, rehearsal.MostPods),
		Args: nodesOrNothing(&f.options),
		RunE: action(func(command *cobra.Command, _ []string) error { return f.run(command) }),
	}
	f.source.addTo(command)
	f.addTo(command)
	addNodeFlags(command, &f.options)
	flags := command.Flags()
	flags.StringVar(&f.save, "save", "", "keep the copy in this `folder`")
	flags.StringVar(&f.from, "from", "", "rehearse the copy that was saved in this `folder`, and read no cluster")
	flags.StringVar(&f.report, "report", "", "the `file` for the HTML report; by default report.html under --save, or else NAME-rehearsal.html")
	flags.Func("boot", "the `time` that a real machine takes to join; by default 3m", lengthSetter(&f.timings.Boot))
	flags.Func("delete", "the `time` that a real machine takes to go; by default 1m", lengthSetter(&f.timings.Delete))
	flags.Float64Var(&f.speed, "speed", rehearsal.DefaultSpeed, "the `factor` by which waits are shortened; 1 is real speed")
	// These are taken, so that an upgrade's command line can be rehearsed as it is, and change nothing.
	for _, name := range []string{"by", "reason", "priority", "ignore-windows", "no-wait", "detach"} {
		cobra.CheckErr(flags.MarkHidden(name))
	}
	refuseEmpty(command, "cluster", "pool", "node", "save", "from", "report")
	return command
}

func lengthSetter(length *spec.Duration) func(string) error {
	return func(text string) (err error) {
		*length, err = spec.ParseDuration(text)
		if err == nil && (*length <= 0 || length.Std() >= 24*time.Hour) {
			err = errors.New("give more than 0 and less than 24h")
		}
		return err
	}
}

func (f *rehearseFlags) run(command *cobra.Command) (err error) {
	if inRange := f.speed >= 1 && f.speed <= rehearsal.MostSpeed; !inRange {
		return badInput(fmt.Errorf("--speed must be from 1 to %d", rehearsal.MostSpeed))
	}
	if _, err := os.Stat(filepath.Dir(f.report)); err != nil && filepath.Dir(f.report) != filepath.Clean(f.save) {
		return badInput(fmt.Errorf("--report: %w", err))
	}
	play := rehearse.Play{Copies: rehearse.Folder(cmp.Or(f.from, f.save)), Progress: view.RehearsalProgress(f.format.words(command))}
	if play.Sandbox, err = rehearse.FindSandbox(); err != nil {
		return badInput(err)
	}
	if play.Copies == "" {
		scratch, err := os.MkdirTemp("", "poolroll-copy-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(scratch) }() // What is left is in the system's folder for such files.
		play.Copies = rehearse.Folder(scratch)
	}
	prepare := f.copyClusters
	if f.from != "" {
		prepare = f.loadCopy
	}
	if err := prepare(command, &play); err != nil {
		return err
	}
	if script := play.Script; len(script.Pools) == 0 || len(script.Blockers) > 0 && !script.SkipsBlocked {
		return f.conclude(command, rehearsal.Unplayed(script))
	}
	return f.play(command, play)
}

func (f *rehearseFlags) tempoOf(script rehearsal.Script) (rehearsal.Tempo, error) {
	tempo, err := rehearsal.TempoOf(script, f.timings, f.speed)
	if err != nil {
		return tempo, badInput(err)
	}
	return tempo, nil
}

func (f *rehearseFlags) loadCopy(command *cobra.Command, play *rehearse.Play) (err error) {
	for _, name := range []string{"file", "save", "cluster", "pool", "node", "all-nodes", "skip-blocked-pools"} {
		if command.Flag(name).Changed {
			return badInput(fmt.Errorf("--%s cannot go with --from, since a saved copy has its file, pools and nodes; leave one of them out", name))
		}
	}
	if play.Script, err = play.Copies.Load(); err != nil {
		return badInput(err)
	}
	if err := f.source.overrides.Validate(); err != nil {
		return badInput(err)
	}
	play.Script.File = play.Script.File.Override(f.source.overrides)
	if err := play.Script.CheckSettings(); err != nil {
		return badInput(fmt.Errorf("%s, with the flags: %w", f.from, err))
	}
	if f.options.IgnoreBlockers {
		play.Script.IgnoreBlockers()
	}
	play.Tempo, err = f.tempoOf(play.Script)
	return err
}

func (f *rehearseFlags) play(command *cobra.Command, play rehearse.Play) error {
	if err := play.CheckKarpenter(); err != nil {
		return badInput(err)
	}
	fmt.Fprintln(f.format.words(command), "Starting the sandbox.")
	result, report, err := play.Run(command.Context())
	switch {
	case command.Context().Err() != nil:
		return errors.New("the rehearsal was stopped, and its sandbox is gone")
	case err != nil:
		return fmt.Errorf("the rehearsal could not be run, which says nothing of the upgrade: %w", err)
	}
	if !report.Started.IsZero() {
		if result.Report, err = f.writeReport(play.Copies, result, report); err != nil {
			fmt.Fprintln(command.ErrOrStderr(), "poolroll: there is no report:", err)
		}
	}
	return f.conclude(command, result)
}

func (f *rehearseFlags) writeReport(copies rehearse.Folder, result rehearsal.Result, report runs.Report) (string, error) {
	path := result.Name + "-rehearsal.html"
	if f.save != "" {
		path = copies.Report()
	}
	path = cmp.Or(f.report, path)
	var page bytes.Buffer
	if err := view.RehearsalPage(&page, report, result); err != nil {
		return "", err
	}
	if err := os.WriteFile(path, page.Bytes(), 0o600); err != nil {
		return "", err
	}
	return path, nil
}

func (f *rehearseFlags) conclude(command *cobra.Command, result rehearsal.Result) error {
	switch err := show(command, f.format, result, view.Rehearsal); {
	case err != nil || result.Outcome == rehearsal.Finishes:
		return err
	case result.Outcome == rehearsal.Blocked:
		return exitError{status: exitBlocked}
	}
	return exitError{status: exitFailed}
}
