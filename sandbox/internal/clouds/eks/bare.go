package eks

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// BareInstance describes a new instance that no group launches, as Karpenter's are. It lacks a kubelet version.
func BareInstance(region string, zone int, instanceType string) cloud.MachineSpec {
	id := "i-" + randomHex(17)
	return cloud.MachineSpec{
		ID: id, Name: id + "." + region + ".compute.internal", ProviderID: "aws:///" + ZoneName(region, zone) + "/" + id,
		Zone: ZoneName(region, zone), ZoneNumber: zone, CPU: coresOf(instanceType),
		OSImage: imageOf(amiAL2023, cloud.ControlPlaneMinor, "").os,
		Labels:  map[string]string{corev1.LabelTopologyRegion: region, corev1.LabelInstanceTypeStable: instanceType},
	}
}

// ZoneName returns the name of a region's zone, numbered from 1.
func ZoneName(region string, number int) string { return region + string(rune('a'+number-1)) }

// StandardType returns the instance type that a pool with so many cores has.
func StandardType(cores int) string { return instanceType("m5", cores) }

// StandardImage returns the recommended Amazon Linux image of a minor.
func StandardImage(minor string) (id, kubeletVersion string) {
	image := imageOf(amiAL2023, minor, "")
	return image.ID, image.kubelet
}

// EarlierImage returns the Amazon Linux image of a minor that came before the recommended one.
func EarlierImage(minor string) (id, kubeletVersion string) {
	earlier := find(catalog, func(i *image) bool { return i.amiType == amiAL2023 && i.minor == minor && !i.latest })
	return earlier.ID, earlier.kubelet
}
