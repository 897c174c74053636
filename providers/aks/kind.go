package aks

import (
	"context"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// The capabilities that the provider has beyond those of a providers.Provider.
var (
	_ poolkind.BlueGreener   = (*provider)(nil)
	_ poolkind.ClusterTagger = (*provider)(nil)
	_ poolkind.PlaneUpgrader = (*provider)(nil)
	_ probe.PermissionTester = (*provider)(nil)
	_ probe.Prover           = (*provider)(nil)
)

// Kind is AKS's entry in poolroll's own registry. Other programs use Open.
func Kind() poolkind.Kind {
	return poolkind.Kind{
		Name: spec.CloudAKS,
		Open: func(ctx context.Context, at spec.Location) (poolkind.Core, error) { return Open(ctx, at.AKS) },
		Discovery: &poolkind.Discovery{
			Flag: "azure-subscription", Usage: "the AKS clusters of the subscriptions with these `IDs`",
			List: func(ctx context.Context, subscription string, _ spec.Location) ([]spec.Location, error) {
				return Discover(ctx, subscription)
			},
		},
	}
}
