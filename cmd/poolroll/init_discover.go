package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/draft"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/workers"
)

func (f *initFlags) discover(command *cobra.Command) (draft.File, error) {
	ctx, cancel := context.WithTimeout(command.Context(), 5*readTime)
	defer cancel()
	locations, err := f.listClusters(ctx)
	if err != nil {
		return draft.File{}, err
	}
	if len(locations) == 0 {
		return draft.File{}, badInput(errors.New("your credentials see no cluster there; check the account and the place"))
	}
	sightings, errs := readEach(ctx, lookAt, locations)
	if ctx.Err() != nil {
		return draft.File{}, ctx.Err()
	}
	for i := range sightings {
		sightings[i].At, sightings[i].Err = locations[i], errs[i]
	}
	if err := f.addNodePoolsToSightings(command.Context(), sightings); err != nil {
		return draft.File{}, err
	}
	file := draft.FromSightings(sightings)
	if len(file.Clusters) == 0 {
		return file, badInput(errors.New("no pool there can be upgraded: " + text.JoinClauses(file.LeftOut)))
	}
	return file, nil
}

// search is one place to look for a kind's clusters, with one set of credentials.
type search struct {
	poolkind.Kind
	scope string
	as    spec.Location
}

func (f *initFlags) searches() (all []search) {
	for _, flag := range f.discoveries {
		for _, scope := range flag.scopes {
			for _, as := range f.aws.identities(flag.Name) {
				all = append(all, search{flag.Kind, scope, as})
			}
		}
	}
	return all
}

func (s search) String() string {
	if identity := spec.Describe(s.as).Identity; identity != "" {
		return "--" + s.Discovery.Flag + ", as " + identity
	}
	return "--" + s.Discovery.Flag
}

// listClusters fails if any search does, since a file that lacks its clusters would pass for the whole fleet.
func (f *initFlags) listClusters(ctx context.Context) ([]spec.Location, error) {
	searches := f.searches()
	list := func(ctx context.Context, s search) ([]spec.Location, error) {
		return s.Discovery.List(ctx, s.scope, s.as)
	}
	found, errs := readEach(ctx, list, searches)
	for i, err := range errs {
		switch {
		case err == nil:
		case providers.KindOf(err).Passing():
			return nil, err
		default:
			return nil, badInput(fmt.Errorf("%s: %w", searches[i], err))
		}
	}
	return slices.Concat(found...), nil
}

func lookAt(ctx context.Context, at spec.Location) (seen draft.Sighting, err error) {
	cloud, err := workers.OpenProvider(ctx, at)
	if err != nil {
		return seen, err
	}
	if seen.Plane, err = cloud.ControlPlane(ctx); err != nil {
		return seen, err
	}
	if cluster, has := poolkind.Find[poolkind.ClusterTagger](cloud); has {
		if seen.Tags, err = cluster.ClusterTags(ctx); err != nil {
			return seen, err
		}
	}
	seen.Groups, err = wholeGroups(ctx, cloud)
	return seen, err
}

// wholeGroups reads each group that can be upgraded, since a list may leave out its size.
func wholeGroups(ctx context.Context, cloud providers.Provider) (groups []nodepool.Group, err error) {
	listed, err := cloud.Groups(ctx)
	if err != nil {
		return nil, err
	}
	owners, _ := nodepool.SplitScratch(listed)
	for _, group := range owners {
		if group.Unsupported == "" {
			if group, err = cloud.Group(ctx, group.Name); providers.KindOf(err) == providers.Gone {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		groups = append(groups, group)
	}
	return groups, nil
}
