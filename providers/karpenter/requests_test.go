package karpenter

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestASuccessorAsksForNothingThatKarpenterHasNotSeenItsPredecessorHave(t *testing.T) {
	amount := resource.MustParse
	got := withinReach(
		corev1.ResourceList{"cpu": amount("3"), "nvidia.com/gpu": amount("4"), "hugepages-2Mi": amount("1Gi")},
		corev1.ResourceList{"cpu": amount("4"), "nvidia.com/gpu": amount("1"), "memory": amount("16Gi")},
	)
	if want := (corev1.ResourceList{"cpu": amount("3"), "nvidia.com/gpu": amount("1")}); !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
