package activities

import (
	"context"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/ledger"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// cloudView is a cluster as its cloud lists it, read once for all its pools.
type cloudView struct {
	provider     providers.Provider
	controlPlane spec.ControlPlane
	groups       []nodepool.Group
	began        time.Time
}

// providerOf returns the provider of a pool: its cluster's cloud, or Karpenter in that cluster.
func (a *Activities) providerOf(ctx context.Context, ref nodepool.PoolRef) (providers.Provider, error) {
	cloud, err := a.clouds.Get(ctx, ref.Location)
	if err != nil || !ref.Karpenter {
		return cloud, err
	}
	return poolkind.NodePoolsIn(cloud, ref.Name)
}

// readCloud lists the groups of a pool's provider. A ref with only a location stands for the cloud's.
func (a *Activities) readCloud(ctx context.Context, ref nodepool.PoolRef) (cloudView, error) {
	began := time.Now()
	provider, err := a.providerOf(ctx, ref)
	if err != nil {
		return cloudView{}, err
	}
	controlPlane, err := provider.ControlPlane(ctx)
	if err != nil {
		return cloudView{}, err
	}
	groups, err := provider.Groups(ctx)
	if err != nil {
		return cloudView{}, err
	}
	return cloudView{provider: provider, controlPlane: controlPlane, groups: groups, began: began}, nil
}

// clusterView is all that a plan reads from the API server.
type clusterView struct {
	connection *kube.Cluster
	snapshot   *clusterstate.Snapshot
	extras     review.Extras
}

func (a *Activities) readCluster(ctx context.Context, location spec.Location) (clusterView, error) {
	cluster, err := a.cluster(ctx, location)
	if err != nil {
		return clusterView{}, err
	}
	extras, err := cluster.Extras(ctx)
	if err != nil {
		return clusterView{}, err
	}
	snapshot, err := a.freshSnapshot(ctx, location)
	if err != nil {
		return clusterView{}, err
	}
	return clusterView{connection: cluster, snapshot: snapshot, extras: extras}, nil
}

// lookAt returns the context for one reading of a cluster's cloud, in which the watched Nodes vouch for their machines.
func lookAt(ctx context.Context, cluster *kube.Cluster) context.Context {
	nodes := sync.OnceValue(func() map[string]*corev1.Node {
		snapshot, _ := cluster.Snapshot()
		return nodepool.NodesByProviderID(snapshot.Nodes)
	})
	return calls.Look(ctx, func(providerID string) bool { return nodes()[strings.ToLower(providerID)] != nil })
}

// freshSnapshot is the watched copy of a cluster, with its Nodes read anew.
func (a *Activities) freshSnapshot(ctx context.Context, location spec.Location) (*clusterstate.Snapshot, error) {
	cluster, err := a.cluster(ctx, location)
	if err != nil {
		return nil, err
	}
	nodes, err := cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	watched, _ := cluster.Snapshot()
	objects := watched.Objects
	objects.Nodes = nodes
	return clusterstate.NewSnapshot(objects), nil
}

// readPoolNamed reads a pool whose groups are not known.
func (a *Activities) readPoolNamed(ctx context.Context, ref nodepool.PoolRef) (nodepool.Pool, error) {
	pool, _, err := a.readPoolAndOthers(ctx, ref)
	return pool, err
}

// readPoolAndOthers also returns the cluster's other groups, as the cloud lists them.
func (a *Activities) readPoolAndOthers(ctx context.Context, ref nodepool.PoolRef) (pool nodepool.Pool, others []nodepool.Group, err error) {
	cloud, err := a.providerOf(ctx, ref)
	if err != nil {
		return pool, nil, err
	}
	pool, err = a.observePool(ctx, ref, func(ctx context.Context, kept *ledger.Ledger) (nodepool.Pool, error) {
		pool, others, err = findAmongAll(ctx, cloud, kept, ref.Name)
		return pool, err
	})
	return pool, others, err
}

// findAmongAll lists a cluster's groups, and reads a pool's whole. It lists them again if one has just been deleted.
func findAmongAll(
	ctx context.Context, cloud providers.Reader, kept *ledger.Ledger, name string,
) (pool nodepool.Pool, others []nodepool.Group, err error) {
	for range 2 {
		var listed []nodepool.Group
		if listed, err = cloud.Groups(ctx); err != nil {
			return pool, nil, err
		}
		listed = kept.FillAll(name, listed)
		others = groupsBesides(listed, name)
		if pool, err = findPool(ctx, cloud, listed, name); providers.KindOf(err) != providers.Gone {
			break
		}
		ctx = calls.Look(ctx, nil)
	}
	return pool, others, err
}

func groupsBesides(groups []nodepool.Group, pool string) []nodepool.Group {
	return lists.Filter(groups, func(group nodepool.Group) bool { return group.Pool != pool })
}

// findPool picks a pool out of a listing, and reads its groups whole.
func findPool(ctx context.Context, cloud providers.Reader, listed []nodepool.Group, name string) (nodepool.Pool, error) {
	pool, err := nodepool.Find(listed, name)
	if err != nil {
		return pool, providers.Errorf(providers.Refused, "%v", err)
	}
	return readPool(ctx, cloud, pool.GroupNames())
}

// readPool reads the original and then the spare, if names has one.
func readPool(ctx context.Context, cloud providers.Reader, names []string) (nodepool.Pool, error) {
	var pool nodepool.Pool
	for i, name := range names {
		group, err := cloud.Group(ctx, name)
		switch {
		case err != nil:
			return pool, err
		case i == 0:
			pool.Original = group
		default:
			pool.Spare = &group
		}
	}
	return pool, nil
}
