package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// shapeAsCopy gives a NodePool the template and the limits of the real one.
func shapeAsCopy(pool *v1.NodePool, seed SeedPool) {
	var types []string
	for _, t := range seed.Copy.Types {
		types = append(types, t.Name)
	}
	template := &pool.Spec.Template
	template.Labels, template.Spec.Taints = seed.Copy.Labels, seed.Copy.Taints
	template.Spec.Requirements = []requirement{oneOf(corev1.LabelInstanceTypeStable, types...), oneOf(corev1.LabelTopologyZone, seed.Zones...)}
	for _, key := range slices.Sorted(maps.Keys(seed.Copy.Choices)) {
		template.Spec.Requirements = append(template.Spec.Requirements, oneOf(key, seed.Copy.Choices[key]...))
	}
	pool.Spec.Limits = v1.Limits(seed.Copy.Limits)
}

// adopt creates the NodeClaim of a real Node. It has none of the template's labels and taints, which Karpenter would put on that Node.
func adopt(ctx context.Context, kube client.Client, claim *v1.NodeClaim, labels map[string]string) error {
	classLabel := v1.NodeClassLabelKey(claim.Spec.NodeClassRef.GroupKind())
	claim.Labels = maps.Clone(labels)
	claim.Labels[classLabel] = claim.Spec.NodeClassRef.Name
	for _, key := range []string{corev1.LabelHostname, v1.NodeRegisteredLabelKey, v1.NodeInitializedLabelKey} {
		delete(claim.Labels, key)
	}
	claim.Spec.Taints = nil
	claim.Spec.Requirements = []requirement{oneOf(corev1.LabelTopologyZone, labels[corev1.LabelTopologyZone])}
	if name := labels[corev1.LabelInstanceTypeStable]; name != "" {
		claim.Spec.Requirements = narrowed(claim.Spec.Requirements, corev1.LabelInstanceTypeStable, name)
	}
	if err := kube.Create(ctx, claim); err != nil {
		return err
	}
	// It was so once, also if its Node is not Ready now.
	claim.StatusConditions().SetTrue(v1.ConditionTypeInitialized)
	return kube.Status().Update(ctx, claim)
}

// copiedTypes are by NodePool, since a NodeClass has a say in how much of a machine is allocatable.
// Their labels become well known, as a cloud's provider makes its own, so that a Pending pod can select them.
func copiedTypes(seed Seed) map[string][]*cloudprovider.InstanceType {
	pools := slices.DeleteFunc(slices.Clone(seed.Pools), func(pool SeedPool) bool { return pool.Copy == nil })
	described := map[string]bool{}
	for _, pool := range pools {
		for _, t := range pool.Copy.Types {
			for key := range scheduling.NewLabelRequirements(t.Labels) {
				described[key] = true
				v1.WellKnownLabels.Insert(key)
			}
		}
		for _, zone := range pool.Copy.Zones {
			v1.WellKnownLabels.Insert(scheduling.NewLabelRequirements(zone).Keys().UnsortedList()...)
		}
	}
	types := map[string][]*cloudprovider.InstanceType{}
	for _, pool := range pools {
		for _, t := range pool.Copy.Types {
			made := copiedType(t, pool)
			for key := range described {
				if _, inTemplate := pool.Copy.Labels[key]; !inTemplate && !made.Requirements.Has(key) {
					made.Requirements.Add(scheduling.NewRequirement(key, corev1.NodeSelectorOpDoesNotExist))
				}
			}
			types[pool.Name] = append(types[pool.Name], made)
		}
	}
	return types
}

// pricePerCore only orders the offerings: smaller machines first, and spot before on demand.
var pricePerCore = map[string]float64{v1.CapacityTypeOnDemand: 0.048, v1.CapacityTypeSpot: 0.02}

func copiedType(t InstanceType, pool SeedPool) *cloudprovider.InstanceType {
	made := &cloudprovider.InstanceType{
		Name: t.Name, Capacity: t.Capacity, Overhead: &cloudprovider.InstanceTypeOverhead{KubeReserved: reserved(t)},
		Requirements: scheduling.NewLabelRequirements(t.Labels),
	}
	made.Requirements.Add(
		scheduling.NewRequirement(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, t.Name),
		scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, pool.Zones...),
		scheduling.NewRequirement(v1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, t.CapacityTypes...),
	)
	for _, zone := range pool.Copy.Zones {
		for _, capacityType := range t.CapacityTypes {
			requirements := scheduling.NewLabelRequirements(zone)
			requirements.Add(scheduling.NewRequirement(v1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, capacityType))
			price := pricePerCore[capacityType] * t.Capacity.Cpu().AsApproximateFloat64()
			made.Offerings = append(made.Offerings, &cloudprovider.Offering{Requirements: requirements, Price: price, Available: true})
		}
	}
	return made
}

// reserved leaves out huge pages, which Karpenter takes off the memory itself.
func reserved(t InstanceType) corev1.ResourceList {
	kept := resources.Subtract(t.Capacity, t.Allocatable)
	for name, amount := range t.Capacity {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			memory := kept.Memory()
			memory.Sub(amount)
			kept[corev1.ResourceMemory] = *memory
		}
	}
	return kept
}
