package activities

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
)

// WorkloadsLook is how a pool's workloads compare with their census.
type WorkloadsLook struct {
	Harm recovery.Harm `json:"harm,omitzero"`
	// Rest is the part of the census that has to be looked at again.
	Rest recovery.Census `json:"rest"`
	// Notes name the workloads that are worse off, and are not waited for.
	Notes []string `json:"notes,omitempty"`
}

// LookAtWorkloads compares a pool's workloads with their census. It records what it
// finds in the cluster, since the run may be cancelled before it looks again.
func (a *Activities) LookAtWorkloads(ctx context.Context, ref nodepool.PoolRef, census recovery.Census) (WorkloadsLook, error) {
	ctx = a.underLease(ctx, ref)
	cluster, err := a.cluster(ctx, ref.Location)
	if err != nil {
		return WorkloadsLook{}, err
	}
	snapshot, err := a.freshSnapshot(ctx, ref.Location)
	if err != nil {
		return WorkloadsLook{}, err
	}
	injuries, rest := census.Look(snapshot, ref.ID(), time.Now())
	var keepers []*corev1.Node
	if len(injuries) > 0 {
		keepers, err = a.nodesThatStay(ctx, ref, snapshot)
		if err != nil {
			return WorkloadsLook{}, err
		}
	}
	for node, record := range census.HurtRecords(snapshot, ref.ID(), injuries, keepers) {
		if err := cluster.RecordHurt(ctx, node, record); err != nil {
			return WorkloadsLook{}, err
		}
	}
	return WorkloadsLook{Harm: census.HarmAmong(injuries), Rest: rest, Notes: census.CrowdedOut(snapshot, time.Now())}, nil
}

func (a *Activities) nodesThatStay(ctx context.Context, ref nodepool.PoolRef, cluster *clusterstate.Snapshot) (nodes []*corev1.Node, err error) {
	if ref.ControlPlane {
		return cluster.Nodes, nil
	}
	pool, err := a.readPoolNamed(ctx, ref)
	for _, m := range pool.Members(cluster.Nodes) {
		if m.Node != nil && !m.Leaving {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes, err
}
