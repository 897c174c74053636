package clusterstate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Need is one thing that a pod must find on a node: labels, a resource, or a taint that it tolerates.
type Need struct {
	// Labels are alternatives. A node must meet every requirement of one of them.
	Labels [][]corev1.NodeSelectorRequirement `json:"labels,omitempty"`
	// Resource is one that a node must have so much of.
	Resource corev1.ResourceName `json:"resource,omitempty"`
	Amount   resource.Quantity   `json:"amount,omitzero"`
	// Taint is the key of one of the pool's taints, and Tolerations are the pod's for that key.
	Taint       string              `json:"taint,omitempty"`
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Everywhere is set if each new node must have it. Otherwise it is enough that some do, and have room.
	Everywhere bool `json:"everywhere,omitempty"`
}

// Meets reports whether a node has what is needed.
func Meets(node *corev1.Node, need Need) bool {
	switch {
	case need.Resource != "":
		return need.Amount.Cmp(node.Status.Allocatable[need.Resource]) <= 0
	case need.Taint != "":
		return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == need.Taint && !Tolerates(&corev1.PodSpec{Tolerations: need.Tolerations}, []corev1.Taint{taint})
		})
	}
	return slices.ContainsFunc(need.Labels, func(all []corev1.NodeSelectorRequirement) bool {
		return !slices.ContainsFunc(all, func(r corev1.NodeSelectorRequirement) bool { return !LabelsMeet(node.Labels, r) })
	})
}

// LabelsMeet reports whether labels meet a requirement. It parses no selector, since every survey asks it of every new node.
func LabelsMeet(labels map[string]string, r corev1.NodeSelectorRequirement) bool {
	value, has := labels[r.Key]
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return has && slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !has || !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists:
		return has
	case corev1.NodeSelectorOpDoesNotExist:
		return !has
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		number, numberErr := strconv.ParseInt(value, 10, 64)
		bound, boundErr := strconv.ParseInt(strings.Join(r.Values, ","), 10, 64)
		return numberErr == nil && boundErr == nil && number != bound && (number > bound) == (r.Operator == corev1.NodeSelectorOpGt)
	}
	return false
}

// DescribeNeed names a need, as what a node lacks. Different needs have different names.
func DescribeNeed(need Need) string {
	switch {
	case need.Resource != "":
		return fmt.Sprintf("%s of the resource %s", &need.Amount, need.Resource)
	case need.Taint != "":
		var tolerated []string
		for _, t := range need.Tolerations {
			form := corev1.Taint{Key: need.Taint, Value: t.Value, Effect: t.Effect}
			tolerated = append(tolerated, strings.TrimSuffix(form.ToString(), ":"))
		}
		return "the taint " + need.Taint + " in the form " + strings.Join(tolerated, " or ")
	}
	var alternatives []string
	for _, all := range need.Labels {
		var parts []string
		for _, r := range all {
			parts = append(parts, describeRequirement(r))
		}
		alternatives = append(alternatives, strings.Join(parts, " and "))
	}
	return "the label " + strings.Join(alternatives, ", or ")
}

// describeRequirement spells a requirement as kubectl's selectors do.
func describeRequirement(r corev1.NodeSelectorRequirement) string {
	values := strings.Join(r.Values, ",")
	switch {
	case r.Operator == corev1.NodeSelectorOpExists:
		return r.Key
	case r.Operator == corev1.NodeSelectorOpDoesNotExist:
		return "!" + r.Key
	case r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1:
		return r.Key + "=" + values
	}
	return fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(string(r.Operator)), values)
}

// labelTermsOf returns all that a pod asks of a node's labels. Each item has alternatives, as Need.Labels does.
func labelTermsOf(s *Snapshot, pod *corev1.Pod) (asked [][]corev1.NodeSelectorTerm) {
	if set := daemonSetOf(s, pod); set != nil {
		// The pod's own affinity names only its node.
		pod = &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Affinity: set.Spec.Template.Spec.Affinity}}
	}
	require := func(key string, operator corev1.NodeSelectorOperator, values ...string) {
		one := []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}
		asked = append(asked, []corev1.NodeSelectorTerm{{MatchExpressions: one}})
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		require(key, corev1.NodeSelectorOpIn, pod.Spec.NodeSelector[key])
	}
	affinity := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	if nodes := affinity.NodeAffinity; nodes != nil && nodes.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		asked = append(asked, nodes.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms)
	}
	// Anti-affinity is content with a node that lacks its topology key. Affinity and a hard spread are not.
	if pods := affinity.PodAffinity; pods != nil {
		for _, term := range pods.RequiredDuringSchedulingIgnoredDuringExecution {
			require(term.TopologyKey, corev1.NodeSelectorOpExists)
		}
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			require(spread.TopologyKey, corev1.NodeSelectorOpExists)
		}
	}
	for _, volume := range VolumesOf(s, pod) {
		if reach := volume.Spec.NodeAffinity; reach != nil && reach.Required != nil && !IsLocal(s, volume) {
			asked = append(asked, reach.Required.NodeSelectorTerms)
		}
	}
	return asked
}

func daemonSetOf(s *Snapshot, pod *corev1.Pod) *appsv1.DaemonSet {
	if OwnerKind(pod) != "DaemonSet" {
		return nil
	}
	for _, set := range s.DaemonSets {
		if set.UID == ControllerOf(pod) {
			return set
		}
	}
	return nil
}

// taintNeedsOf returns those of a node's taints that a pod would not tolerate with any other value or effect.
func taintNeedsOf(pod *corev1.Pod, node *corev1.Node) (needs []Need) {
	for _, taint := range node.Spec.Taints {
		if kubernetesTaint(taint) || IsOurTaint(taint) {
			continue
		}
		need := Need{Taint: taint.Key}
		anyForm := false
		for _, t := range pod.Spec.Tolerations {
			if t.Key == taint.Key || t.Key == "" {
				need.Tolerations = append(need.Tolerations, corev1.Toleration{Key: t.Key, Operator: t.Operator, Value: t.Value, Effect: t.Effect})
				anyForm = anyForm || t.Operator == corev1.TolerationOpExists && t.Effect == ""
			}
		}
		if len(need.Tolerations) > 0 && !anyForm {
			needs = append(needs, need)
		}
	}
	return needs
}
