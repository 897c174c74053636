package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

// AddOn pins or skips one of a cluster's EKS add-ons.
type AddOn struct {
	Name string `json:"name" yaml:"name"`
	// Version is the one that it is to end at.
	Version string `json:"version,omitempty" yaml:"version"`
	Skip    bool   `json:"skip,omitempty" yaml:"skip"`
}

var addOnVersion = regexp.MustCompile(`^v?[0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.+-]{0,64}$`)

// AddOnsFor returns a cluster's choices, and those of the file's that name another add-on.
func AddOnsFor(u Upgrade, cluster Cluster) []AddOn {
	shared := slices.DeleteFunc(slices.Clone(u.AddOns), func(choice AddOn) bool {
		return slices.ContainsFunc(cluster.AddOns, func(own AddOn) bool { return own.Name == choice.Name })
	})
	return append(shared, cluster.AddOns...)
}

func checkAddOns(choices []AddOn) *flaw.Flaw {
	names := map[string]bool{}
	for i, choice := range choices {
		if found := cmp.Or(checkName("add-on", choice.Name, names), choice.check()); found != nil {
			return found.Under("addOns", strconv.Itoa(i))
		}
	}
	return nil
}

func (a AddOn) check() *flaw.Flaw {
	switch {
	case a.Skip == (a.Version != ""):
		return flaw.At("name", "add-on %s needs exactly one of version and \"skip: true\"", text.Quote(a.Name))
	case a.Version != "" && !addOnVersion.MatchString(a.Version):
		return flaw.At("version", "%s is not an add-on's version; write one such as v1.12.1-eksbuild.2", text.Quote(a.Version))
	}
	return nil
}

// checkControlPlane refuses keys that would do nothing, since their writer expects them to.
func (u Upgrade) checkControlPlane(cluster Cluster) *flaw.Flaw {
	upgrades := UpgradesControlPlane(u, cluster)
	switch {
	case len(cluster.AddOns) > 0 && cluster.Cloud() != CloudEKS:
		return flaw.At("addOns", "only EKS has add-ons with versions of their own; remove it")
	case len(cluster.AddOns) > 0 && !upgrades:
		return flaw.At("addOns", "add-ons are upgraded only with the control plane; add \"upgradeControlPlane: true\", or remove it")
	case upgrades && ControlPlaneTarget(u, cluster) == "":
		return flaw.At("target", "upgradeControlPlane needs a version for cluster %s; add one such as \"target: {version: '1.36'}\", here or at the top of the file",
			text.Quote(cluster.Name))
	}
	return checkAddOns(cluster.AddOns)
}

// ControlPlaneTarget is the version that a file asks of a cluster's control plane. A pool's own target has no say.
func ControlPlaneTarget(u Upgrade, cluster Cluster) string {
	return u.targetOf(cluster, PoolChoice{}).Version
}
