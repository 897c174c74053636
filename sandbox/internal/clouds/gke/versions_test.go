package gke

import "testing"

func TestPoolsAreBoundByThePresentControlPlane(t *testing.T) {
	c := start(t, "version: 1.34, "+frozen, "")
	create := "POST " + clusterPath + "/nodePools"
	c.want("GET "+clusterPath, "", 200, `"currentMasterVersion":"1.34.9-gke.1300"`)
	c.want("GET "+poolPath, "", 200, `"version":"1.34.6-gke.1000"`)
	c.want(create, `{"nodePool": {"name": "b", "version": "1.35"}}`, 400, "greater version than master")

	must(t, c.Clusters[0].RestartAt("1.35", 0))
	c.want("GET "+clusterPath, "", 200, `"currentMasterVersion":"1.35.8-gke.700"`)
	c.want(create, `{"nodePool": {"name": "b", "version": "1.33"}}`, 200, "")
}
