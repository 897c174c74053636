// Package draft writes a first upgrade file, for a person to finish.
package draft

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// File is what was found.
type File struct {
	Clusters []Cluster
	// LeftOut says which clusters and pools have no entry, and why.
	LeftOut []string
}

// Cluster is a cluster's entry, with what a person should know about it.
type Cluster struct {
	spec.Location
	// Tags are the cloud's. Those that can be become labels.
	Tags                  map[string]string
	GKEUpgradeConcurrency *int
	Karpenter             *bool
	Pools                 []Pool
	Notes                 []string
}

// Pool is a pool's entry.
type Pool struct {
	spec.PoolChoice
	// Address is the pool's resource in Terraform, if that is known.
	Address string
	Notes   []string
}

// The comments above the file's top-level keys.
var guidance = map[string]string{
	"apiVersion": "See what it would do with: poolroll plan -f THIS_FILE",
	"target": "This brings the nodes to their control plane's version. Or write a version, such as \"1.36\".\n" +
		"For patches and new node images within each pool's own minor, write {version: latestPatch}.",
	"allowDowngrade": "A target below what a pool runs is a blocker. poolroll rollback still goes back.",
	"defaults":       "A cluster or a pool may override each of these.",
	"clusters":       "A cluster with no list of pools has all of them upgraded.",
}

// maxAddresses is how many keys one mapping of an upgrade file may have.
const maxAddresses = 256

func newUpgrade() spec.Upgrade {
	defaults := spec.DefaultSettings()
	return spec.Upgrade{
		APIVersion: spec.APIVersion, Kind: spec.KindUpgrade, Name: "my-fleet", Target: spec.Target{Version: spec.VersionControlPlane},
		Defaults:       spec.Overrides{MaxSurge: &defaults.MaxSurge, DrainTimeout: &defaults.DrainTimeout},
		AllowDowngrade: new(false),
	}
}

// Render returns an upgrade file that takes the clusters' pools to their control planes' versions.
func (f File) Render() ([]byte, error) {
	clusters, file := f.Clusters, newUpgrade()
	notes := make([][]string, len(clusters))
	for i, name := range namesOf(clusters) {
		var entry spec.Cluster
		entry, notes[i] = clusters[i].entry(name)
		file.Clusters = append(file.Clusters, entry)
	}
	if err := file.Validate(); err != nil {
		return nil, fmt.Errorf("what was found makes no valid upgrade file: %w", err)
	}

	// JSON has the file's keys and leaves out what is not set, and YAML reads it.
	var document yaml.Node
	text, err := json.Marshal(file)
	if err := cmp.Or(err, yaml.Unmarshal(text, &document)); err != nil {
		return nil, err
	}
	root := document.Content[0]
	restyle(root, "")
	for key, advice := range guidance {
		root.Content[keyIndex(root, key)].HeadComment = advice
	}
	root.FootComment = comment(f.LeftOut)
	for i, entry := range root.Content[keyIndex(root, "clusters")+1].Content {
		entry.HeadComment = comment(notes[i])
		for j, pool := range clusters[i].Pools {
			entry.Content[keyIndex(entry, "pools")+1].Content[j].HeadComment = comment(pool.Notes)
		}
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = cmp.Or(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}

// entry returns the cluster as the file has it, and the comments above it.
func (c Cluster) entry(name string) (spec.Cluster, []string) {
	labels, dropped := labelsOf(c.Tags)
	entry := spec.Cluster{
		Name: name, Labels: labels, Location: c.Location, GKEUpgradeConcurrency: c.GKEUpgradeConcurrency, Terraform: map[string]string{},
		Karpenter: c.Karpenter,
	}
	notes := slices.Concat(c.Notes, dropped)
	for _, pool := range c.Pools {
		entry.Pools = append(entry.Pools, pool.PoolChoice)
		switch {
		case pool.Address == "":
		case len(entry.Terraform) < maxAddresses && c.takesAddress(pool):
			entry.Terraform[pool.Name] = pool.Address
		default:
			notes = append(notes, "The file cannot hold the address of pool "+pool.Name+", which is "+pool.Address+".")
		}
	}
	if c.LacksWayIn() {
		notes = append(notes, "Add a profile or a role under eks, unless your own credentials are for this account. Any other account's are refused.")
	}
	return entry, notes
}

// takesAddress keeps an address, which is only for advice, from making the whole file invalid.
func (c Cluster) takesAddress(pool Pool) bool {
	file := newUpgrade()
	file.Clusters = []spec.Cluster{{Name: "trial", Location: c.Location, Terraform: map[string]string{pool.Name: pool.Address}}}
	return file.Validate() == nil
}

// LacksWayIn reports whether the cluster's AWS account is known, but not how to reach it.
func (c Cluster) LacksWayIn() bool {
	return c.EKS.Account != "" && c.EKS.Profile == "" && c.EKS.Role == ""
}

// restyle drops JSON's braces and quotes, but keeps the short mappings on one line.
func restyle(node *yaml.Node, key string) {
	if !slices.Contains([]string{"target", "aks", "gke", "eks", "provider"}, key) {
		node.Style = 0
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			restyle(child, node.Content[i-1].Value)
		} else {
			restyle(child, "")
		}
	}
}

func keyIndex(mapping *yaml.Node, key string) int {
	i := 0
	for mapping.Content[i].Value != key {
		i += 2
	}
	return i
}

// comment escapes what could end a line, since notes quote what was found.
func comment(notes []string) string {
	var lines []string
	for _, note := range notes {
		quoted := strconv.Quote(note)
		lines = append(lines, "# "+quoted[1:len(quoted)-1])
	}
	return strings.Join(lines, "\n")
}
