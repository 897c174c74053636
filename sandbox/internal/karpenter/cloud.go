// Package karpenter runs poolroll-karpenter for a cluster, and is the cloud that it launches
// machines in. They are the cluster's ordinary machines, so its timings and faults apply.
package karpenter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/clouds/eks"
	"github.com/poolroll/poolroll/sandbox/internal/copied"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

const (
	imageLabel    = "sandbox.poolroll.io/image"
	nodePoolLabel = "karpenter.sh/nodepool"
)

// unregistered keeps pods off a Node until Karpenter has given it its NodeClaim's labels and taints.
var unregistered = corev1.Taint{Key: "karpenter.sh/unregistered", Effect: corev1.TaintEffectNoExecute}

// Cloud holds the machines of one cluster's NodeClaims. It is safe for concurrent use.
type Cloud struct {
	cluster *cloud.Cluster
	region  string
	seed    Seed
	pace    pace

	mu sync.Mutex
	// instances are in the order of launch.
	instances []instance
}

type instance struct {
	*cloud.Machine
	claim, pool, image string
}

func (i instance) describe() Machine {
	return Machine{Claim: i.claim, ProviderID: i.ProviderID, Zone: i.Zone, ImageID: i.image}
}

// NewCloud launches the machines that the cluster's NodePools start with. source is nil unless the cluster is a copy.
func NewCloud(cluster *cloud.Cluster, region string, source *copied.Copy) (*Cloud, error) {
	c := &Cloud{cluster: cluster, region: region}
	c.seed.Image.ID, c.seed.Image.KubeletVersion = eks.StandardImage(cluster.Minor())
	zones, add := spec.MaxZones, c.addPool
	if source != nil {
		zones, add = spec.MaxCopiedZones, func(pool spec.Pool) error { return c.addCopiedPool(pool, source) }
	}
	for zone := range zones {
		c.seed.Zones = append(c.seed.Zones, eks.ZoneName(region, zone+1))
	}
	for _, pool := range cluster.Spec.Pools {
		if pool.Karpenter {
			if err := add(pool); err != nil {
				return nil, fmt.Errorf("pool %q: %w", pool.Name, err)
			}
		}
	}
	return c, nil
}

func (c *Cloud) addPool(pool spec.Pool) error {
	seed := SeedPool{
		Name: pool.Name, Zones: c.seed.Zones[:pool.Zones], InstanceType: eks.StandardType(pool.CPU), CPU: pool.CPU,
		Static: pool.Static, ExpireAfter: pool.ExpireAfter.Duration,
	}
	order := Order{Pool: pool.Name, InstanceType: seed.InstanceType, Labels: map[string]string{nodePoolLabel: pool.Name}}
	order.Image = c.earlierImage()
	for i := range pool.Nodes {
		// The number keeps the names apart, however large the pool.
		order.Claim, order.Zone = fmt.Sprintf("%s-%s%d", pool.Name, rand.String(4), i), c.seed.Zones[pool.Zone(i)-1]
		machine, err := c.launch(order)
		if err != nil {
			return err
		}
		seed.Machines = append(seed.Machines, machine)
	}
	c.seed.Pools = append(c.seed.Pools, seed)
	return nil
}

// earlierImage makes a first claim drifted, even on the control plane's minor.
func (c *Cloud) earlierImage() (image Image) {
	image.ID, image.KubeletVersion = eks.StandardImage(c.cluster.PoolMinor())
	if image.ID == c.seed.Image.ID {
		image.ID, image.KubeletVersion = eks.EarlierImage(c.cluster.PoolMinor())
	}
	return image
}

// launch returns the NodeClaim's machine if it has one, which is how the first claims get theirs.
func (c *Cloud) launch(order Order) (Machine, error) { return c.launchAs(order, nil) }

// launchAs takes the real Node that the machine stands for, if there is one.
func (c *Cloud) launchAs(order Order, node *corev1.Node) (Machine, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, i := range c.instances {
		if i.claim == order.Claim && i.State() < cloud.Terminating {
			return i.describe(), nil
		}
	}
	zone := slices.Index(c.seed.Zones, order.Zone) + 1
	if zone == 0 {
		return Machine{}, errors.New("there is no zone " + order.Zone)
	}
	s := eks.BareInstance(c.region, zone, order.InstanceType)
	s.KubeletVersion, s.Taints = order.Image.KubeletVersion, []corev1.Taint{unregistered}
	maps.Copy(s.Labels, order.Labels)
	s.Labels[imageLabel] = order.Image.ID
	s.Like = cmp.Or(node, c.newNode(order, s))
	machine, err := c.cluster.Launch(s)
	if err != nil {
		return Machine{}, err
	}
	if s.Like != nil {
		go c.pace.follow(machine)
	}
	launched := instance{machine, order.Claim, order.Pool, order.Image.ID}
	c.instances = append(c.instances, launched)
	return launched.describe(), nil
}

// remaining returns the instances that are not yet gone.
func (c *Cloud) remaining() []instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances = slices.DeleteFunc(c.instances, func(i instance) bool { return i.State() == cloud.Terminated })
	return slices.Clone(c.instances)
}

// Pools returns the NodePools of the sandbox's file, and any other that has machines.
func (c *Cloud) Pools() []cloud.Pool {
	machines := map[string][]*cloud.Machine{}
	for _, pool := range c.seed.Pools {
		machines[pool.Name] = nil
	}
	for _, i := range c.remaining() {
		pool := cmp.Or(i.pool, "(no NodePool)")
		machines[pool] = append(machines[pool], i.Machine)
	}
	var pools []cloud.Pool
	for _, name := range slices.Sorted(maps.Keys(machines)) {
		pools = append(pools, cloud.Pool{Name: name, Machines: machines[name]})
	}
	return pools
}
