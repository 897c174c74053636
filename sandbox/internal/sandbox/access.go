package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// writeAccessFiles writes the kubeconfigs, env and fleet.yaml.
func (s *sandbox) writeAccessFiles() error {
	for _, c := range s.clusters {
		kubeconfig, err := c.plane.Server.Kubeconfig(c.spec.Name, c.plane.Server.AdminToken)
		if err != nil {
			return err
		}
		if err := writeFile(s.dir.kubeconfig(c.spec.Name), kubeconfig); err != nil {
			return err
		}
	}
	return errors.Join(s.writeEnv(), s.writeFleet())
}

func (s *sandbox) writeEnv() error {
	var text []byte
	written := map[string]string{}
	for _, emulator := range s.emulators {
		for _, v := range emulator.Env() {
			earlier, repeated := written[v.Name]
			if !repeated {
				written[v.Name] = v.Value
				text = fmt.Appendf(text, "export %s=%s\n", v.Name, shellQuote(v.Value))
			} else if earlier != v.Value {
				return fmt.Errorf("the emulators disagree about %s", v.Name)
			}
		}
	}
	asJSON, err := json.Marshal(written)
	return errors.Join(err, writeFile(s.dir.env(), text), writeFile(s.dir.envJSON(), asJSON))
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]*$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

type upgradeFile struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Name       string `yaml:"name"`
	Target     struct {
		Version string `yaml:"version"`
	} `yaml:"target"`
	Clusters []upgradeCluster `yaml:"clusters"`
}

type upgradeCluster struct {
	Name     string                       `yaml:"name"`
	Location map[string]map[string]string `yaml:",inline"`
	Pools    []upgradePool                `yaml:"pools,omitempty"`
}

type upgradePool struct {
	Name string `yaml:"name"`
}

func (s *sandbox) writeFleet() error {
	file := upgradeFile{APIVersion: "poolroll/v1", Kind: "Upgrade", Name: "sandbox"}
	file.Target.Version = "controlPlane"
	for _, c := range s.clusters {
		location := map[string]map[string]string{string(c.spec.Cloud): c.emulator.Location(c.spec.Name)}
		entry := upgradeCluster{Name: c.spec.Name, Location: location}
		// A file that names no pools leaves NodePools alone.
		if c.karpenter != nil {
			for _, pool := range c.pools() {
				// NodePools come last, so a name that is taken is a NodePool's.
				if slices.Contains(entry.Pools, upgradePool{pool.Name}) {
					pool.Name = "karpenter:" + pool.Name
				}
				entry.Pools = append(entry.Pools, upgradePool{pool.Name})
			}
		}
		file.Clusters = append(file.Clusters, entry)
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(file), encoder.Close()); err != nil {
		return err
	}
	return writeFile(s.dir.fleet(), text.Bytes())
}
