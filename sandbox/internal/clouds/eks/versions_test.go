package eks

import "testing"

func TestPoolsAreBoundByThePresentControlPlane(t *testing.T) {
	c := startWith(t, "clusters: [{name: east, cloud: eks, version: 1.34, pools: [{name: apps, nodes: 1}]}]")
	const update = `POST /clusters/east/node-groups/apps/update-version {"version":"1.35"}`
	c.expect("eks", "GET /clusters/east", 200, `"version":"1.34"`)
	c.expect("eks", "GET /clusters/east/node-groups/apps", 200, `"releaseVersion":"1.34.2-`)
	c.expect("eks", update, 400, "Cluster kubernetes version 1.34")

	if err := c.Clusters[0].RestartAt("1.35", 0); err != nil {
		t.Fatal(err)
	}
	c.expect("eks", "GET /clusters/east", 200, `"version":"1.35"`)
	c.expect("eks", update, 200, "VersionUpdate")
}
