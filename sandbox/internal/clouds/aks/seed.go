package aks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// extras is a pool's aks block in the sandbox file.
type extras struct {
	// Mode is System for a cluster's first pool that can be, and otherwise User.
	Mode    string `json:"mode"`
	Version string `json:"version"`
	Spot    bool   `json:"spot"`
	Windows bool   `json:"windows"`
	// MinCount and MaxCount turn autoscaling on. No autoscaler acts on them.
	MinCount        *int              `json:"minCount"`
	MaxCount        *int              `json:"maxCount"`
	Labels          map[string]string `json:"labels"`
	Taints          []string          `json:"taints"`
	Tags            map[string]string `json:"tags"`
	UpgradeSettings upgradeSettings   `json:"upgradeSettings"`
	// Properties are further ones by their names in the API, or all those of a real reply.
	Properties map[string]json.RawMessage `json:"properties"`
	FillsIn    fillsIn                    `json:"fillsIn"`
	// LatestImage starts the pool on the newest image.
	LatestImage bool `json:"latestImage"`
	// Upgraded is how many machines an aborted roll to the control plane's version had reached.
	Upgraded int `json:"upgraded"`
	// Cluster may be set on any one pool.
	Cluster *clusterExtras `json:"cluster"`
}

// fillsIn are properties that AKS gives a pool unasked.
type fillsIn struct {
	OnPut     map[string]json.RawMessage `json:"onPut"`
	OnUpgrade map[string]json.RawMessage `json:"onUpgrade"`
}

// clusterExtras are what AKS reports of the cluster, by their names in the API,
// and the other reading of each rule that no source settles.
type clusterExtras struct {
	Properties  object            `json:"properties"`
	Maintenance map[string]object `json:"maintenanceConfigurations"`

	// FailedUpgrades is how many upgrades of the control plane fail before one succeeds.
	FailedUpgrades int `json:"failedUpgrades"`

	// These have a strict budget also stop the upgrade of an empty pool, and of an image alone.
	BudgetsStopEmptyPools bool `json:"budgetsStopEmptyPools"`
	BudgetsStopImages     bool `json:"budgetsStopImages"`
	// AddOnsMustBeWhole refuses to delete any System machine while an add-on's budget lacks a pod.
	AddOnsMustBeWhole bool `json:"addOnsMustBeWhole"`
	// SystemPoolsNeedTwo raises the least size of a System pool from one machine.
	SystemPoolsNeedTwo bool `json:"systemPoolsNeedTwo"`
	// SnapshotsKeepTheImage takes an upgrade that names a snapshot, and leaves the image as it is.
	SnapshotsKeepTheImage bool `json:"snapshotsKeepTheImage"`
	// NoPreview serves no preview version of the API.
	NoPreview bool `json:"noPreview"`
}

// reportedState is the part of a real reply that only AKS writes.
type reportedState struct {
	ETag       string                `json:"eTag"`
	State      string                `json:"provisioningState"`
	Version    string                `json:"currentOrchestratorVersion"`
	Image      string                `json:"nodeImageVersion"`
	PowerState struct{ Code string } `json:"powerState"`
	Status     struct {
		ProvisioningError *fault `json:"provisioningError"`
	} `json:"status"`
}

// seed makes the pools that the file lists, on an old image.
func (c *cluster) seed() error {
	blocks, hasExtras := make([]extras, len(c.Spec.Pools)), false
	for i, s := range c.Spec.Pools {
		if err := s.Extras(&blocks[i]); err != nil {
			return err
		}
		if blocks[i].Cluster == nil {
			continue
		}
		if hasExtras {
			return fmt.Errorf("pool %q: aks.cluster is set on an earlier pool too: keep one", s.Name)
		}
		c.extras, hasExtras = *blocks[i].Cluster, true
	}
	for i, s := range c.Spec.Pools {
		if err := c.seedPool(s, blocks[i]); err != nil {
			return fmt.Errorf("pool %q: %w", s.Name, err)
		}
	}
	return nil
}

func (c *cluster) seedPool(s spec.Pool, x extras) error {
	if x.Upgraded < 0 || x.Upgraded > s.Nodes {
		return fmt.Errorf("aks.upgraded is %d: write 0 to %d", x.Upgraded, s.Nodes)
	}
	props, given, err := x.describe(s)
	if err != nil {
		return fmt.Errorf("aks.properties: %w", err)
	}
	canBeSystem := s.Nodes > 0 && props.Priority != spot && props.OSType != windows && valueOr(props.MinCount, 1) > 0
	if props.Mode == "" && canBeSystem && len(c.systemPools()) == 0 {
		props.Mode = system
	}
	version, f := c.startingVersion(x, &props, given)
	if f = cmp.Or(f, c.admitSeed(s.Name, &props, given.State != "")); f != nil {
		return errors.New(f.Message)
	}
	p := c.addPool(s.Name, props, version)
	p.fillsIn, p.eTag, p.power = x.FillsIn, cmp.Or(given.ETag, p.eTag), cmp.Or(given.PowerState.Code, p.power)
	if !x.LatestImage {
		p.image = cmp.Or(given.Image, p.imageOf(oldBuild))
	}
	// An operation that a reply shows as running has ended by now.
	if given.State == failed || given.State == canceled {
		p.state, p.failure = given.State, given.Status.ProvisioningError
	}
	for i := range s.Nodes {
		if i == s.Nodes-x.Upgraded {
			p.OrchestratorVersion, p.version, p.state = c.version(), c.version(), canceled
			p.image = p.imageOf(latestBuild)
		}
		zone := 0
		if s.CopiedPlaces != nil {
			zone = s.Zone(i)
		} else if len(p.Zones) > 0 {
			zone = number(p.Zones[i%len(p.Zones)])
		}
		if _, f := p.launch(p.nextInstance(), zone); f != nil {
			return errors.New(f.Message)
		}
	}
	return nil
}

// describe lays the block's properties over its short keys. A whole reply, which has a provisioningState, gets no zones added.
func (x extras) describe(s spec.Pool) (props properties, given reportedState, err error) {
	props = properties{
		Mode: x.Mode, VMSize: fmt.Sprintf("Standard_D%ds_v5", s.CPU),
		AutoScaling: x.MinCount != nil || x.MaxCount != nil, MinCount: x.MinCount, MaxCount: x.MaxCount,
		Labels: x.Labels, Taints: x.Taints, Tags: x.Tags, UpgradeSettings: x.UpgradeSettings,
	}
	if x.Spot {
		props.Priority = spot
	}
	if x.Windows {
		props.OSType = windows
	}
	if x.Properties["provisioningState"] == nil {
		for _, zone := range s.ZoneNumbers() {
			props.Zones = append(props.Zones, strconv.Itoa(zone))
		}
	}
	all, err := fieldsOf(props)
	if err != nil {
		return props, given, err
	}
	maps.Copy(all, x.Properties)
	maps.DeleteFunc(all, func(name string, value json.RawMessage) bool {
		return string(value) == "null" || name == "name"
	})
	text, err := json.Marshal(all)
	if err != nil {
		return props, given, err
	}
	props, _, err = parseProperties(text, widestVersion)
	props.Count = &s.Nodes
	return props, given, cmp.Or(err, json.Unmarshal(text, &given))
}

// startingVersion keeps a reply's version if the control plane could have left a pool there, even one that
// is no longer on offer. Otherwise the pool starts at the usual one, and stays on a minor if it was.
func (c *cluster) startingVersion(x extras, props *properties, given reportedState) (string, *fault) {
	asked := props.OrchestratorVersion
	runs := cmp.Or(given.Version, asked)
	switch {
	case x.Version != "":
		props.OrchestratorVersion = x.Version
	case c.withinSkew(runs, maxSeededSkew) && strings.Count(runs, ".") == 2:
		props.OrchestratorVersion = cmp.Or(asked, runs)
		return runs, nil
	case c.withinSkew(asked, maxSeededSkew):
	case strings.Count(asked, ".") == 1:
		props.OrchestratorVersion = c.PoolMinor()
		return c.firstVersion(), nil
	default:
		props.OrchestratorVersion = c.firstVersion()
	}
	return c.exactVersion(props.OrchestratorVersion, "", maxSeededSkew)
}
