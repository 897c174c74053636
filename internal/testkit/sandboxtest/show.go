package sandboxtest

import (
	"encoding/json"
	"os/exec"
)

// Inventory is what `poolroll-sandbox show` prints: the clouds' own account of their machines.
type Inventory struct {
	Clusters []ShownCluster `json:"clusters"`
}

// ShownCluster is a cluster's pools as they are now.
type ShownCluster struct {
	Name string `json:"name"`
	// Version is the minor that the API server serves.
	Version string      `json:"version"`
	Pools   []ShownPool `json:"pools"`
}

// ShownPool is a pool's machines that are not yet terminated.
type ShownPool struct {
	Name     string    `json:"name"`
	Machines []Machine `json:"machines"`
}

// Machine is one machine. Node is empty until it has joined, and Version is its kubelet's without the v.
type Machine struct {
	ID      string `json:"id"`
	Node    string `json:"node"`
	Zone    string `json:"zone"`
	Version string `json:"version"`
}

// Show runs `poolroll-sandbox show`. That starts a large binary, so do not poll it in a tight loop.
func (s *Sandbox) Show() Inventory {
	s.t.Helper()
	text, err := exec.Command(Binary(s.t, "poolroll-sandbox"), "show", "--dir", s.Dir).Output()
	s.check(err)
	var inventory Inventory
	s.check(json.Unmarshal(text, &inventory))
	return inventory
}

// Pools returns a cluster's machines by the name of their pool. An empty pool has an entry too.
func (i Inventory) Pools(cluster string) map[string][]Machine {
	pools := map[string][]Machine{}
	for _, c := range i.Clusters {
		if c.Name == cluster {
			for _, pool := range c.Pools {
				pools[pool.Name] = pool.Machines
			}
		}
	}
	return pools
}

// Version returns the minor that a cluster's API server serves, or nothing if there is no such cluster.
func (i Inventory) Version(cluster string) string {
	for _, c := range i.Clusters {
		if c.Name == cluster {
			return c.Version
		}
	}
	return ""
}
