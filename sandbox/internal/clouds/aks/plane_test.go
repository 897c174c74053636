package aks

import (
	"encoding/json"
	"testing"
)

// putPlane sends a version for the cluster, and those of its pools if there are any.
func (c *client) putPlane(version string, pools map[string]string, header ...string) answer {
	c.t.Helper()
	properties := c.send("GET", c.address(""), nil).Properties
	var profiles []object
	for name, version := range pools {
		profiles = append(profiles, object{"name": name, "orchestratorVersion": version})
	}
	properties["kubernetesVersion"], properties["agentPoolProfiles"] = version, profiles
	body, err := json.Marshal(object{"location": region, "properties": properties})
	c.check(err)
	return c.send("PUT", c.address(""), body, header...)
}

func (c *client) expectPoolAt(name, version string) {
	c.t.Helper()
	if got := c.call("GET", "/"+name, nil).Properties["currentOrchestratorVersion"]; got != version {
		c.t.Errorf("pool %s is at %v, want %s", name, got, version)
	}
}

func TestAPutOfTheClusterRollsThePoolsThatItGivesTheVersion(t *testing.T) {
	c := start(t, "version: 1.34, pools: [{name: apps, nodes: 1}, {name: batch, nodes: 1}]")
	c.expect("a stale eTag", c.putPlane("1.35.6", nil, "If-Match", "old"), 412, "PreconditionFailed")
	c.expect("a skipped minor", c.putPlane("1.36.3", nil), 400, "is not allowed")
	c.expect("only some pools", c.putPlane("1.35.6", map[string]string{"apps": "1.34.6"}), 400, "NotAllAgentPool")
	c.expect("a third version", c.putPlane("1.35.6", map[string]string{"apps": "1.34.6", "batch": "1.35.5"}), 400, "NotAllAgentPool")

	before := c.Emulator.Pools("east")
	accepted := c.putPlane("1.35.6", map[string]string{"apps": "1.35.6", "batch": "1.34"})
	c.expect("a pool meanwhile", c.edit("batch", nil), 409, "managed cluster east")
	c.await(accepted, succeeded)
	c.expectPoolAt("apps", "1.35.6")
	c.expectPoolAt("batch", "1.34.6")
	after := c.Emulator.Pools("east")
	if after[0].Machines[0] == before[0].Machines[0] || after[1].Machines[0] != before[1].Machines[0] {
		t.Errorf("want only apps reimaged: %+v became %+v", before, after)
	}

	scaling := c.edit("batch", object{"count": 2})
	c.expect("the cluster meanwhile", c.putPlane("1.36.3", nil), 409, "agent pool batch")
	c.await(scaling, succeeded)
}

func TestAnAutoUpgradeChannelForbidsTheControlPlaneAlone(t *testing.T) {
	c := start(t, "version: 1.34, pools: [{name: apps, nodes: 1, aks: {cluster: {properties: {autoUpgradeProfile: {upgradeChannel: patch}}}}}]")
	c.expect("alone", c.putPlane("1.35", nil), 400, "NotAllAgentPool")
	c.await(c.putPlane("1.35", map[string]string{"apps": "1.35"}), succeeded)
	c.expectPoolAt("apps", "1.35.6")
}
