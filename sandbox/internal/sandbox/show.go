package sandbox

import (
	"strings"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

type inventory struct {
	Clusters []shownCluster `json:"clusters"`
}

type shownCluster struct {
	Name    string      `json:"name"`
	Version string      `json:"version"`
	Pools   []shownPool `json:"pools"`
}

type shownPool struct {
	Name     string         `json:"name"`
	Machines []shownMachine `json:"machines"`
}

type shownMachine struct {
	ID string `json:"id"`
	// Node is empty until the machine has joined.
	Node    string `json:"node"`
	Zone    string `json:"zone"`
	Version string `json:"version"`
}

func (s *sandbox) inventory() inventory {
	var all inventory
	for _, c := range s.clusters {
		shown := shownCluster{Name: c.spec.Name, Version: c.machines.Minor(), Pools: []shownPool{}}
		for _, pool := range c.pools() {
			shown.Pools = append(shown.Pools, showPool(pool))
		}
		all.Clusters = append(all.Clusters, shown)
	}
	return all
}

func (c *cluster) pools() []cloud.Pool {
	pools := c.emulator.Pools(c.spec.Name)
	if c.karpenter != nil {
		pools = append(pools, c.karpenter.Pools()...)
	}
	return pools
}

func showPool(pool cloud.Pool) shownPool {
	shown := shownPool{Name: pool.Name, Machines: []shownMachine{}}
	for _, m := range pool.Machines {
		if m.State() == cloud.Terminated {
			continue
		}
		machine := shownMachine{ID: m.ID, Zone: m.Zone, Version: strings.TrimPrefix(m.KubeletVersion, "v")}
		if m.Joined() {
			machine.Node = m.Name
		}
		shown.Machines = append(shown.Machines, machine)
	}
	return shown
}
