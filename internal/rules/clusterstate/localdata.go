package clusterstate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// MachineData is data that dies with a machine, and whose it is.
type MachineData struct {
	Owner spec.Object
	// Pod is nil for a volume that no pod is using just now.
	Pod  *corev1.Pod
	What string
}

// DataOn lists all data that would be lost with a node's machine, whatever
// state its pods are in.
func DataOn(s *Snapshot, node *corev1.Node, pods []*corev1.Pod) []MachineData {
	var data []MachineData
	accounted := map[spec.Object]bool{}
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil && Movable(pod) {
				accounted[claimObject(pod.Namespace, claim.ClaimName)] = true
			} else if volume.Ephemeral != nil {
				accounted[claimObject(pod.Namespace, pod.Name+"-"+volume.Name)] = true
			}
		}
		if kept := LocalData(s, pod); len(kept) > 0 && Movable(pod) {
			data = append(data, MachineData{WorkloadOf(s, pod), pod, text.JoinNames(kept)})
		}
	}
	for _, volume := range s.localVolumes.on(node) {
		if claim := claimOf(volume); !accounted[claim] {
			data = append(data, MachineData{Owner: s.claimant(claim), What: "local volume " + volume.Name})
		}
	}
	return data
}

// DataWithoutNode lists the local volumes that may be on a machine whose Node has gone: those that ask for a
// node which the cluster no longer has, unless that is plainly another. The Node's name and the time at which
// the machine was asked for are zero if they are not known.
func DataWithoutNode(s *Snapshot, node string, launched time.Time) []MachineData {
	var data []MachineData
	places := newLocality(s.Nodes)
	mayMean := func(term corev1.NodeSelectorTerm) bool { return places.mayMean(term, node) }
	for volume := range s.local {
		if MadeSince(volume, launched) && slices.ContainsFunc(termsOf(volume), mayMean) {
			data = append(data, MachineData{Owner: s.claimant(claimOf(volume)), What: "local volume " + volume.Name})
		}
	}
	slices.SortFunc(data, func(a, b MachineData) int { return cmp.Compare(a.What, b.What) })
	return data
}

func claimOf(volume *corev1.PersistentVolume) spec.Object {
	return claimObject(volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name)
}

func claimObject(namespace, name string) spec.Object {
	return spec.Object{Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name}
}

// claimant is the workload whose pod has a claim, wherever that pod is now, so
// that a waiver still holds once the pod has been evicted. Failing that it is
// the claim itself.
func (s *Snapshot) claimant(claim spec.Object) spec.Object {
	if pod := s.claimants[claim]; pod != nil {
		return WorkloadOf(s, pod)
	}
	return claim
}

// DataBlockers lists the data on a node's machine that no waiver gives up.
func DataBlockers(s *Snapshot, node *corev1.Node, pods []*corev1.Pod, waivers []spec.Waiver) []DrainBlocker {
	var blockers []DrainBlocker
	for _, data := range DataOn(s, node, pods) {
		if spec.Waived(waivers, spec.CodeLocalData, data.Owner) {
			continue
		}
		blocker := DrainBlocker{Object: data.Owner.String(), Why: "keeps data on the machine (" + data.What + ")"}
		if data.Pod != nil {
			blocker.Object = DescribePod(data.Pod)
		}
		blockers = append(blockers, blocker)
	}
	slices.SortFunc(blockers, func(a, b DrainBlocker) int { return cmp.Compare(a.Object, b.Object) })
	return blockers
}

// BlockersWithoutNode lists what stands against destroying a machine whose Node the API server no longer has.
// Pods vanish with their Node, and their data does not, so only a machine that was seen empty may go.
func BlockersWithoutNode(s *Snapshot, inFlight nodepool.InFlightNode, seenEmpty bool, waivers []spec.Waiver) []DrainBlocker {
	if inFlight.Node == "" {
		// Only a surge rollback gives up such a machine, and it has looked for volumes made since the launch.
		return nil
	}
	if !seenEmpty {
		const why = "lost its Node before it was drained, so nothing shows what it holds"
		return []DrainBlocker{{Object: "machine " + inFlight.MachineID, Why: why + registerOrDelete}}
	}
	data := DataWithoutNode(s, inFlight.Node, time.Time{})
	if node := s.NodeOf(inFlight); node != nil {
		// The watch is behind, and still has its labels.
		data = DataOn(s, node, s.PodsOn(node.Name))
	}
	data = slices.DeleteFunc(data, func(d MachineData) bool { return spec.Waived(waivers, spec.CodeLocalData, d.Owner) })
	if len(data) == 0 {
		return nil
	}
	return []DrainBlocker{MayHold(inFlight.MachineID, data)}
}

const registerOrDelete = " (restart its kubelet to register it again and put back any labels that were set by hand, or delete the machine yourself)"

// MayHold says why a machine that has no Node is kept.
func MayHold(machine string, data []MachineData) DrainBlocker {
	var names []string
	for _, d := range data {
		names = append(names, d.What+" of "+d.Owner.String())
	}
	return DrainBlocker{Object: "machine " + machine, Why: "has no Node, and may hold " + text.JoinNames(names) + registerOrDelete}
}

// reaches reports whether a volume can be used on a node.
func reaches(volume *corev1.PersistentVolume, node *corev1.Node) bool {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return true
	}
	// Parsing a selector is slow, and most nodes plainly lack a label that it wants.
	lacks := func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && !slices.Contains(r.Values, node.Labels[r.Key])
	}
	possible := func(term corev1.NodeSelectorTerm) bool { return !slices.ContainsFunc(term.MatchExpressions, lacks) }
	if !slices.ContainsFunc(volume.Spec.NodeAffinity.Required.NodeSelectorTerms, possible) {
		return false
	}
	matches, err := corehelpers.MatchNodeSelectorTerms(node, volume.Spec.NodeAffinity.Required)
	return err == nil && matches
}

// LocalData names what a pod keeps on its machine.
func LocalData(s *Snapshot, pod *corev1.Pod) []string {
	var data []string
	for _, volume := range VolumesOf(s, pod) {
		if IsLocal(s, volume) {
			data = append(data, "local volume "+volume.Name)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if source := volume.HostPath; source != nil && holdsData(source) && mountedWritable(pod, volume.Name) {
			data = append(data, "hostPath "+source.Path)
		}
	}
	return data
}

// IsLocal reports whether one of a cluster's claimed volumes is tied to particular machines, so that no new node will reach it.
func IsLocal(s *Snapshot, volume *corev1.PersistentVolume) bool { return s.local[volume] }

func holdsData(source *corev1.HostPathVolumeSource) bool {
	return source.Type == nil || *source.Type != corev1.HostPathSocket && *source.Type != corev1.HostPathCharDev
}

func mountedWritable(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}
