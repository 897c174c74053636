package aks

import "testing"

func TestPoolsAreBoundByThePresentControlPlane(t *testing.T) {
	c := start(t, "version: 1.34, pools: [{name: apps, nodes: 1}]")
	want := func(path, property, version string) {
		t.Helper()
		if got := c.send("GET", c.address(path), nil).Properties[property]; got != version {
			t.Errorf("%s is %v, want %s", property, got, version)
		}
	}
	want("", "currentKubernetesVersion", "1.34.7")
	want("/agentPools/apps", "currentOrchestratorVersion", "1.34.6")
	c.expect("a pool ahead", c.edit("apps", object{"orchestratorVersion": "1.35"}), 400, "NodePoolMcVersionIncompatible")

	c.check(c.Clusters[0].RestartAt("1.35", 0))
	want("", "currentKubernetesVersion", "1.35.6")
	c.await(c.edit("apps", object{"orchestratorVersion": "1.35"}), succeeded)
	want("/agentPools/apps", "currentOrchestratorVersion", "1.35.6")
}
