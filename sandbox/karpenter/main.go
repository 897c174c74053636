// Command poolroll-karpenter is the Karpenter controller for one cluster of a sandbox.
// poolroll-sandbox starts it, and launches its machines.
package main

import (
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/overlay"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"
)

// settings are all that differs from Karpenter's defaults.
var settings = map[string]string{
	"DISABLE_LEADER_ELECTION": "true",
	"FEATURE_GATES":           "StaticCapacity=true",
	// Stdout carries the calls to the sandbox.
	"LOG_OUTPUT_PATHS": "stderr",
}

func main() {
	if len(os.Args) > 1 || !isPipe(os.Stdin) {
		fmt.Fprintln(os.Stderr, "poolroll-karpenter is started by poolroll-sandbox, for a pool with karpenter: true")
		os.Exit(2)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "poolroll-karpenter:", err)
		os.Exit(1)
	}
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

func run() error {
	// Nothing touches a cluster before a sandbox has answered.
	machines := dialSandbox()
	seed, err := machines.seed()
	if err != nil {
		return err
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	if err := install(seed); err != nil {
		return err
	}
	ctrl.NewManager = newManagerWithoutListeners
	ctx, op := operator.NewOperator()
	bare, err := newProvider(ctx, op.GetClient(), machines, seed)
	if err != nil {
		return err
	}
	provider := overlay.Decorate(bare, op.GetClient(), op.InstanceTypeStore)
	cluster := state.NewCluster(op.Clock, op.GetClient(), provider)
	op.WithControllers(ctx, controllers.NewControllers(
		ctx, op.Manager, op.Clock, op.GetClient(), op.EventRecorder, provider, bare, cluster, op.InstanceTypeStore,
	)...).Start(ctx)
	return nil
}

// newManagerWithoutListeners exists because Karpenter's own options can only listen on every interface.
func newManagerWithoutListeners(config *rest.Config, options manager.Options) (manager.Manager, error) {
	options.Metrics.BindAddress, options.HealthProbeBindAddress = "0", "0"
	return manager.New(config, options)
}
