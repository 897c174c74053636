package review

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// reviewNewNodes finds what the old nodes have and the pool's settings would not give a new one.
// It comes after reviewPlacement, whose findings it puts more exactly.
func (r *reviewer) reviewNewNodes() {
	if len(r.leaving) == 0 {
		return
	}
	started := clusterstate.FullyStarted(r.Cluster, r.leaving)
	r.reviewNeeds(started)
	r.reviewIdleTemplates(started)
	r.reviewLiftedTaints(started)
}

func (r *reviewer) reviewNeeds(started []*corev1.Node) {
	needs := clusterstate.NeedsOn(r.Cluster, r.Pool.Original, r.leaving)
	atBest, atWorst := r.imagineNewNode(started, needs)
	if !slices.ContainsFunc(needs, func(need clusterstate.Need) bool {
		return !clusterstate.Meets(atBest, need) || !clusterstate.Meets(atWorst, need)
	}) {
		return
	}
	pods := clusterstate.Dependants(r.Cluster, r.leaving)
	refuges := clusterstate.RefugesOf(r.Cluster, r.leaving, r.upgradedNodes())
	reported := map[spec.Object]bool{}
	for workload, need := range r.byWorkload(clusterstate.LacksOf(r.Cluster, atBest, needs, pods, refuges), reported) {
		r.findings = slices.DeleteFunc(r.findings, func(f runs.Finding) bool { return f.Object == workload && f.Code == spec.CodeUnplaceable })
		r.add(runs.Blocker, spec.CodeUnplaceable, workload,
			"it needs "+clusterstate.DescribeNeed(need)+", which old nodes have but the pool's settings do not give a new one",
			"add it to the pool's own settings, or change the workload; if an agent adds it or another pool will grow, waive this finding")
	}
	for workload, need := range r.byWorkload(clusterstate.LacksOf(r.Cluster, atWorst, needs, pods, refuges), reported) {
		r.add(runs.Warning, spec.CodeNewNodesDiffer, workload,
			"it needs "+clusterstate.DescribeNeed(need)+", which old nodes have but the pool's settings do not show; "+r.withoutIt(),
			"none needed if an agent or user data sets it; otherwise add it to the pool's own settings")
	}
}

// byWorkload yields the first need of each workload that has not been reported.
func (r *reviewer) byWorkload(lacks []clusterstate.Lack, reported map[spec.Object]bool) iter.Seq2[spec.Object, clusterstate.Need] {
	return func(yield func(spec.Object, clusterstate.Need) bool) {
		for _, lack := range lacks {
			for _, pod := range lack.Pods {
				workload := clusterstate.WorkloadOf(r.Cluster, pod)
				if !reported[workload] && !yield(workload, lack.Need) {
					return
				}
				reported[workload] = true
			}
		}
	}
}

// imagineNewNode returns a new node with all that it may get, and with only what it is sure to.
func (r *reviewer) imagineNewNode(started []*corev1.Node, needs []clusterstate.Need) (atBest, atWorst *corev1.Node) {
	// The youngest node shows best how one starts today.
	youngest := slices.MaxFunc(started, func(a, b *corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	atBest = youngest.DeepCopy()
	r.applySettings(atBest)
	atBest.Status.Allocatable = corev1.ResourceList{}
	atWorst = atBest.DeepCopy()
	for _, need := range needs {
		if need.Resource != "" {
			atBest.Status.Allocatable[need.Resource] = need.Amount
			if !slices.ContainsFunc(r.leaving, func(old *corev1.Node) bool { return advertisedByOthers(old, need.Resource) }) {
				atWorst.Status.Allocatable[need.Resource] = need.Amount
			}
		}
		for _, asked := range slices.Concat(need.Labels...) {
			if _, has := youngest.Labels[asked.Key]; !has {
				continue
			}
			from := r.originOf(asked.Key, youngest)
			if from >= maybeAnAgent {
				delete(atWorst.Labels, asked.Key)
			}
			if from == byHand {
				delete(atBest.Labels, asked.Key)
			}
		}
	}
	return atBest, atWorst
}

// NewNodeLike returns an old node with what the pool's settings give a new one, and without the labels that were set by hand.
func NewNodeLike(subject Review, old *corev1.Node) *corev1.Node {
	r := newReviewer(subject)
	node := old.DeepCopy()
	maps.DeleteFunc(node.Labels, func(key, _ string) bool { return r.originOf(key, old) == byHand })
	r.applySettings(node)
	return node
}

// upgradedNodes are the pool's nodes that the roll keeps.
func (r *reviewer) upgradedNodes() (nodes []*corev1.Node) {
	for _, m := range r.members {
		if m.Node != nil && !m.Leaving && !slices.Contains(r.leaving, m.Node) {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

func (r *reviewer) withoutIt() string {
	if r.Plan.Settings.Strategy == spec.Native {
		return "the cloud's roll does not wait for a new node to get it"
	}
	return "if a new node does not get it within provisionTimeout, the roll stops"
}

// reviewLiftedTaints finds the taints of the pool's settings that were taken off the old nodes.
func (r *reviewer) reviewLiftedTaints(started []*corev1.Node) {
	for _, taint := range r.Pool.Original.NewNodes.Taints {
		carries := 0
		for _, node := range started {
			if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint.Key }) {
				carries++
			}
		}
		if 2*carries >= len(started) || taint.Effect == corev1.TaintEffectPreferNoSchedule || isStartUpTaint(taint.Key) {
			continue
		}
		if r.Pool.Original.Succession != nil && !r.keepsPodsAway(taint) {
			continue
		}
		// Our own roll stops unharmed at such a node, so an agent that may lift the taint gets its chance.
		severity, then := runs.Warning, "a new node does not count until it is lifted, and the roll stops after provisionTimeout"
		if r.Plan.Settings.Strategy == spec.Native {
			if !r.keepsPodsAway(taint) {
				continue
			}
			then = "some pods do not tolerate it, and the cloud's roll evicts them all the same"
			if r.Pool.Original.NewNodes.Whole && !toleratedByName(r.Cluster, taint.Key) {
				severity = runs.Blocker
			}
		}
		r.add(severity, spec.CodeNewNodesDiffer, spec.PoolObject(r.Plan.Name),
			"its settings give a new node the taint "+taint.ToString()+", which the old nodes lack; "+then,
			"take the taint out of the pool's settings, unless an agent lifts it")
	}
}

func (r *reviewer) keepsPodsAway(taint corev1.Taint) bool {
	return slices.ContainsFunc(r.workloads, func(w workload) bool {
		return !clusterstate.Tolerates(&w.pods[0].Spec, []corev1.Taint{taint})
	})
}

// applySettings gives a copy of an old node the labels of the pool's settings, and their form of its taints.
func (r *reviewer) applySettings(node *corev1.Node) {
	settings := r.Pool.Original.NewNodes
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	maps.Copy(node.Labels, settings.Labels)
	var taints []corev1.Taint
	for _, taint := range node.Spec.Taints {
		sameKey := func(t corev1.Taint) bool { return t.Key == taint.Key }
		if !slices.ContainsFunc(settings.Taints, sameKey) {
			taints = append(taints, taint)
		} else if !slices.ContainsFunc(taints, sameKey) {
			taints = append(taints, slices.DeleteFunc(slices.Clone(settings.Taints), func(t corev1.Taint) bool { return !sameKey(t) })...)
		}
	}
	node.Spec.Taints = taints
}
