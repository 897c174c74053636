package recovery

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Census is how well a pool's workloads were before its roll.
type Census struct {
	// Taken tells the pods that the roll may have moved from the older ones.
	Taken time.Time `json:"taken"`
	// Ready counts each controller's pods that must be Ready afterwards.
	Ready map[Digest]int `json:"ready,omitempty"`
	// Suspects are the controllers whose unready pods on upgraded nodes are counted as Ready, since an earlier run may have hurt them.
	Suspects []types.UID `json:"suspects,omitempty"`
	// Unmoved is set if pods can be hurt where they stand, as by an API that is no longer served.
	Unmoved bool `json:"unmoved,omitempty"`
}

// Digest stands for a controller's UID, at a third of its size: a history holds one for every workload of a pool.
type Digest string

func digestOf(owner types.UID) Digest {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(owner))
	return Digest(strconv.FormatUint(hash.Sum64(), 36))
}

// TakeCensusOfAll counts every workload of a cluster, for a change to its control plane.
func TakeCensusOfAll(cluster *clusterstate.Snapshot, id string, waivers []spec.Waiver, now time.Time) Census {
	var whole nodepool.Group
	for _, node := range cluster.Nodes {
		whole.Machines = append(whole.Machines, nodepool.Machine{ID: node.Name, ProviderID: node.Spec.ProviderID})
	}
	census := TakeCensus(cluster, id, nodepool.Pool{Original: whole}, spec.Release{}, waivers, now)
	census.Unmoved = true
	return census
}

// TakeCensus counts the workloads that have a pod on the pool, and the suspects and casualties that no waiver clears.
func TakeCensus(
	cluster *clusterstate.Snapshot, poolID string, pool nodepool.Pool, target spec.Release, waivers []spec.Waiver, now time.Time,
) Census {
	census := Census{Taken: now, Ready: map[Digest]int{}}
	inPool := map[string]bool{}
	for _, m := range pool.Members(cluster.Nodes) {
		inPool[m.Name()] = true
	}
	onPool := func(pod *corev1.Pod) bool { return inPool[pod.Spec.NodeName] }
	mustBeReady := func(pod *corev1.Pod) bool {
		return clusterstate.Steady(pod, now) && (clusterstate.ShouldRecover(cluster, pod) || !onPool(pod))
	}
	for _, controller := range clusterstate.Controllers(cluster) {
		ready := lists.Count(controller.Pods, mustBeReady)
		if ready > 0 && slices.ContainsFunc(controller.Pods, onPool) && !clusterstate.RunsToCompletion(controller.Pods[0]) {
			census.Ready[digestOf(controller.UID)] = ready
		}
	}
	for _, suspect := range Suspects(cluster, pool, target, now) {
		if !spec.Waived(waivers, spec.CodeFailsOnTarget, suspect.Workload) {
			census.Ready[digestOf(suspect.UID)] = lists.Count(suspect.Pods, mustBeReady) + len(suspect.Unready)
			census.Suspects = append(census.Suspects, suspect.UID)
		}
	}
	for _, casualty := range Owed(cluster, poolID, pool, target, now) {
		if !spec.Waived(waivers, spec.CodeFailsOnTarget, casualty.Workload) {
			census.Ready[digestOf(casualty.UID)] = max(casualty.Had, census.Ready[digestOf(casualty.UID)])
			census.Suspects = append(census.Suspects, casualty.UID)
		}
	}
	return census
}

// Look returns what is worse than at the census, and the part of the census that this is about. Pool is the ID in the nodes' marks.
func (c Census) Look(cluster *clusterstate.Snapshot, pool string, now time.Time) (injuries []Injury, rest Census) {
	rest = Census{Taken: c.Taken, Ready: map[Digest]int{}, Suspects: c.Suspects, Unmoved: c.Unmoved}
	for _, controller := range clusterstate.Controllers(cluster) {
		digest := digestOf(controller.UID)
		// Its owner may have scaled it down since.
		if steadyPods(cluster, controller, now) >= min(c.Ready[digest], controller.Replicas) {
			continue
		}
		injury, ours := c.explain(cluster, controller, pool, now)
		if ours {
			injuries = append(injuries, injury)
		}
		if ours || slices.ContainsFunc(controller.Pods, leftOut) {
			rest.Ready[digest] = c.Ready[digest]
		}
	}
	return inOrder(injuries), rest
}

// CrowdedOut says which workloads are short of pods only because those are expendable, and found no room. No roll waits for them.
func (c Census) CrowdedOut(cluster *clusterstate.Snapshot, now time.Time) (notes []string) {
	for _, controller := range clusterstate.Controllers(cluster) {
		if !slices.ContainsFunc(controller.Pods, leftOut) {
			continue
		}
		had := min(c.Ready[digestOf(controller.UID)], controller.Replicas)
		if ready := steadyPods(cluster, controller, now); ready < had {
			notes = append(notes, fmt.Sprintf("%s is left with %d Ready where it had %d: its pods are expendable, and the others took the room",
				controller.Workload, ready, had))
		}
	}
	slices.Sort(notes)
	return notes
}

func leftOut(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && clusterstate.Expendable(pod) }

// explain says why a controller is short of Ready pods, and reports whether the roll can be the reason.
func (c Census) explain(cluster *clusterstate.Snapshot, controller clusterstate.Controller, pool string, now time.Time) (Injury, bool) {
	if orphans := lists.Filter(controller.Pods, func(pod *corev1.Pod) bool { return orphaned(cluster, pod) }); len(orphans) > 0 {
		injury := injuryOf(cluster, controller, "Kubernetes has yet to notice that the node of "+clusterstate.PodNames(orphans)+" has gone", now)
		injury.Orphaned = true
		return injury, true
	}
	culprits := lists.Filter(controller.Pods, func(pod *corev1.Pod) bool {
		moved := c.Unmoved || clusterstate.MadeSince(pod, c.Taken) || slices.Contains(c.Suspects, controller.UID)
		if node := cluster.Node(pod.Spec.NodeName); node != nil {
			// Another pool's roll answers for the pods that it moves.
			return moved && !clusterstate.Steady(pod, now) && cmp.Or(clusterstate.MarksOf(node).Pool, pool) == pool
		}
		return moved && !clusterstate.Expendable(pod)
	})
	onNewNode := func(pod *corev1.Pod) bool {
		node := cluster.Node(pod.Spec.NodeName)
		return node != nil && (clusterstate.MarkingOf(node) == clusterstate.Shielded || clusterstate.MadeSince(node, c.Taken))
	}
	if len(culprits) > 0 {
		return injuryBy(cluster, controller, culprits, onNewNode, now), true
	}
	if refusal := clusterstate.CreationRefusal(cluster, controller.UID); refusal != "" {
		return injuryOf(cluster, controller, "the API server refuses its new pods: "+refusal, now), true
	}
	missing := missingPods(cluster, controller)
	return injuryOf(cluster, controller, "its controller has not made "+text.Plural(missing, "pod"), now), missing > 0
}

func missingPods(cluster *clusterstate.Snapshot, controller clusterstate.Controller) int {
	// A pod that is stopping keeps a StatefulSet from making the next, and is some other drain's.
	isStopping := func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }
	return controller.Replicas - len(controller.Pods) - lists.Count(clusterstate.PodsOwnedBy(cluster, controller.UID), isStopping)
}
