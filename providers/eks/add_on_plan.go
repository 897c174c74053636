package eks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

func (p *provider) PlanAddOns(ctx context.Context, route poolkind.Route, choices []spec.AddOn) (poolkind.AddOnPlan, error) {
	addOns, err := p.addOns(ctx)
	if err != nil {
		return poolkind.AddOnPlan{}, err
	}
	minors := route.Via
	if len(minors) == 0 {
		minors = []string{route.From}
	}
	plan := poolkind.AddOnPlan{Steps: make([][]runs.AddOnStep, len(minors))}
	for _, addOn := range addOns {
		way := addOnWay{name: aws.ToString(addOn.AddonName), installed: aws.ToString(addOn.AddonVersion), arrived: len(route.Via) == 0}
		way.failed = addOn.Status == ekstypes.AddonStatusUpdateFailed
		plan.Managed = append(plan.Managed, way.name)
		if addOn.Status != ekstypes.AddonStatusActive {
			plan.Findings = append(plan.Findings, unsettled(addOn))
		}
		if addOn.Status == ekstypes.AddonStatusDeleting {
			continue
		}
		if i := slices.IndexFunc(choices, func(choice spec.AddOn) bool { return choice.Name == way.name }); i >= 0 {
			way.choice = choices[i]
		}
		for _, minor := range minors {
			offer, err := p.addOnOffer(ctx, way.name, minor)
			if err != nil {
				return poolkind.AddOnPlan{}, err
			}
			way.offers = append(way.offers, offer)
		}
		present := way.offers[0]
		if !way.arrived {
			if present, err = p.addOnOffer(ctx, way.name, skew.Minor(route.From)); err != nil {
				return poolkind.AddOnPlan{}, err
			}
		}
		overdue, steps, findings := way.planFrom(present)
		plan.Overdue = append(plan.Overdue, overdue...)
		for hop := range steps {
			plan.Steps[hop] = append(plan.Steps[hop], steps[hop]...)
		}
		plan.Findings = append(plan.Findings, findings...)
	}
	for _, choice := range choices {
		if !slices.Contains(plan.Managed, choice.Name) {
			plan.Findings = append(plan.Findings, runs.Finding{
				Code: spec.CodeSelfManagedAddOn, Severity: runs.Warning, Object: addOnObject(choice.Name),
				Message: "the file names it, but EKS manages no such add-on in this cluster, so the entry has no effect here",
				Fix:     "correct the name, unless the entry is meant for other clusters",
			})
		}
	}
	return plan, nil
}

func addOnObject(name string) spec.Object { return spec.Object{Kind: "AddOn", Name: name} }

func unsettled(addOn *ekstypes.Addon) runs.Finding {
	var causes []cause
	if addOn.Health != nil {
		for _, issue := range addOn.Health.Issues {
			causes = append(causes, cause{string(issue.Code), aws.ToString(issue.Message)})
		}
	}
	return runs.Finding{
		Code: spec.CodePoolBusy, Severity: runs.Warning, Object: addOnObject(aws.ToString(addOn.AddonName)),
		Message: fmt.Sprintf("it is %s, so an update of it may wait or fail%s", addOn.Status, strings.TrimSuffix(describeCauses(causes), ".")),
		Fix:     "bring it back to ACTIVE first",
	}
}
