package gke

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// extras is a pool's gke block in the sandbox file.
type extras struct {
	// NodePool is in the GKE API's own form: some settings, or a whole reply.
	NodePool json.RawMessage `json:"nodePool"`
	// Upgraded is how many machines an unfinished upgrade to the control plane's version has made.
	Upgraded int `json:"upgraded"`

	// The rest applies to the pool's whole cluster.
	ReleaseChannel     string               `json:"releaseChannel"`
	Autopilot          bool                 `json:"autopilot"`
	Exclusions         map[string]exclusion `json:"maintenanceExclusions"`
	UpgradeConcurrency int64                `json:"upgradeConcurrency"`
	ExplicitZero       zeroReading          `json:"explicitZero"`
	HardwareTaints     taintReading         `json:"hardwareTaints"`
	Endpoints          ways                 `json:"endpoints"`
	MovingDefaults     bool                 `json:"movingDefaults"`
	ReservedLabels     bool                 `json:"reservedLabels"`
	SoakLimit          spec.Duration        `json:"soakLimit"`
	MaintenanceWindow  fields               `json:"maintenanceWindow"`
	EndOfSupport       time.Time            `json:"endOfSupport"`
	EmulatedVersion    spec.Minor           `json:"emulatedVersion"`
	MasterFailures     int                  `json:"masterFailures"`
}

func (c *cluster) seedCluster(more extras) error {
	switch {
	case more.ReleaseChannel != "" && !slices.Contains(channels, more.ReleaseChannel):
		return fmt.Errorf("releaseChannel: %q must be one of %v", more.ReleaseChannel, channels)
	case more.ExplicitZero != "" && !slices.Contains(zeroReadings, more.ExplicitZero):
		return fmt.Errorf("explicitZero: %q must be one of %v", more.ExplicitZero, zeroReadings)
	case more.HardwareTaints != "" && !slices.Contains(taintReadings, more.HardwareTaints):
		return fmt.Errorf("hardwareTaints: %q must be one of %v", more.HardwareTaints, taintReadings)
	case more.Endpoints != "" && !slices.Contains(allWays, more.Endpoints):
		return fmt.Errorf("endpoints: %q must be one of %v", more.Endpoints, allWays)
	case more.MasterFailures < 0:
		return fmt.Errorf("masterFailures: %d must not be negative", more.MasterFailures)
	case more.EmulatedVersion != "" && string(more.EmulatedVersion) != fmt.Sprintf("1.%d", minorOf(c.version())-1):
		return fmt.Errorf("emulatedVersion: %q must be the minor before the cluster's %s", more.EmulatedVersion, c.Minor())
	case more.UpgradeConcurrency < 0 || more.UpgradeConcurrency > maxUpgradeCap:
		return fmt.Errorf("upgradeConcurrency: %d must be from 1 to %d", more.UpgradeConcurrency, maxUpgradeCap)
	}
	for name, e := range more.Exclusions {
		if scope := e.Options.Scope; scope != "" && !slices.Contains(exclusionScopes, scope) {
			return fmt.Errorf("maintenanceExclusions: %s: the scope %q must be one of %v", name, scope, exclusionScopes)
		}
		if e.StartTime.IsZero() || !e.EndTime.After(e.StartTime) {
			return fmt.Errorf("maintenanceExclusions: %s: give a startTime, and an endTime after it", name)
		}
	}
	c.channel, c.autopilot = cmp.Or(more.ReleaseChannel, c.channel), c.autopilot || more.Autopilot
	c.upgradeCap, c.explicitZero = cmp.Or(more.UpgradeConcurrency, c.upgradeCap), cmp.Or(more.ExplicitZero, c.explicitZero)
	c.taintReading, c.ways = cmp.Or(more.HardwareTaints, c.taintReading), cmp.Or(more.Endpoints, c.ways)
	c.movingDefaults, c.reservedLabels = c.movingDefaults || more.MovingDefaults, c.reservedLabels || more.ReservedLabels
	if more.SoakLimit.Duration < 0 {
		return fmt.Errorf("soakLimit: %s must not be negative", more.SoakLimit)
	}
	c.soakLimit = cmp.Or(more.SoakLimit.Duration, c.soakLimit)
	window := &c.maintenance.Window
	window.Exclusions, window.Other = with(window.Exclusions, more.Exclusions), with(window.Other, more.MaintenanceWindow)
	c.endOfSupport, c.emulated = cmp.Or(more.EndOfSupport, c.endOfSupport), cmp.Or(string(more.EmulatedVersion), c.emulated)
	c.masterFailures = cmp.Or(more.MasterFailures, c.masterFailures)
	return nil
}

func (c *cluster) seed(s spec.Pool) error {
	var more extras
	if err := s.Extras(&more); err != nil {
		return err
	}
	if err := c.seedCluster(more); err != nil {
		return fmt.Errorf("pool %q: gke: %w", s.Name, err)
	}
	if more.Upgraded < 0 || more.Upgraded > s.Nodes {
		return fmt.Errorf("pool %q: gke: upgraded: %d must be from 0 to the pool's %d nodes", s.Name, more.Upgraded, s.Nodes)
	}
	p, err := c.seedPool(s, more.NodePool)
	if err != nil {
		return fmt.Errorf("pool %q: gke: nodePool: %w", s.Name, err)
	}
	for i := range s.Nodes {
		if i == s.Nodes-more.Upgraded {
			p.setRelease(c.version(), p.Config.ImageType)
			c.renewTemplates(p)
		}
		group := i % len(p.groups)
		if s.CopiedPlaces != nil {
			group = slices.Index(s.CopiedZones, s.Zone(i))
		}
		c.grow(p.groups[group])
	}
	return nil
}
