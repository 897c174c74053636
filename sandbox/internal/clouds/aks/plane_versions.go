package aks

import (
	"maps"
	"slices"
	"strings"
)

const (
	versionsPath = "/subscriptions/" + subscription + "/providers/Microsoft.ContainerService/locations/" + region + "/kubernetesVersions"
	// longTermMinor has left the community's support.
	longTermMinor = "1.32"
)

// planeVersions leave out the last of the region's, which is later than the API server that the sandbox has.
var planeVersions = versions[:len(versions)-1]

// upgradesFrom lists the later patches of a version's minor, and those of the next.
func upgradesFrom(from string) []string {
	return slices.DeleteFunc(slices.Clone(planeVersions), func(to string) bool {
		return !older(from, to) || minorNumber(to) > minorNumber(from)+1
	})
}

func getPlaneUpgrades(r *call) reply {
	c := r.cluster
	profile := object{"kubernetesVersion": c.reportedVersion(), "osType": linux}
	var upgrades []object
	for _, to := range upgradesFrom(c.reportedVersion()) {
		upgrades = append(upgrades, object{"kubernetesVersion": to})
	}
	if len(upgrades) > 0 {
		profile["upgrades"] = upgrades
	}
	return ok(object{
		"id": c.id() + "/upgradeprofiles/default", "name": "default", "type": "Microsoft.ContainerService/managedClusters/upgradeprofiles",
		"properties": object{"controlPlaneProfile": profile, "agentPoolProfiles": nil},
	})
}

// listVersions belongs to no cluster, so the faults of each apply to it.
func (e *emulator) listVersions(r *call) reply {
	for _, c := range e.clusters {
		if !e.allows(c, versionsAction) {
			return forbidden(versionsAction, r.URL.Path)
		}
		if c.Throttled() {
			return throttled(c.Scale(otherCalls.refill))
		}
	}
	minors := map[string]object{}
	for _, exact := range planeVersions {
		minor := minorOf(exact)
		if minors[minor] == nil {
			minors[minor] = object{}
		}
		minors[minor][exact] = object{"upgrades": upgradesFrom(exact)}
	}
	var values []object
	for _, minor := range slices.Sorted(maps.Keys(minors)) {
		plans := []string{"AKSLongTermSupport"}
		if minor != longTermMinor {
			plans = append(plans, "KubernetesOfficial")
		}
		values = append(values, object{"version": minor, "capabilities": object{"supportPlan": plans}, "patchVersions": minors[minor]})
	}
	return ok(object{"values": values})
}

// planeVersion returns the patch that a control plane gets for a version or a minor.
func (c *cluster) planeVersion(asked string) (string, *fault) {
	current := c.reportedVersion()
	if asked == "" || asked == current || asked == minorOf(current) {
		return current, nil
	}
	upgrades := upgradesFrom(current)
	for _, to := range slices.Backward(upgrades) {
		if asked == to || asked == minorOf(to) {
			return to, nil
		}
	}
	return "", faultf("OperationNotAllowed", "Upgrading Kubernetes version %s to %s is not allowed. Available upgrades: %s.",
		current, asked, strings.Join(upgrades, ","))
}
