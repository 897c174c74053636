package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// releaseVersion is set by the linker in release archives and images.
var releaseVersion string

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print poolroll's version",
		Args:  cobra.NoArgs,
		Run:   func(command *cobra.Command, _ []string) { fmt.Fprintln(command.OutOrStdout(), versionLine()) },
	}
}

func versionLine() string {
	version := "(unknown)"
	if build, found := debug.ReadBuildInfo(); found {
		version = build.Main.Version
	}
	return fmt.Sprintf("poolroll %s %s %s/%s", cmp.Or(releaseVersion, version), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
