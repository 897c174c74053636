package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Promise is one of poolroll's promises, by its number.
type Promise int

// The promises that an API server can witness.
const (
	// Unharmed: no budget is bypassed, and no node is deleted with a movable pod
	// or a local volume in use on it.
	Unharmed Promise = 1
	// Bounded: nodes never exceed size + maxSurge, and serving nodes never fall
	// below size - maxUnavailable.
	Bounded Promise = 2
	// Restored: what the roll changed is put back, and nothing else.
	Restored Promise = 4
	// Upgraded: every node ends at the target.
	Upgraded Promise = 6
	// Well: a success leaves every workload with as many Ready pods as it had, none with
	// several replicas loses its last Ready pod, and a second run does no more harm.
	Well Promise = 9
	// Truthful: a pool that is called restored has its size.
	Truthful Promise = 10
	// Owned: the size that an owner set in mid-run is the one that the pool ends with.
	Owned Promise = 11
)

// Violation is one breach of a promise.
type Violation struct {
	Promise Promise
	// Object is a kind and a name, such as "pod default/web-1", or "pool".
	Object string
	Detail string
}

func (v Violation) String() string {
	return fmt.Sprintf("promise %d: %s: %s", v.Promise, v.Object, v.Detail)
}

// Expect is what a run was asked for.
type Expect struct {
	Size, MaxSurge, MaxUnavailable int
	// Version is the target, such as "1.36". It is empty for a run that fails,
	// which may end at any version and with extra nodes.
	Version string
	// Stopped is set for a run that leaves the nodes at Version, though it does not succeed.
	// Pods may then still be on their way.
	Stopped bool
	// SaysRestored is set for a stopped run that says that the pool is restored.
	SaysRestored bool
	// OwnersSize, unless 0, is what the pool's owner set during the run. The bounds then allow for both sizes.
	OwnersSize int
	// Killed names a Node whose machine somebody else terminated. It may outlast the arrival of the cloud's replacement.
	Killed string
	// Nodes picks one pool's nodes, its spare's included. Nil picks all.
	Nodes func(*corev1.Node) bool
	// Expendable picks pods that may go without an eviction: those that the file
	// forces out, and those that the test itself deletes or scales down.
	Expendable func(*corev1.Pod) bool
	// Doubled picks the pods of workloads that get a second replica. Scaling takes that
	// back without an eviction, and must still leave what a budget needs.
	Doubled func(*corev1.Pod) bool
	// GivenUp picks the pods of workloads that the run may leave worse off.
	GivenUp func(*corev1.Pod) bool
	// Foretold picks the workloads of which the plan said that they would be down.
	Foretold func(Workload) bool
	// Earlier is the record of a run that failed, if this one is the same command again.
	Earlier *Record
}

func (e Expect) succeeds() bool { return e.Version != "" && !e.Stopped }

// Check returns every violation in the record, sorted by promise and object.
func (r Record) Check(expect Expect) []Violation {
	start, now := r.begin(expect.Nodes), r.begin(expect.Nodes)
	found := append(expect.checkCeiling(now, "pool"), expect.checkFloor(now, "pool")...)
	for _, change := range r.Changes {
		found = append(found, expect.checkBudgets(now, change)...)
		found = append(found, expect.checkNodeDeletion(now, change)...)
		if node, isNode := change.Object.(*corev1.Node); isNode {
			found = append(found, expect.applyWithinBounds(now, change, node.Name)...)
		} else {
			now.apply(change)
		}
	}
	found = append(found, expect.checkMarks(start, now)...)
	found = append(found, expect.checkSuccess(now)...)
	found = append(found, r.checkWorkloads(expect)...)
	slices.SortFunc(found, func(a, b Violation) int {
		return cmp.Or(cmp.Compare(a.Promise, b.Promise), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Detail, b.Detail))
	})
	return slices.Compact(found)
}

// applyWithinBounds applies a node's change, and blames it only if it makes
// things worse, so that one excursion is not reported at every heartbeat.
func (e Expect) applyWithinBounds(now *cluster, change Change, name string) []Violation {
	nodes, serving := len(now.nodes), now.serving()
	now.apply(change)
	var found []Violation
	if len(now.nodes) > nodes {
		found = e.checkCeiling(now, "node "+name)
	}
	if now.serving() < serving {
		found = append(found, e.checkFloor(now, "node "+name)...)
	}
	return found
}

func (e Expect) checkCeiling(now *cluster, object string) []Violation {
	nodes := len(now.nodes)
	if _, lingers := now.nodes[e.Killed]; lingers {
		nodes--
	}
	if nodes > max(e.Size, e.OwnersSize)+e.MaxSurge {
		return []Violation{{Bounded, object, fmt.Sprintf("%d nodes, above size %d + maxSurge %d", nodes, e.Size, e.MaxSurge)}}
	}
	return nil
}

func (e Expect) checkFloor(now *cluster, object string) []Violation {
	if serving := now.serving(); serving < min(e.Size, cmp.Or(e.OwnersSize, e.Size))-e.MaxUnavailable {
		return []Violation{{Bounded, object, fmt.Sprintf("%d serving, below size %d - maxUnavailable %d", serving, e.Size, e.MaxUnavailable)}}
	}
	return nil
}

func (e Expect) checkSuccess(end *cluster) []Violation {
	var found []Violation
	promise, size := Restored, cmp.Or(e.OwnersSize, e.Size)
	switch {
	case e.OwnersSize != 0:
		promise = Owned
	case e.SaysRestored:
		promise = Truthful
	}
	if len(end.nodes) != size && (e.Version != "" || e.SaysRestored) {
		found = append(found, Violation{promise, "pool", fmt.Sprintf("ends with %d nodes, not %d", len(end.nodes), size)})
	}
	if e.Version == "" {
		return found
	}
	for name, node := range end.nodes {
		if version := node.Status.NodeInfo.KubeletVersion; !isAtVersion(version, e.Version) {
			found = append(found, Violation{Upgraded, "node " + name, fmt.Sprintf("ends at %q, not %s", version, e.Version)})
		}
	}
	return found
}

// isAtVersion compares as many parts as want has: v1.36.3-eks-1a2b is at 1.36.
func isAtVersion(kubelet, want string) bool {
	parts := func(version string) []string {
		return strings.FieldsFunc(version, func(r rune) bool { return strings.ContainsRune("v.-+", r) })
	}
	got, wanted := parts(kubelet), parts(want)
	return len(got) >= len(wanted) && slices.Equal(got[:len(wanted)], wanted)
}
