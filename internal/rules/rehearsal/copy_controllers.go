package rehearsal

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

func (c *copier) podsOf(owner metav1.Object) []*corev1.Pod {
	return lists.Filter(clusterstate.PodsOwnedBy(c.Snapshot, owner.GetUID()), clusterstate.Live)
}

// copyDeployments also copies the ReplicaSets, but for the empty ones of earlier revisions.
func (c *copier) copyDeployments() {
	setsOf := lists.GroupBy(c.Snapshot.ReplicaSets, func(set *appsv1.ReplicaSet) types.UID {
		return cmp.Or(metav1.GetControllerOfNoCopy(set), &metav1.OwnerReference{}).UID
	})
	newest := map[types.UID]bool{}
	for _, source := range inOrder(c.Snapshot.Deployments) {
		template := c.copyTemplate(&source.Spec.Template, nil)
		if sets := setsOf[source.UID]; len(sets) > 0 {
			// Any other template would start a rollout.
			set := slices.MaxFunc(sets, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
			newest[set.UID] = true
			template = c.templateOfSet(set)
			delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		}
		c.add(appsv1.SchemeGroupVersion, "Deployment", &appsv1.Deployment{ObjectMeta: copyMeta(source.ObjectMeta), Spec: appsv1.DeploymentSpec{
			Replicas: source.Spec.Replicas, Selector: source.Spec.Selector, Strategy: source.Spec.Strategy, Paused: source.Spec.Paused, Template: template,
		}})
	}
	for _, source := range inOrder(c.Snapshot.ReplicaSets) {
		pods := c.podsOf(source)
		if !newest[source.UID] && clusterstate.ReplicaCount(source.Spec.Replicas)+len(pods) == 0 {
			continue
		}
		ready := int32(lists.Count(pods, clusterstate.PodReady))
		c.add(appsv1.SchemeGroupVersion, "ReplicaSet", &appsv1.ReplicaSet{
			ObjectMeta: copyMeta(source.ObjectMeta),
			Spec:       appsv1.ReplicaSetSpec{Replicas: source.Spec.Replicas, Selector: source.Spec.Selector, Template: c.templateOfSet(source)},
			Status:     appsv1.ReplicaSetStatus{Replicas: int32(len(pods)), ReadyReplicas: ready, AvailableReplicas: ready},
		})
	}
}

func (c *copier) templateOfSet(set *appsv1.ReplicaSet) corev1.PodTemplateSpec {
	template := c.copyTemplate(&set.Spec.Template, c.podsOf(set))
	template.Annotations[revisionAnnotation] = set.Name
	return template
}

// revisionOf is 0 for a ReplicaSet that its Deployment has yet to number.
func revisionOf(set *appsv1.ReplicaSet) int {
	revision, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"])
	return revision
}

func (c *copier) copyStatefulSets() {
	for _, source := range inOrder(c.Snapshot.StatefulSets) {
		set := &appsv1.StatefulSet{
			ObjectMeta: copyMeta(source.ObjectMeta),
			Spec: appsv1.StatefulSetSpec{
				Replicas: source.Spec.Replicas, Selector: source.Spec.Selector, Ordinals: source.Spec.Ordinals,
				PodManagementPolicy: source.Spec.PodManagementPolicy, UpdateStrategy: source.Spec.UpdateStrategy,
				Template: c.copyTemplate(&source.Spec.Template, c.podsOf(source)),
			},
			Status: appsv1.StatefulSetStatus{CurrentRevision: source.Status.CurrentRevision, UpdateRevision: source.Status.UpdateRevision},
		}
		if source.Spec.MinReadySeconds > 0 && source.Spec.PodManagementPolicy != appsv1.ParallelPodManagement {
			c.gaps.add(minReady, source.Namespace+"/"+source.Name)
		}
		for _, claim := range source.Spec.VolumeClaimTemplates {
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{Name: claim.Name}, Spec: copyClaimSpec(claim.Spec),
			})
		}
		c.add(appsv1.SchemeGroupVersion, "StatefulSet", set)
	}
}

// copyDaemonSets turns their updates off, since a copied template has another hash than the pods carry.
func (c *copier) copyDaemonSets() {
	for _, source := range inOrder(c.Snapshot.DaemonSets) {
		c.add(appsv1.SchemeGroupVersion, "DaemonSet", &appsv1.DaemonSet{ObjectMeta: copyMeta(source.ObjectMeta), Spec: appsv1.DaemonSetSpec{
			Selector: source.Spec.Selector, Template: c.copyTemplate(&source.Spec.Template, c.podsOf(source)),
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
		}})
	}
}

// copyJobs takes those that have a pod, or are between two.
func (c *copier) copyJobs() {
	for _, source := range inOrder(c.Jobs) {
		pods := c.podsOf(source)
		// Any condition that holds says that it has ended, is ending or is suspended.
		idle := slices.ContainsFunc(source.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Status == corev1.ConditionTrue })
		if len(pods) == 0 && (idle || source.Status.StartTime == nil) {
			continue
		}
		from := source.Spec
		c.add(batchv1.SchemeGroupVersion, "Job", &batchv1.Job{
			ObjectMeta: copyMeta(source.ObjectMeta),
			Spec: batchv1.JobSpec{
				Parallelism: from.Parallelism, Completions: from.Completions, CompletionMode: from.CompletionMode,
				BackoffLimit: from.BackoffLimit, BackoffLimitPerIndex: from.BackoffLimitPerIndex, MaxFailedIndexes: from.MaxFailedIndexes,
				PodReplacementPolicy: from.PodReplacementPolicy, PodFailurePolicy: from.PodFailurePolicy,
				Selector: from.Selector, ManualSelector: new(true), Template: c.copyTemplate(&from.Template, pods),
			},
			Status: batchv1.JobStatus{
				StartTime: source.Status.StartTime, Succeeded: source.Status.Succeeded, Failed: source.Status.Failed,
				CompletedIndexes: source.Status.CompletedIndexes, FailedIndexes: source.Status.FailedIndexes,
			},
		})
	}
}

// inOrder makes two copies of one cluster alike, so that they can be compared.
func inOrder[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}
