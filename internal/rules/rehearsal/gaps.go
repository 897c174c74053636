package rehearsal

import (
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/text"
)

// A gap is something that a copy lacks. Its value is the sentence for it, with a place for the names.
type gap string

const (
	webhooks      gap = "No admission webhook runs, so none refuses or changes a pod or an eviction: %s."
	operators     gap = "No operator runs. A stand-in remakes these pods at once, with no failover or catching up: %s."
	unremade      gap = "These pods are tasks or belong to one node, and their controllers are taken not to replace them: %s."
	tasks         gap = "These pods would end by themselves, and in the copy they never do: %s."
	finalizers    gap = "Their finalizers do not hold these pods: %s."
	stuckStopping gap = "These have a pod that is stuck as it stops, and in the copy it has gone: %s."
	schedulers    gap = "The default scheduler stands in for that of: %s."
	devices       gap = "Their claims on devices are left out: %s."
	minReady      gap = "These StatefulSets do not wait for minReadySeconds between their pods: %s."
	untimed       gap = "No pod shows how long these take to start, so they take 10s: %s."
	mixedSizes    gap = "These pools have machines of several types, and each new one is like the youngest of its zone: %s."
	unjoined      gap = "These machines are joining or leaving, and are no part of their pools: %s."
	unreadKinds   gap = "You may not list these, so the copy goes by what the pods show: %s."
	unreadQuotas  gap = "You may not list these, so the copy has none: %s."
)

// gaps have the names that each applies to.
type gaps map[gap]map[string]bool

func (g gaps) add(kind gap, names ...string) {
	for _, name := range names {
		if g[kind] == nil {
			g[kind] = map[string]bool{}
		}
		g[kind][name] = true
	}
}

// note is only for a pod that the roll moves.
func (c *copier) note(kind gap, pod *corev1.Pod) {
	if c.rolled[pod.Spec.NodeName] && clusterstate.Movable(pod) {
		c.gaps.add(kind, clusterstate.WorkloadOf(c.Snapshot, pod).String())
	}
}

func (c *copier) noteGapsOf(pod *corev1.Pod) {
	custom, remade := clusterstate.CustomController(c.Snapshot, pod), c.isRemade(pod)
	for kind, applies := range map[gap]bool{
		operators:  remade,
		unremade:   custom && !remade,
		tasks:      clusterstate.RunsToCompletion(pod),
		finalizers: slices.ContainsFunc(pod.Finalizers, func(name string) bool { return name != batchv1.JobTrackingFinalizer }),
		schedulers: pod.Spec.SchedulerName != "" && pod.Spec.SchedulerName != corev1.DefaultSchedulerName,
		devices:    len(pod.Spec.ResourceClaims) > 0,
	} {
		if applies {
			c.note(kind, pod)
		}
	}
}

func (c *copier) describeGaps() []string {
	c.gaps.add(webhooks, c.Webhooks...)
	c.gaps.add(unreadKinds, slices.Concat(c.Unread, c.Extras.References.Unread)...)
	if c.Extras.QuotasUnread {
		c.gaps.add(unreadQuotas, "resourcequotas", "limitranges")
	}
	return c.gaps.sentences(c.Cluster.Name + ": ")
}

func (g gaps) sentences(prefix string) (sentences []string) {
	for _, kind := range slices.Sorted(maps.Keys(g)) {
		sentences = append(sentences, prefix+fmt.Sprintf(string(kind), text.JoinNames(slices.Sorted(maps.Keys(g[kind])))))
	}
	return sentences
}
