package gke

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

var (
	fullVersion = regexp.MustCompile(`^1\.\d+\.\d+-gke\.\d+$`)
	// A published recording has these in place of its IDs.
	placeholder = regexp.MustCompile(`\$\{\w+\}`)
)

// seedPool adds a pool that was there before the sandbox began. What the file
// gives is laid over GKE's defaults, unless it is a whole reply, which has a selfLink.
func (c *cluster) seedPool(s spec.Pool, given json.RawMessage) (*pool, error) {
	definition := nodePool{Version: c.firstVersion(), Config: nodeConfig{MachineType: fmt.Sprintf("e2-standard-%d", s.CPU)}}
	for _, number := range s.ZoneNumbers() {
		definition.Locations = append(definition.Locations, zones[number-1])
	}
	var raw struct {
		SelfLink string `json:"selfLink"`
		Config   fields `json:"config"`
	}
	if given != nil {
		if err := json.Unmarshal(given, &raw); err != nil {
			return nil, err
		}
	}
	whole := raw.SelfLink != ""
	if !whole {
		definition.Management = &management{AutoUpgrade: true, AutoRepair: true}
	}
	if given != nil {
		if err := json.Unmarshal(given, &definition); err != nil {
			return nil, err
		}
	}
	if !fullVersion.MatchString(definition.Version) {
		return nil, fmt.Errorf("version: %q must be a whole version, such as one of %v", definition.Version, nodeVersions)
	}
	if c.Spec.Version != "" && older(c.version(), definition.Version) {
		return nil, fmt.Errorf("version: %s is ahead of the control plane's %s", definition.Version, c.version())
	}
	if err := definition.moveHere(s.Name); err != nil {
		return nil, err
	}
	if refused := c.admit(&definition); refused != nil {
		return nil, errors.New(refused.Message)
	}

	if string(raw.Config["nodeImageConfig"]) == "null" {
		c.hidesImages = true
	} else if !whole {
		definition.Config.NodeImage = cmp.Or(definition.Config.NodeImage, definition.Config.stockImage(definition.Version))
	}
	if !whole {
		c.fillIn(&definition)
	}
	p := c.addPool(definition)
	p.Status, p.InitialNodeCount = "RUNNING", cmp.Or(p.InitialNodeCount, s.Nodes/len(p.groups))
	if definition.Status == "RUNNING_WITH_ERROR" || definition.Status == "ERROR" {
		p.Status = definition.Status
	}
	return p, nil
}

// moveHere takes from a real reply what ties it to its own project and moment.
func (p *nodePool) moveHere(name string) error {
	p.Name, p.InstanceGroupURLs, p.UpdateInfo = name, nil, nil
	if slices.ContainsFunc(p.Locations, func(zone string) bool { return !slices.Contains(zones, zone) }) {
		if len(p.Locations) > spec.MaxZones {
			return fmt.Errorf("locations: the sandbox has only %d zones", spec.MaxZones)
		}
		p.Locations = slices.Clone(zones[:len(p.Locations)])
	}
	for key, value := range p.Config.ResourceLabels {
		p.Config.ResourceLabels[key] = placeholder.ReplaceAllString(value, "sandbox")
	}
	p.Config.WorkloadMetadata = without(p.Config.WorkloadMetadata, oldMetadataMode)
	p.Config.SandboxConfig = without(p.Config.SandboxConfig, oldSandboxType)
	return nil
}
