package drains

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// Resident is a pod that was Ready on a draining node.
type Resident struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Owner     types.UID `json:"owner"`
	OwnerKind string    `json:"ownerKind"`
	// Broken is how many of its siblings were unready before the roll began.
	Broken int `json:"broken,omitempty"`
	// Seen is when it was last seen running. Its replacement is no older.
	Seen time.Time `json:"seen"`
	// Custom is set if its controller's wishes cannot be read, and Left once it has gone with no replacement in sight.
	Custom OwnerKey  `json:"custom,omitempty"`
	Left   time.Time `json:"left,omitzero"`
	// LoneSince is when a custom controller was seen with no other pod. It may make the next before this one goes, as for a live migration.
	LoneSince time.Time `json:"loneSince,omitzero"`
}

// remember notes a pod and its volumes, since nothing will be left of it to ask.
func (p *pass) remember(pod *corev1.Pod) {
	volumes := clusterstate.VolumesOf(p.cluster, pod)
	for _, volume := range volumes {
		if !slices.Contains(p.Volumes, volume.Name) {
			p.Volumes = append(p.Volumes, volume.Name)
		}
	}
	if pod.DeletionTimestamp != nil {
		return
	}
	if i := slices.IndexFunc(p.Residents, func(r Resident) bool { return r.UID == pod.UID }); i >= 0 {
		p.Residents[i].Seen = p.now
		return
	}
	if !clusterstate.ShouldRecover(p.cluster, pod) {
		return
	}
	resident := residentOf(pod, p.now)
	resident.Broken = p.brokenBefore(clusterstate.ControllerByUID(p.cluster, resident.Owner))
	if clusterstate.CustomController(p.cluster, pod) {
		resident.Custom = ownerKeyOf(pod, p.node)
		if lists.Count(clusterstate.SiblingsOf(p.cluster, pod), clusterstate.Live) == 1 {
			resident.LoneSince = p.now
		}
	}
	p.Residents = append(p.Residents, resident)
}

func residentOf(pod *corev1.Pod, now time.Time) Resident {
	return Resident{
		Namespace: pod.Namespace,
		Name:      pod.Name,
		UID:       pod.UID,
		Owner:     clusterstate.ControllerOf(pod),
		OwnerKind: clusterstate.OwnerKind(pod),
		Seen:      now,
	}
}

// rememberLeftEarly takes on the pods that left the node before its drain began.
func (d *Drain) rememberLeftEarly(node *corev1.Node) {
	for _, left := range leftEarly(node) {
		if !slices.ContainsFunc(d.Residents, func(r Resident) bool { return r.UID == left.UID }) {
			d.Residents = append(d.Residents, left)
		}
	}
}

// absence is a resident that has left, and what its drain waits for.
type absence struct {
	pod types.UID
	clusterstate.DrainBlocker
}

// unrecovered lists the residents that have left and have no Ready replacement, and notes on those that
// will get none. Each waits for its own, not for its whole workload, which other drains may keep short for a long time.
func (p *pass) unrecovered(occupants []*corev1.Pod) (away []absence, notes []clusterstate.DrainBlocker) {
	var left []*Resident
	for i, r := range p.Residents {
		if !slices.ContainsFunc(occupants, r.is) && !r.needsNoReplacement(p.cluster) {
			left = append(left, &p.Residents[i])
		}
	}
	// The latest to leave chooses first, since fewest pods are young enough for it.
	slices.SortStableFunc(left, func(a, b *Resident) int { return b.Seen.Compare(a.Seen) })

	taken := map[types.UID]bool{}
	for _, r := range left {
		replacement := r.replacement(p.cluster, taken)
		if replacement == nil {
			replacement = p.seemsTooOld(r, taken)
		}
		switch {
		case replacement != nil:
			taken[replacement.UID] = true
			r.Left = time.Time{}
			if p.awaits(replacement) {
				absent := r.absent("has moved, and its replacement " + replacement.Name + " " + clusterstate.WhyUnready(replacement))
				absent.OnNewNode = p.on(replacement, clusterstate.Shielded)
				absent.Broken = absent.OnNewNode && clusterstate.Broken(replacement)
				away = append(away, absent)
			}
		case r.Custom == "":
			if p.awaitsController(r.Owner) {
				away = append(away, r.absent(p.whyMissing(r.Owner)))
			}
		case p.failedReplacement(r) != nil:
			r.Left = time.Time{}
			absent := r.absent("has moved, and its replacement " + p.failedReplacement(r).Name + " has failed")
			absent.OnNewNode = true
			away = append(away, absent)
		case p.awaitsOperator(r):
			away = append(away, r.absent("has no replacement yet"))
		default:
			notes = append(notes, r.unreplacedNote(p.Rules.ReplacementWait))
		}
	}
	return away, notes
}

// seemsTooOld returns an unready pod of a ReplicaSet that lacks none, or nil. A watch that lags,
// or a clock that is off, makes a resident seem to have outlived the making of its replacement.
func (p *pass) seemsTooOld(r *Resident, taken map[types.UID]bool) *corev1.Pod {
	controller := clusterstate.ControllerByUID(p.cluster, r.Owner)
	if r.OwnerKind != "ReplicaSet" || len(controller.Pods) < controller.Replicas {
		return nil
	}
	made := lists.Filter(controller.Pods, func(pod *corev1.Pod) bool {
		return !taken[pod.UID] && !r.is(pod) && clusterstate.Unready(pod) && p.madeInThisRoll(pod)
	})
	if len(made) == 0 {
		return nil
	}
	return slices.MaxFunc(made, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
}

// awaits reports whether a replacement holds the drain.
func (p *pass) awaits(replacement *corev1.Pod) bool {
	if clusterstate.PodReady(replacement) || replacement.Spec.NodeName == p.node.Name {
		return false
	}
	if !lacksNode(replacement) {
		return true
	}
	controller := clusterstate.ControllerByUID(p.cluster, clusterstate.ControllerOf(replacement))
	noWorseOff := slices.Contains(p.Crowded, controller.UID) && clusterstate.NotReady(controller) <= p.Shortfalls[controller.UID]
	goesWithNode := clusterstate.CustomController(p.cluster, replacement) && clusterstate.TiedTo(replacement, p.node)
	return !noWorseOff && !goesWithNode && !clusterstate.Expendable(replacement) && !p.deferred(replacement)
}

// awaitsController reports whether a ReplicaSet or StatefulSet can be expected to make a pod while this node is there.
func (p *pass) awaitsController(owner types.UID) bool {
	_, known := clusterstate.ReplicaSpecByOwner(p.cluster, owner)
	return known && p.heldBehindDeferred(clusterstate.ControllerByUID(p.cluster, owner)) == 0
}

func (p *pass) whyMissing(owner types.UID) string {
	if refusal := clusterstate.CreationRefusal(p.cluster, owner); refusal != "" {
		return "has no replacement, because the API server refuses it: " + refusal
	}
	return "has no replacement yet"
}

// replacement returns the pod that takes the resident's place, a Ready one if it can, or nil.
func (r Resident) replacement(cluster *clusterstate.Snapshot, taken map[types.UID]bool) *corev1.Pod {
	candidates := lists.Filter(clusterstate.PodsOwnedBy(cluster, r.Owner), func(pod *corev1.Pod) bool {
		return !taken[pod.UID] && r.replacedBy(pod)
	})
	if len(candidates) == 0 && r.Custom != "" {
		// An operator may bring a pod back under a new owner.
		candidates = lists.Filter(cluster.Pods, func(pod *corev1.Pod) bool {
			return pod.Name == r.Name && pod.Namespace == r.Namespace && r.replacedBy(pod)
		})
	}
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(a, b *corev1.Pod) int {
		return cmp.Or(lists.FalseFirst(clusterstate.PodReady(b), clusterstate.PodReady(a)), clusterstate.ComparePods(a, b))
	})
}

func (r Resident) absent(why string) absence {
	return absence{r.UID, clusterstate.DrainBlocker{Object: r.object(), Why: why, Moved: r.Seen}}
}

func (r Resident) object() string { return "pod " + r.Namespace + "/" + r.Name }

func (r Resident) is(pod *corev1.Pod) bool { return pod.UID == r.UID }

func (r Resident) needsNoReplacement(cluster *clusterstate.Snapshot) bool {
	siblings := clusterstate.PodsOwnedBy(cluster, r.Owner)
	if r.OwnerKind == "StatefulSet" && slices.ContainsFunc(siblings, r.is) {
		// Its name is taken until the machine, or a finalizer, is gone.
		return true
	}
	wanted, known := clusterstate.ReplicaSpecByOwner(cluster, r.Owner)
	// A sibling that has healed since does not stand in for the replacement.
	broken := min(r.Broken, lists.Count(siblings, func(pod *corev1.Pod) bool { return clusterstate.Unready(pod) && !r.replacedBy(pod) }))
	return known && lists.Count(siblings, clusterstate.PodReady) >= wanted.Count-broken
}

func (r Resident) replacedBy(pod *corev1.Pod) bool {
	if r.is(pod) || !clusterstate.Live(pod) {
		return false
	}
	if r.OwnerKind == "StatefulSet" {
		return pod.Name == r.Name
	}
	return r.olderThan(pod)
}

func (r Resident) olderThan(pod *corev1.Pod) bool {
	return clusterstate.MadeSince(pod, cmp.Or(r.LoneSince, r.Seen))
}
