// Package copied reads the copy of a real cluster that poolroll rehearse has made, and restores it.
package copied

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// Copy is one cluster's file.
type Copy struct {
	Taken time.Time `json:"taken"`
	// Nodes with cloud.PoolLabel become the first machines of that pool. The others have no machine.
	Nodes []*corev1.Node `json:"nodes"`
	// NewNodes have one model of a new Node for each zone of each pool.
	NewNodes  []*corev1.Node              `json:"newNodes"`
	Objects   []unstructured.Unstructured `json:"objects"`
	NodePools []NodePool                  `json:"nodePools"`
	// Aliases are other names by which labels and selectors mean a pool.
	Aliases map[string]string `json:"aliases"`

	// zones are the real names, in the order of their numbers.
	zones []string
	// untaken are the Nodes that still wait for their machines, and models the NewNodes.
	untaken map[place][]*corev1.Node
	models  map[place][]*corev1.Node
	// renamed has the sandbox's name for each zone and alias.
	renamed map[string]string
}

// A place has the zone 0 if its pool has no zones.
type place struct {
	pool string
	zone int
}

// Load reads a cluster's copy, and gives its pools the zones and sizes that they have there.
func Load(cluster *spec.Cluster) (*Copy, error) {
	data, err := os.ReadFile(cluster.Copy)
	if err != nil {
		return nil, err
	}
	c := &Copy{untaken: map[place][]*corev1.Node{}, models: map[place][]*corev1.Node{}}
	if err := json.Unmarshal(data, c); err != nil {
		return nil, fmt.Errorf("%s: %w", cluster.Copy, err)
	}
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", cluster.Copy, err)
	}
	for _, model := range c.NewNodes {
		at := c.placeOf(model)
		c.models[at] = append(c.models[at], model)
	}
	for i := range cluster.Pools {
		if err := c.shape(&cluster.Pools[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", cluster.Copy, err)
		}
	}
	return c, nil
}

// check also numbers the zones.
func (c *Copy) check() error {
	if slices.Contains(slices.Concat(c.Nodes, c.NewNodes), nil) {
		return errors.New("a node is null")
	}
	for _, object := range c.Objects {
		if resources[object.GetKind()] == "" {
			return fmt.Errorf("a copy cannot hold the kind %s; put that in manifests", object.GetKind())
		}
	}
	for _, model := range c.NewNodes {
		// Where Azure has no zones, the label holds the number of a fault domain.
		if zone := model.Labels[corev1.LabelTopologyZone]; strings.Trim(zone, "0123456789") != "" {
			c.zones = append(c.zones, zone)
		}
	}
	slices.Sort(c.zones)
	c.zones = slices.Compact(c.zones)
	if len(c.zones) > spec.MaxCopiedZones {
		return fmt.Errorf("its pools span %d zones, and the sandbox has %d", len(c.zones), spec.MaxCopiedZones)
	}
	return nil
}

func (c *Copy) placeOf(node *corev1.Node) place {
	return place{node.Labels[cloud.PoolLabel], slices.Index(c.zones, node.Labels[corev1.LabelTopologyZone]) + 1}
}

func (c *Copy) shape(pool *spec.Pool) error {
	pool.CopiedZones, pool.CopiedPlaces = []int{}, []int{}
	pool.CopiedAs = cmp.Or(pool.CopiedAs, pool.Name)
	for at := range c.models {
		if at.pool == pool.CopiedAs && at.zone > 0 {
			pool.CopiedZones = append(pool.CopiedZones, at.zone)
		}
	}
	slices.Sort(pool.CopiedZones)
	for _, node := range c.Nodes {
		at := c.placeOf(node)
		if at.pool != pool.CopiedAs {
			continue
		}
		if c.models[at] == nil {
			return fmt.Errorf("newNodes has none for the pool and zone of %s", node.Name)
		}
		c.untaken[at] = append(c.untaken[at], node)
		pool.CopiedPlaces = append(pool.CopiedPlaces, at.zone)
	}
	pool.Nodes = len(pool.CopiedPlaces)
	return nil
}

// TakeFirst is one of cloud.Likenesses. The cluster's lock guards it.
func (c *Copy) TakeFirst(pool string, zone int) *corev1.Node {
	at := place{pool, zone}
	left := c.untaken[at]
	if len(left) == 0 {
		return nil
	}
	c.untaken[at] = left[1:]
	return left[0]
}

// Later is one of cloud.Likenesses. A pool with no zones has a model for each fault domain, and takes them in turn.
func (c *Copy) Later(pool string, zone int, name string) *corev1.Node {
	at := place{pool, zone}
	if c.models[at] == nil {
		return nil
	}
	model := c.models[at][0]
	c.models[at] = append(c.models[at][1:], model)
	node := model.DeepCopy()
	node.Name, node.Labels = name, c.Moved(model.Labels)
	for key, value := range model.Labels {
		if value == model.Name {
			node.Labels[key] = name
		}
	}
	return node
}
