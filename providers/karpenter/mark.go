package karpenter

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// holdAnnotation has a mark as JSON, on every Node of a pool that is held and on the NodeClaims that poolroll made.
// It is not on the NodePool, where a GitOps controller would take it off. A static one has a staticRecord under the same key.
const holdAnnotation = "poolroll.io/hold"

// mark is stored in clusters, so a key keeps its meaning.
type mark struct {
	// Parked is set on a successor that a run has left beside its predecessor. Karpenter may disrupt it.
	Parked bool `json:"parked,omitempty"`
	// Added is set if do-not-disrupt is poolroll's doing, and Was is then the value that it had.
	Added bool    `json:"added,omitempty"`
	Was   *string `json:"was,omitempty"`
	// Succeeds is the NodeClaim that this one was made for.
	Succeeds string `json:"succeeds,omitempty"`
}

func isMarked(object metav1.ObjectMeta) bool { return metav1.HasAnnotation(object, holdAnnotation) }

// markOf takes a garbled mark for one that claims nothing.
func markOf(object metav1.ObjectMeta) mark {
	var found mark
	if json.Unmarshal([]byte(object.Annotations[holdAnnotation]), &found) != nil {
		return mark{}
	}
	return found
}

func isHeld(object metav1.ObjectMeta) bool {
	return isMarked(object) && !markOf(object).Parked && object.Annotations[doNotDisrupt] == "true"
}

// annotationChanges has nil for an annotation that is to go.
type annotationChanges map[string]*string

func (m mark) changes() annotationChanges {
	encoded, _ := json.Marshal(m) // It has only plain fields.
	return annotationChanges{holdAnnotation: new(string(encoded))}
}

// toHold returns what keeps Karpenter from disrupting an object, with the record of it. It is nil if that stands.
func toHold(object metav1.ObjectMeta) annotationChanges {
	if isHeld(object) {
		return nil
	}
	return toHoldFor(object, markOf(object).Succeeds)
}

func toHoldFor(object metav1.ObjectMeta, predecessor string) annotationChanges {
	held := mark{Succeeds: predecessor, Added: object.Annotations[doNotDisrupt] != "true"}
	if was, has := object.Annotations[doNotDisrupt]; has && held.Added {
		held.Was = &was
	}
	changes := held.changes()
	changes[doNotDisrupt] = new("true")
	return changes
}

// toRelease returns what leaves nothing of ours on an object.
func toRelease(object metav1.ObjectMeta) annotationChanges {
	if !isMarked(object) {
		return nil
	}
	changes := annotationChanges{holdAnnotation: nil}
	if found := markOf(object); found.Added && object.Annotations[doNotDisrupt] == "true" {
		changes[doNotDisrupt] = found.Was
	}
	return changes
}

// toPark is toRelease, but keeps whose successor a NodeClaim is, for the run that carries on.
func toPark(object metav1.ObjectMeta) annotationChanges {
	found := markOf(object)
	if !isMarked(object) || found.Parked {
		return nil
	}
	changes := toRelease(object)
	changes[holdAnnotation] = mark{Parked: true, Succeeds: found.Succeeds}.changes()[holdAnnotation]
	return changes
}

type metadataPatch struct {
	Annotations annotationChanges `json:"annotations"`
	// ResourceVersion, if it is set, fails the patch of an object that has changed.
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

func (c annotationChanges) patch() []byte {
	encoded, _ := json.Marshal(map[string]metadataPatch{"metadata": {Annotations: c}}) // It has only plain fields.
	return encoded
}
