package gke

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const updateMaster, setPolicy = "POST " + clusterPath + ":updateMaster", "POST " + clusterPath + ":setMaintenancePolicy"

func TestWhatAControlPlaneRefuses(t *testing.T) {
	c := start(t, "version: 1.34, "+frozen, "")
	c.want(updateMaster, `{"masterVersion": "1.36"}`, 400, "Master cannot be upgraded to")
	c.want(updateMaster, `{"masterVersion": "-"}`, 400, masterVersion)
	c.want(updateMaster, `{"masterVersion": "1.33"}`, 400, "Master cannot be upgraded to")
	c.want(updateMaster, `{"masterVersion": "1.35.1-gke.1"}`, 400, "unsupported")
	c.want(updateMaster, `{"masterVersion": "1.34.9-gke.1300"}`, 200, "UPGRADE_MASTER")
	c.want(updateMaster, `{"masterVersion": "1.35"}`, 400, "incompatible operation")
	c.want("POST "+poolPath+":setSize", `{"nodeCount": 1}`, 400, "incompatible operation")

	c = start(t, "version: 1.34, "+frozen, "")
	c.want("POST "+poolPath+":setSize", `{"nodeCount": 1}`, 200, "")
	c.want(updateMaster, `{"masterVersion": "1.35"}`, 400, "incompatible operation")

	start(t, "version: 1.35, "+frozen, "gke: {nodePool: {version: 1.33.12-gke.1000}}").want(updateMaster, `{"masterVersion": "1.36"}`, 400, "two minor")
	start(t, "version: 1.35, "+frozen, "gke: {emulatedVersion: 1.34}").want(updateMaster, `{"masterVersion": "1.36"}`, 400, "emulates 1.34")
}

func TestPoolsFollowAControlPlaneOnceNothingExcludesIt(t *testing.T) {
	end := time.Now().Add(4 * time.Second)
	c := start(t, "version: 1.34, "+quick,
		fmt.Sprintf(`gke: {maintenanceExclusions: {short: {startTime: "2020-01-01T00:00:00Z", endTime: %q}}}`, end.Format(time.RFC3339Nano)))
	c.finish(locationPath, c.want(updateMaster, `{"masterVersion": "1.35"}`, 200, ""))
	for deadline := time.Now().Add(time.Minute); !strings.Contains(c.want("GET "+poolPath, "", 200, ""), `"version":"1.35.8`); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the pool has not followed")
		}
	}
	if early := time.Until(end); early > 0 {
		t.Errorf("the pool has followed %s before the exclusion's end", early)
	}
	c.want("GET "+locationPath+"/operations", "", 200, upgradeNodes)
}

func TestAMaintenancePolicyIsReplacedWhole(t *testing.T) {
	c := start(t, quick, `gke: {maintenanceWindow: {dailyMaintenanceWindow: {startTime: "03:00"}}}`)
	version := c.field(c.field(c.want("GET "+clusterPath, "", 200, "dailyMaintenanceWindow"), "maintenancePolicy"), "resourceVersion")
	policy := func(count int, scope string) string {
		var exclusions []string
		for i := range count {
			exclusions = append(exclusions, fmt.Sprintf(
				`"e%d": {"startTime": "2030-01-01T00:00:00Z", "endTime": "2030-01-02T00:00:00Z", "maintenanceExclusionOptions": {"scope": %q}}`, i, scope))
		}
		return fmt.Sprintf(`{"maintenancePolicy": {"resourceVersion": %q, "window": {"maintenanceExclusions": {%s}}}}`, version, strings.Join(exclusions, ","))
	}
	c.want(setPolicy, policy(1, "NO_MINOR_OR_NODE_UPGRADES"), 400, "release channel")
	c.want(setPolicy, policy(4, noUpgrades), 400, "of which 3")
	c.finish(locationPath, c.want(setPolicy, policy(3, noUpgrades), 200, ""))
	c.want(setPolicy, policy(1, noUpgrades), 400, "resource version")
	if reply := c.want("GET "+clusterPath, "", 200, `"e2"`); strings.Contains(reply, "dailyMaintenanceWindow") {
		t.Error("a window that was left out has stayed")
	}
}
