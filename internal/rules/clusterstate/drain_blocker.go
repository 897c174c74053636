package clusterstate

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// DrainBlocker is one thing that keeps a drain from ending.
type DrainBlocker struct {
	// Object is the pod or volume, as kind and name.
	Object string `json:"object"`
	Why    string `json:"why"`
	// Moved is when the pod, or a sibling, left for a replacement that is not Ready.
	Moved time.Time `json:"moved,omitzero"`
	// OnNewNode is set if that replacement is on one of the pool's new nodes, which may then be at fault.
	OnNewNode bool `json:"onNewNode,omitempty"`
	// Broken is set if it also shows there that it will not get Ready by itself.
	Broken bool `json:"broken,omitempty"`
	// Budget is the budget that has no disruption left for the pod, as kind and name.
	Budget string `json:"budget,omitempty"`
	// Forcible is set on a pod that onDrainTimeout: force would delete.
	Forcible bool `json:"forcible,omitempty"`
	// LeftToFinish is set on a pod with no controller, which a person's order of force does not delete.
	LeftToFinish bool `json:"leftToFinish,omitempty"`
}

// RemovalBlockers lists all that would be lost with the machine of a node in flight.
func (s *Snapshot) RemovalBlockers(
	inFlight nodepool.InFlightNode, node *corev1.Node, pods []*corev1.Pod, waivers []spec.Waiver, now time.Time,
) []DrainBlocker {
	blockers := DataBlockers(s, node, pods, waivers)
	if !inFlight.Forced {
		blockers = append(blockers, ReturnedPodBlockers(s, node, pods, waivers)...)
	}
	for _, pod := range s.Occupants(node, pods, now) {
		blockers = append(blockers, DrainBlocker{Object: DescribePod(pod), Why: "is still on the node"})
	}
	return blockers
}

// BudgetPrefix starts a budget's name in a message.
const BudgetPrefix = "budget "
