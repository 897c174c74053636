package rehearsal

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// bindCompleted is how the scheduler knows a bound claim.
const bindCompleted = "pv.kubernetes.io/bind-completed"

// copyVolumes takes the bound ones and their claims. Those that die with their pods are left out.
func (c *copier) copyVolumes() {
	ephemeral := map[types.NamespacedName]bool{}
	for _, pod := range c.Snapshot.Pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.Ephemeral != nil {
				ephemeral[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name + "-" + volume.Name}] = true
			}
		}
	}
	for _, source := range inOrder(c.Snapshot.Volumes) {
		ref := source.Spec.ClaimRef
		if ref == nil || source.Status.Phase == corev1.VolumeReleased || ephemeral[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}] {
			continue
		}
		c.add(corev1.SchemeGroupVersion, "PersistentVolume", copyVolume(source))
		c.add(corev1.SchemeGroupVersion, "PersistentVolumeClaim", claimOn(source))
	}
}

func copyVolume(source *corev1.PersistentVolume) *corev1.PersistentVolume {
	from, claim := source.Spec, source.Spec.ClaimRef
	volume := &corev1.PersistentVolume{
		ObjectMeta: copyMeta(source.ObjectMeta),
		Spec: corev1.PersistentVolumeSpec{
			Capacity: from.Capacity, AccessModes: from.AccessModes, NodeAffinity: from.NodeAffinity,
			ClaimRef: &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
	switch {
	case from.Local != nil:
		volume.Spec.Local = &corev1.LocalVolumeSource{Path: "/" + placeholder}
	case from.HostPath != nil:
		volume.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/" + placeholder}
	default:
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: placeholder, VolumeHandle: source.Name}
	}
	return volume
}

// claimOn needs no permission to list claims, since a volume names its own.
func claimOn(volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	ref, modes := volume.Spec.ClaimRef, slices.Clone(volume.Spec.AccessModes)
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID, Annotations: map[string]string{bindCompleted: "yes"}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, VolumeName: volume.Name, Resources: corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
		},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: modes, Capacity: volume.Spec.Capacity},
	}
}

func copyClaimSpec(source corev1.PersistentVolumeClaimSpec) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{AccessModes: source.AccessModes, Resources: source.Resources}
}
