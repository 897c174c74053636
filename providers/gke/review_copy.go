package gke

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

// olderSpellings are v1beta1's second names for settings that v1 has too.
var olderSpellings = map[string]string{
	"config.workloadMetadataConfig.nodeMetadata":       "config.workloadMetadataConfig.mode",
	"config.sandboxConfig.sandboxType":                 "config.sandboxConfig.type",
	"config.accelerators[].maxTimeSharedClientsPerGpu": "config.accelerators[].gpuSharingConfig.maxSharedClientsPerGpu",
}

// reviewCopy looks for settings that a spare would lack, since it is made in v1.
func (p *provider) reviewCopy(
	ctx context.Context, cluster *containerpb.Cluster, pool *containerpb.NodePool, strategy spec.Strategy,
) ([]runs.Finding, error) {
	if originalOf(cluster, pool) != nil {
		return nil, nil
	}
	r := review{pool: pool}
	stable, err := p.readPool(ctx, stableAPI, pool.GetName())
	if err != nil {
		return nil, err
	}
	preview, err := p.readPool(ctx, betaAPI, pool.GetName())
	if failures.Permanent(err) {
		r.add(runs.Warning, spec.CodeNotRead, fmt.Sprintf("its spare may lack settings that only the API's %s shows: %v", betaAPI, err),
			"let poolroll read the pool in that version, or check it with gcloud beta container node-pools describe")
		return r.findings, nil
	}
	if err != nil {
		return nil, err
	}
	lost, err := betaOnlySettings(stable, preview)
	if err != nil {
		return nil, providers.Errorf(providers.Refused, "read the settings of node pool %s: %v", pool.GetName(), err)
	}
	switch {
	case len(lost) == 0:
	case strategy == spec.Replace:
		r.add(runs.Blocker, spec.CodeSettingNotCopied,
			fmt.Sprintf("its successor would lack %s for good, which only the API's %s has", text.JoinNames(lost), betaAPI),
			"use the strategy reimage, direct or native, or waive this if the pool can do without")
	default:
		r.add(runs.Warning, spec.CodeSettingNotCopied,
			fmt.Sprintf("its spare will lack %s, which only the API's %s has; the pool itself keeps all its settings",
				text.JoinNames(lost), betaAPI),
			"use the strategy direct or native if its pods cannot run without that for a while")
	}
	return r.findings, nil
}

// betaOnlySettings compares two replies for one pool.
func betaOnlySettings(stable, preview []byte) ([]string, error) {
	copied, err := settingPaths(stable)
	if err != nil {
		return nil, err
	}
	all, err := settingPaths(preview)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(path string) bool {
		return slices.Contains(copied, path) || slices.Contains(copied, olderSpellings[path])
	}), nil
}

// settingPaths names each value in a pool's definition, in order.
func settingPaths(reply []byte) ([]string, error) {
	definition, err := definitionOf(reply)
	var paths []string
	for key, value := range definition {
		paths = append(paths, valuePaths(key, value)...)
	}
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// valuePaths takes an empty object or list for no value.
func valuePaths(path string, value json.RawMessage) (paths []string) {
	var fields object
	var items []json.RawMessage
	switch {
	case json.Unmarshal(value, &fields) == nil:
		for key, field := range fields {
			paths = append(paths, valuePaths(path+"."+key, field)...)
		}
	case json.Unmarshal(value, &items) == nil:
		for _, item := range items {
			paths = append(paths, valuePaths(path+"[]", item)...)
		}
	default:
		return []string{path}
	}
	return paths
}
