package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/text"
)

// classified are a pool's machines, by their part in a rollout.
type classified struct {
	// total counts all that take up a place under size + maxSurge: also a
	// machine on its way out, and a Node that has outlived its machine.
	total int
	// staying are the machines that are not on their way out, by group.
	staying map[string][]nodepool.Member
	leaving []nodepool.Member
	// unsure is set if one of the leaving may yet stay: an earlier run asked for its removal, and its group is busy.
	unsure bool

	// waiting are the old machines whose turn has not come.
	waiting []nodepool.Member
	// inFlight are those whose turn has come, and that are neither removed nor quarantined.
	inFlight []nodepool.Member

	// fresh are the destination's new machines. One that has finished starting is also in one of the next three lists.
	fresh []nodepool.Member
	// counted are the fresh ones that serve.
	counted []nodepool.Member
	// notServing are the fresh ones that are not expected to.
	notServing []nodepool.Member
	// wrongRelease are the fresh ones that came up on another release.
	wrongRelease []nodepool.Member

	// These are as in Actions, where pending is Lags.
	pending   []Pending
	skipped   []string
	gone      []string
	orphans   []nodepool.InFlightNode
	lingering []string
}

func (r Rollout) classifyMachines(pool nodepool.Pool, cluster *clusterstate.Snapshot) classified {
	states := map[string]nodepool.InFlightState{}
	for _, inFlight := range r.Slots {
		states[inFlight.MachineID] = inFlight.State
	}

	machines := classified{staying: map[string][]nodepool.Member{}}
	listed := map[string]bool{}
	for _, m := range pool.Members(cluster.Nodes) {
		listed[m.ID] = true
		machines.total++
		state, isInFlight := states[m.ID]
		// A cloud's lists can lag behind a removal that it has accepted.
		if m.Leaving || state == nodepool.InFlightRemoved {
			machines.leaving = append(machines.leaving, m)
			continue
		}
		if !isInFlight && busyRemoving(pool, m) {
			machines.leaving = append(machines.leaving, m)
			machines.unsure = true
			continue
		}
		machines.staying[m.Group] = append(machines.staying[m.Group], m)
		switch {
		case state == nodepool.InFlightQuarantined:
			// It keeps its place under size + maxSurge, and has no other part.
		case isInFlight:
			machines.inFlight = append(machines.inFlight, m)
		case m.Node != nil && slices.Contains(r.Skipped, m.Node.Name):
			machines.addSkipped(m)
		case r.GivesUp != "" && pool.Original.BlueGreen != nil && r.GivesUp.has(m), r.GivesUp == "" && r.isOld(m):
			machines.addOld(m)
		default:
			machines.addFresh(m, r, cluster)
		}
	}

	for _, inFlight := range r.Slots {
		if !listed[inFlight.MachineID] {
			machines.addUnlisted(inFlight, cluster.NodeOf(inFlight))
		}
	}
	r.discountLacking(&machines, cluster)
	return machines
}

// isOld reports whether the rollout gives a machine up. A newcomer on the wrong
// release is not old: replacing it would only bring another like it.
func (r Rollout) isOld(m nodepool.Member) bool {
	return m.Group != r.To || nodepool.IsOutdated(m, r.Release) && !r.Baseline.isNewcomer(m)
}

func (c *classified) addOld(m nodepool.Member) {
	c.waiting = append(c.waiting, m)
	if m.Node == nil {
		c.await(m, "old machine "+m.ID+" has no Node, so it cannot be drained (delete it yourself if it is dead)")
	}
}

func (c *classified) addFresh(m nodepool.Member, r Rollout, cluster *clusterstate.Snapshot) {
	c.fresh = append(c.fresh, m)
	whyNot := r.Baseline.whyNotCounted(m, cluster)
	switch {
	case nodepool.IsOutdated(m, r.Release):
		c.wrongRelease = append(c.wrongRelease, m)
		c.await(m, m.Name()+" is not at the target")
	case whyNot == "" && !clusterstate.CordonedByOthers(m):
		c.counted = append(c.counted, m)
	case m.Node == nil || whyNot != "" && r.Baseline.isNewcomer(m):
		c.await(m, m.Name()+" "+whyNot)
	default:
		c.notServing = append(c.notServing, m)
	}
}

// addSkipped has an old node stand for a new one, so that the pool keeps to its size and its surge around it.
func (c *classified) addSkipped(m nodepool.Member) {
	c.skipped = append(c.skipped, m.Name())
	c.fresh = append(c.fresh, m)
	switch {
	case clusterstate.MarkingOf(m.Node) != clusterstate.Shielded:
		c.await(m, m.Name()+" is skipped, and is being opened to pods again")
	case serves(m):
		c.counted = append(c.counted, m)
	default:
		c.notServing = append(c.notServing, m)
	}
}

func (c *classified) isSkipped(m nodepool.Member) bool { return slices.Contains(c.skipped, m.Name()) }

// addUnlisted takes a node in flight whose machine the cloud no longer lists, and its Node or nil.
func (c *classified) addUnlisted(inFlight nodepool.InFlightNode, node *corev1.Node) {
	if node != nil {
		c.total++
	}
	if inFlight.State != nodepool.InFlightRemoved {
		return
	}
	if node == nil {
		c.gone = append(c.gone, inFlight.MachineID)
		return
	}
	c.orphans = append(c.orphans, inFlight)
	c.lingering = append(c.lingering, withFinalizers(node))
}

// giveUp has a new machine wait for its turn, as an old one does.
func (c *classified) giveUp(extra nodepool.Member) {
	isExtra := func(m nodepool.Member) bool { return m.ID == extra.ID }
	c.fresh = slices.DeleteFunc(c.fresh, isExtra)
	c.counted = slices.DeleteFunc(c.counted, isExtra)
	c.waiting = append(c.waiting, extra)
}

func (c *classified) await(m nodepool.Member, what string) {
	c.pending = append(c.pending, Pending{Key: m.ID, What: what})
}

// markings returns those that nodes should have and have not.
func (c *classified) markings(surged bool) map[string]clusterstate.Marking {
	wanted := map[string]clusterstate.Marking{}
	for _, m := range c.fresh {
		if m.Node != nil && clusterstate.MarkingOf(m.Node) != clusterstate.Shielded {
			wanted[m.Node.Name] = clusterstate.Shielded
		}
	}
	if !surged {
		return wanted
	}
	// A drain that an earlier run began is not undone: that node goes first.
	kept := []clusterstate.Marking{clusterstate.Waiting, clusterstate.Draining, clusterstate.Quarantined}
	for _, m := range c.waiting {
		if m.Node != nil && !slices.Contains(kept, clusterstate.MarkingOf(m.Node)) {
			wanted[m.Node.Name] = clusterstate.Waiting
		}
	}
	return wanted
}

func withFinalizers(node *corev1.Node) string {
	if len(node.Finalizers) == 0 {
		return node.Name
	}
	return node.Name + " (held by finalizer " + text.JoinNames(node.Finalizers) + ")"
}

func serves(m nodepool.Member) bool { return clusterstate.Serving(m.Node) }

func names(members []nodepool.Member) []string {
	var names []string
	for _, m := range members {
		names = append(names, m.Name())
	}
	return names
}
