package karpenter

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Groups finds none in a cluster without Karpenter.
func (p *provider) Groups(ctx context.Context) ([]nodepool.Group, error) {
	cluster, err := p.host.connect(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := receive[list[nodePool]](ctx, cluster.request(http.MethodGet, nodePools))
	var groups []nodepool.Group
	for _, pool := range pools.Items {
		groups = append(groups, p.describe(pool))
	}
	return groups, classify(ignoreGone(err), "list Karpenter's NodePools")
}

func (p *provider) describe(pool nodePool) nodepool.Group {
	template := pool.Spec.Template
	encoded, _ := json.Marshal(template) // It came from JSON.
	digest := sha256.Sum256(encoded)
	group := nodepool.Group{
		Name: p.prefix + pool.Name, Pool: p.prefix + pool.Name, NameLabel: nodepool.NodePoolLabel,
		Release: spec.Release{Unseen: true}, InPlace: true, Succession: &nodepool.Succession{},
		NewNodes: nodepool.NodeTemplate{Labels: template.Metadata.Labels, Taints: template.Spec.Taints},
		Settings: map[string]string{"spec.template": fmt.Sprintf("digest %x", digest[:4])},
	}
	if pool.DeletionTimestamp != nil {
		group.Unsupported = "the NodePool is being deleted"
	}
	return group
}

func (p *provider) Group(ctx context.Context, name string) (nodepool.Group, error) {
	r, err := p.read(ctx, name)
	if err != nil {
		return nodepool.Group{}, err
	}
	group := p.describe(r.pool)
	group.Machines = r.machines()
	group.Desired = r.desired()
	group.Succession = r.succession()
	group.LaunchFailure = r.launchFailure(time.Now())
	group.Fence.State = r.state()
	group.Slipped = group.Fence.State == nodepool.Fenced && r.slipped()
	return group, nil
}

// startTime is how long a node may take to be initialized. One that never is, for want of a device, runs pods all the same.
const startTime = 5 * time.Minute

// machines leaves out what Karpenter is still bringing up for Pending pods: a roll neither waits for those nor counts on them.
func (r reading) machines() (machines []nodepool.Machine) {
	for _, claim := range r.claims {
		drift := claim.driftFrom(r.pool)
		started := meta.IsStatusConditionTrue(claim.Status.Conditions, conditionInitialized) ||
			claim.Status.NodeName != "" && (drift != "" || time.Since(claim.CreationTimestamp.Time) > startTime)
		if !claim.launched() || !started && !isMarked(claim.ObjectMeta) {
			continue
		}
		machines = append(machines, nodepool.Machine{
			ID: claim.Name, ProviderID: claim.Status.ProviderID, Zone: claim.Labels[corev1.LabelTopologyZone], Image: claim.Status.ImageID,
			Leaving: claim.leaving(), Drift: drift, Succeeds: markOf(claim.ObjectMeta).Succeeds, Expires: claim.expires(),
		})
	}
	return machines
}

func (r reading) desired() int {
	desired := len(r.unlaunched())
	for _, machine := range r.machines() {
		if !machine.Leaving {
			desired++
		}
	}
	return desired
}

func capacityOf(claim nodeClaim) corev1.ResourceList {
	capacity := corev1.ResourceList{nodepool.NodesResource: *resource.NewQuantity(1, resource.DecimalSI)}
	maps.Copy(capacity, claim.Status.Capacity)
	return capacity
}

func (r reading) succession() *nodepool.Succession {
	succession := &nodepool.Succession{Room: r.room(), Missing: r.missing(), Grows: r.pool.Spec.Replicas == nil}
	succession.Static = r.pool.Spec.Replicas != nil
	succession.Capacities = map[string]corev1.ResourceList{}
	for _, claim := range r.claims {
		succession.Capacities[claim.Name] = capacityOf(claim)
	}
	for _, claim := range r.unlaunched() {
		succession.Launching = append(succession.Launching, markOf(claim.ObjectMeta).Succeeds)
	}
	for _, left := range succession.Room {
		succession.Grows = succession.Grows && left.Sign() > 0
	}
	return succession
}

// room is ours to keep to, since Karpenter checks the limits only for the NodeClaims that it makes itself.
func (r reading) room() corev1.ResourceList {
	room := ownersLimits(r.pool)
	for _, claim := range r.claims {
		if predecessor := r.claim(markOf(claim.ObjectMeta).Succeeds); predecessor != nil && !claim.launched() {
			claim = *predecessor
		}
		capacity := capacityOf(claim)
		for name, left := range room {
			left.Sub(capacity[name])
			room[name] = left
		}
	}
	return room
}

// launchPatience lets Karpenter get over a failure by itself, as it does when the cloud throttles it.
const launchPatience = time.Minute

func (r reading) launchFailure(now time.Time) nodepool.LaunchFailure {
	for _, claim := range r.unlaunched() {
		if failure := failureOf(claim, now); failure != "" {
			return nodepool.LaunchFailure{ID: claim.Name, Message: "NodeClaim " + claim.Name + ": " + failure}
		}
	}
	return nodepool.LaunchFailure{}
}

func failureOf(claim nodeClaim, now time.Time) string {
	launch := meta.FindStatusCondition(claim.Status.Conditions, conditionLaunched)
	failed := launch != nil && launch.Status != metav1.ConditionTrue && launch.Reason != "AwaitingReconciliation"
	if !failed || now.Sub(claim.CreationTimestamp.Time) <= launchPatience {
		return ""
	}
	return launch.Reason + ": " + launch.Message
}
