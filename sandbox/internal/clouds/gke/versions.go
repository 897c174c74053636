package gke

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

const (
	masterVersion = cloud.ControlPlaneVersion + "-gke.1200"
	oldVersion    = cloud.OldMinor + ".6-gke.1100"
	// unservedVersion is newer than the sandbox's API server.
	unservedVersion = cloud.ControlPlaneMinor + ".4-gke.900"
	defaultImage    = "COS_CONTAINERD"
)

// nodeVersions has the newest first. The first is ahead of masterVersion,
// and the last too far behind it.
var nodeVersions = []string{
	unservedVersion, masterVersion, cloud.ControlPlaneMinor + ".1-gke.1500",
	cloud.OldMinor + ".8-gke.700", oldVersion, "1.34.9-gke.1300", "1.33.12-gke.1000",
}

// patches gives, for each minor, the control plane's version and the older one that pools start at.
var patches = map[string]struct{ controlPlane, pools string }{
	"1.33":                  {"1.33.12-gke.1000", "1.33.10-gke.1100"},
	"1.34":                  {"1.34.9-gke.1300", "1.34.6-gke.1000"},
	cloud.OldMinor:          {cloud.OldMinor + ".8-gke.700", oldVersion},
	cloud.ControlPlaneMinor: {masterVersion, cloud.ControlPlaneMinor + ".1-gke.1500"},
}

// maxSkew is how many minors a pool may be behind the control plane.
const maxSkew = 2

// version is the control plane's, as it is now.
func (c *cluster) version() string {
	if minor := c.Minor(); !names(minor, c.master) {
		return patches[minor].controlPlane
	}
	return c.master
}

// names reports whether a version, or an alias of one, may stand for this one.
func names(asked, version string) bool {
	return asked == "latest" || version == asked || strings.HasPrefix(version, asked+".") || strings.HasPrefix(version, asked+"-")
}

func (c *cluster) firstVersion() string { return patches[c.PoolMinor()].pools }

// older compares patches, and not GKE's builds of one.
func older(a, b string) bool {
	return version.MustParseGeneric(a).LessThan(version.MustParseGeneric(b))
}

func minorOf(text string) uint { return version.MustParseGeneric(text).Minor() }

// systems gives the Node's osImage for each image type.
var systems = map[string]string{
	defaultImage:              "Container-Optimized OS from Google",
	"UBUNTU_CONTAINERD":       "Ubuntu 24.04.3 LTS",
	"WINDOWS_LTSC_CONTAINERD": "Windows Server 2022 Datacenter",
}

var channels = []string{"RAPID", "REGULAR", "STABLE", "EXTENDED"}

func (c *cluster) serverConfig(call) (any, *refusal) {
	type channelConfig struct {
		Channel        string   `json:"channel"`
		DefaultVersion string   `json:"defaultVersion"`
		ValidVersions  []string `json:"validVersions"`
	}
	config := struct {
		DefaultClusterVersion string          `json:"defaultClusterVersion"`
		ValidNodeVersions     []string        `json:"validNodeVersions"`
		ValidMasterVersions   []string        `json:"validMasterVersions"`
		DefaultImageType      string          `json:"defaultImageType"`
		ValidImageTypes       []string        `json:"validImageTypes"`
		Channels              []channelConfig `json:"channels"`
	}{masterVersion, c.versionsOn(""), served(c.versionsOn("")), defaultImage, imageTypes(), nil}
	for _, channel := range channels {
		config.Channels = append(config.Channels, channelConfig{channel, masterVersion, c.versionsOn(channel)})
	}
	return config, nil
}

func imageTypes() []string { return slices.Sorted(maps.Keys(systems)) }

// versionsOn leaves the pools' first version out of every channel, as happens
// to a pool that has not been upgraded for a while.
func (c *cluster) versionsOn(channel string) []string {
	first := c.firstVersion()
	valid := slices.DeleteFunc(slices.Clone(nodeVersions), func(v string) bool { return v == first })
	if channel != "" && c.Spec.Version != "" {
		// A channel has one list for both, and this control plane may be upgraded by it.
		return served(valid)
	}
	if channel != "" {
		return valid
	}
	at := slices.IndexFunc(valid, func(v string) bool { return older(v, first) })
	if at < 0 {
		at = len(valid)
	}
	return slices.Insert(valid, at, first)
}

func served(versions []string) []string {
	return slices.DeleteFunc(versions, func(v string) bool { return v == unservedVersion })
}

func (c *cluster) masterVersions() []string {
	if c.channel == "" {
		return served(c.versionsOn(""))
	}
	return c.versionsOn(c.channel)
}

// nodeVersion resolves an alias, and applies the skew rules.
func (c *cluster) nodeVersion(asked string) (string, *refusal) {
	master := c.version()
	if asked == "" || asked == "-" {
		return master, nil
	}
	valid := c.versionsOn(c.channel)
	found := slices.IndexFunc(valid, func(version string) bool { return names(asked, version) })
	switch {
	case found < 0:
		return "", invalid("Node version %q is unsupported.", asked)
	case older(master, valid[found]):
		return "", invalid("Node version %q must not have a greater version than master version %q.", valid[found], master)
	case minorOf(master)-minorOf(valid[found]) > maxSkew:
		return "", invalid("Node version %q must not be more than two minor versions behind master version %q.", valid[found], master)
	}
	return valid[found], nil
}

func imageType(asked string) (string, *refusal) {
	image := cmp.Or(strings.ToUpper(asked), defaultImage)
	if systems[image] == "" && image != "CUSTOM_CONTAINERD" {
		return "", invalid("Image type %q is unsupported. Valid image types: %v.", asked, imageTypes())
	}
	return image, nil
}
