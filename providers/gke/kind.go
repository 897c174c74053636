package gke

import (
	"context"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// The capabilities that the provider has beyond those of a providers.Provider.
var (
	_ poolkind.BlueGreener    = (*provider)(nil)
	_ poolkind.ClusterTagger  = (*provider)(nil)
	_ poolkind.PlaneUpgrader  = (*provider)(nil)
	_ poolkind.PoolHolder     = (*provider)(nil)
	_ probe.PermissionTester  = (*provider)(nil)
	_ probe.Prover            = (*provider)(nil)
	_ providers.UpgradeCapper = (*provider)(nil)
)

// Kind is GKE's entry in poolroll's own registry. Other programs use Open.
func Kind() poolkind.Kind {
	return poolkind.Kind{
		Name: spec.CloudGKE,
		Open: func(ctx context.Context, at spec.Location) (poolkind.Core, error) { return Open(ctx, at.GKE) },
		Discovery: &poolkind.Discovery{
			Flag: "gcp-project", Usage: "the GKE clusters of the projects with these `IDs`",
			List: func(ctx context.Context, project string, _ spec.Location) ([]spec.Location, error) {
				return Discover(ctx, project)
			},
		},
	}
}
