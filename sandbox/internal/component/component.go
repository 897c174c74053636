// Package component is the main function of each upstream program that the sandbox binary holds.
package component

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"k8s.io/component-base/cli"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
	kwokconfig "sigs.k8s.io/kwok/pkg/config"
	kwok "sigs.k8s.io/kwok/pkg/kwok/cmd"
	kwoklog "sigs.k8s.io/kwok/pkg/log"
	"sigs.k8s.io/kwok/pkg/utils/signals"

	"github.com/poolroll/poolroll/sandbox/internal/controlplane"
)

// Run runs the named program on os.Args and returns its exit status.
func Run(name string) int {
	go exitWithParent()
	switch name {
	case controlplane.Etcd:
		etcdmain.Main(os.Args)
		return 0
	case controlplane.APIServer:
		if err := recordDeprecatedAPIs(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return cli.Run(apiserver.NewAPIServerCommand())
	case controlplane.ControllerManager:
		return cli.Run(controllermanager.NewControllerManagerCommand())
	case controlplane.Scheduler:
		return cli.Run(scheduler.NewSchedulerCommand())
	case controlplane.Kwok:
		if err := runKwok(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	}
	fmt.Fprintf(os.Stderr, "poolroll-sandbox: %s is for the sandbox's own use: unset it\n", controlplane.ComponentVariable)
	return 2
}

// exitWithParent relies on stdin being a pipe from the parent, which closes however that dies.
func exitWithParent() {
	_, err := io.Copy(io.Discard, os.Stdin)
	fmt.Fprintln(os.Stderr, "the sandbox is gone; read error:", err)
	os.Exit(1)
}

func runKwok() error {
	// Kubernetes registers a global --version that clashes with kwok's.
	pflag.CommandLine = pflag.NewFlagSet(controlplane.Kwok, pflag.ExitOnError)
	flags := pflag.NewFlagSet("global", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	ctx, _ := kwoklog.InitFlags(signals.SetupSignalContext(), flags)
	ctx, err := kwokconfig.InitFlags(ctx, flags)
	if err != nil {
		return err
	}
	command := kwok.NewCommand(ctx)
	command.PersistentFlags().AddFlagSet(flags)
	return command.ExecuteContext(ctx)
}
