package workers

import (
	"context"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/poolkind/builtin"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/karpenter"
	"github.com/poolroll/poolroll/workers/internal/kubecontext"
)

// OpenProvider returns the provider for a cluster's cloud. It reaches the API
// server by the location's kubeconfig context, if that names one. If the location
// names an AWS account, it asks AWS whether the credentials lead there.
func OpenProvider(ctx context.Context, location spec.Location) (providers.Provider, error) {
	core, err := builtin.Kinds().Open(ctx, location)
	if err != nil {
		return nil, err
	}
	if location.Context != "" {
		core = kubecontext.Wrap(core, location.Context)
	}
	return poolkind.Complete(karpenter.Beside(core)), nil
}
