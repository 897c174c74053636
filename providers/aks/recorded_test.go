package aks

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/testkit/recordings"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

func encode(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return text
}

func poolFrom(t *testing.T, body any) *pool {
	t.Helper()
	pl := &pool{}
	must(t, json.Unmarshal(encode(t, body), pl))
	return pl
}

func TestRecordedPoolsAreReadCopiedAndPutBack(t *testing.T) {
	for _, recorded := range recordings.AKS(t).Pools(t) {
		t.Run(recorded.Source+"/"+recorded.Name, func(t *testing.T) { expectFaithfulWrites(t, poolFrom(t, recorded)) })
	}
}

// Each is shaped like a real reply: AKS has added fields over the years, and spells sizes as it was given them.
func TestRealShapesAreReadCopiedAndPutBack(t *testing.T) {
	const linux = `"count":2,"orchestratorVersion":"1.34","currentOrchestratorVersion":"1.34.7","nodeImageVersion":"AKSUbuntu-2204gen2arm64containerd-202607.01.0",`
	for name, properties := range map[string]string{
		"sparse":  `"count":1,"mode":"System","orchestratorVersion":"1.34.7","nodeLabels":{},"nodeImageVersion":"AKSUbuntu-1804-2022.01.19"`,
		"below":   linux + `"enableAutoScaling":true,"minCount":4,"maxCount":9,"upgradeSettings":{}`,
		"gpu":     linux + `"vmSize":"standard_nc4as_t4_v3","gpuProfile":{"driver":"None"},"upgradeSettings":{"maxUnavailable":"0"}`,
		"preview": linux + `"upgradeStrategy":"Rolling","upgradeSettingsBlueGreen":{},"networkProfile":{},"workloadRuntime":"OCIContainer"`,
		"spot":    linux + `"scaleSetPriority":"Spot","spotMaxPrice":0.12345,"nodeLabels":{"` + spotLabel + `":"spot"},"nodeTaints":["` + spotLabel + `=spot:NoSchedule"]`,
		"win":     `"count":1,"osType":"Windows","orchestratorVersion":"1.34.7","nodeImageVersion":"AKSWindows-2022-containerd-20348.4000.260101"`,
	} {
		t.Run(name, func(t *testing.T) { expectFaithfulWrites(t, parsePool(t, name, properties)) })
	}
}

// expectFaithfulWrites fences a pool, copies it and frees it, taking each body for AKS's next reply.
func expectFaithfulWrites(t *testing.T, original *pool) {
	before := original.group("eastus")
	if before.Unsupported != "" {
		t.Skip(before.Unsupported)
	}
	// A pool that is being created may have no image yet.
	if image := before.Release.Image; before.Release.Version == "" || image != "" && !imageName.MatchString(image) {
		t.Errorf("its release is read as %s", before.Release)
	}
	put := func(pl *pool, fence nodepool.Fence) *pool {
		next, err := pl.fenced(fence, nil)
		must(t, err)
		body, err := next.applyTo(pl.raw)
		must(t, err)
		body.Name = pl.name
		return poolFrom(t, body)
	}
	held := put(original, nodepool.Fence{State: nodepool.Fenced, Size: original.Count})
	if diff := cmp.Diff(before.Settings, held.settings()); diff != "" {
		t.Errorf("the fence shows as an edit:\n%s", diff)
	}
	if diff := cmp.Diff(original.edit(), put(held, nodepool.Fence{}).edit()); diff != "" {
		t.Errorf("the restored pool differs:\n%s", diff)
	}

	body, err := held.cloneAt(original.raw, before.Release.Version)
	must(t, err)
	for _, name := range slices.Concat(readOnly, []string{"powerState", snapshotProperty}) {
		if body.Properties[name] != nil {
			t.Errorf("the copy has %s", name)
		}
	}
	copied := poolFrom(t, body)
	if original.spot() {
		// AKS adds it.
		copied.raw["nodeLabels"] = encode(t, withLabel(copied.Labels, spotLabel, "spot"))
	}
	if diff := cmp.Diff(before.Settings, copied.settings()); diff != "" {
		t.Errorf("the copy differs:\n%s", diff)
	}
}

func withLabel(labels map[string]string, key, text string) map[string]string {
	more := map[string]string{key: text}
	maps.Copy(more, labels)
	return more
}

func TestRecordedRepliesAreUnderstood(t *testing.T) {
	replies := recordings.AKS(t)
	answering := func(name string, body []byte) *provider {
		all := heldPool()
		all[name] = string(body)
		return serve(t, all, func(http.ResponseWriter, *http.Request) { t.Error("a change was sent") }).(*provider)
	}
	for _, reply := range replies.At(recordings.AKSCluster) {
		if got, err := answering("east", reply.Body).ControlPlane(t.Context()); err != nil || !skew.Older("1.0", got.Version) {
			t.Errorf("%s: the control plane is %+v, %v", reply.Source, got, err)
		}
	}
	for _, reply := range replies.At(recordings.AKSMachines) {
		// Its nextLink would lead to the real Azure.
		var page struct {
			Value []json.RawMessage `json:"value"`
		}
		must(t, json.Unmarshal(reply.Body, &page))
		got, err := answering("machines", encode(t, page)).listMachines(t.Context(), "apps")
		unread := func(m nodepool.Machine) bool {
			return m.ID == "" || !strings.HasPrefix(m.ProviderID, "azure:///subscriptions/")
		}
		if err != nil || len(got) != len(page.Value) || slices.ContainsFunc(got, unread) {
			t.Errorf("%s: the machines are %+v, %v", reply.Source, got, err)
		}
	}
	for _, reply := range replies.At(recordings.AKSUpgradeProfile) {
		if got, err := answering("default", reply.Body).readOffer(t.Context(), "apps"); err != nil || got.runs == "" || !imageName.MatchString(got.latestImage) {
			t.Errorf("%s: the offer is %+v, %v", reply.Source, got, err)
		}
	}
	for _, reply := range replies.At(recordings.AKSOperation) {
		ended, err := answering("operation", reply.Body).Poll(t.Context(), providers.Operation(`{"path":"/operation"}`))
		if ended == strings.Contains(string(reply.Body), `"InProgress"`) {
			t.Errorf("%s: got %t, %v for %s", reply.Source, ended, err, reply.Body)
		}
	}
}

// Every field that the emulator lacks is listed. One that most replies have is AKS's own, and must not be lacking.
func TestRecordedFieldsAreEmulated(t *testing.T) {
	replies := recordings.AKS(t)
	_, p, client := openSandbox(t, sandboxtest.Cluster{Pools: []sandboxtest.Pool{{Name: "plain", Nodes: 1, Zones: 3}}})
	d := driver{t, p, client}
	bodies := func(path recordings.AKSPath) (all [][]byte) {
		for _, reply := range replies.At(path) {
			all = append(all, reply.Body)
		}
		return all
	}
	var pools [][]byte
	for _, recorded := range replies.Pools(t) {
		pools = append(pools, encode(t, recorded))
	}
	d.expectFields("pool", pools, d.emulated("/agentPools/plain"))
	d.expectFields("cluster", bodies(recordings.AKSCluster), d.emulated(""))
	d.expectFields("list of machines", bodies(recordings.AKSMachines), d.emulated("/agentPools/plain/machines"))
	d.expectFields("upgrade profile", bodies(recordings.AKSUpgradeProfile), d.emulated("/agentPools/plain/upgradeProfiles/default"))

	handle, err := d.fence("plain", nodepool.Fenced, 1)()
	must(t, err)
	d.do(d.fence("plain", nodepool.Fenced, 1))
	var op operation
	var ended json.RawMessage
	must(t, json.Unmarshal([]byte(handle), &op))
	must(t, p.get(t.Context(), "read the operation", op.Path, &ended))
	d.expectFields("operation", bodies(recordings.AKSOperation), ended)
}

func (d driver) expectFields(what string, recorded [][]byte, emulated []byte) {
	counts := map[string]int{}
	for _, reply := range recorded {
		for _, field := range recordings.Missing(d.t, reply, emulated) {
			counts[field]++
		}
	}
	for _, field := range slices.Sorted(maps.Keys(counts)) {
		line := fmt.Sprintf("a default %s lacks %s, which %d of %d replies have", what, field, counts[field], len(recorded))
		if counts[field] > len(recorded)/2 {
			d.t.Error(line)
		} else {
			d.t.Log(line)
		}
	}
}
