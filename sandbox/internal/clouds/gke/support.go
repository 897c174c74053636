package gke

import (
	"strings"
)

// upgradeInfo has the part of ClusterUpgradeInfo and NodePoolUpgradeInfo that says when a minor's support ends.
type upgradeInfo struct {
	Standard string `json:"endOfStandardSupportTimestamp,omitempty"`
	Extended string `json:"endOfExtendedSupportTimestamp,omitempty"`
}

// support has the form of a real reply for 1.33. The later dates are made up.
var support = map[string]upgradeInfo{
	"1.33": {"2026-08-03", "2027-06-03"},
	"1.34": {"2027-01-25", "2027-11-25"},
	"1.35": {"2027-04-11", "2028-02-11"},
	"1.36": {"2027-08-09", "2028-06-09"},
}

func supportOf(version string) upgradeInfo {
	for minor, info := range support {
		if strings.HasPrefix(version, minor+".") {
			return info
		}
	}
	return upgradeInfo{}
}

func (c *cluster) clusterUpgradeInfo(call) (any, *refusal) { return supportOf(c.version()), nil }

func (c *cluster) poolUpgradeInfo(r call) (any, *refusal) {
	p, refused := c.pool(r)
	if refused != nil {
		return nil, refused
	}
	return supportOf(p.Version), nil
}
