package eks

import (
	"context"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// The capabilities that the provider has beyond those of a providers.Provider.
var (
	_ poolkind.ClusterTagger = (*provider)(nil)
	_ probe.PermissionTester = (*provider)(nil)
	_ probe.Prover           = (*provider)(nil)
	_ poolkind.Admitter      = (*provider)(nil)
	_ poolkind.PlaneUpgrader = (*provider)(nil)
	_ poolkind.AddOnUpgrader = (*provider)(nil)
	_ poolkind.AsideSetter   = (*provider)(nil)
)

// Kind is EKS's entry in poolroll's own registry. Other programs use Open.
func Kind() poolkind.Kind {
	return poolkind.Kind{
		Name: spec.CloudEKS,
		Open: func(ctx context.Context, at spec.Location) (poolkind.Core, error) { return openInAccount(ctx, at.EKS) },
		Discovery: &poolkind.Discovery{
			Flag: "aws-region", Usage: "the EKS clusters of these `regions`",
			List: func(ctx context.Context, region string, as spec.Location) ([]spec.Location, error) {
				as.EKS.Region = region
				return DiscoverAs(ctx, as.EKS)
			},
		},
	}
}

// openInAccount keeps whatever credentials are at hand from reaching a namesake in another account.
func openInAccount(ctx context.Context, at spec.EKS) (providers.Provider, error) {
	cloud, err := Open(ctx, at)
	if err != nil || at.Account == "" {
		return cloud, err
	}
	remedy := "sign in to that account, or give the cluster an eks.profile or eks.role that leads there"
	plane, err := cloud.ControlPlane(ctx)
	switch {
	case providers.KindOf(err) == providers.Gone && at.Role == "":
		return nil, providers.Errorf(providers.Gone, "%v; it should be in AWS account %s: %s", err, at.Account, remedy)
	case err != nil:
		return nil, err
	case spec.Location{EKS: at}.Pinned(plane).EKS != at:
		// A roll waits on this, as it must after a sign-in to the wrong account.
		return nil, providers.SignedOutf("the credentials lead to %s, and not to AWS account %s: %s", plane.ID, at.Account, remedy)
	}
	return cloud, nil
}
