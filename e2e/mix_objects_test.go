package e2e

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	mixDevice corev1.ResourceName = "example.com/device"
	// Three large pods leave a node of four cores room for every small one.
	largeMilliCPU, smallMilliCPU = 1100, 20
)

func priorityClasses() []metav1.Object {
	kind := metav1.TypeMeta{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass"}
	return []metav1.Object{
		&schedulingv1.PriorityClass{TypeMeta: kind, ObjectMeta: metav1.ObjectMeta{Name: string(highPriority)}, Value: 1000},
		&schedulingv1.PriorityClass{TypeMeta: kind, ObjectMeta: metav1.ObjectMeta{Name: string(lowPriority)}, Value: -100},
	}
}

func (a mixApp) milliCPU() int {
	if a.appetite == thirdOfANode {
		return largeMilliCPU
	}
	return smallMilliCPU
}

// tweaksOf makes an app's pods what the mix says.
func (m mix) tweaksOf(app mixApp) []tweak {
	tweaks := []tweak{
		requiring(m.flavour.poolLabel(), m.name()), needsCPU(fmt.Sprint(app.milliCPU(), "m")), startsIn(app.start.String()), annotated(stopAnnotation, app.stop.String()),
		app.place, app.equip,
	}
	switch app.volume {
	case scratchDir:
		tweaks = append(tweaks, mounting(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}))
	case hostDir:
		tweaks = append(tweaks, writingToHost)
	}
	switch {
	case app.name == m.victim && m.flaw != lacksDevices:
		tweaks = append(tweaks, onNewImage(m.flaw))
	case app.damage == oneCrashes, app.damage == allCrash:
		tweaks = append(tweaks, onNewImage(staysWell))
	}
	return tweaks
}

func (a mixApp) place(template *corev1.PodTemplateSpec) {
	key := corev1.LabelHostname
	if slices.Contains([]placementKind{onePerZone, evenOnZones, zoneOfLeader}, a.placement) {
		key = corev1.LabelTopologyZone
	}
	podsOf := func(app string) []corev1.PodAffinityTerm {
		return []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: selecting(app)}}
	}
	switch a.placement {
	case onePerNode, onePerZone:
		template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: podsOf(a.name)}}
	case nodeOfLeader, zoneOfLeader:
		template.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: podsOf(a.leader)}}
	case evenOnNodes, evenOnZones:
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting(a.name),
		}}
	case onHostPort:
		// The apps' names differ in their first two letters, and so do their ports.
		port := int32(a.name[0])<<8 | int32(a.name[1])
		template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port}}
	}
}

func (a mixApp) equip(template *corev1.PodTemplateSpec) {
	template.Spec.PriorityClassName = string(a.priority)
	if a.appetite == oneDevice {
		template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{mixDevice: resource.MustParse("1")}
	}
	if a.controller == byJob {
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		template.Annotations["pod-complete.stage.kwok.x-k8s.io/delay"] = "1h"
	}
}

// controllerOf is for an app that has no operator.
func (m mix) controllerOf(app mixApp) metav1.Object {
	replicas, tweaks := int32(app.replicas), m.tweaksOf(app)
	template := podTemplate(app.name, tweaks...)
	switch app.controller {
	case byReplicaSet:
		return &appsv1.ReplicaSet{ObjectMeta: named(app.name), Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selecting(app.name), Template: template}}
	case byJob:
		return &batchv1.Job{ObjectMeta: named(app.name), Spec: batchv1.JobSpec{Parallelism: &replicas, BackoffLimit: new(int32(100)), Template: template}}
	case byOrderedSet, byParallelSet:
		set := statefulApp(app.name, replicas, tweaks...)
		if app.controller == byOrderedSet {
			set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
		}
		if app.volume == zonalDisks {
			claim := claimedDisk("data", "", "")[1].(*corev1.PersistentVolumeClaim)
			claim.Namespace, claim.Spec.VolumeName = "", ""
			set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*claim}
		}
		return set
	}
	return deployment(app.name, replicas, tweaks...)
}

// disksOf are the claims that a StatefulSet will look for and their volumes, in each of the zones in turn.
func (m mix) disksOf(app mixApp, zones []string) (objects []metav1.Object) {
	for i := range app.replicas {
		name := fmt.Sprintf("data-%s-%d", app.name, i)
		disk := claimedDisk(name, corev1.LabelTopologyZone, zones[i%len(zones)])
		volume, claim := disk[0].(*corev1.PersistentVolume), disk[1].(*corev1.PersistentVolumeClaim)
		volume.Name, volume.Spec.ClaimRef.Namespace = m.name()+"-"+name, m.name()
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.example.com", VolumeHandle: volume.Name}}
		claim.Spec.VolumeName = volume.Name
		objects = append(objects, volume, claim)
	}
	return objects
}

func (a mixApp) disruptionBudget() *policyv1.PodDisruptionBudget {
	guard := budget(a.name, 0)
	switch a.budget {
	case oneAway:
		guard = budget(a.name, 1)
	case halfAway:
		guard.Spec.MaxUnavailable = new(intstr.FromString("50%"))
	case allAway:
		guard.Spec.MaxUnavailable = new(intstr.FromString("100%"))
	case allButOneUp:
		guard = budgetOfAtLeast(a.name, fmt.Sprint(a.replicas-1))
	case atLeastOneUp:
		guard = budgetOfAtLeast(a.name, "1")
	}
	if a.evictsUnhealthy {
		guard.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	}
	return guard
}

func (m mix) resourceQuota() *corev1.ResourceQuota {
	pods, milliCPU := 0, 0
	for _, app := range m.apps {
		pods += app.replicas
		milliCPU += app.replicas * app.milliCPU()
	}
	pods += map[quotaKind]int{podsToSpare: 1, podsExceeded: -1}[m.quota]
	hard := corev1.ResourceList{corev1.ResourcePods: resource.MustParse(fmt.Sprint(pods))}
	if m.quota == cpuUsedUp {
		hard = corev1.ResourceList{corev1.ResourceRequestsCPU: resource.MustParse(fmt.Sprint(milliCPU, "m"))}
	}
	return &corev1.ResourceQuota{ObjectMeta: named("team"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
}
