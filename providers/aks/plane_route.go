package aks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

func (p *provider) Route(ctx context.Context, target string) (poolkind.Route, error) {
	c, err := p.readPlane(ctx)
	if err != nil {
		return poolkind.Route{}, err
	}
	if target == spec.VersionControlPlane {
		target = ""
	}
	route := poolkind.Route{From: c.current()}
	if !c.unfinished() && spec.VersionAdmits(target, route.From) {
		return route, nil
	}
	all, err := p.readCatalogue(ctx, c)
	if err != nil {
		return route, err
	}
	supported := all.supports(c.current())
	at := c.current()
	if c.unfinished() {
		route = c.unfinishedHop(all)
		at = route.Via[0]
		if c.state != stateUpgrading && spec.MinorOf(at) > spec.MinorOf(route.From) && !skew.IsVersion(target) {
			return route, c.refuse("has failed in an upgrade to %s, and this target does not ask for that minor: name it to finish the upgrade", at)
		}
	} else if err := p.addOwnUpgrades(ctx, all, at); err != nil {
		return route, err
	}
	further, err := all.hops(at, target)
	route.Via = append(route.Via, further...)
	switch {
	case !supported:
		return route, c.refuse("runs %s, which is out of support under its plan %s, and AKS upgrades such a control plane only with its pools: "+
			"use `az aks upgrade` to reach a supported version", c.current(), all.plan)
	case err != nil:
		return route, c.refuse("%v", err)
	case len(route.Via) == 0, c.state == stateUpgrading && len(further) == 0:
		// Nothing is left to send.
		return route, nil
	}
	return route, c.requireAlone(p.now())
}

// unfinishedHop is the upgrade that is under way or has failed.
func (c *plane) unfinishedHop(all catalogue) poolkind.Route {
	if c.reports(c.asked()) {
		// AKS no longer tells the version before. The minor alone keeps this a hop, and claims no patch.
		return poolkind.Route{From: skew.Minor(c.current()), Via: []string{c.current()}}
	}
	return poolkind.Route{From: c.current(), Via: []string{cmp.Or(all.newest(all.patches(), c.asked()), c.asked())}}
}

// hops goes by the newest patch of each minor on the way. Its error follows the cluster's name.
func (all catalogue) hops(at, target string) (via []string, err error) {
	if target == spec.VersionLatestPatch {
		target = cmp.Or(all.newest(all.upgrades[at], skew.Minor(at)), at)
	}
	switch {
	case spec.VersionAdmits(target, at):
		return nil, nil
	case !skew.IsVersion(target):
		return nil, fmt.Errorf("cannot go to %q, which is not a version: write one like %s", target, at)
	case skew.Older(target, at):
		return nil, fmt.Errorf("is at %s, and AKS takes no control plane back to %s: name %s or a later version", at, target, skew.Minor(at))
	}
	for !spec.VersionAdmits(target, at) {
		wanted := target
		if behind, _ := skew.MinorsBehind(at, target); behind > 1 {
			wanted = fmt.Sprintf("1.%d", spec.MinorOf(at)+1)
		}
		next := all.newest(all.upgrades[at], wanted)
		if !skew.Older(at, next) {
			return nil, fmt.Errorf("is offered no upgrade from %s to %s: choose from [%s]", at, wanted, all.describe(all.upgrades[at]))
		}
		via = append(via, next)
		at = next
	}
	return via, nil
}

func (all catalogue) describe(patches []string) string {
	patches = slices.SortedFunc(slices.Values(patches), skew.Compare)
	for i, patch := range patches {
		if all.previews[patch] {
			patches[i] += " (a preview, taken only by this exact name)"
		}
	}
	return strings.Join(patches, ", ")
}

func (p *provider) ResolveUnder(ctx context.Context, controlPlane, group string, target spec.Target, strategy spec.Strategy) (spec.Release, error) {
	c, err := p.readPlane(ctx)
	if err != nil {
		return spec.Release{}, err
	}
	all, err := p.readCatalogue(ctx, c)
	if err != nil {
		return spec.Release{}, err
	}
	return p.resolveWith(ctx, group, func(o offer, current spec.Release, _ string) (spec.Release, error) {
		release, err := o.under(all, controlPlane).resolve(current, controlPlane, target, strategy)
		if !skew.SameMinor(release.Version, current.Version) {
			// Another minor may have another line of images.
			release.Image = ""
		}
		return release, err
	})
}

// under adds what a pool will be offered once the control plane has this version.
func (o offer) under(all catalogue, controlPlane string) offer {
	o.versions, o.previews = slices.Clone(o.versions), slices.Clone(o.previews)
	for _, patch := range append(all.patches(), controlPlane) {
		switch {
		case !skew.Older(o.runs, patch), skew.Older(controlPlane, patch), slices.Contains(o.versions, patch), slices.Contains(o.previews, patch):
		case all.previews[patch]:
			o.previews = append(o.previews, patch)
		default:
			o.versions = append(o.versions, patch)
		}
	}
	return o
}
