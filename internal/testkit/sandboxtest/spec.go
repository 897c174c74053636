package sandboxtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Spec is a sandbox file, with its manifests inline. A zero field takes the sandbox's default.
type Spec struct {
	Clusters []Cluster
	// HeartbeatFactor is the flag of that name.
	HeartbeatFactor float64
}

// Cluster is one control plane and its pools.
type Cluster struct {
	Name string `json:"name"`
	// Cloud is aks, gke or eks.
	Cloud string `json:"cloud"`
	Pools []Pool `json:"pools,omitempty"`
	// Version is the minor that the control plane and the pools start at, from 1.33 to 1.36.
	Version        string          `json:"version,omitempty"`
	DeprecatedAPIs []DeprecatedAPI `json:"deprecatedAPIs,omitempty"`
	// Manifests are texts in YAML or JSON, not file names.
	Manifests []string `json:"manifests,omitempty"`
	Timings   Timings  `json:"timings"`
	Faults    Faults   `json:"faults"`
	Metrics   bool     `json:"metrics,omitempty"`
}

// DeprecatedAPI is a client's use of an API that is going away. The default verb is update.
type DeprecatedAPI struct {
	Group          string `json:"group,omitempty"`
	Version        string `json:"version"`
	Resource       string `json:"resource"`
	RemovedRelease string `json:"removedRelease,omitempty"`
	UserAgent      string `json:"userAgent,omitempty"`
	Verb           string `json:"verb,omitempty"`
}

// Pool is a node pool as it starts.
type Pool struct {
	Name        string `json:"name"`
	Nodes       int    `json:"nodes"`
	Zones       int    `json:"zones,omitempty"`
	CPU         int    `json:"cpu,omitempty"`
	SelfManaged bool   `json:"selfManaged,omitempty"`
	// Karpenter makes the pool a NodePool, which needs bin/poolroll-karpenter. The next two are for those.
	Karpenter bool `json:"karpenter,omitempty"`
	Static    bool `json:"static,omitempty"`
	// ExpireAfter is the lifetime of the first NodeClaims, like 90s.
	ExpireAfter string `json:"expireAfter,omitempty"`
	// The block of the cluster's own cloud, in JSON. Its emulator says what it may hold.
	AKS json.RawMessage `json:"aks,omitempty"`
	GKE json.RawMessage `json:"gke,omitempty"`
	EKS json.RawMessage `json:"eks,omitempty"`
}

// Timings say how long machines take. The defaults are a boot of 2s and a delete of 1s.
type Timings struct{ Boot, BootJitter, Delete time.Duration }

// MarshalJSON writes the durations that are set, as text.
func (t Timings) MarshalJSON() ([]byte, error) {
	set := map[string]string{}
	for key, d := range map[string]time.Duration{"boot": t.Boot, "bootJitter": t.BootJitter, "delete": t.Delete} {
		if d != 0 {
			set[key] = d.String()
		}
	}
	return json.Marshal(set)
}

// Faults make a cloud misbehave, as docs/sandbox.md describes.
type Faults struct {
	Quota         int      `json:"quota,omitempty"`
	NeverRegister int      `json:"neverRegister,omitempty"`
	NeverReady    int      `json:"neverReady,omitempty"`
	Stockout      []int    `json:"stockout,omitempty"`
	Throttle      float64  `json:"throttle,omitempty"`
	LoseReplies   float64  `json:"loseReplies,omitempty"`
	Deny          []string `json:"deny,omitempty"`
	AllowOnly     []string `json:"allowOnly,omitempty"`
	BadSides      []string `json:"badSides,omitempty"`
}

// write puts the sandbox file and its manifests into dir, and returns the file's path.
func (s Spec) write(dir string) (string, error) {
	var clusters []Cluster
	for i, cluster := range s.Clusters {
		texts := cluster.Manifests
		cluster.Manifests = nil
		for j, text := range texts {
			name := fmt.Sprintf("manifest-%d-%d.yaml", i, j)
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				return "", err
			}
			cluster.Manifests = append(cluster.Manifests, name)
		}
		clusters = append(clusters, cluster)
	}
	text, err := json.Marshal(map[string][]Cluster{"clusters": clusters})
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "sandbox.json")
	return file, os.WriteFile(file, text, 0o600)
}
