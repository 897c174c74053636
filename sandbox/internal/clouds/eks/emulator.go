// Package eks emulates EKS and what it stands on: Auto Scaling, EC2's launch
// templates and images, Parameter Store, IAM and STS. Each cluster has a region
// of its account to itself, so that groups of two clusters can have the same name.
package eks

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// account is where clusters are, unless they name another.
const account = "111122223333"

var regionNames = []string{
	"us-east-1", "us-east-2", "us-west-2", "eu-west-1", "eu-west-2", "eu-west-3", "eu-central-1", "eu-north-1",
	"ap-south-1", "ap-northeast-1", "ap-northeast-2", "ap-southeast-1", "ap-southeast-2", "ca-central-1", "sa-east-1",
}

// emulator is one account.
type emulator struct {
	cfg    cloud.Config
	id     string
	keys   *keyring
	needed *cloud.Ledger
	// regions is in the order of cfg.Clusters.
	regions []*region
}

// region holds one cluster and all of its resources.
type region struct {
	name    string
	cluster *cloud.Cluster
	clusterSettings
	created float64
	life    context.Context

	mu         sync.Mutex
	plane      controlPlane
	nodegroups map[string]*nodegroup
	groups     map[string]*scalingGroup
	templates  []*launchTemplate
	// loose are the instances that were detached, and are in no group.
	loose []*instance
	// replays are the answers to calls that had an idempotency token.
	replays map[string]replay
	budget  callBudget
	// failUpdates is how many version updates are still to fail, by the start of a node group's name.
	failUpdates map[string]int
	rollbacks   map[string]rollbackRule
}

// addCluster builds a cluster's pools and launches their machines.
func (e *emulator) addCluster(ctx context.Context, cluster *cloud.Cluster, settings clusterSettings) error {
	if other := e.regionNamed(settings.Region); other != nil {
		return fmt.Errorf("eks: cluster %q is in %s of account %s too: give one of them another region or account", other.cluster.Spec.Name, other.name, e.id)
	}
	if err := checkDenials(cluster.Spec.Faults.Deny); err != nil {
		return err
	}
	r := &region{
		name: settings.Region, cluster: cluster, clusterSettings: settings, created: epoch(), life: ctx,
		nodegroups: map[string]*nodegroup{}, groups: map[string]*scalingGroup{},
		replays: map[string]replay{}, failUpdates: map[string]int{}, rollbacks: map[string]rollbackRule{},
	}
	if err := r.addControlPlane(); err != nil {
		return err
	}
	for _, pool := range cluster.Spec.Pools {
		if pool.Karpenter {
			// It is no group of ours, so its block can only speak of the cluster.
			if err := pool.Extras(new(clusterSettings)); err != nil {
				return err
			}
			continue
		}
		if err := r.addPool(pool); err != nil {
			return err
		}
	}
	e.regions = append(e.regions, r)
	go r.run()
	return nil
}

func (e *emulator) regionNamed(name string) *region {
	return find(e.regions, func(r *region) bool { return r.name == name })
}

func (r *region) pools() []cloud.Pool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var pools []cloud.Pool
	for _, g := range r.groups {
		pool := cloud.Pool{Name: g.Name}
		if g.nodegroup != nil {
			pool.Name = g.nodegroup.Name
		}
		for _, instance := range g.instances {
			pool.Machines = append(pool.Machines, instance.machine)
		}
		pools = append(pools, pool)
	}
	if len(r.loose) > 0 {
		pool := cloud.Pool{Name: noGroup}
		for _, instance := range r.loose {
			pool.Machines = append(pool.Machines, instance.machine)
		}
		pools = append(pools, pool)
	}
	slices.SortFunc(pools, func(a, b cloud.Pool) int { return cmp.Compare(a.Name, b.Name) })
	return pools
}

// locked runs a step of a long operation.
func (r *region) locked(step func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	step()
}

// pause waits for what takes the real cloud this long, and reports whether the sandbox still runs.
func (r *region) pause(wait time.Duration) bool {
	return r.cluster.Spend(r.life, wait) == nil
}

// await polls a condition under the lock, and reports whether it held before the sandbox stopped.
func (r *region) await(condition func() bool) bool {
	for {
		var met bool
		r.locked(func() { met = condition() })
		if met || cloud.Sleep(r.life, tick) != nil {
			return met
		}
	}
}

func (r *region) arn(service, resource string) string {
	return "arn:aws:" + service + ":" + r.name + ":" + r.Account + ":" + resource
}

func (r *region) zoneName(number int) string { return ZoneName(r.name, number) }

func subnetID(zone int) string { return fmt.Sprintf("subnet-%017d", zone) }

// zonesOf returns the numbers of the subnets' zones, or nil if one does not exist.
func zonesOf(subnets []string) []int {
	var zones []int
	for zone := 1; zone <= spec.MaxCopiedZones; zone++ {
		if slices.Contains(subnets, subnetID(zone)) {
			zones = append(zones, zone)
		}
	}
	if len(zones) != len(subnets) {
		return nil
	}
	return zones
}

func randomHex(digits int) string { return hashHex([]byte(rand.Text()))[:digits] }

// find returns the first match, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
