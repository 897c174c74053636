package clusterstate

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
)

// NodeEvent is the text of a Kubernetes Event. Its zero value is none.
type NodeEvent struct{ Type, Reason, Message string }

// EventFor tells of poolroll's change to a Node, if a person would want to know of it.
func EventFor(before, after *corev1.Node) NodeEvent {
	pool := cmp.Or(MarksOf(after).Pool, MarksOf(before).Pool)
	event := func(kind, reason, what string) NodeEvent {
		return NodeEvent{kind, reason, "poolroll " + what + " (pool " + pool + ")"}
	}
	switch was, is := MarkingOf(before), MarkingOf(after); {
	case MarksOf(before).RemovalAsked.IsZero() && !MarksOf(after).RemovalAsked.IsZero():
		return event(corev1.EventTypeNormal, "PoolrollRemoving", "asks the cloud to remove this machine")
	case is == was:
	case is == Waiting:
		return event(corev1.EventTypeNormal, "PoolrollQueued", "will replace this node, and steers new pods away from it")
	case is == Draining:
		return event(corev1.EventTypeNormal, "PoolrollDraining", "has cordoned this node, and drains it")
	case is == Quarantined:
		return event(corev1.EventTypeWarning, "PoolrollQuarantined", "could not drain this node, and leaves it cordoned")
	case is == Closed:
		return event(corev1.EventTypeNormal, "PoolrollGivingBack", "closes this extra node, to give it back")
	case was == Unmarked:
		return event(corev1.EventTypeNormal, "PoolrollShielded", "holds this node in its pool for the rest of the roll")
	case was != Shielded:
		return event(corev1.EventTypeNormal, "PoolrollReopened", "leaves this node in place, and has opened it to pods again")
	}
	return NodeEvent{}
}
