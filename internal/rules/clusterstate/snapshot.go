package clusterstate

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Objects are the parts of a cluster that a roll's decisions read.
type Objects struct {
	Nodes        []*corev1.Node
	Pods         []*corev1.Pod
	Budgets      []*policyv1.PodDisruptionBudget
	DaemonSets   []*appsv1.DaemonSet
	Deployments  []*appsv1.Deployment
	ReplicaSets  []*appsv1.ReplicaSet
	StatefulSets []*appsv1.StatefulSet
	Volumes      []*corev1.PersistentVolume
	Attachments  []*storagev1.VolumeAttachment
	// Quotas and LimitRanges are empty where they may not be read.
	Quotas      []*corev1.ResourceQuota
	LimitRanges []*corev1.LimitRange
	// Stops is how long each controller's pods have been seen to take to stop.
	Stops map[types.UID]time.Duration
}

// Snapshot is a cluster at one moment, indexed. It is never changed.
type Snapshot struct {
	Objects
	nodes    map[string]*corev1.Node
	machines map[string]*corev1.Node
	podsOn   map[string][]*corev1.Pod
	podsOf   map[types.UID][]*corev1.Pod
	unready  []*corev1.Pod
	budgets  budgetIndex
	replicas map[types.UID]ReplicaSpec
	// setsOf are the ReplicaSets of each Deployment, or of whatever else owns some.
	setsOf map[types.UID][]types.UID
	claims map[types.NamespacedName]*corev1.PersistentVolume
	// local has the claimed volumes that live on particular machines, and localVolumes finds them by node.
	local        map[*corev1.PersistentVolume]bool
	localVolumes volumeIndex
	claimants    map[spec.Object]*corev1.Pod
	deployments  map[types.UID]*appsv1.Deployment
	// repelling are the pods that have a required anti-affinity.
	repelling []*corev1.Pod
	quotas    map[string]*namespaceQuotas
}

// NewSnapshot indexes objects.
func NewSnapshot(objects Objects) *Snapshot {
	s := &Snapshot{
		Objects:  objects,
		nodes:    make(map[string]*corev1.Node, len(objects.Nodes)),
		machines: nodepool.NodesByProviderID(objects.Nodes),
		podsOn:   map[string][]*corev1.Pod{},
		podsOf:   map[types.UID][]*corev1.Pod{},
		budgets:  indexBudgets(objects.Budgets),
		replicas: map[types.UID]ReplicaSpec{},
		setsOf:   map[types.UID][]types.UID{},
		claims:   map[types.NamespacedName]*corev1.PersistentVolume{},
	}
	for _, node := range objects.Nodes {
		s.nodes[node.Name] = node
	}
	for _, pod := range objects.Pods {
		s.podsOn[pod.Spec.NodeName] = append(s.podsOn[pod.Spec.NodeName], pod)
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			s.podsOf[owner.UID] = append(s.podsOf[owner.UID], pod)
		}
		if len(antiAffinityOf(&pod.Spec)) > 0 {
			s.repelling = append(s.repelling, pod)
		}
		if Unready(pod) {
			s.unready = append(s.unready, pod)
		}
	}
	s.local = map[*corev1.PersistentVolume]bool{}
	s.localVolumes = volumeIndex{}
	s.claimants = indexClaimants(objects.Pods)
	s.deployments = make(map[types.UID]*appsv1.Deployment, len(objects.Deployments))
	for _, deployment := range objects.Deployments {
		s.deployments[deployment.UID] = deployment
	}
	for _, set := range objects.ReplicaSets {
		s.replicas[set.UID] = replicaSetSpec(set)
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
			s.setsOf[owner.UID] = append(s.setsOf[owner.UID], set.UID)
		}
	}
	for _, set := range objects.StatefulSets {
		s.replicas[set.UID] = statefulSetSpec(set)
	}
	places := newLocality(objects.Nodes)
	for _, volume := range objects.Volumes {
		if claim := volume.Spec.ClaimRef; claim != nil && volume.Status.Phase != corev1.VolumeReleased {
			s.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = volume
			if places.isLocal(volume) {
				s.local[volume] = true
				s.localVolumes.add(volume, places)
			}
		}
	}
	s.quotas = indexQuotas(s)
	return s
}

// Node returns the Node of this name, or nil.
func (s *Snapshot) Node(name string) *corev1.Node { return s.nodes[name] }

// NodeOf returns the Node of a machine in flight, or nil. A cloud may give a dead
// machine's name to a new one, so the name is no guide.
func (s *Snapshot) NodeOf(inFlight nodepool.InFlightNode) *corev1.Node {
	return s.machines[strings.ToLower(inFlight.ProviderID)]
}

// PodsOn returns the pods bound to a node.
func (s *Snapshot) PodsOn(node string) []*corev1.Pod { return s.podsOn[node] }

// VolumesOf returns the PersistentVolumes behind a pod's own claims. A generic
// ephemeral volume dies with its pod by design, so it is left out.
func VolumesOf(s *Snapshot, pod *corev1.Pod) []*corev1.PersistentVolume {
	var volumes []*corev1.PersistentVolume
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			if bound := s.claims[types.NamespacedName{Namespace: pod.Namespace, Name: claim.ClaimName}]; bound != nil {
				volumes = append(volumes, bound)
			}
		}
	}
	return volumes
}

// MadeSince reports whether an object was made at or after a moment. Kubernetes keeps only the second, so all of that one counts.
func MadeSince(object metav1.Object, moment time.Time) bool {
	return !object.GetCreationTimestamp().Time.Before(moment.Truncate(time.Second))
}
