package aks

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
)

const heldTags = `"poolroll-state":"held","poolroll-size":"3","poolroll-owner-mode":"System","poolroll-owner-autoscaling":"2-5"`

func parsePool(t *testing.T, name, properties string) *pool {
	t.Helper()
	pl := &pool{}
	must(t, json.Unmarshal([]byte(`{"name":"`+name+`","properties":{"mode":"User",`+properties+`}}`), pl))
	return pl
}

func TestCloneKeepsUnknownFieldsAndDropsAKSOwn(t *testing.T) {
	original := parsePool(t, "apps", `"mode":"System","count":3,"orchestratorVersion":"1.35","futureField":{"deep":[1]},
		"eTag":"e","provisioningState":"Succeeded","currentOrchestratorVersion":"1.35.5","nodeImageVersion":"i","status":{},
		"powerState":{"code":"Running"},"creationData":{"sourceResourceId":"s"},"upgradeStrategy":"Rolling",
		"localDNSProfile":{"mode":"Required","state":"Enabled"},"nodeTaints":["a=b:NoSchedule"],
		"nodeLabels":{"team":"a","agentpool":"apps","kubernetes.azure.com/scalesetpriority":"spot"},"tags":{"cost":"1",`+heldTags+`}`)
	body, err := original.cloneAt(original.raw, "1.35.5")
	must(t, err)
	got, err := json.Marshal(body)
	must(t, err)
	want := `{"properties":{"mode":"User","count":0,"orchestratorVersion":"1.35.5","futureField":{"deep":[1]},
		"localDNSProfile":{"mode":"Required"},"enableAutoScaling":false,"minCount":null,"maxCount":null,
		"nodeTaints":["a=b:NoSchedule"],"nodeLabels":{"team":"a"},
		"tags":{"cost":"1","poolroll-pool":"apps","poolroll-generation":"1",` + heldTags + `}}}`
	if diff := cmp.Diff(canonical([]byte(want)), canonical(got)); diff != "" {
		t.Error(diff)
	}
}

func TestLineageNeedsTheNameThatItImplies(t *testing.T) {
	const tags = `"tags":{"poolroll-pool":"winapp","poolroll-generation":"2"}`
	for _, test := range []struct {
		name, os   string
		generation int
	}{
		{providers.CloneName("winapp", 2, 12, ""), "Linux", 2},
		{providers.CloneName("winapp", 2, 6, ""), "Windows", 2},
		{"copied", "Linux", 0},
	} {
		if got := parsePool(t, test.name, `"osType":"`+test.os+`",`+tags).lineage().Generation; got != test.generation {
			t.Errorf("%+v: got generation %d", test, got)
		}
	}
}

func TestUnsupportedPools(t *testing.T) {
	for properties, want := range map[string]string{
		`"type":"VirtualMachineScaleSets"`:                             "",
		`"type":"VirtualMachines"`:                                     "its type is VirtualMachines",
		`"mode":"Gateway"`:                                             "its mode is Gateway",
		`"powerState":{"code":"Stopped"}`:                              "start it",
		`"scaleDownMode":"Deallocate"`:                                 "set it to Delete",
		`"provisioningState":"Canceled"`:                               "",
		`"tags":{"poolroll-state":"delegated","poolroll-size":"3"}`:    tagRollSettings,
		`"tags":{"poolroll-owner-upgrade-settings":"x"}`:               tagState,
		`"tags":{` + strings.Replace(heldTags, "2-5", "2-5x", 1) + `}`: tagScaling,
		`"tags":{"poolroll-owner-mode":"User"}`:                        tagState,
	} {
		got := parsePool(t, "apps", properties).group("eastus").Unsupported
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", properties, got, want)
		}
	}
}

func TestOnlyOurOwnFailedResizeIsSafeToPut(t *testing.T) {
	const held = `,"tags":{` + heldTags + `}`
	for properties, unfinished := range map[string]bool{
		`"provisioningState":"Canceled"`:        true,
		`"provisioningState":"Failed"` + held:   false,
		`"provisioningState":"Canceled"` + held: false,
		`"provisioningState":"Failed","count":1,"orchestratorVersion":"1.36","currentOrchestratorVersion":"1.35.5"` + held: true,
	} {
		if got := parsePool(t, "apps", properties).resumeHazard(); (got != "") != unfinished {
			t.Errorf("%s: got %q", properties, got)
		}
	}
}

func TestParkedLimitsFitTheMachines(t *testing.T) {
	for count, want := range map[string]nodepool.Scaling{
		"0": {Auto: true, Min: 0, Max: 5},
		"3": {Auto: true, Min: 2, Max: 5},
		"7": {Auto: true, Min: 2, Max: 7},
	} {
		next, err := parsePool(t, "apps", `"count":`+count+`,"tags":{`+heldTags+`}`).fenced(nodepool.Fence{State: nodepool.Parked, Size: 3}, nil)
		if err != nil || next.scaling() != want || next.Mode != modeUser || next.Tags[tagScaling] != "2-5" {
			t.Errorf("count %s: got %+v, %+v, %v", count, next, next.scaling(), err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACopyOfAFencedPoolIsNotFenced(t *testing.T) {
	next, err := parsePool(t, "apps", `"count":3`).fenced(nodepool.Fence{State: nodepool.Fenced, Size: 3}, nil)
	must(t, err)
	for name, want := range map[string]nodepool.FenceState{"apps": nodepool.Fenced, "mine": nodepool.Unfenced} {
		pl := parsePool(t, name, `"count":3`)
		pl.Tags = next.Tags
		if got := pl.group("east").Fence.State; got != want {
			t.Errorf("%s is %q, not %q", name, got, want)
		}
	}
}
