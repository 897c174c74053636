package gke

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/lineage"
)

func poolOf(t *testing.T, text string) *containerpb.NodePool {
	t.Helper()
	pool := &containerpb.NodePool{}
	if err := protojson.Unmarshal([]byte(text), pool); err != nil {
		t.Fatal(err)
	}
	return pool
}

func TestACloneKeepsAllButWhatGKEFillsIn(t *testing.T) {
	const original = `{
		"name": "apps", "version": "1.35.6-gke.1", "initialNodeCount": 2, "etag": "e", "status": "RUNNING", "selfLink": "s",
		"instanceGroupUrls": ["u"], "podIpv4CidrSize": 24, "locations": ["a"], "future": {"kept": true},
		"autoscaling": {"enabled": true, "maxNodeCount": 3}, "management": {"autoRepair": true, "upgradeOptions": {}},
		"networkConfig": {"podRange": "pods", "createPodRange": true, "podIpv4CidrBlock": "10.0.0.0/14", "podIpv4RangeUtilization": 0.1},
		"maintenancePolicy": {"exclusionUntilEndOfSupport": {"enabled": true, "startTime": "t", "endTime": "t"}},
		"config": {
			"imageType": "COS_CONTAINERD", "effectiveCgroupMode": "V2", "futureToo": "x", "windowsNodeConfig": {},
			"nodeImageConfig": {"image": "stock", "imageProject": "gke-node-images"}, "accelerators": [{"acceleratorType": "nvidia-l4"}],
			"labels": {"team": "a", "sandbox.gke.io/runtime": "gvisor"},
			"taints": [{"key": "sandbox.gke.io/runtime"}, {"key": "nvidia.com/gpu", "effect": "NO_SCHEDULE"}, {"key": "own", "effect": "NO_SCHEDULE"}],
			"resourceLabels": {"cost": "b", "goog-gke-node": "", "poolroll-generation": "1"}}}`
	line := lineage.Lineage{Pool: "apps", Generation: 2}
	wanted := `{"nodePool": {
		"name": "` + naming.Name(line) + `", "version": "1.36.3-gke.2", "locations": ["a"], "future": {"kept": true},
		"management": {"autoRepair": true}, "networkConfig": {"podRange": "pods"},
		"maintenancePolicy": {"exclusionUntilEndOfSupport": {"enabled": true}},
		"config": {
			"imageType": "UBUNTU_CONTAINERD", "futureToo": "x", "labels": {"team": "a"}, "accelerators": [{"acceleratorType": "nvidia-l4"}],
			"taints": [{"key": "own", "effect": "NO_SCHEDULE"}],
			"resourceLabels": {"cost": "b", "poolroll-pool": "apps", "poolroll-generation": "2"}}}}`
	clone, err := cloneOf(&containerpb.NodePool{}, []byte(original), line, spec.Release{Version: "1.36.3-gke.2", Image: "UBUNTU_CONTAINERD"})
	must(t, err)
	request, err := json.Marshal(map[string]object{"nodePool": clone})
	must(t, err)
	var got, want any
	must(t, json.Unmarshal(request, &got))
	must(t, json.Unmarshal([]byte(wanted), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func spareOf(pool string) string { return naming.Name(lineage.Lineage{Pool: pool, Generation: 1}) }

func TestACopyMadeByHandIsNotAClone(t *testing.T) {
	pool := poolOf(t, `{"name": "mine", "config": {"resourceLabels": {"poolroll-pool": "apps", "poolroll-generation": "1"}}}`)
	if got := lineageOf(pool); got != (lineage.Lineage{Pool: "mine"}) {
		t.Errorf("got %v", got)
	}
}

func TestUnsupportedPools(t *testing.T) {
	for text, words := range map[string]string{
		`{"autoscaling": {"autoprovisioned": true}}`:            "auto-provisioned",
		`{"config": {"flexStart": true}}`:                       "flex-start",
		`{"queuedProvisioning": {"enabled": true}}`:             "queued",
		`{"placementPolicy": {"tpuTopology": "2x2x4"}}`:         "TPU",
		`{"config": {"imageType": "CUSTOM_CONTAINERD"}}`:        "custom node image",
		`{"locations": ["a"], "instanceGroupUrls": ["1", "2"]}`: "blue-green",
	} {
		if got := unsupported(nil, poolOf(t, text)); !strings.Contains(got, words) {
			t.Errorf("%s: got %q, want %q in it", text, got, words)
		}
	}
	if got := unsupported(nil, poolOf(t, `{"config": {"imageType": "COS_CONTAINERD", "nodeImageConfig": {"image": "stock"}}}`)); got != "" {
		t.Errorf("a stock pool: got %q", got)
	}
	if got := unsupported(&containerpb.Cluster{Autopilot: &containerpb.Autopilot{Enabled: true}}, nil); !strings.Contains(got, "Autopilot") {
		t.Errorf("Autopilot: got %q", got)
	}
}

func TestSettingsHoldOnlyADigestOfMetadata(t *testing.T) {
	settings, err := settingsOf(poolOf(t, `{"config": {"machineType": "e2-small", "metadata": {"user-data": "hunter2"}}}`))
	must(t, err)
	if settings["config.machineType"] != "e2-small" || !strings.HasPrefix(settings["config.metadata"], "sha256:") {
		t.Errorf("got %v", settings)
	}
}

func TestARecordFitsALabelAndReadsBack(t *testing.T) {
	want := record{Fence: nodepool.Fence{State: nodepool.Parked, Size: 130000}, limits: limits{allZones, 130000, 130000, containerpb.NodePoolAutoscaling_ANY}}
	cluster := &containerpb.Cluster{ResourceLabels: map[string]string{recordPrefix + "apps": want.String(), recordPrefix + "edited": "held"}}
	got, err := recordOf(cluster, &containerpb.NodePool{Name: "apps"})
	if err != nil || !reflect.DeepEqual(got, want) || len(want.String()) > 63 || len(recordPrefix)+naming.MaxLength > 63 {
		t.Errorf("%s reads as %v, %v", want, got, err)
	}
	if _, err := recordOf(cluster, &containerpb.NodePool{Name: "edited"}); err == nil {
		t.Error("a damaged record reads as a good one")
	}
}

// A run that an earlier release began compares with the settings that it stored.
func TestOwnersSettingsKeepTheirSpelling(t *testing.T) {
	got, err := settingsOf(poolOf(t, `{"locations": ["b", "a"], "maxPodsConstraint": {"maxPodsPerNode": "32"}, "config": {
		"labels": {"team": "a"}, "kubeletConfig": {"maxParallelImagePulls": 2}, "windowsNodeConfig": {}, "taints": [{"key": "sandbox.gke.io/runtime"}]}}`))
	must(t, err)
	if diff := cmp.Diff(map[string]string{
		"locations": "a,b", "maxPodsConstraint": `{"maxPodsPerNode":"32"}`, "config.labels": `{"team":"a"}`,
		"config.kubeletConfig": `{"maxParallelImagePulls":2}`, "config.taints": "[]",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheWidestBlueGreenSettingsFitALabel(t *testing.T) {
	pool := poolOf(t, `{"upgradeSettings": {"strategy": "BLUE_GREEN", "maxSurge": 100, "maxUnavailable": 100, "blueGreenSettings": {
		"nodePoolSoakDuration": "604799.999999999s", "standardRolloutPolicy": {"batchPercentage": 0.333, "batchSoakDuration": "604799.999999999s"}}}}`)
	if _, err := blueGreenOf(pool); err != nil || len(blueGreenPrefix)+naming.MaxLength > maxLabelValue {
		t.Errorf("the label's key or value is too long: %v", err)
	}
	_, err := new(provider).resumeBlueGreen(t.Context(), pool, "edited")
	wantFailure(t, err, providers.Refused, "not a record")
}
