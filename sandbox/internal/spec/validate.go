package spec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A cluster's name goes into file names, URLs and labels.
var clusterName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_-]{0,38}[A-Za-z0-9])?$`)

// A pool's name is a label value. Each emulator adds its cloud's own rule.
var poolName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$`)

// An Auto Scaling group's name is in no label, and may have any printable character but a colon.
var groupName = regexp.MustCompile(`^[ -9;-~]{1,255}$`)

func (s Sandbox) validate() error {
	if len(s.Clusters) == 0 {
		return errors.New("clusters: list at least one")
	}
	if s.Speed.Draining < 1 || s.Speed.Idle < s.Speed.Draining || s.Speed.Idle > 1000 {
		return errors.New("speed: idle must be from 1 to 1000, and draining from 1 to idle")
	}
	seen := map[string]bool{}
	for i, cluster := range s.Clusters {
		if seen[cluster.Name] {
			return fmt.Errorf("clusters[%d]: name: %q is used twice: rename one", i, cluster.Name)
		}
		seen[cluster.Name] = true
		if err := cluster.validate(); err != nil {
			return fmt.Errorf("clusters[%d]: %w", i, err)
		}
	}
	return nil
}

func (c Cluster) validate() error {
	if !clusterName.MatchString(c.Name) {
		return fmt.Errorf("name: %q must be 1 to 40 letters and digits, with - or _ between them", c.Name)
	}
	if c.Cloud != AKS && c.Cloud != GKE && c.Cloud != EKS {
		return fmt.Errorf("cloud: %q must be aks, gke or eks", c.Cloud)
	}
	if err := CheckMinor(string(c.Version)); c.Version != "" && err != nil {
		return fmt.Errorf("version: %w", err)
	}
	for i, api := range c.DeprecatedAPIs {
		if err := api.validate(); err != nil {
			return fmt.Errorf("deprecatedAPIs[%d]: %w", i, err)
		}
	}
	seen := map[string]bool{}
	for i, pool := range c.Pools {
		// A NodePool may have the name of a node group.
		key := fmt.Sprint(pool.Karpenter, pool.Name)
		if seen[key] {
			return fmt.Errorf("pools[%d]: name: %q is used twice: rename one", i, pool.Name)
		}
		seen[key] = true
		if err := pool.validate(c.Cloud); err != nil {
			return fmt.Errorf("pools[%d]: %w", i, err)
		}
	}
	if err := c.Faults.validate(); err != nil {
		return fmt.Errorf("faults: %w", err)
	}
	return nil
}

func (p Pool) validate(cloud Cloud) error {
	switch {
	case !poolName.MatchString(p.Name) && (!p.SelfManaged || !groupName.MatchString(p.Name)):
		return fmt.Errorf("name: %q must be 1 to 63 letters and digits, with -, _ or . between them", p.Name)
	case p.Nodes < 0 || p.Nodes > 5000:
		return fmt.Errorf("nodes: %d must be from 0 to 5000", p.Nodes)
	case p.Zones < 1 || p.Zones > MaxZones:
		return fmt.Errorf("zones: %d must be from 1 to %d", p.Zones, MaxZones)
	case p.CPU < 1 || p.CPU > 1024:
		return fmt.Errorf("cpu: %d must be from 1 to 1024", p.CPU)
	case p.SelfManaged && cloud != EKS:
		return errors.New("selfManaged: only an eks pool can be: remove it")
	case p.Karpenter && cloud != EKS:
		return errors.New("karpenter: only an eks pool can be a NodePool: remove it")
	case p.Karpenter && p.SelfManaged:
		return errors.New("karpenter: a NodePool is no Auto Scaling group: remove it or selfManaged")
	case p.Karpenter && len(validation.IsDNS1123Subdomain(p.Name)) > 0:
		return fmt.Errorf("name: a NodePool's name, %q, must be lower-case letters and digits, with - or . between them", p.Name)
	case p.Static && !p.Karpenter:
		return errors.New("static: only a NodePool can be: remove it or add karpenter: true")
	case p.ExpireAfter.Duration != 0 && !p.Karpenter:
		return errors.New("expireAfter: only a NodePool has it: remove it or add karpenter: true")
	case p.ExpireAfter.Duration%time.Second != 0:
		return fmt.Errorf("expireAfter: %s must be whole seconds", p.ExpireAfter)
	}
	for other := range p.blocks() {
		if other != cloud {
			return fmt.Errorf("%s: the cluster is on %s: remove this block", other, cloud)
		}
	}
	return nil
}

func (f Faults) validate() error {
	switch {
	case f.Quota < 0:
		return fmt.Errorf("quota: %d must not be negative", f.Quota)
	case f.NeverRegister < 0:
		return fmt.Errorf("neverRegister: %d must not be negative", f.NeverRegister)
	case f.NeverReady < 0:
		return fmt.Errorf("neverReady: %d must not be negative", f.NeverReady)
	case f.Throttle < 0 || f.Throttle > 1:
		return fmt.Errorf("throttle: %v must be a share from 0 to 1", f.Throttle)
	case f.LoseReplies < 0 || f.LoseReplies > 1:
		return fmt.Errorf("loseReplies: %v must be a share from 0 to 1", f.LoseReplies)
	case f.AllowOnly != nil && len(f.AllowOnly) == 0:
		return errors.New("allowOnly: an empty list could mean all or none: name some permissions, or remove the key")
	}
	for _, side := range f.BadSides {
		if !slices.Contains(unknowns, side) {
			return fmt.Errorf("badSides: %q must be one of %v", side, unknowns)
		}
	}
	for _, zone := range f.Stockout {
		if zone < 1 || zone > MaxZones {
			return fmt.Errorf("stockout: %d must be a zone number from 1 to %d", zone, MaxZones)
		}
	}
	return nil
}
