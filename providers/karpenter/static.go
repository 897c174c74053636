package karpenter

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// Karpenter keeps a static pool at its replicas. It answers an extra NodeClaim by deleting one of its own
// choice, and a deleted one by making another, so any change of one number races with the other. A held
// pool therefore has more replicas than NodeClaims, and a limit of 0 nodes. Karpenter then does neither.

// staticRecord has the owner's settings of a static pool. It is written in one patch with ours.
type staticRecord struct {
	// Parked is set if the limit is the owner's again, and only the replicas are raised.
	Parked   bool               `json:"parked,omitempty"`
	Replicas int                `json:"replicas"`
	Limit    *resource.Quantity `json:"limit,omitempty"`
	// Set is the replicas that poolroll gave the pool. Any other number is the owner's later word.
	Set int `json:"set"`
	// Zones counts the nodes that each had when the roll began.
	Zones map[string]int `json:"zones,omitempty"`
}

func recordOf(pool nodePool) (record staticRecord, has bool) {
	err := json.Unmarshal([]byte(pool.Annotations[holdAnnotation]), &record)
	return record, err == nil
}

// ownersWord returns the latest replicas and limit that the owner has given a static pool.
func ownersWord(pool nodePool) staticRecord {
	word := staticRecord{Replicas: *pool.Spec.Replicas}
	if limit, has := pool.Spec.Limits[nodepool.NodesResource]; has {
		word.Limit = &limit
	}
	record, has := recordOf(pool)
	word.Zones = record.Zones
	if has && record.Set == word.Replicas {
		word.Replicas = record.Replicas
	}
	if has && !record.Parked && word.Limit != nil && word.Limit.IsZero() {
		word.Limit = record.Limit
	}
	return word
}

func ownersLimits(pool nodePool) corev1.ResourceList {
	if pool.Spec.Replicas == nil {
		return pool.Spec.Limits.DeepCopy()
	}
	if limit := ownersWord(pool).Limit; limit != nil {
		return corev1.ResourceList{nodepool.NodesResource: limit.DeepCopy()}
	}
	return nil
}

func (r reading) staticSlipped() bool {
	if r.pool.Spec.Replicas == nil {
		return false
	}
	record, has := recordOf(r.pool)
	limit, limited := r.pool.Spec.Limits[nodepool.NodesResource]
	return !has || record.Parked || record.Set != *r.pool.Spec.Replicas || !limited || !limit.IsZero()
}

// missing counts the nodes that a static pool lacks, apart from those that its limit has no room for.
func (r reading) missing() int {
	if r.pool.Spec.Replicas == nil {
		return 0
	}
	missing := ownersWord(r.pool).Replicas - len(r.replicas())
	if room, limited := r.room()[nodepool.NodesResource]; limited {
		missing = min(missing, int(room.Value()))
	}
	return max(0, missing)
}

// replicas are the claims that stay, but for the successors that stand beside their predecessors.
func (r reading) replicas() []nodeClaim {
	return lists.Filter(r.staying(), func(claim nodeClaim) bool {
		predecessor := r.claim(markOf(claim.ObjectMeta).Succeeds)
		return predecessor == nil || predecessor.leaving()
	})
}

func (r reading) replicasByZone() map[string]int {
	counts := map[string]int{}
	for _, claim := range r.replicas() {
		zone := claim.Labels[corev1.LabelTopologyZone]
		for _, required := range claim.Spec.Requirements {
			if required.Key == corev1.LabelTopologyZone && required.Operator == corev1.NodeSelectorOpIn && len(required.Values) == 1 {
				zone = required.Values[0]
			}
		}
		counts[zone]++
	}
	delete(counts, "")
	return counts
}

// vacantZones has one for each node that a zone has lost with no successor. Pods with disks there need it back.
func (r reading) vacantZones() (zones []string) {
	if r.pool.Spec.Replicas == nil {
		return nil
	}
	had, has := ownersWord(r.pool).Zones, r.replicasByZone()
	for _, zone := range slices.Sorted(maps.Keys(had)) {
		refuses := func(required requirement) bool {
			return required.Key == corev1.LabelTopologyZone && !required.admits(map[string]string{required.Key: zone})
		}
		if !slices.ContainsFunc(r.pool.Spec.Template.Spec.Requirements, refuses) {
			zones = append(zones, slices.Repeat([]string{zone}, max(0, had[zone]-has[zone]))...)
		}
	}
	return zones
}

func (r *reading) holdStatic(ctx context.Context, ceiling int) error {
	if r.pool.Spec.Replicas == nil || !r.staticSlipped() && *r.pool.Spec.Replicas >= ceiling {
		return nil
	}
	record := ownersWord(r.pool)
	if record.Zones == nil {
		record.Zones = r.replicasByZone()
	}
	// One above the owner's, so that it shows if the owner's is put back.
	record.Set = max(ceiling, len(r.staying()), record.Replicas+1)
	return r.patchStatic(ctx, record.Set, resource.NewQuantity(0, resource.DecimalSI), &record)
}

// releaseStatic leaves a parked pool the replicas that it needs, or Karpenter would drain the extra nodes.
func (r *reading) releaseStatic(ctx context.Context, parks bool) error {
	if r.pool.Spec.Replicas == nil || !isMarked(r.pool.ObjectMeta) {
		return nil
	}
	word := ownersWord(r.pool)
	if !parks {
		return r.patchStatic(ctx, word.Replicas, word.Limit, nil)
	}
	word.Parked = true
	word.Set = max(word.Replicas, len(r.staying()))
	return r.patchStatic(ctx, word.Set, word.Limit, &word)
}

// patchStatic fails if the NodePool has changed since it was read. A nil limit or record is removed.
func (r *reading) patchStatic(ctx context.Context, replicas int, limit *resource.Quantity, record *staticRecord) error {
	var patch struct {
		Metadata metadataPatch `json:"metadata"`
		Spec     struct {
			Replicas int `json:"replicas"`
			// A static pool can have no other limit, so nil removes them all.
			Limits corev1.ResourceList `json:"limits"`
		} `json:"spec"`
	}
	patch.Metadata = metadataPatch{Annotations: annotationChanges{holdAnnotation: nil}, ResourceVersion: r.pool.ResourceVersion}
	patch.Spec.Replicas = replicas
	if limit != nil {
		patch.Spec.Limits = corev1.ResourceList{nodepool.NodesResource: *limit}
	}
	if record != nil {
		encoded, _ := json.Marshal(record) // It has only plain fields.
		patch.Metadata.Annotations[holdAnnotation] = new(string(encoded))
	}
	encoded, _ := json.Marshal(patch)
	patched, err := receive[nodePool](ctx, r.mergePatch(nodePools, r.pool.Name, encoded))
	if err != nil {
		return classify(err, "set the replicas of NodePool %s", r.pool.Name)
	}
	r.pool = patched
	return nil
}
