package rehearsal

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Reading is a real cluster, with the pools that its plan would roll.
type Reading struct {
	Cluster  spec.Cluster
	Snapshot *clusterstate.Snapshot
	Extras   review.Extras
	More
	Pools []PoolReading
	Now   time.Time
}

// More is what only a copy reads.
type More struct {
	Jobs       []*batchv1.Job
	Namespaces []*corev1.Namespace
	Classes    []*schedulingv1.PriorityClass
	// Webhooks are the names of the configurations that see pods or evictions.
	Webhooks []string
	// Unread are the resources that may not be listed.
	Unread []string
}

// PoolReading is one pool and its plan.
type PoolReading struct {
	Plan runs.PoolPlan
	Pool nodepool.Pool
	// MayGrow is set if a live autoscaler would add to it.
	MayGrow bool
}

// The most that one rehearsal takes, over all its clusters.
const (
	MostClusters = 6
	MostNodes    = 300
	MostPods     = 10_000
)

// Size counts every Node and pod of some clusters, since a copy has those of other pools too.
type Size struct{ Clusters, Nodes, Pods int }

// Check refuses what is past a limit.
func (s Size) Check() error {
	remedy := "choose fewer clusters with --cluster"
	if s.Clusters == 1 {
		remedy = "rehearse a smaller cluster with the same workloads, or use poolroll plan"
	}
	for _, count := range []struct {
		of        string
		has, most int
	}{{"clusters", s.Clusters, MostClusters}, {"nodes", s.Nodes, MostNodes}, {"pods", s.Pods, MostPods}} {
		if count.has > count.most {
			return fmt.Errorf("there are %d %s to copy, and a rehearsal takes at most %d; %s", count.has, count.of, count.most, remedy)
		}
	}
	return nil
}

// PoolsToRoll returns those of a plan's pools that have nodes to replace.
func PoolsToRoll(plan runs.Plan, options runs.Options) (pools []runs.PoolPlan) {
	blockers := plan.Blockers(options)
	for _, pool := range plan.Pools {
		skipped := options.SkipBlockedPools && len(runs.BlockersOf(pool.PoolRef, blockers)) > 0
		if replacesNodes(pool) && !skipped {
			pools = append(pools, pool)
		}
	}
	return pools
}

func replacesNodes(pool runs.PoolPlan) bool {
	return !pool.UpToDate && !pool.ControlPlane && pool.Exchanges > 0
}

// ReadingsFor returns one for each cluster that has some of these pools, with nothing read yet.
func ReadingsFor(file spec.Upgrade, pools []runs.PoolPlan) (readings []Reading, err error) {
	byCluster := lists.GroupBy(pools, func(pool runs.PoolPlan) string { return pool.Cluster })
	for _, cluster := range file.Clusters {
		reading := Reading{Cluster: cluster}
		for _, pool := range byCluster[cluster.Name] {
			if err := checkPool(pool); err != nil {
				return nil, err
			}
			reading.Pools = append(reading.Pools, PoolReading{Plan: pool})
		}
		if len(reading.Pools) > 0 {
			readings = append(readings, reading)
		}
	}
	return readings, nil
}

// checkPool refuses a pool that the sandbox cannot play.
func checkPool(pool runs.PoolPlan) error {
	var why string
	switch cloud := pool.Location.Cloud(); {
	case pool.Found != nodepool.Unfenced:
		why = "an earlier run has left it " + string(pool.Found) + "; finish that upgrade or run poolroll cleanup, or"
	case cloud != spec.CloudAKS && cloud != spec.CloudGKE && cloud != spec.CloudEKS:
		why = "the sandbox has no emulator of " + string(cloud) + ";"
	case pool.Karpenter && cloud != spec.CloudEKS:
		why = "it is a Karpenter NodePool, and the sandbox runs Karpenter only on EKS;"
	default:
		return nil
	}
	return fmt.Errorf("cannot rehearse %s: %s choose other pools with --cluster and --pool", pool.PoolRef, why)
}
