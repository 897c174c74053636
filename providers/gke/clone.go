package gke

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/lineage"
)

func (p *provider) Clone(ctx context.Context, group string, toward spec.Release) (providers.Operation, error) {
	now, original, err := p.readIdle(ctx, group)
	if err != nil {
		return providers.NoOperation, err
	}
	held, err := requireFenced(now.cluster, original)
	if err != nil {
		return providers.NoOperation, err
	}
	if isBlueGreen(original) && !held.hasDirectSettings(original) {
		// It was held by a release that left this on, or its owner has just turned it on.
		held.blueGreen, err = blueGreenOf(original)
		if err != nil {
			return providers.NoOperation, err
		}
	}
	held.imposed, held.direct = nil, nil
	line := lineageOf(original).Next()
	name := naming.Name(line)
	clone := findPool(now.cluster, name)
	if clone != nil && lineageOf(clone) != line {
		return providers.NoOperation, providers.Errorf(providers.Refused,
			"the spare of node pool %s needs the name %s, which a pool that poolroll did not make has: move its workloads and delete it",
			group, name)
	}
	if err := now.requireUsable(name); err != nil {
		return providers.NoOperation, err
	}
	// The record goes first, so that the clone never passes for an Unfenced pool.
	if operation, err := p.writeRecord(ctx, now.cluster, name, held); err != nil || operation != providers.NoOperation {
		return operation, err
	}
	if clone != nil {
		if operation, err := p.hold(ctx, now, clone, held); err != nil || operation != providers.NoOperation {
			return operation, err
		}
		return providers.NoOperation, requireSameTaints(original, clone)
	}
	offer, err := p.readOffer(ctx, now.cluster)
	if err != nil {
		return providers.NoOperation, err
	}
	release := releaseOf(original)
	if !slices.Contains(offer.versions, release.Version) || !slices.Contains(offer.images, release.Image) {
		release = toward
	}
	return p.createCopy(ctx, group, name, func(reply []byte) (object, error) { return cloneOf(original, reply, line, release) })
}

// requireUsable fails while a copy is being made or changed, and if making it has failed.
func (s snapshot) requireUsable(name string) error {
	if err := s.requireIdle(name); err != nil {
		return err
	}
	pool := findPool(s.cluster, name)
	switch {
	case pool == nil:
		return nil
	case pool.GetStatus() == containerpb.NodePool_ERROR:
		return operationFailure("node pool "+name, "GKE reports it as unusable"+conditions(pool.GetConditions()))
	}
	return s.lastOutcome(name, containerpb.Operation_CREATE_NODE_POOL)
}

// createCopy creates the pool that define makes of GKE's reply for the original.
func (p *provider) createCopy(
	ctx context.Context, original, name string, define func(reply []byte) (object, error),
) (providers.Operation, error) {
	reply, err := p.readPool(ctx, stableAPI, original)
	if err != nil {
		return providers.NoOperation, err
	}
	pool, err := define(reply)
	var request []byte
	if err == nil {
		request, err = json.Marshal(map[string]object{"nodePool": pool})
	}
	if err != nil {
		return providers.NoOperation, providers.Errorf(providers.Refused, "copy node pool %s: %v", original, err)
	}
	return p.post(ctx, p.clusterPath()+"/nodePools", request, "create node pool "+name)
}

// copyOf defines an empty pool like the original, which neither autoscales nor upgrades by blue-green.
func copyOf(original *containerpb.NodePool, reply []byte, name string, release spec.Release) (object, error) {
	pool, err := definitionOf(reply)
	if err != nil {
		return nil, err
	}
	if isBlueGreen(original) {
		pool["upgradeSettings"], err = protojson.Marshal(heldSurge.settings())
	}
	return pool, errors.Join(err,
		pool.remove("autoscaling"),
		pool.remove("upgradeSettings", "blueGreenSettings"),
		pool.set(name, "name"),
		pool.set(release.Version, "version"),
		pool.set(release.Image, "config", "imageType"),
	)
}

func cloneOf(original *containerpb.NodePool, reply []byte, line lineage.Lineage, release spec.Release) (object, error) {
	pool, err := copyOf(original, reply, naming.Name(line), release)
	if err != nil {
		return nil, err
	}
	labels := line.Tags()
	if isScratch(original) {
		labels[probe.ScratchTag] = scratchSource(original)
	}
	for key, value := range labels {
		if err := pool.set(value, "config", "resourceLabels", key); err != nil {
			return nil, err
		}
	}
	return pool, nil
}
