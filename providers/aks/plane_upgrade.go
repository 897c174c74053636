package aks

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

const (
	unsettledReason = "its last operation did not finish, and an upgrade of the control plane would have AKS resume that and may reimage its nodes"
	unsettledRemedy = "finish that operation first, with the run that began it or with `az aks nodepool update`"
)

// UpgradePlane has no use for the token: the eTag keeps a PUT from being taken twice.
func (p *provider) UpgradePlane(ctx context.Context, request poolkind.PlaneRequest) (providers.Operation, error) {
	version := request.Version
	op := operation{What: fmt.Sprintf("upgrade the control plane of AKS cluster %s to %s", p.at.Cluster, version)}
	c, err := p.readPlane(ctx)
	if err != nil {
		return providers.NoOperation, err
	}
	switch {
	case c.state == stateUpgrading && (spec.VersionAdmits(c.asked(), version) || spec.VersionAdmits(version, c.asked())):
		op.WatchCluster = true
		return op.handle()
	case c.state.operation() != "":
		return providers.NoOperation, providers.Errorf(providers.Busy, "AKS cluster %s is %s", c.name, c.state)
	case c.reports(version) && !c.state.failed():
		return providers.NoOperation, nil
	case c.reports(version) && !spec.VersionAdmits(version, c.current()):
		return providers.NoOperation, c.refuse("is %s at %s, which is beyond %s: plan again", c.state, c.current(), version)
	}
	if behind, known := skew.MinorsBehind(c.current(), version); !known || behind > 1 {
		return providers.NoOperation, c.refuse("is at %s, and %s is not one hop from that: plan again", c.current(), version)
	}
	if err := c.requireAlone(p.now()); err != nil {
		return providers.NoOperation, err
	}
	if err := p.requireSettled(ctx, op); err != nil {
		return providers.NoOperation, err
	}
	d, err := p.readPlaneDefinition(ctx, c)
	if err != nil {
		return providers.NoOperation, err
	}
	body, err := d.withVersion(version)
	if err != nil {
		return providers.NoOperation, failure(op.What, err)
	}
	op.Reaches = version
	// The eTag is that of the reply which the checks above have seen.
	return op.started(p.put(ctx, d.address, body, "If-Match", c.eTag)) //nolint:bodyclose // The SDK's pipeline has read and closed it.
}

// requireSettled fails unless AKS, which reconciles every pool after the control plane, would find nothing to do.
func (p *provider) requireSettled(ctx context.Context, op operation) error {
	pools, err := p.listPools(ctx)
	if err != nil {
		return err
	}
	for _, pl := range pools {
		if err := pl.requireIdle(); err != nil {
			return err
		}
		if pl.unsettled() {
			return providers.Errorf(providers.Refused, "%s: pool %s is %s: %s: %s", op.What, pl.name, pl.State, unsettledReason, unsettledRemedy)
		}
	}
	return nil
}

func (pl *pool) unsettled() bool { return pl.State.failed() || pl.Tags[tagBlue] != "" }

// confirmPlane catches an upgrade that succeeds and changes nothing, which the caller would ask for again without end.
func (p *provider) confirmPlane(ctx context.Context, op operation) (bool, error) {
	c, err := p.readPlane(ctx)
	if err != nil {
		return false, err
	}
	if c.state.operation() == "" && !c.reports(op.Reaches) {
		return true, providers.Errorf(providers.Refused, "%s: AKS reported success but left it at %s", op.What, c.current())
	}
	return true, nil
}

var usePattern = regexp.MustCompile(`usage has been detected on API ([^\n]+)`)

// removedAPIs words the refusal of AKS's preflight, and leaves out its advice to force the upgrade. It is "" for any other fault.
func (f fault) removedAPIs() string {
	var uses []string
	for _, match := range usePattern.FindAllStringSubmatch(f.allMessages(), -1) {
		uses = append(uses, strings.TrimSpace(match[1]))
	}
	if len(uses) == 0 && !f.is("UpgradeBlockedOnDeprecatedAPIUsage") {
		return ""
	}
	if len(uses) == 0 {
		uses = []string{f.String()}
	}
	return "AKS has seen calls to an API that this version removes: " + strings.Join(uses, "; ") +
		". The caller need not be in any manifest, and AKS does not name it here: it is the userAgent of the kube-audit log's entries " +
		"with the annotation k8s.io/removed-release. Move it to a newer API, and run this again 12 hours after its last call"
}

func (f fault) allMessages() string {
	all := f.Message
	for _, detail := range f.Details {
		all += "\n" + detail.allMessages()
	}
	return all
}
