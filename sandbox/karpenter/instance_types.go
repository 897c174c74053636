package main

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	kwokoptions "sigs.k8s.io/karpenter/kwok/options"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
)

// instanceTypesFile is in the working directory. The kwok provider takes its types only from a file.
const instanceTypesFile = "karpenter-instance-types.json"

// These are what that file needs. kwok's own types cannot be written as JSON.
type (
	instanceType struct {
		Name             string              `json:"name"`
		Architecture     string              `json:"architecture"`
		OperatingSystems []corev1.OSName     `json:"operatingSystems"`
		Resources        corev1.ResourceList `json:"resources"`
		Offerings        []offering          `json:"offerings"`
	}
	offering struct {
		Price        float64
		Requirements []requirement
	}
)

// instanceTypes returns the pools' types, each on offer in every zone.
func instanceTypes(ctx context.Context, seed Seed) ([]*cloudprovider.InstanceType, error) {
	var listed []instanceType
	for _, pool := range seed.Pools {
		if pool.Copy == nil && !slices.ContainsFunc(listed, func(t instanceType) bool { return t.Name == pool.InstanceType }) {
			listed = append(listed, instanceTypeOf(pool, seed.Zones))
		}
	}
	text, err := json.Marshal(listed)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(instanceTypesFile, text, 0o600); err != nil {
		return nil, err
	}
	types, err := kwok.ConstructInstanceTypes(kwokoptions.ToContext(ctx, &kwokoptions.Options{InstanceTypesFilePath: instanceTypesFile}))
	for _, t := range types {
		// A sandbox's Nodes reserve nothing.
		t.Overhead = &cloudprovider.InstanceTypeOverhead{}
	}
	return types, err
}

func instanceTypeOf(pool SeedPool, zones []string) instanceType {
	t := instanceType{
		Name: pool.InstanceType, Architecture: v1.ArchitectureAmd64, OperatingSystems: []corev1.OSName{corev1.Linux},
		Resources: corev1.ResourceList{
			corev1.ResourceCPU:              *resource.NewQuantity(int64(pool.CPU), resource.DecimalSI),
			corev1.ResourceMemory:           *resource.NewQuantity(int64(pool.CPU)*4<<30, resource.BinarySI),
			corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
			corev1.ResourcePods:             resource.MustParse("110"),
		},
	}
	for _, zone := range zones {
		t.Offerings = append(t.Offerings, offering{
			Price:        0.048 * float64(pool.CPU),
			Requirements: []requirement{oneOf(corev1.LabelTopologyZone, zone), oneOf(v1.CapacityTypeLabelKey, v1.CapacityTypeOnDemand)},
		})
	}
	return t
}
