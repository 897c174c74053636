package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// choice is an instance type in a zone.
type choice struct {
	*cloudprovider.InstanceType
	*cloudprovider.Offering
}

// Create launches the cheapest choice that has capacity, as an EC2 fleet would.
func (p *provider) Create(ctx context.Context, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	types, err := p.kwokOf(claim.Labels[v1.NodePoolLabelKey]).GetInstanceTypes(ctx, nil)
	if err != nil {
		return nil, err
	}
	refusal := errors.New("no instance type meets the requirements")
	for _, choice := range choicesFor(claim, types) {
		created, err := p.launch(ctx, claim, choice)
		if !cloudprovider.IsInsufficientCapacityError(err) {
			return created, err
		}
		refusal = errors.Unwrap(err)
	}
	return nil, cloudprovider.NewInsufficientCapacityError(refusal)
}

// choicesFor returns what would meet a claim, cheapest first and otherwise at random.
func choicesFor(claim *v1.NodeClaim, types []*cloudprovider.InstanceType) []choice {
	wanted := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	var choices []choice
	for _, t := range types {
		if wanted.IsCompatible(t.Requirements, scheduling.AllowUndefinedWellKnownLabels) && resources.Fits(claim.Spec.Resources.Requests, t.Allocatable()) {
			for _, offering := range t.Offerings.Compatible(wanted) {
				choices = append(choices, choice{t, offering})
			}
		}
	}
	rand.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.Price, b.Price) })
	return choices
}

func (p *provider) launch(ctx context.Context, claim *v1.NodeClaim, choice choice) (*v1.NodeClaim, error) {
	claim = claim.DeepCopy()
	claim.Spec.Requirements = narrowed(claim.Spec.Requirements, corev1.LabelInstanceTypeStable, choice.Name)
	claim.Spec.Requirements = narrowed(claim.Spec.Requirements, corev1.LabelTopologyZone, choice.Zone())
	// The kwok provider checks the NodeClass and works out the labels.
	resolved, err := p.kwokOf(claim.Labels[v1.NodePoolLabelKey]).Create(ctx, claim)
	if err != nil {
		return nil, err
	}
	// The kubelet sets this one.
	delete(resolved.Labels, corev1.LabelHostname)
	image, err := p.imageOf(ctx, claim)
	if err != nil {
		return nil, err
	}
	launch, err := p.machines.launch(Order{
		Claim: claim.Name, Pool: claim.Labels[v1.NodePoolLabelKey],
		Zone: choice.Zone(), InstanceType: choice.Name, Image: image, Labels: resolved.Labels,
	})
	if err != nil {
		return nil, err
	}
	if launch.Refusal != "" {
		return nil, cloudprovider.NewInsufficientCapacityError(errors.New(launch.Refusal))
	}
	created := &v1.NodeClaim{Status: v1.NodeClaimStatus{
		ProviderID: launch.Machine.ProviderID, ImageID: launch.Machine.ImageID,
		Capacity: choice.Capacity, Allocatable: choice.Allocatable(),
	}}
	created.Labels = resolved.Labels
	return created, nil
}
