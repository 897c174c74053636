package karpenter

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// These are the parts of karpenter.sh/v1 that a roll reads. To import Karpenter would bring in its controllers' dependencies.

const (
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	hashAnnotation    = "karpenter.sh/nodepool-hash"
	hashVersion       = "karpenter.sh/nodepool-hash-version"
	capacityTypeLabel = "karpenter.sh/capacity-type"

	conditionDrifted     = "Drifted"
	conditionLaunched    = "Launched"
	conditionInitialized = "Initialized"
	conditionReady       = "Ready"
)

type list[T any] struct {
	Items []T `json:"items"`
}

type nodePool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template   claimTemplate `json:"template"`
		Disruption struct {
			Budgets []budget `json:"budgets"`
		} `json:"disruption"`
		Limits corev1.ResourceList `json:"limits"`
		// Replicas is set on a static NodePool.
		Replicas *int `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type claimTemplate struct {
	Metadata struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec claimSpec `json:"spec"`
}

type budget struct {
	Nodes    string   `json:"nodes"`
	Reasons  []string `json:"reasons"`
	Schedule string   `json:"schedule"`
}

// holdsDrift reports whether the budget keeps Karpenter from replacing drifted nodes at all times.
func (b budget) holdsDrift() bool {
	return (b.Nodes == "0" || b.Nodes == "0%") && b.Schedule == "" && (b.Reasons == nil || slices.Contains(b.Reasons, conditionDrifted))
}

type nodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              claimSpec `json:"spec"`
	Status            struct {
		NodeName    string              `json:"nodeName,omitempty"`
		ProviderID  string              `json:"providerID,omitempty"`
		ImageID     string              `json:"imageID,omitempty"`
		Capacity    corev1.ResourceList `json:"capacity,omitempty"`
		Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
		Conditions  []metav1.Condition  `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type claimSpec struct {
	Taints        []corev1.Taint `json:"taints,omitempty"`
	StartupTaints []corev1.Taint `json:"startupTaints,omitempty"`
	Requirements  []requirement  `json:"requirements"`
	Resources     struct {
		Requests corev1.ResourceList `json:"requests,omitempty"`
	} `json:"resources,omitzero"`
	NodeClassRef struct {
		Group string `json:"group"`
		Kind  string `json:"kind"`
		Name  string `json:"name"`
	} `json:"nodeClassRef"`
	TerminationGracePeriod string `json:"terminationGracePeriod,omitempty"`
	// ExpireAfter is a duration, or Never.
	ExpireAfter string `json:"expireAfter,omitempty"`
}

func (c nodeClaim) leaving() bool  { return c.DeletionTimestamp != nil }
func (c nodeClaim) launched() bool { return c.Status.ProviderID != "" }

func (c nodeClaim) expires() time.Time {
	life, err := time.ParseDuration(c.Spec.ExpireAfter)
	if err != nil {
		return time.Time{}
	}
	return c.CreationTimestamp.Add(life)
}

// driftFrom gives Karpenter's reason. It also compares the hashes as Karpenter does, which may not have looked since the NodePool changed.
func (c nodeClaim) driftFrom(pool nodePool) string {
	if drifted := meta.FindStatusCondition(c.Status.Conditions, conditionDrifted); drifted != nil && drifted.Status == metav1.ConditionTrue {
		return cmp.Or(drifted.Reason, conditionDrifted)
	}
	own, pools := c.Annotations, pool.Annotations
	if own[hashVersion] != "" && own[hashVersion] == pools[hashVersion] && own[hashAnnotation] != "" && own[hashAnnotation] != pools[hashAnnotation] {
		return "NodePoolDrifted"
	}
	return ""
}

type requirement struct {
	Key       string                      `json:"key"`
	Operator  corev1.NodeSelectorOperator `json:"operator"`
	Values    []string                    `json:"values,omitempty"`
	MinValues int                         `json:"minValues,omitempty"`
}

// admits also knows the two operators that Karpenter has and Kubernetes lacks.
func (r requirement) admits(labels map[string]string) bool {
	if r.Operator != "Gte" && r.Operator != "Lte" {
		return clusterstate.LabelsMeet(labels, corev1.NodeSelectorRequirement{Key: r.Key, Operator: r.Operator, Values: r.Values})
	}
	number, numberErr := strconv.Atoi(labels[r.Key])
	bound, boundErr := strconv.Atoi(strings.Join(r.Values, ","))
	return numberErr == nil && boundErr == nil && (r.Operator == "Gte" && number >= bound || r.Operator == "Lte" && number <= bound)
}
