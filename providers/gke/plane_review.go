package gke

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// zoneName tells us-central1-a from us-central1.
var zoneName = regexp.MustCompile(`\d-[a-z]+$`)

func (p *provider) ReviewRoute(ctx context.Context, route poolkind.Route) (review poolkind.RouteReview, err error) {
	cluster, err := p.cluster(ctx)
	if err != nil || len(route.Via) == 0 {
		return review, err
	}
	to := route.Via[len(route.Via)-1]
	raisesMinor := !skew.SameMinor(route.From, to)
	if raisesMinor {
		insights, err := p.readInsights(ctx)
		if failures.SignedOut(err) || providers.KindOf(err) == providers.Throttled || ctx.Err() != nil {
			return review, err
		}
		review = reviewInsights(insights, route.From, to)
		if err != nil {
			review.Findings = append(review.Findings, journey.SourceUnread("insights", err))
		}
	}
	review.Findings = append(review.Findings, reviewPlane(cluster, raisesMinor, time.Now())...)
	return review, nil
}

func reviewPlane(cluster *containerpb.Cluster, raisesMinor bool, now time.Time) (findings []runs.Finding) {
	add := func(severity runs.Severity, code spec.Code, message, fix string) {
		findings = append(findings, runs.Finding{
			Code: code, Severity: severity, Object: spec.ClusterObject(cluster.GetName()), Message: message, Fix: fix,
		})
	}
	for _, name := range ownersExclusions(cluster, now) {
		// Only NO_UPGRADES forbids a patch of the control plane.
		if window := exclusionsOf(cluster)[name]; raisesMinor || window.GetMaintenanceExclusionOptions().GetScope() == noUpgrades {
			add(runs.Blocker, spec.CodeMaintenanceExclusion, forbids(name, window), exclusionFix)
		}
	}
	switch h := holdFor(cluster, now); {
	case h.due():
		add(runs.Warning, spec.CodeAutoUpgrade,
			fmt.Sprintf("GKE would upgrade %s after the control plane, so the maintenance exclusion %s holds it off until the run ends, for at most %d days after a hop",
				text.JoinNames(h.followers), holdName, holdTime/(24*time.Hour)),
			"none needed if the run covers every pool; once it has ended, GKE may upgrade any pool that is still behind")
	case len(h.followers) > 0 && !h.stands:
		add(runs.Blocker, spec.CodeAutoUpgrade,
			fmt.Sprintf("GKE may upgrade %s by itself after the control plane, and the cluster has no room for a maintenance exclusion to prevent that",
				text.JoinNames(h.followers)),
			fmt.Sprintf("remove an exclusion, since GKE takes %d, and only %d with no scope", maxExclusions, maxTotalExclusions))
	}
	if zoneName.MatchString(cluster.GetLocation()) {
		add(runs.Warning, spec.CodeControlPlaneOutage,
			"it is zonal, so its API server is away for some minutes in each hop; pods keep running, but nothing is scheduled, scaled or deployed",
			"choose a quiet time")
	}
	return findings
}
