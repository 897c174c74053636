// Package spec reads the file that describes a sandbox.
package spec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
)

// Cloud names an emulated cloud.
type Cloud string

// The emulated clouds.
const (
	AKS Cloud = "aks"
	GKE Cloud = "gke"
	EKS Cloud = "eks"
)

// MaxZones is how many zones every emulated region has. They are numbered from 1.
const MaxZones = 3

// MaxCopiedZones is how many the regions of EKS and GKE have for the copy of a cluster.
const MaxCopiedZones = 6

// Sandbox is a whole file, checked and with its defaults filled in.
type Sandbox struct {
	Clusters []Cluster
	// Speed is that of the clock which the copies share.
	Speed clock.Speed
}

// Cluster is one control plane and its pools.
type Cluster struct {
	Name  string `json:"name"`
	Cloud Cloud  `json:"cloud"`
	Pools []Pool `json:"-"`
	// Version is the minor that the control plane and the pools start at. It may be empty.
	Version Minor `json:"version"`
	// DeprecatedAPIs were in use before the sandbox began. The list never changes.
	DeprecatedAPIs []DeprecatedAPI `json:"deprecatedAPIs"`
	// Manifests are files to apply at start-up. Load resolves them against the file's folder.
	Manifests []string `json:"manifests"`
	// Copy is the file with a real cluster's objects, if this is the copy of one. Load resolves it too.
	Copy    string  `json:"copy"`
	Timings Timings `json:"timings"`
	Faults  Faults  `json:"faults"`
	// Metrics serves metrics.k8s.io, and makes the HPA controller quick.
	Metrics bool `json:"metrics"`
}

// HasKarpenter reports whether any pool is a NodePool.
func (c Cluster) HasKarpenter() bool {
	return slices.ContainsFunc(c.Pools, func(p Pool) bool { return p.Karpenter })
}

// Pool is a node pool as it is at start-up.
type Pool struct {
	Name string `json:"name"`
	// Nodes is the total over all zones.
	Nodes int `json:"nodes"`
	// Zones is how many zones the pool spans. The default is 1.
	Zones int `json:"zones"`
	// CPU is the cores of one machine. The default is 4.
	CPU int `json:"cpu"`
	// SelfManaged makes an EKS pool a plain Auto Scaling group.
	SelfManaged bool `json:"selfManaged"`
	// Karpenter makes an EKS pool a NodePool under the real Karpenter controller.
	Karpenter bool `json:"karpenter"`
	// Static gives a NodePool spec.replicas.
	Static bool `json:"static"`
	// ExpireAfter is the lifetime of the NodeClaims that a NodePool starts with. Zero is Karpenter's default.
	ExpireAfter Duration `json:"expireAfter"`

	// CopiedAs is the value by which a copy's Nodes name the pool. The default is its name.
	CopiedAs string `json:"copiedAs"`
	// CopiedZones and CopiedPlaces are set for a copy: the numbers of its zones, and of each first machine's.
	CopiedZones  []int `json:"-"`
	CopiedPlaces []int `json:"-"`

	// Only the block of the cluster's own cloud may be set. Its emulator reads it with Extras.
	AKS json.RawMessage `json:"aks"`
	GKE json.RawMessage `json:"gke"`
	EKS json.RawMessage `json:"eks"`
}

// Extras decodes the pool's cloud block strictly into a struct. Without a block it changes nothing.
func (p Pool) Extras(into any) error {
	for cloud, block := range p.blocks() {
		if err := decode(block, into); err != nil {
			return fmt.Errorf("pool %q: %s: %w", p.Name, cloud, err)
		}
	}
	return nil
}

// Zone returns the number of the zone that the pool's i-th machine starts in, with i from 0.
func (p Pool) Zone(i int) int {
	if p.CopiedPlaces != nil {
		return p.CopiedPlaces[i]
	}
	return i%max(p.Zones, 1) + 1
}

// ZoneNumbers returns the zones that the pool spans.
func (p Pool) ZoneNumbers() (numbers []int) {
	if p.CopiedZones != nil {
		return p.CopiedZones
	}
	for zone := range p.Zones {
		numbers = append(numbers, zone+1)
	}
	return numbers
}

func (p Pool) blocks() map[Cloud]json.RawMessage {
	set := map[Cloud]json.RawMessage{}
	for cloud, block := range map[Cloud]json.RawMessage{AKS: p.AKS, GKE: p.GKE, EKS: p.EKS} {
		if len(block) > 0 {
			set[cloud] = block
		}
	}
	return set
}

// Timings say how long machines take.
type Timings struct {
	// Boot is the least time from launch to Node. The default is 2s.
	Boot Duration `json:"boot"`
	// BootJitter is the most that a boot takes beyond Boot.
	BootJitter Duration `json:"bootJitter"`
	// Delete is the time from termination until the machine is gone. The default is 1s.
	Delete Duration `json:"delete"`
}

// Faults make a cloud misbehave once the sandbox is up. The zero value has none.
type Faults struct {
	// Quota caps the cluster's machines, terminating ones included.
	Quota int `json:"quota"`
	// NeverRegister is how many of the next machines boot and never join.
	NeverRegister int `json:"neverRegister"`
	// NeverReady is how many of the machines after those join and never turn Ready.
	NeverReady int `json:"neverReady"`
	// Stockout lists the zones, by number, in which no machine can be launched.
	Stockout []int `json:"stockout"`
	// Throttle is the share of cloud calls refused as too many.
	Throttle float64 `json:"throttle"`
	// LoseReplies is the share of changes that take effect and then answer with a server error.
	LoseReplies float64 `json:"loseReplies"`
	// Deny lists the permissions that the cloud's identity lacks, by the cloud's names for them.
	Deny []string `json:"deny"`
	// AllowOnly, if set, lists the identity's permissions. It lacks every other one.
	AllowOnly []string `json:"allowOnly"`
	// BadSides lists the unknowns that turn out badly.
	BadSides []Unknown `json:"badSides"`
}

// Duration is a time.Duration that is written like 1m30s.
type Duration struct{ time.Duration }

// UnmarshalJSON accepts a duration that is not negative, or a bare 0.
func (d *Duration) UnmarshalJSON(data []byte) error {
	text := string(data)
	if data[0] == '"' {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		// The decoder adds the field's path to an error of this type only.
		return &json.UnmarshalTypeError{Value: string(data), Type: reflect.TypeFor[Duration]()}
	}
	d.Duration = parsed
	return nil
}
