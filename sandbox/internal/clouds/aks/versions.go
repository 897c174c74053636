package aks

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

const (
	oldVersion = cloud.OldMinor + ".5"
	// maxSkew is how many minors behind the control plane a call may put a pool,
	// and maxSeededSkew how far an upgrade of the control plane may have left one.
	maxSkew, maxSeededSkew = 2, 3
)

// versions are those that the region offers, oldest first. The last is ahead of the control plane.
var versions = []string{
	"1.32.11", "1.33.9", "1.34.7", oldVersion, cloud.OldMinor + ".6",
	cloud.ControlPlaneMinor + ".1", cloud.ControlPlaneVersion, cloud.ControlPlaneMinor + ".4",
}

// patches gives, for each minor, the control plane's patch and the older one that pools start at.
var patches = map[string]struct{ controlPlane, pools string }{
	"1.33":                  {"1.33.9", "1.33.8"},
	"1.34":                  {"1.34.7", "1.34.6"},
	cloud.OldMinor:          {cloud.OldMinor + ".6", oldVersion},
	cloud.ControlPlaneMinor: {cloud.ControlPlaneVersion, cloud.ControlPlaneMinor + ".1"},
}

// version is the control plane's, as it is now.
func (c *cluster) version() string {
	minor := c.Minor()
	if reached := c.plane.reached.Load(); reached != nil && minorOf(*reached) == minor {
		return *reached
	}
	return patches[minor].controlPlane
}

func minorOf(exact string) string { return exact[:strings.LastIndex(exact, ".")] }

func (c *cluster) firstVersion() string { return patches[c.PoolMinor()].pools }

// offered returns the region's versions and the one that the pools start at, oldest first.
func (c *cluster) offered() []string {
	first := c.firstVersion()
	at := slices.IndexFunc(versions, func(v string) bool { return !older(v, first) })
	return slices.Compact(slices.Insert(slices.Clone(versions), at, first))
}

// exactVersion returns the patch that a pool gets for a version or a minor. A
// minor leaves a pool that already runs it alone. current is empty for a new pool.
func (c *cluster) exactVersion(asked, current string, skew uint) (string, *fault) {
	if asked == current || strings.HasPrefix(current, asked+".") {
		return current, nil
	}
	exact := ""
	for _, offered := range c.offered() {
		if offered == asked || strings.Count(asked, ".") == 1 && strings.HasPrefix(offered, asked+".") && (exact == "" || !older(c.version(), offered)) {
			exact = offered
		}
	}
	switch {
	case exact == "":
		return "", faultf("AgentPoolK8sVersionNotSupported", "Version %s is not supported in this region.", asked)
	case !c.withinSkew(exact, skew):
		return "", faultf("NodePoolMcVersionIncompatible", "Node pool version %s and control plane version %s are incompatible.", exact, c.version())
	case current != "" && older(exact, current):
		return "", faultf("OperationNotAllowed", "Downgrading a node pool from %s to %s is not allowed.", current, exact)
	}
	return exact, nil
}

func older(a, b string) bool { return version.MustParse(a).LessThan(version.MustParse(b)) }

// withinSkew reports whether text is a version that is neither ahead of the control plane nor too far behind.
func (c *cluster) withinSkew(text string, skew uint) bool {
	asked, err := version.ParseGeneric(text)
	ceiling := version.MustParse(c.version())
	return err == nil && !ceiling.LessThan(asked) && asked.Major() == ceiling.Major() && ceiling.Minor()-asked.Minor() <= skew
}

func getUpgradeProfile(r *call) reply {
	p := r.pool
	var upgrades []object
	for _, offered := range p.cluster.offered() {
		if older(p.version, offered) && !older(p.cluster.version(), offered) {
			upgrades = append(upgrades, object{"kubernetesVersion": offered})
		}
	}
	properties := object{"kubernetesVersion": p.version, "osType": p.OSType, "latestNodeImageVersion": p.imageOf(latestBuild)}
	if len(upgrades) > 0 {
		properties["upgrades"] = upgrades
	}
	return ok(object{
		"id": p.id() + "/upgradeProfiles/default", "name": "default",
		"type": "Microsoft.ContainerService/managedClusters/agentPools/upgradeProfiles", "properties": properties,
	})
}
