package karpenter

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// likeness is how much of its predecessor a successor keeps, as far as the NodePool still allows that.
// Each is tried when the one before it has found no capacity.
type likeness int

const (
	// sameType keeps the instance type and the zone, which suit whatever its pods select.
	sameType likeness = iota
	// sameZone lets Karpenter pick a type that has room for its pods.
	sameZone
	// anywhere lets it pick the zone too.
	anywhere
)

// newClaim returns a NodeClaim such as Karpenter makes from the pool's template, and held from its birth.
func newClaim(pool nodePool, succeeds string) nodeClaim {
	template := pool.Spec.Template
	claim := nodeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "NodeClaim"},
		ObjectMeta: metav1.ObjectMeta{
			GenerateName:    pool.Name + "-",
			Labels:          maps.Clone(template.Metadata.Labels),
			Annotations:     maps.Clone(template.Metadata.Annotations),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: "NodePool", Name: pool.Name, UID: pool.UID}},
		},
		Spec: template.Spec,
	}
	claim.Spec.Requirements = append([]requirement{}, template.Spec.Requirements...)
	metav1.SetMetaDataLabel(&claim.ObjectMeta, nodepool.NodePoolLabel, pool.Name)
	class := template.Spec.NodeClassRef
	metav1.SetMetaDataLabel(&claim.ObjectMeta, class.Group+"/"+strings.ToLower(class.Kind), class.Name)
	for _, key := range []string{hashAnnotation, hashVersion} {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, pool.Annotations[key])
	}
	for key, value := range toHoldFor(claim.ObjectMeta, succeeds) {
		claim.Annotations[key] = *value
	}
	return claim
}

// newSuccessor returns a NodeClaim that has room for the pods of an old one.
func newSuccessor(pool nodePool, old nodeClaim, pods []corev1.Pod, like likeness) nodeClaim {
	claim := newClaim(pool, old.Name)
	claim.Spec.Resources.Requests = withinReach(sumOfRequests(pods), old.Status.Allocatable)
	refused := map[string]bool{}
	typeRefused := old.driftFrom(pool) == "InstanceTypeNotFound"
	zoneRefused := false
	for _, required := range claim.Spec.Requirements {
		if required.admits(old.Labels) {
			continue
		}
		refused[required.Key] = true
		switch {
		case strings.Contains(required.Key, "zone"):
			zoneRefused = true
		case required.Key != capacityTypeLabel && !isOwnersLabel(required.Key):
			typeRefused = true
		}
	}

	keepsType := like == sameType && !typeRefused
	keep := map[string]bool{
		corev1.LabelInstanceTypeStable: keepsType,
		corev1.LabelTopologyZone:       like != anywhere && !zoneRefused,
		corev1.LabelArchStable:         true,
		// A reservation is still the old machine's, and pods that were on demand must not land on spot.
		capacityTypeLabel: old.Labels[capacityTypeLabel] == "on-demand" || keepsType && old.Labels[capacityTypeLabel] == "spot",
	}
	for _, required := range claim.Spec.Requirements {
		keep[required.Key] = keep[required.Key] || isOwnersLabel(required.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(keep)) {
		if value := old.Labels[key]; keep[key] && !refused[key] && value != "" && claim.Labels[key] == "" {
			claim.pin(key, value)
		}
	}
	if old.Labels[capacityTypeLabel] == "reserved" && like != anywhere && !refused[capacityTypeLabel] {
		claim.Spec.Requirements = append(claim.Spec.Requirements, requirement{Key: capacityTypeLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"spot"}})
	}
	claim.labelFromRequirements()
	return claim
}

// withinReach asks for no more than Karpenter has reckoned the old machine to have. It finds no type for
// hugepages or a device that it does not know, and would buy a whole GPU for each slice of one.
func withinReach(requests, allocatable corev1.ResourceList) corev1.ResourceList {
	for name, amount := range requests {
		if most := allocatable[name]; most.IsZero() {
			delete(requests, name)
		} else if amount.Cmp(most) > 0 {
			requests[name] = most
		}
	}
	return requests
}

func (c *nodeClaim) pin(key, value string) {
	c.Spec.Requirements = slices.DeleteFunc(c.Spec.Requirements, func(r requirement) bool { return r.Key == key })
	c.Spec.Requirements = append(c.Spec.Requirements, requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	// A choice that we have narrowed may no longer offer so many kinds.
	for i := range c.Spec.Requirements {
		c.Spec.Requirements[i].MinValues = 0
	}
}

// labelFromRequirements gives the owner's own keys a value. No cloud does, and Karpenter would find a claim without one drifted.
func (c *nodeClaim) labelFromRequirements() {
	for _, required := range c.Spec.Requirements {
		if !isOwnersLabel(required.Key) || required.admits(c.Labels) {
			continue
		}
		for _, value := range append(slices.Clone(required.Values), "1") {
			labels := map[string]string{required.Key: value}
			if !slices.ContainsFunc(c.Spec.Requirements, func(r requirement) bool { return r.Key == required.Key && !r.admits(labels) }) {
				c.Labels[required.Key] = value
				break
			}
		}
	}
}

// isOwnersLabel reports whether a key is none of those that describe a machine.
func isOwnersLabel(key string) bool {
	return !clusterstate.IsCloudsLabel(key) && !strings.HasPrefix(key, "karpenter.")
}

func sumOfRequests(pods []corev1.Pod) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for _, pod := range pods {
		if !clusterstate.Live(&pod) {
			continue
		}
		for name, amount := range clusterstate.RequestsOf(&pod) {
			amount.Add(sum[name])
			sum[name] = amount
		}
	}
	return sum
}
