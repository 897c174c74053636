package rehearsal

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// SandboxFile is what poolroll-sandbox up reads.
type SandboxFile struct {
	Speed    Speed            `json:"speed"`
	Clusters []SandboxCluster `json:"clusters"`
}

// SandboxCluster gets its pools' zones and sizes from its copy.
type SandboxCluster struct {
	Name    string        `json:"name"`
	Cloud   spec.Cloud    `json:"cloud"`
	Copy    string        `json:"copy"`
	Pools   []sandboxPool `json:"pools"`
	Timings Timings       `json:"timings"`
}

// Timings say how long a real machine takes to join, and to go.
type Timings struct {
	Boot   spec.Duration `json:"boot"`
	Delete spec.Duration `json:"delete"`
}

type sandboxPool struct {
	Name        string   `json:"name"`
	CopiedAs    string   `json:"copiedAs"`
	SelfManaged bool     `json:"selfManaged,omitempty"`
	Karpenter   bool     `json:"karpenter,omitempty"`
	Static      bool     `json:"static,omitempty"`
	AKS         *aksPool `json:"aks,omitempty"`
	GKE         *gkePool `json:"gke,omitempty"`
	EKS         *eksPool `json:"eks,omitempty"`
}

type aksPool struct {
	Mode     string            `json:"mode"`
	MinCount *int              `json:"minCount,omitempty"`
	MaxCount *int              `json:"maxCount,omitempty"`
	Labels   map[string]string `json:"labels"`
}

type gkePool struct {
	NodePool struct {
		Config struct {
			Labels map[string]string `json:"labels"`
		} `json:"config"`
		Autoscaling gkeAutoscaling `json:"autoscaling,omitzero"`
	} `json:"nodePool"`
}

type gkeAutoscaling struct {
	Enabled bool `json:"enabled"`
	Min     int  `json:"totalMinNodeCount"`
	Max     int  `json:"totalMaxNodeCount"`
}

type eksPool struct {
	Min        *int              `json:"min,omitempty"`
	Max        *int              `json:"max,omitempty"`
	Autoscaled bool              `json:"autoscaled,omitempty"`
	Labels     map[string]string `json:"labels"`
}

// sandboxName goes by a cluster's number, since the sandbox takes fewer names than a file does.
func sandboxName(number int) string { return fmt.Sprint("cluster-", number) }

func newSandboxCluster(number int, reading Reading, copied Copy) SandboxCluster {
	name := sandboxName(number)
	cluster := SandboxCluster{Name: name, Cloud: reading.Cluster.Cloud(), Copy: name + ".json"}
	for _, p := range reading.Pools {
		nodes := lists.Filter(copied.Nodes, func(node *corev1.Node) bool { return node.Labels[poolLabel] == labelOf(p.Plan.Name) })
		cluster.Pools = append(cluster.Pools, p.inSandbox(cluster.Cloud, nodes))
	}
	return cluster
}

func (p PoolReading) inSandbox(cloud spec.Cloud, nodes []*corev1.Node) sandboxPool {
	if p.Plan.Karpenter {
		return p.asNodePool()
	}
	pool := sandboxPool{Name: p.Plan.Name, CopiedAs: labelOf(p.Plan.Name)}
	labels := map[string]string{poolLabel: labelOf(p.Plan.Name)}
	var least, most *int
	if scaling := p.Pool.Original.Scaling; p.MayGrow {
		least, most = new(min(scaling.Min, len(nodes))), new(max(scaling.Max, len(nodes)))
	}
	switch cloud {
	case spec.CloudAKS:
		pool.AKS = &aksPool{Mode: "User", MinCount: least, MaxCount: most, Labels: labels}
		if len(nodes) > 0 && nodes[0].Labels["kubernetes.azure.com/mode"] == "system" {
			pool.AKS.Mode = "System"
		}
	case spec.CloudGKE:
		pool.GKE = &gkePool{}
		pool.GKE.NodePool.Config.Labels = labels
		if p.MayGrow {
			pool.GKE.NodePool.Autoscaling = gkeAutoscaling{Enabled: true, Min: *least, Max: *most}
		}
	case spec.CloudEKS:
		pool.SelfManaged = p.Pool.Original.InPlace
		pool.EKS = &eksPool{Min: least, Max: most, Autoscaled: p.MayGrow && pool.SelfManaged, Labels: labels}
	}
	return pool
}

// labelOf stands for a pool on its copied Nodes. An Auto Scaling group's name need not be a label's value.
func labelOf(pool string) string {
	if len(validation.IsValidLabelValue(pool)) == 0 {
		return pool
	}
	digest := sha256.Sum256([]byte(pool))
	return hex.EncodeToString(digest[:8])
}
