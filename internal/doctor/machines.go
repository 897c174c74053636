package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
)

// emptyRounds is several times the changes that empty a group.
const emptyRounds = 8

// sight is a scratch group, with the cluster's Nodes.
type sight struct {
	nodepool.Group
	nodes   []*corev1.Node
	members []nodepool.Member
}

func (s *scratch) see(ctx context.Context, name string) (seen sight, err error) {
	if seen.Group, err = s.readOnce(ctx, name); err != nil {
		return seen, err
	}
	nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return seen, fmt.Errorf("list nodes: %w", err)
	}
	for i := range nodes.Items {
		seen.nodes = append(seen.nodes, &nodes.Items[i])
	}
	seen.members = nodepool.Pool{Original: seen.Group}.Members(seen.nodes)
	return seen, nil
}

// guard cordons a group's Nodes, and then fails if one came without the taint.
// It sets no mark, since a drain's mark must date from its first eviction.
func (s *scratch) guard(ctx context.Context, seen sight) error {
	var untainted error
	for _, member := range seen.members {
		node := member.Node
		if node == nil {
			continue
		}
		if !node.Spec.Unschedulable {
			cordon := []byte(`{"spec":{"unschedulable":true}}`)
			if _, err := s.client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, cordon, metav1.PatchOptions{}); err != nil {
				return fmt.Errorf("cordon node %s: %w", node.Name, err)
			}
		}
		if !slices.ContainsFunc(node.Spec.Taints, isScratchTaint) {
			untainted = refuse("node %s registered without the taint %s, so workloads could land on it", node.Name, probe.ScratchTaint)
		}
	}
	return untainted
}

func isScratchTaint(taint corev1.Taint) bool {
	return taint.Key == probe.ScratchTaint && taint.Effect == corev1.TaintEffectNoSchedule
}

// launch gives an empty group one machine, and returns it once it is up.
func (s *scratch) launch(ctx context.Context, name string, joins bool) (member nodepool.Member, err error) {
	before, err := s.read(ctx, name)
	if err != nil {
		return member, err
	}
	resize := s.resize(name, 1)
	// On AKS a resize lasts until its machine has joined, so the Nodes are looked at meanwhile.
	err = s.until(ctx, s.settings.ProvisionTimeout.Std(), "a machine in "+name, func(ctx context.Context) error {
		resizing := s.advance(ctx, resize)
		if resizing != nil && !passes(resizing) {
			return resizing
		}
		seen, err := s.see(ctx, name)
		if err != nil {
			return err
		}
		if err := s.guard(ctx, seen); err != nil {
			return err
		}
		if failure := seen.LaunchFailure; failure.ID != "" && failure.ID != before.LaunchFailure.ID {
			return providers.Errorf(providers.NoCapacity, "the cloud could not launch a machine in %s: %s", name, failure.Message)
		}
		if resizing != nil && len(seen.members) == 0 {
			return resizing
		}
		if member, err = seen.serving(joins); err != nil {
			return err
		}
		return resizing
	})
	return member, err
}

// serving returns the group's one machine, and fails with notYet until that is Ready at the group's release.
func (seen sight) serving(joins bool) (nodepool.Member, error) {
	if len(seen.members) != 1 {
		return nodepool.Member{}, notYet("it has " + text.Plural(len(seen.members), "machine"))
	}
	member := seen.members[0]
	if !joins && member.Node == nil && !member.Leaving {
		if !(spec.Release{Image: seen.Release.Image}).Admits(member.Runs) {
			return member, notYet(fmt.Sprintf("%s runs %s, and not %s", member.ID, member.Runs, seen.Release))
		}
		return member, nil
	}
	if unsettled := (nodepool.Goal{Target: seen.Release}).Unsettled(seen.members); len(unsettled) > 0 {
		return member, notYet(text.JoinClauses(unsettled))
	}
	if !clusterstate.NodeReady(member.Node) {
		return member, notYet(member.Name() + " is not Ready")
	}
	return member, nil
}

// empty withdraws a Held group's launches and removes its machines.
func (s *scratch) empty(ctx context.Context, name string) error {
	for round := range emptyRounds {
		group, err := s.read(ctx, name)
		if err != nil {
			return err
		}
		staying := len(slices.DeleteFunc(slices.Clone(group.Machines), func(m nodepool.Machine) bool { return m.Leaving }))
		switch {
		case group.Desired > staying:
			// A launch may be filled just as it is withdrawn. The next round sees the machine.
			if err = s.apply(ctx, s.resize(name, staying)); refused(err) && round < emptyRounds/2 {
				continue
			}
		case len(group.Machines) > 0:
			err = s.remove(ctx, group)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
	return refuse("%s does not stay empty: something else is resizing it", name)
}

// remove is the only place where machines are destroyed. It drains them again before every call.
func (s *scratch) remove(ctx context.Context, group nodepool.Group) error {
	var ids []string
	for _, machine := range group.Machines {
		ids = append(ids, machine.ID)
	}
	if err := s.awaitDrained(ctx, group.Name); err != nil {
		return err
	}
	removal := s.write(group.Name, "remove "+text.JoinNames(ids), asked("Remove", group.Name, ids), func(ctx context.Context, _ bool) (providers.Operation, error) {
		if err := s.drain(ctx, group.Name); err != nil {
			return providers.NoOperation, err
		}
		return s.cloud.Remove(ctx, group.Name, ids)
	})
	// Once the cloud has the machines, only this process knows whose their Nodes are.
	ctx = context.WithoutCancel(ctx)
	if err := s.apply(ctx, removal); err != nil {
		return err
	}
	return s.awaitGone(ctx, group)
}

func (s *scratch) awaitDrained(ctx context.Context, name string) error {
	return s.until(ctx, s.settings.DrainTimeout.Std(), "the drain of "+name, func(ctx context.Context) error { return s.drain(ctx, name) })
}

// drain takes each of a group's Nodes through one pass of a roll's own drain, which
// ends by asking the API server. It forces nothing, scales nothing and waives nothing.
func (s *scratch) drain(ctx context.Context, name string) error {
	seen, err := s.see(ctx, name)
	if err != nil {
		return err
	}
	var holds []string
	for _, member := range seen.members {
		if member.Node == nil || member.Leaving {
			continue
		}
		drain, begun := s.drains[member.Node.UID]
		if !begun {
			slot := nodepool.InFlightNode{Node: member.Node.Name, MachineID: member.ID, ProviderID: member.ProviderID, Group: name, State: nodepool.InFlightDraining}
			drain = drains.Drain{Slot: slot, Rules: drains.Rules{BarePods: s.settings.BarePods}, RollBegan: time.Now()}
		}
		if err := s.roll.Cordon(ctx, s.ref, drain.Slot); err != nil {
			return err
		}
		pass, err := s.roll.Drain(ctx, activities.DrainRequest{Pool: s.ref, Drain: drain, Within: time.Second})
		if err != nil {
			return err
		}
		s.drains[member.Node.UID] = pass.Drain
		s.visited = s.visited || len(pass.Drain.Residents)+len(pass.Abandoned) > 0
		for _, hold := range pass.Holds {
			holds = append(holds, hold.String())
		}
	}
	if len(holds) > 0 {
		return notYet(text.JoinClauses(holds))
	}
	return nil
}

// awaitGone waits for the machines that a group had, and deletes the Nodes that outlive them.
func (s *scratch) awaitGone(ctx context.Context, had nodepool.Group) error {
	return s.until(ctx, cloudLimit, "the machines of "+had.Name+" to be gone", func(ctx context.Context) error {
		seen, err := s.see(ctx, had.Name)
		if err != nil {
			return err
		}
		var lingering []string
		var orphans []nodepool.InFlightNode
		for _, member := range (nodepool.Pool{Original: had}).Members(seen.nodes) {
			if slices.ContainsFunc(seen.Machines, func(m nodepool.Machine) bool { return m.ID == member.ID }) {
				lingering = append(lingering, "machine "+member.ID)
			} else if member.Node != nil {
				lingering = append(lingering, "node "+member.Node.Name)
				orphans = append(orphans, nodepool.InFlightNode{Node: member.Node.Name, ProviderID: member.ProviderID})
			}
		}
		if len(orphans) > 0 {
			if err := s.roll.DeleteNodes(ctx, s.ref, orphans); err != nil {
				return err
			}
		}
		if len(lingering) > 0 {
			return notYet(text.JoinNames(lingering))
		}
		return nil
	})
}
