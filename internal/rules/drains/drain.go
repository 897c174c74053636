package drains

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// detachLimit bounds the wait for volumes. It is under the six minutes after
// which Kubernetes forces a detach, which is what the wait is there to save.
const detachLimit = 2 * time.Minute

// Drain is one node's drain, carried from pass to pass.
type Drain struct {
	Slot  nodepool.InFlightNode `json:"slot"`
	Rules Rules                 `json:"rules,omitzero"`
	// RollBegan tells the pods that were broken before us from those we moved.
	RollBegan time.Time `json:"rollBegan"`
	// Shortfalls are those that the rollout began with.
	Shortfalls clusterstate.Shortfalls `json:"shortfalls,omitempty"`
	// Suspects are the controllers of which an earlier run may have left a pod failing on a new node.
	Suspects []types.UID `json:"suspects,omitempty"`
	// Crowded are the controllers that had a replica with no node when the rollout began.
	Crowded []types.UID `json:"crowded,omitempty"`
	Window  Window      `json:"window,omitzero"`
	// Force is set once the time is up and the file says to delete what is left.
	Force bool `json:"force,omitempty"`
	// Ordered is set if the force is a person's order. That deletes no pod which the file lets finish.
	Ordered bool `json:"ordered,omitempty"`
	// Residents are the pods that were seen on the node and must come up elsewhere.
	Residents []Resident `json:"residents,omitempty"`
	// Volumes are the PersistentVolumes that the node's pods had attached.
	Volumes []string `json:"volumes,omitempty"`
	// Unreplaced are the custom controllers that were seen to make no replacement, by any drain of the roll.
	Unreplaced []OwnerKey `json:"unreplaced,omitempty"`
	// Undoubled says, by Deployment, why its second replica was given up.
	Undoubled map[types.UID]string `json:"undoubled,omitempty"`
	// Deadlocked is since when the drain has been waiting for its own end.
	Deadlocked time.Time `json:"deadlocked,omitzero"`
	// Emptied is when the last pod was seen gone.
	Emptied time.Time `json:"emptied,omitzero"`
	Meter   WaitTimes `json:"meter,omitzero"`
}

// pass is a drain's look at one snapshot.
type pass struct {
	*Drain
	cluster *clusterstate.Snapshot
	node    *corev1.Node
	now     time.Time
	// spent counts, by budget, the evictions that have been decided on so far.
	spent map[types.UID]int32
	// prospects are kept since each takes a look at the whole cluster.
	prospects map[types.UID]prospect
}

func (d *Drain) newPass(cluster *clusterstate.Snapshot, now time.Time) *pass {
	return &pass{
		Drain: d, cluster: cluster, node: cluster.NodeOf(d.Slot), now: now, spent: map[types.UID]int32{}, prospects: map[types.UID]prospect{},
	}
}

// NextActions notes the node's pods and decides what the drain needs now.
func (d *Drain) NextActions(cluster *clusterstate.Snapshot, now time.Time) Actions {
	p := d.newPass(cluster, now)
	node := p.node
	if node == nil {
		return Actions{}
	}
	pods := slices.SortedFunc(slices.Values(cluster.PodsOn(node.Name)), clusterstate.ComparePods)
	occupants := cluster.Occupants(node, pods, now)
	d.rememberLeftEarly(node)
	for _, pod := range occupants {
		p.remember(pod)
	}
	p.learnUnreplaced()

	// What would be lost with the machine.
	actions := Actions{Abandoned: abandoned(pods, occupants)}
	actions.Holds = clusterstate.DataBlockers(cluster, node, pods, d.Rules.Waive)
	if !d.Force {
		actions.Holds = append(actions.Holds, clusterstate.ReturnedPodBlockers(cluster, node, pods, d.Rules.Waive)...)
	}

	// The pods that are still to leave.
	for _, pod := range occupants {
		o := p.occupant(pod)
		decided := o.fate()
		actions.add(o, decided)
		if decided.spends != nil {
			p.spent[decided.spends.UID]++
		}
	}
	actions.Deadlock = p.lastingDeadlock(actions.Deadlock)

	// What follows from those that have left.
	actions.RemoveReplica = d.replicasToRemove(cluster, pods)
	for _, deployment := range actions.RemoveReplica {
		object := "deployment " + clusterstate.ObjectName(deployment)
		actions.Holds = append(actions.Holds, clusterstate.DrainBlocker{Object: object, Why: "is giving back its second replica"})
	}
	away, notes := p.unrecovered(occupants)
	for _, absent := range away {
		actions.Holds = append(actions.Holds, absent.DrainBlocker)
	}
	actions.Abandoned = slices.Concat(actions.Abandoned, notes, p.undoubledNotes())
	actions.Departures = d.departures(occupants, away)

	// Volumes detach only once the node is empty.
	if len(occupants) > 0 {
		d.Emptied = time.Time{}
		return actions
	}
	if d.Emptied.IsZero() {
		d.Emptied = now
	}
	if clusterstate.NodeReady(node) && now.Sub(d.Emptied) < detachLimit {
		actions.Holds = append(actions.Holds, d.attachedVolumes(cluster)...)
	}
	return actions
}

func (d *Drain) attachedVolumes(cluster *clusterstate.Snapshot) []clusterstate.DrainBlocker {
	var blockers []clusterstate.DrainBlocker
	for _, attachment := range cluster.Attachments {
		volume := attachment.Spec.Source.PersistentVolumeName
		if attachment.Spec.NodeName == d.Slot.Node && volume != nil && slices.Contains(d.Volumes, *volume) {
			blockers = append(blockers, clusterstate.DrainBlocker{Object: "volume " + *volume, Why: "is still attached"})
		}
	}
	slices.SortFunc(blockers, func(a, b clusterstate.DrainBlocker) int { return cmp.Compare(a.Object, b.Object) })
	return blockers
}
