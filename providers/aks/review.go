package aks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/lineage"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

const (
	mostTags         = 50
	defaultMostPools = 100
)

func (p *provider) Review(ctx context.Context, group string, release spec.Release, settings spec.Settings) ([]runs.Finding, error) {
	cluster, err := p.readCluster(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := p.listing.Read(ctx)
	if err != nil {
		return nil, err
	}
	pl := named(pools, group)
	if pl == nil {
		return nil, providers.Errorf(providers.Gone, "AKS cluster %s has no pool %s", p.at.Cluster, group)
	}
	if settings.Strategy == spec.Direct && !pl.needsBlueGreen(pools, release) {
		settings.Strategy = spec.Reimage
	}
	now := p.now()
	findings, err := p.reviewMaintenance(ctx, cluster, now)
	if err != nil {
		return nil, err
	}
	if pl.hasCopiedRecord() {
		findings = append(findings, lineage.CopiedRecordFinding(pl.name))
	}
	if !release.Admits(pl.release()) {
		findings = append(findings, pl.reviewImage(release))
	}
	kept, err := p.reviewCopy(ctx, group, release, settings.Strategy)
	if err != nil {
		return nil, err
	}
	findings = append(findings, kept...)
	switch settings.Strategy {
	case spec.Native:
		return append(findings, pl.reviewNative(cluster, settings, now)...), nil
	case spec.Direct:
		return append(findings, pl.reviewDirect(cluster, now)...), nil
	}
	mostPools := defaultMostPools
	if cluster.MaxAgentPools != nil {
		mostPools = int(*cluster.MaxAgentPools)
	}
	return append(findings, pl.reviewShift(pools, mostPools, controlPlaneVersion(cluster), release, settings)...), nil
}

func (pl *pool) finding(code spec.Code, severity runs.Severity, message, fix string) runs.Finding {
	return runs.Finding{Code: code, Severity: severity, Object: spec.PoolObject(pl.lineage().Pool), Message: message, Fix: fix}
}

func (pl *pool) reviewImage(release spec.Release) runs.Finding {
	message := fmt.Sprintf("AKS takes no image by name, so new machines get its latest, which is %s today", release.Image)
	if release.Image == "" {
		message = "AKS takes no image by name, so new machines get its latest for " + release.Version
	}
	if pl.CreationData.SourceResourceID != "" {
		message += ", and not the image of the snapshot that the pool was made from"
	}
	return pl.finding(spec.CodeImageNotPinned, runs.Warning, message, "plan again just before the upgrade if the exact image matters")
}

// reviewShift finds what would stop reimage or replace part of the way through.
func (pl *pool) reviewShift(
	pools []*pool, mostPools int, controlPlane string, release spec.Release, settings spec.Settings,
) []runs.Finding {
	var findings []runs.Finding
	block := func(message, fix string) {
		findings = append(findings, pl.finding(spec.CodeUnsupportedPool, runs.Blocker, message, fix))
	}
	if reason := pl.resumeHazard(); reason != "" {
		block(reason, unfinishedRemedy)
	}
	spareName := pl.spareName()
	needsSpare := !release.Admits(pl.release()) && (pl.Count > 0 || settings.Strategy == spec.Replace)
	tags := fenceTags
	if needsSpare {
		tags += lineageTags
	}
	findings = append(findings, pl.reviewTags(tags)...)
	if !needsSpare {
		return findings
	}

	if spare := named(pools, spareName); spare != nil {
		if spare.lineage() != pl.lineage().Next() {
			block(fmt.Sprintf("its spare would be named %s, and a pool that poolroll did not make has that name", spareName),
				"remove that pool, or use strategy native")
		} else if runs := spare.release().Version; skew.Older(release.Version, runs) {
			block(fmt.Sprintf("its spare %s runs %s, and AKS does not downgrade a pool", spareName, runs), "finish the upgrade to "+runs+" first")
		}
	} else if len(pools) >= mostPools {
		block(fmt.Sprintf("the cluster has AKS's limit of %d pools, which leaves no room for a spare",
			mostPools), "remove a pool, or use strategy native")
	} else if maxSkew.TooOld(release.Version, controlPlane) {
		block(fmt.Sprintf("its spare would run %s, and AKS makes no pool more than %d minors behind the control plane's %s",
			release.Version, maxSkew, controlPlane),
			"upgrade its version too, or use strategy native")
	}

	onlySystem := pl.Mode == modeSystem && !slices.ContainsFunc(pools, func(other *pool) bool { return other != pl && other.Mode == modeSystem })
	if onlySystem && settings.MaxSurge.Value == 0 && settings.MaxUnavailable.Of(pl.Count) >= pl.Count {
		block("it is the cluster's only System pool, and these settings would empty it before its spare has a machine",
			"set maxSurge to 1 or more")
	}
	return findings
}

// reviewTags checks that the pool has room for this many tags of ours.
func (pl *pool) reviewTags(ours int) []runs.Finding {
	theirs := 0
	for tag := range pl.Tags {
		if !strings.HasPrefix(tag, providers.TagPrefix) {
			theirs++
		}
	}
	if theirs+ours <= mostTags {
		return nil
	}
	return []runs.Finding{pl.finding(spec.CodeUnsupportedPool, runs.Blocker,
		fmt.Sprintf("it has %d of the %d tags that Azure allows, and poolroll's record needs %d", theirs, mostTags, ours),
		"remove "+text.Plural(theirs+ours-mostTags, "tag"))}
}
