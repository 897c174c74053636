package main

import (
	"context"
	"time"

	"github.com/poolroll/poolroll/internal/draft"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workers"
)

// nodePoolTime is short, since a private API server may never answer, and the file is of use without it.
const nodePoolTime = 15 * time.Second

// findNodePools has an answer for each cluster, which may be why it could not be asked.
func (f *initFlags) findNodePools(ctx context.Context, clusters []spec.Location) []draft.NodePools {
	found, _ := readEach(ctx, func(ctx context.Context, at spec.Location) (draft.NodePools, error) {
		ctx, cancel := context.WithTimeout(ctx, nodePoolTime)
		defer cancel()
		names, err := persist(ctx, nodePoolsAt, at)
		return draft.NodePools{Names: names, Err: err, Wanted: f.karpenter}, nil
	}, clusters)
	return found
}

func nodePoolsAt(ctx context.Context, at spec.Location) (names []string, err error) {
	cloud, err := workers.OpenProvider(ctx, at)
	if err != nil {
		return nil, err
	}
	karpenter, err := poolkind.NodePoolsIn(cloud, "")
	if err != nil {
		return nil, err
	}
	nodePools, err := karpenter.Groups(ctx)
	if err != nil || len(nodePools) == 0 {
		return nil, err
	}
	namesakes, err := cloud.Groups(ctx)
	if err != nil {
		return nil, err
	}
	for _, pool := range nodePools {
		if pool.Unsupported == "" {
			names = append(names, nodepool.NameBeside(namesakes, pool.Name))
		}
	}
	return names, nil
}

// addNodePoolsToSightings leaves out the clusters that the cloud could not be asked about.
func (f *initFlags) addNodePoolsToSightings(ctx context.Context, sightings []draft.Sighting) error {
	var read []*draft.Sighting
	var clusters []spec.Location
	for i, seen := range sightings {
		if seen.Err == nil {
			read, clusters = append(read, &sightings[i]), append(clusters, seen.At)
		}
	}
	for i, found := range f.findNodePools(ctx, clusters) {
		read[i].NodePools = found
	}
	return ctx.Err()
}

// addNodePoolsToStates asks only on request, since reading a state needs no network and no credentials.
func (f *initFlags) addNodePoolsToStates(ctx context.Context, file *draft.File) error {
	if !f.karpenter {
		file.LeftOut = append(file.LeftOut, "Any Karpenter NodePools are left alone. To ask the clusters for theirs and roll them, run init with --karpenter.")
		return nil
	}
	var clusters []spec.Location
	for _, cluster := range file.Clusters {
		clusters = append(clusters, cluster.Location)
	}
	for i, found := range f.findNodePools(ctx, clusters) {
		file.Clusters[i].AddNodePools(found)
	}
	return ctx.Err()
}
