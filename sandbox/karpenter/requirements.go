package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

type requirement = v1.NodeSelectorRequirementWithMinValues

func oneOf(key string, values ...string) requirement {
	return requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// narrowed returns the requirements with only one value left for a key.
func narrowed(all []requirement, key, value string) []requirement {
	others := slices.DeleteFunc(slices.Clone(all), func(r requirement) bool { return r.Key == key })
	return append(others, oneOf(key, value))
}
