package aks

import (
	"context"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// ReviewRoute gives no Uses: AKS tells those only when it refuses the upgrade.
func (p *provider) ReviewRoute(ctx context.Context, route poolkind.Route) (review poolkind.RouteReview, err error) {
	c, err := p.readPlane(ctx)
	if err != nil {
		return review, err
	}
	pools, err := p.listing.Read(ctx)
	if err != nil {
		return review, err
	}
	maintenance, err := p.reviewMaintenance(ctx, c.ManagedClusterProperties, p.now())
	if err != nil {
		return review, err
	}
	d, err := p.readPlaneDefinition(ctx, c)
	if err != nil {
		return review, err
	}
	findings := lists.Filter(maintenance, func(f runs.Finding) bool { return f.Code == spec.CodeMaintenanceExclusion })
	findings = append(findings, c.warning(spec.CodeControlPlaneOutage,
		"AKS warns that the API server may be away during each hop, and does not say for how long; running pods carry on",
		"keep deployments away from the upgrade"))
	if d.unread != "" {
		findings = append(findings, c.warning(spec.CodeNotRead,
			"its preview settings cannot be read, so the upgrade may lose any that it has: "+d.unread, "check them afterwards, if it uses a preview feature"))
	}
	findings = append(findings, c.reviewMesh(route)...)
	for _, pl := range pools {
		findings = append(findings, pl.reviewBeforeHop()...)
	}
	return poolkind.RouteReview{Findings: findings}, nil
}

func (c *plane) warning(code spec.Code, message, fix string) runs.Finding {
	return runs.Finding{Code: code, Severity: runs.Warning, Object: spec.ClusterObject(c.name), Message: message, Fix: fix}
}

func (c *plane) reviewMesh(route poolkind.Route) []runs.Finding {
	mesh := value(c.ServiceMeshProfile)
	if value(mesh.Mode) != armcontainerservice.ServiceMeshModeIstio || len(route.Via) == 0 {
		return nil
	}
	last := route.Via[len(route.Via)-1]
	if skew.SameMinor(route.From, last) {
		return nil
	}
	revisions := strings.Join(values(value(mesh.Istio).Revisions), " and ")
	return []runs.Finding{c.warning(spec.CodeAddOnIncompatible,
		fmt.Sprintf("its Istio add-on stays at revision %s, which may not support %s", revisions, skew.Minor(last)),
		"check with `az aks mesh get-upgrades`, and upgrade the mesh first if it does not")}
}

// reviewBeforeHop finds what requireSettled would refuse.
func (pl *pool) reviewBeforeHop() []runs.Finding {
	if !pl.unsettled() {
		return nil
	}
	severity := runs.Blocker
	if pl.fenceState() != nodepool.Unfenced {
		// The run may itself finish this roll before the hop.
		severity = runs.Warning
	}
	return []runs.Finding{pl.finding(spec.CodePoolBusy, severity, unsettledReason, unsettledRemedy)}
}
