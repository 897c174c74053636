package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/poolkind/builtin"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows"
)

const (
	maxSurgeUsage         = "the most extra machines in a pool: a `count` or a percentage"
	drainTimeoutUsage     = "the longest `time` that one node's drain may take"
	soakUsage             = "the `time` between a node's drain and its removal"
	provisionTimeoutUsage = "the longest `time` that a new node may take to serve"
)

// settingFlags are the flags that override an upgrade file.
type settingFlags struct{ overrides spec.Overrides }

func (f *settingFlags) addTo(command *cobra.Command) {
	flags, o := command.Flags(), &f.overrides
	flags.Func("strategy", "the `strategy`: reimage, replace, direct or native", func(text string) (err error) {
		o.Strategy, err = spec.ParseStrategy(text)
		return err
	})
	complete(command, "strategy", string(spec.Reimage), string(spec.Replace), string(spec.Direct), string(spec.Native))
	flags.Func("max-surge", maxSurgeUsage, setter(&o.MaxSurge, spec.ParseAmount))
	flags.Func("max-unavailable", "the most nodes out of service in a pool: a `count` or a percentage", setter(&o.MaxUnavailable, spec.ParseAmount))
	flags.Func("drain-timeout", drainTimeoutUsage, setter(&o.DrainTimeout, spec.ParseDuration))
	flags.Func("soak", soakUsage, setter(&o.Soak, spec.ParseDuration))
	flags.Func("provision-timeout", provisionTimeoutUsage, setter(&o.ProvisionTimeout, spec.ParseDuration))
}

func setter[T any](field **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*field = &value
		return err
	}
}

// over lays the flags over a file that came from source.
func (f *settingFlags) over(file spec.Upgrade, source string) (spec.Upgrade, error) {
	if err := f.overrides.Validate(); err != nil {
		return file, badInput(err)
	}
	file = file.Override(f.overrides)
	if err := file.Validate(); err != nil {
		return file, badInput(fmt.Errorf("%s, with the flags: %w", source, err))
	}
	return file, nil
}

// fileFlags are the upgrade file and the flags that override it.
type fileFlags struct {
	settingFlags
	path string
	// read is the file as load has found it.
	read runs.Source
}

func (f *fileFlags) addTo(command *cobra.Command) {
	f.addPathTo(command)
	f.settingFlags.addTo(command)
}

func (f *fileFlags) addPathTo(command *cobra.Command) {
	command.Flags().StringVarP(&f.path, "file", "f", "", "the upgrade `file`, or - for standard input")
}

// noBareFile refuses arguments, which are most likely a file without its flag.
func noBareFile(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; name the upgrade file with -f FILE", args[0])
	}
	return nil
}

// load reads the file and lays the flags over it.
func (f *fileFlags) load(command *cobra.Command) (spec.Upgrade, error) {
	if f.path == "" {
		return spec.Upgrade{}, badInput(errors.New("name the upgrade file with -f FILE"))
	}
	digest := sha256.New()
	file, err := readInput(command, f.path, func(name string, source io.Reader) (spec.Upgrade, error) {
		return builtin.Kinds().Parse(name, io.TeeReader(source, digest))
	})
	if err != nil {
		return file, err
	}
	if err := readHookFiles(file, filepath.Dir(f.path)); err != nil {
		return file, badInput(fmt.Errorf("%s: %w", inputName(f.path), err))
	}
	f.read = runs.Source{Path: inputName(f.path), Digest: hex.EncodeToString(digest.Sum(nil))}
	return f.over(file, inputName(f.path))
}

// loadToRun is load for a command that hands the file to Temporal, or says whether one could.
func (f *fileFlags) loadToRun(command *cobra.Command, options runs.Options) (spec.Upgrade, error) {
	file, err := f.load(command)
	if err != nil {
		return file, err
	}
	if err := (workflows.UpgradeInput{Upgrade: file, Options: options}).CheckRoom(nil); err != nil {
		return file, badInput(fmt.Errorf("%s: %w", inputName(f.path), err))
	}
	return file, nil
}

// readInput parses a file, or standard input for "-".
func readInput[T any](command *cobra.Command, path string, parse func(name string, source io.Reader) (T, error)) (parsed T, err error) {
	source := command.InOrStdin()
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return parsed, badInput(err)
		}
		defer func() { _ = opened.Close() }() // Nothing was written.
		source = opened
	}
	if parsed, err = parse(inputName(path), source); err != nil {
		return parsed, badInput(err)
	}
	return parsed, nil
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}
