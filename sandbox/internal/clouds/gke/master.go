package gke

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

const (
	// zonalOutage is how long a cluster with one replica of its control plane has none.
	zonalOutage = 5 * time.Minute
	// followTime is how often auto-upgrade looks for pools that are behind. The real one takes days.
	followTime = 30 * time.Minute
)

// updateMaster takes the version that the control plane has, too, and recreates it.
func (c *cluster) updateMaster(r call) (any, *refusal) {
	var request struct {
		Name          string `json:"name"`
		MasterVersion string `json:"masterVersion"`
	}
	if refused := r.decode(&request); refused != nil {
		return nil, refused
	}
	version, refused := c.admitMaster(request.MasterVersion)
	if refused != nil {
		return nil, refused
	}
	return c.begin("UPGRADE_MASTER", nil, func(context.Context) error { return c.replaceMaster(version) })
}

func (c *cluster) admitMaster(asked string) (string, *refusal) {
	if asked == "-" {
		asked = masterVersion
	}
	present := c.version()
	valid := append(c.masterVersions(), present)
	found := slices.IndexFunc(valid, func(version string) bool { return names(asked, version) })
	if found < 0 {
		return "", invalid("Master version %q is unsupported.", asked)
	}
	version := valid[found]
	switch from, to := minorOf(present), minorOf(version); {
	case to < from || to > from+1:
		return "", invalid("Master cannot be upgraded to %q: it is at %q, and goes up one minor version at a time.", version, present)
	case to != from && c.emulated != "":
		return "", precondition("Master cannot be upgraded to %q while it emulates %s.", version, c.emulated)
	case version == unservedVersion:
		return "", invalid("The sandbox has no API server of version %q.", version)
	}
	for _, p := range c.pools {
		if minorOf(version) > minorOf(p.Version)+maxSkew {
			return "", invalid("Master cannot be upgraded to %q: node pool %q would be more than two minor versions behind.", version, p.Name)
		}
	}
	return version, nil
}

func (c *cluster) replaceMaster(version string) error {
	var fails bool
	c.locked(func() {
		fails = c.masterFailures > 0
		c.masterFailures--
	})
	if fails {
		return errors.New(`all cluster resources were brought up, but component "kube-apiserver" is unhealthy`)
	}
	var outage time.Duration
	if c.location != region {
		outage = c.Scale(zonalOutage)
	}
	if err := c.RestartAt(strings.Join(strings.Split(version, ".")[:2], "."), outage); err != nil {
		return err
	}
	c.locked(func() { c.master = version })
	c.following.Do(func() { go c.autoUpgrade() })
	return nil
}

// autoUpgrade has the pools follow a control plane that has been upgraded, whenever no exclusion forbids it.
func (c *cluster) autoUpgrade() {
	for cloud.Sleep(c.life, c.Scale(followTime)) == nil {
		c.locked(func() {
			behind := slices.IndexFunc(c.pools, func(p *pool) bool {
				return p.Management.AutoUpgrade && !p.Maintenance.Exclusion.Enabled && p.upgrade == nil && older(p.Version, c.version())
			})
			if behind >= 0 && !c.excludesNodes(time.Now()) {
				c.follow(c.pools[behind])
			}
		})
	}
}

func (c *cluster) follow(p *pool) {
	update := poolUpdate{NodeVersion: c.version(), UpgradeSettings: new(p.UpgradeSettings)}
	// Behind another operation, it waits for the next look.
	_, _ = c.begin(upgradeNodes, p, func(ctx context.Context) error {
		c.locked(func() { c.apply(p, update) })
		return c.roll(ctx, p)
	})
}
