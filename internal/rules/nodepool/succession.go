package nodepool

import corev1 "k8s.io/api/core/v1"

// Succession describes a group whose machines need not be alike, and which its own controller may resize
// in mid-roll. It has no size to keep to: each old machine gets a successor that is like it.
type Succession struct {
	// Launching are the old machines whose successors were asked for, and are no machines yet.
	Launching []string `json:"launching,omitempty"`
	// Missing counts the machines that a group of a fixed size lacks, and that its controller may not bring during the roll.
	Missing int `json:"missing,omitempty"`
	// Static is set if the group has a fixed size.
	Static bool `json:"static,omitempty"`
	// Grows is set if the controller adds machines for Pending pods.
	Grows bool `json:"grows,omitempty"`
	// Room is what the owner's limits leave of each resource that has one. A machine takes one of NodesResource.
	Room corev1.ResourceList `json:"room,omitempty"`
	// Capacities are what each machine takes of that, by its ID.
	Capacities map[string]corev1.ResourceList `json:"capacities,omitempty"`
}

// NodesResource is the limit on a group's number of machines.
const NodesResource corev1.ResourceName = "nodes"

// successionSize counts the machines that stay, but for the successors that stand beside their predecessors.
func successionSize(group Group) int {
	staying := map[string]bool{}
	for _, m := range group.Machines {
		if !m.Leaving {
			staying[m.ID] = true
		}
	}
	size := len(staying)
	for _, m := range group.Machines {
		if !m.Leaving && staying[m.Succeeds] {
			size--
		}
	}
	return size
}

// TakeRoom takes from room what a successor of this capacity needs. If that is not there, it names the limit and takes nothing.
func TakeRoom(room, capacity corev1.ResourceList) (lacking corev1.ResourceName) {
	for name, left := range room {
		need := capacity[name]
		if !need.IsZero() && left.Cmp(need) < 0 && (lacking == "" || name < lacking) {
			lacking = name
		}
	}
	if lacking != "" {
		return lacking
	}
	for name, left := range room {
		left.Sub(capacity[name])
		room[name] = left
	}
	return ""
}
