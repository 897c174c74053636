package spec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
)

func TestLoadFillsDefaultsAndKeepsZeros(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "sandbox.yaml")
	text := `
clusters:
  - name: east
    cloud: eks
    pools: [{name: apps, nodes: 6, zones: 3, cpu: 8, selfManaged: true}, {name: idle}]
    manifests: [near.yaml, /far.yaml]
    timings: {boot: 0, bootJitter: 1m}
    faults: {quota: 7, stockout: [2], throttle: 0.2}
  - {"name": "west", "cloud": "gke"}
`
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := Load(file)
	if err != nil {
		t.Fatal(err)
	}
	want := Sandbox{Speed: clock.Speed{Idle: 1, Draining: 1}, Clusters: []Cluster{{
		Name: "east", Cloud: EKS,
		Pools:     []Pool{{Name: "apps", Nodes: 6, Zones: 3, CPU: 8, SelfManaged: true}, {Name: "idle", Zones: 1, CPU: 4}},
		Manifests: []string{filepath.Join(dir, "near.yaml"), "/far.yaml"},
		Timings:   Timings{BootJitter: Duration{time.Minute}, Delete: Duration{time.Second}},
		Faults:    Faults{Quota: 7, Stockout: []int{2}, Throttle: 0.2},
	}, {
		Name: "west", Cloud: GKE,
		Timings: Timings{Boot: Duration{2 * time.Second}, Delete: Duration{time.Second}},
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseNamesTheMistake(t *testing.T) {
	with := func(fields string) string { return "clusters: [{name: a, cloud: aks, " + fields + "}]" }
	for text, want := range map[string]string{
		"":                                     "clusters: list at least one",
		"cluster: []":                          `unknown field "cluster"`,
		"clusters: 3":                          "clusters: want a list, not number",
		"clusters: [{name: ../a, cloud: aks}]": `clusters[0]: name: "../a" must be`,
		"clusters: [{name: a, cloud: AKS}]":    `clusters[0]: cloud: "AKS" must be aks, gke or eks`,
		with("}, {name: a, cloud: gke"):        `clusters[1]: name: "a" is used twice`,
		with("name: b"):                        `"name" already set`,
		with("timings: {Boot: 1s}"):            `clusters[0]: unknown field "timings.Boot"`,
		with("timings: {boot: 2}"):             "clusters[0]: timings.boot: want a duration like 2s or 500ms, not 2",
		with("timings: {delete: -1s}"):         `clusters[0]: timings.delete: want a duration like 2s or 500ms, not "-1s"`,
		with("faults: {throttle: 20}"):         "clusters[0]: faults: throttle: 20 must be a share",
		with("faults: {stockout: [0]}"):        "clusters[0]: faults: stockout: 0 must be a zone number",
		with("faults: {allowOnly: []}"):        "clusters[0]: faults: allowOnly: an empty list",
		with("pools: [{name: p, nodes: six}]"): "clusters[0]: pools[0]: nodes: want a whole number, not string",
		with("pools: [{name: p, nodes: -1}]"):  "clusters[0]: pools[0]: nodes: -1 must be",
		with("pools: [{name: p, zones: 0}]"):   "clusters[0]: pools[0]: zones: 0 must be from 1 to 3",
		with("pools: [{name: p}, {name: p}]"):  `clusters[0]: pools[1]: name: "p" is used twice`,
		with("pools: [{name: p, gke: {}}]"):    "clusters[0]: pools[0]: gke: the cluster is on aks",

		with("pools: [{name: p, selfManaged: true}]"): "clusters[0]: pools[0]: selfManaged: only an eks pool",
		with("version: 1.32"):                         `clusters[0]: version: "1.32" must be a minor that the sandbox's API server can serve: 1.33, 1.34, 1.35, 1.36`,
		with("version: 1.34.2"):                       `clusters[0]: version: "1.34.2" must be a minor`,
		with("version: true"):                         "clusters[0]: version: want a minor like 1.35, not true",
		with("deprecatedAPIs: [{version: v1}]"):       "deprecatedAPIs[0]: give a version and a resource",
		with("") + "\n---\n" + with(""):               "more than one document",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestParseChecksNodePools(t *testing.T) {
	for _, c := range []struct{ cloud, pool, want string }{
		{"eks", "name: p, karpenter: true, static: true, expireAfter: 90s", ""},
		{"gke", "name: p, karpenter: true", "karpenter: only an eks pool"},
		{"eks", "name: p, karpenter: true, selfManaged: true", "karpenter: a NodePool is no Auto Scaling group"},
		{"eks", "name: My_Pool, karpenter: true", `name: a NodePool's name, "My_Pool", must be lower-case`},
		{"eks", "name: p, static: true", "static: only a NodePool"},
		{"eks", "name: p, expireAfter: 1h", "expireAfter: only a NodePool"},
		{"eks", "name: p, karpenter: true, expireAfter: 1500ms", "expireAfter: 1.5s must be whole seconds"},
	} {
		_, err := Parse([]byte("clusters: [{name: a, cloud: " + c.cloud + ", pools: [{" + c.pool + "}]}]"))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\n got %v\nwant %s", c.pool, err, c.want)
		}
	}
}

func TestExtrasAreStrict(t *testing.T) {
	var extras struct {
		Spot bool `json:"spot"`
	}
	if err := (Pool{AKS: []byte(`{"spot":true}`)}).Extras(&extras); err != nil || !extras.Spot {
		t.Errorf("got %+v, %v", extras, err)
	}
	err := Pool{Name: "p", AKS: []byte(`{"sport":true}`)}.Extras(&extras)
	if err == nil || !strings.Contains(err.Error(), `pool "p": aks: unknown field "sport"`) {
		t.Errorf("got %v", err)
	}
}
