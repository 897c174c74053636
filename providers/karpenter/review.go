package karpenter

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// managedServices are the products that run Karpenter for their users, by the API group of their NodeClasses.
var managedServices = map[string]string{"eks.amazonaws.com": "EKS Auto Mode", "karpenter.azure.com": "AKS node auto-provisioning"}

func (p *provider) Review(ctx context.Context, group string, _ spec.Release, settings spec.Settings) ([]runs.Finding, error) {
	r, err := p.read(ctx, group)
	if err != nil {
		return nil, err
	}
	var findings []runs.Finding
	add := func(severity runs.Severity, code spec.Code, message, fix string) {
		findings = append(findings, runs.Finding{Code: code, Severity: severity, Object: spec.PoolObject(group), Message: message, Fix: fix})
	}
	if ready := meta.FindStatusCondition(r.pool.Status.Conditions, conditionReady); ready != nil && ready.Status == metav1.ConditionFalse {
		add(runs.Blocker, spec.CodeUnsupportedPool, "the NodePool is not Ready, so no node could be launched: "+ready.Message, "mend it or its NodeClass")
	}
	if r.driftIsFree() {
		add(runs.Warning, spec.CodeDriftNotHeld,
			"its budgets let Karpenter replace drifted nodes itself, as it may be doing now, and as it would go on doing if this roll stopped on a bad image",
			`add the budget {nodes: "0", reasons: [Drifted]} to the NodePool, and keep it there`)
	}
	if tracker := trackerOf(r.pool); tracker != "" && r.pool.Spec.Replicas != nil {
		add(runs.Blocker, spec.CodeGitOpsReplicas,
			tracker+" tracks this static NodePool; if it puts spec.replicas back in mid-roll, Karpenter drains nodes of its own choice",
			"have it ignore /spec/replicas and /spec/limits, or suspend it for the roll, and waive this finding")
	}
	// Karpenter launches nothing in a static pool that is held, so that needs our NodeClaims whatever its surge.
	static := r.pool.Spec.Replicas != nil
	if settings.MaxSurge.Value == 0 && !static {
		return findings, nil
	}
	refusal, allowed, err := r.tryCreation(ctx)
	switch {
	case !allowed:
		add(runs.Warning, spec.CodeNotRead, "these credentials may not create NodeClaims, so it is not known whether the cluster takes one from poolroll",
			"roll with credentials that may; poolroll doctor lists what they lack")
	case refusal != "":
		service := managedServices[r.pool.Spec.Template.Spec.NodeClassRef.Group]
		if service == "" {
			service = "the cluster"
		}
		fix := "set maxSurge: 0 and maxUnavailable: 1 for it, so that Karpenter launches nodes as each drain leaves pods Pending"
		if static {
			fix = "leave this static pool out, and let Karpenter roll it under its own budgets"
		}
		add(runs.Blocker, spec.CodeUnsupportedPool, fmt.Sprintf("%s takes no NodeClaim from poolroll, so no successor can come up first: %s", service, refusal), fix)
	}
	return findings, err
}

func (p *provider) DriftHeld(ctx context.Context) (held []string, err error) {
	cluster, err := p.host.connect(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := receive[list[nodePool]](ctx, cluster.request(http.MethodGet, nodePools))
	for _, pool := range pools.Items {
		if slices.ContainsFunc(pool.Spec.Disruption.Budgets, budget.holdsDrift) {
			held = append(held, pool.Name)
		}
	}
	return held, classify(err, "list Karpenter's NodePools")
}

// driftIsFree reports whether nothing of the owner's keeps Karpenter from a drifted node.
func (r reading) driftIsFree() bool {
	return !slices.ContainsFunc(r.pool.Spec.Disruption.Budgets, budget.holdsDrift) && slices.ContainsFunc(r.members(), func(m nodepool.Member) bool {
		return m.Drift != "" && (m.Node.Annotations[doNotDisrupt] != "true" || markOf(m.Node.ObjectMeta).Added)
	})
}

// tryCreation sends a NodeClaim through admission without storing it. allowed is false if the credentials' role alone is in the way.
func (r reading) tryCreation(ctx context.Context) (refusal string, allowed bool, err error) {
	claim := newClaim(r.pool, "")
	claim.labelFromRequirements()
	failure := r.creation(claim).Param("dryRun", metav1.DryRunAll).Do(ctx).Error()
	switch err := classify(failure, "try a NodeClaim in %s", r.pool.Name); providers.KindOf(err) {
	case providers.Refused:
		return failure.Error(), true, nil
	case providers.Denied:
	default:
		return "", true, err
	}
	access, err := r.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Group: apiGroup, Resource: nodeClaims},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", true, classify(err, "ask what these credentials may do")
	}
	return failure.Error(), access.Status.Allowed, nil
}

// trackerOf names the GitOps controller whose marks are on a NodePool.
func trackerOf(pool nodePool) string {
	marks := slices.Concat(slices.Collect(maps.Keys(pool.Labels)), slices.Collect(maps.Keys(pool.Annotations)))
	for _, entry := range pool.ManagedFields {
		marks = append(marks, entry.Manager)
	}
	switch all := strings.Join(marks, " "); {
	case strings.Contains(all, "argocd"):
		return "Argo CD"
	case strings.Contains(all, "toolkit.fluxcd.io"):
		return "Flux"
	}
	return ""
}
