package rehearsal

import (
	"maps"
	"math"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

func (c *copier) copyBudgets() {
	operated := map[types.UID]bool{}
	for _, pod := range c.Snapshot.Pods {
		if clusterstate.CustomController(c.Snapshot, pod) {
			for _, budget := range clusterstate.BudgetsOf(c.Snapshot, pod) {
				operated[budget.UID] = true
			}
		}
	}
	for _, source := range inOrder(c.Snapshot.Budgets) {
		from := source.Spec
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: copyMeta(source.ObjectMeta), Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: from.Selector, MinAvailable: from.MinAvailable, MaxUnavailable: from.MaxUnavailable,
			UnhealthyPodEvictionPolicy: from.UnhealthyPodEvictionPolicy,
		}}
		// The copy has no custom resource to ask for its scale, so it takes the real answer.
		allowed := meta.FindStatusCondition(source.Status.Conditions, policyv1.DisruptionAllowedCondition)
		if operated[source.UID] && allowed != nil && allowed.Reason != policyv1.SyncFailedReason {
			budget.Spec.MinAvailable, budget.Spec.MaxUnavailable = new(intstr.FromInt32(source.Status.DesiredHealthy)), nil
		}
		c.add(policyv1.SchemeGroupVersion, "PodDisruptionBudget", budget)
	}
}

func (c *copier) copyQuotas() {
	for _, source := range inOrder(c.Snapshot.Quotas) {
		quota := &corev1.ResourceQuota{ObjectMeta: copyMeta(source.ObjectMeta), Spec: corev1.ResourceQuotaSpec{
			Hard: maps.Clone(source.Spec.Hard), Scopes: source.Spec.Scopes, ScopeSelector: source.Spec.ScopeSelector,
		}}
		// Of the counts only that of pods can refuse a replacement, and a custom kind's would never be worked out.
		maps.DeleteFunc(quota.Spec.Hard, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return strings.HasPrefix(string(name), "count/") && name != "count/pods"
		})
		c.add(corev1.SchemeGroupVersion, "ResourceQuota", quota)
	}
	for _, source := range inOrder(c.Snapshot.LimitRanges) {
		c.add(corev1.SchemeGroupVersion, "LimitRange", &corev1.LimitRange{ObjectMeta: copyMeta(source.ObjectMeta), Spec: corev1.LimitRangeSpec{Limits: source.Spec.Limits}})
	}
}

// copyPriorities goes by the pods where the classes may not be listed.
func (c *copier) copyPriorities() {
	classes := map[string]*schedulingv1.PriorityClass{}
	for _, source := range c.Classes {
		classes[source.Name] = &schedulingv1.PriorityClass{Value: source.Value, GlobalDefault: source.GlobalDefault, PreemptionPolicy: source.PreemptionPolicy}
	}
	if slices.Contains(c.Unread, "priorityclasses") {
		for _, pod := range c.Snapshot.Pods {
			if name := pod.Spec.PriorityClassName; name != "" && pod.Spec.Priority != nil {
				classes[name] = &schedulingv1.PriorityClass{Value: *pod.Spec.Priority, PreemptionPolicy: pod.Spec.PreemptionPolicy}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(classes)) {
		classes[name].Name = name
		c.add(schedulingv1.SchemeGroupVersion, "PriorityClass", classes[name])
	}
}

// copyAutoscaler leaves the sign by which a roll knows of a live cluster autoscaler, and so grows a pool in its place.
func (c *copier) copyAutoscaler() {
	if slices.ContainsFunc(c.Pools, func(p PoolReading) bool { return p.MayGrow && p.Pool.Original.AutoscalerInCluster }) {
		c.add(coordinationv1.SchemeGroupVersion, "Lease", &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler"},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new(placeholder), LeaseDurationSeconds: new(int32(math.MaxInt32)), RenewTime: new(metav1.NewMicroTime(c.Now)),
			},
		})
	}
}

// copyNamespaces comes last. It adds those that the other objects are in, and the service accounts that exist there.
func (c *copier) copyNamespaces() {
	accounts := maps.Clone(c.Extras.References.ServiceAccounts)
	if accounts == nil {
		accounts = c.accountsInUse()
	}
	used := map[string]bool{}
	for _, object := range c.Objects {
		used[object.(metav1.Object).GetNamespace()] = true
	}
	delete(used, "")
	labels := map[string]map[string]string{}
	for _, source := range c.Namespaces {
		labels[source.Name] = maps.Clone(source.Labels)
		// A copied pod has no security context, so these would refuse its replacement.
		maps.DeleteFunc(labels[source.Name], func(key, _ string) bool { return strings.HasPrefix(key, "pod-security.kubernetes.io/") })
	}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		c.add(corev1.SchemeGroupVersion, "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels[name]}})
	}
	for _, account := range slices.SortedFunc(maps.Keys(accounts), func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }) {
		if used[account.Namespace] {
			c.add(corev1.SchemeGroupVersion, "ServiceAccount", &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}})
		}
	}
}

func (c *copier) accountsInUse() map[types.NamespacedName]bool {
	accounts := map[types.NamespacedName]bool{}
	for _, pod := range c.Snapshot.Pods {
		if name := pod.Spec.ServiceAccountName; name != "" {
			accounts[types.NamespacedName{Namespace: pod.Namespace, Name: name}] = true
		}
	}
	return accounts
}
