package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func TestAKSPoolsStayAsTheirOwnersHadThem(t *testing.T) {
	t.Parallel()
	pool := func(name string, nodes int, block string) sandboxtest.Pool {
		return sandboxtest.Pool{Name: name, Nodes: nodes, AKS: json.RawMessage(block)}
	}
	w := newWorld(t, sandboxtest.Cluster{Name: "east", Cloud: "aks", Timings: quick, Pools: []sandboxtest.Pool{
		pool("system", 1, `{"minCount":1,"maxCount":1,"labels":{"team":"a"},"tags":{"cost":"1"},"properties":{"vnetSubnetID":"/subnets/a"}}`),
		pool("spot", 1, `{"spot":true,"windows":true,"taints":["os=windows:NoSchedule"]}`),
		pool("empty", 0, `{"minCount":0,"maxCount":3,"version":"1.33"}`),
		pool("image", 1, `{"version":"1.36"}`),
		pool("current", 1, `{"version":"1.36","latestImage":true}`),
		pool("half", 2, `{"upgraded":1,"upgradeSettings":{"maxSurge":"50%","drainTimeoutInMinutes":45,"nodeSoakDurationInMinutes":1}}`),
		pool("dormant", 1, `{"properties":{"scaleDownMode":"Deallocate"}}`),
	}})
	var at fleet.AKS
	file := w.file(func(file *fleet.Upgrade) {
		at, file.Target.Image = file.Clusters[0].AKS, fleet.ImageLatest
		file.Clusters[0].Pools = []fleet.PoolChoice{
			{Name: "system"}, {Name: "spot"}, {Name: "empty"}, {Name: "image"}, {Name: "current"},
			{Name: "half", Overrides: fleet.Overrides{Strategy: fleet.Native}},
		}
	})
	before := aksPools(t, w, at)

	w.upgrade().expect(3, "dormant", "Deallocate", "half", "AKS resume it")
	if diff := cmp.Diff(before, aksPools(t, w, at)); diff != "" {
		t.Errorf("a refused upgrade changed the pools:\n%s", diff)
	}

	w.run("upgrade", "-f", file).expect(0)
	after, machines := aksPools(t, w, at), w.Show().Pools("east")
	release := cmpopts.IgnoreFields(armcontainerservice.ManagedClusterAgentPoolProfileProperties{},
		"OrchestratorVersion", "CurrentOrchestratorVersion", "NodeImageVersion", "ETag", "ProvisioningState")
	if diff := cmp.Diff(before, after, release, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("more than the release changed:\n%s", diff)
	}
	for name, now := range after {
		if untouched := name == "current" || name == "dormant"; untouched != (*now.ETag == *before[name].ETag) {
			t.Errorf("pool %s: its eTag went from %s to %s", name, *before[name].ETag, *now.ETag)
		}
		stale := slices.ContainsFunc(machines[name], func(m sandboxtest.Machine) bool { return !fleet.VersionAdmits(newVersion, m.Version) })
		if name != "dormant" && (stale || len(machines[name]) != int(*now.Count) || *now.ProvisioningState != "Succeeded" ||
			!fleet.VersionAdmits(newVersion, *now.CurrentOrchestratorVersion)) {
			t.Errorf("pool %s is %s at %s, with machines %+v", name, *now.ProvisioningState, *now.CurrentOrchestratorVersion, machines[name])
		}
	}
	if got, latest := *after["image"].NodeImageVersion, *before["current"].NodeImageVersion; got != latest {
		t.Errorf("pool image has %s, want %s", got, latest)
	}
}

// The pools are shaped like real replies, on a cluster whose Nodes name a security patch after their image.
func TestAKSPoolsAsTheCloudDescribesThem(t *testing.T) {
	t.Parallel()
	pool := func(name, more, properties string) sandboxtest.Pool {
		return sandboxtest.Pool{Name: name, Nodes: 1, AKS: json.RawMessage(`{` + more + `"properties":{"provisioningState":"Succeeded",` + properties + `}}`)}
	}
	w := newWorld(t, sandboxtest.Cluster{Name: "east", Cloud: "aks", Timings: quick, Pools: []sandboxtest.Pool{
		pool("sparse", `"cluster":{"properties":{"autoUpgradeProfile":{"nodeOSUpgradeChannel":"SecurityPatch"}}},
			"fillsIn":{"onUpgrade":{"workloadRuntime":"OCIContainer"}},`, `"mode":"System","orchestratorVersion":"1.34.2"`),
		pool("arm", "", `"vmSize":"Standard_D2ps_v6","orchestratorVersion":"1.34","currentOrchestratorVersion":"1.34.7",
			"artifactStreamingProfile":{"enabled":true},"creationData":{"sourceResourceId":"/snapshots/golden"}`),
		pool("gpu", "", `"vmSize":"standard_nc4as_t4_v3","gpuProfile":{"driver":"Install","nvidia":{"managementMode":"Managed"}},"upgradeSettings":{}`),
	}})
	w.upgradeAKSPoolsWithoutLoss([]fleet.PoolChoice{
		{Name: "sparse"},
		{Name: "arm", Overrides: fleet.Overrides{Strategy: fleet.Replace}},
		{Name: "gpu", Overrides: fleet.Overrides{Strategy: fleet.Native}},
	})
}

// upgradeAKSPoolsWithoutLoss checks that each pool of the cluster east reaches the new version, and keeps every value that it had.
func (w *world) upgradeAKSPoolsWithoutLoss(pools []fleet.PoolChoice) {
	t := w.t
	var at fleet.AKS
	file := w.file(func(file *fleet.Upgrade) { at, file.Clusters[0].Pools = file.Clusters[0].AKS, pools })
	before := aksPools(t, w, at)
	w.run("upgrade", "-f", file).expect(0)
	after := aksPools(t, w, at)
	if len(after) != len(before) {
		t.Errorf("the cluster went from %d pools to %d", len(before), len(after))
	}
	for _, pool := range pools {
		was, name := before[pool.Name], pool.Name
		for successor, now := range after {
			if stands := now.Tags["poolroll-pool"]; stands != nil && *stands == pool.Name {
				name = successor
			}
		}
		now := after[name]
		w.expectTier("east", name, int(*was.Count), newVersion)
		if strings.Count(*was.OrchestratorVersion, ".") != strings.Count(*now.OrchestratorVersion, ".") {
			t.Errorf("pool %s had the version %s, and has %s", name, *was.OrchestratorVersion, *now.OrchestratorVersion)
		}
		was.OrchestratorVersion, was.CurrentOrchestratorVersion, was.NodeImageVersion = nil, nil, nil
		was.ETag, was.ProvisioningState, was.Status, was.CreationData = nil, nil, nil, nil
		delete(now.Tags, "poolroll-pool")
		delete(now.Tags, "poolroll-generation")
		// AKS may fill in what was unset.
		unset := cmp.FilterPath(func(path cmp.Path) bool {
			field, is := path.Last().(cmp.StructField)
			if !is {
				return false
			}
			had, _ := field.Values()
			return had.IsZero()
		}, cmp.Ignore())
		if diff := cmp.Diff(was, now, unset, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("pool %s lost settings:\n%s", name, diff)
		}
	}
}

func aksPoolsClient(t *testing.T, w *world, at fleet.AKS) *armcontainerservice.AgentPoolsClient {
	t.Helper()
	endpoint := w.Variable("POOLROLL_AZURE_ENDPOINT")
	options := azcore.ClientOptions{
		Transport: &http.Client{Transport: w.Transport()},
		Cloud: cloud.Configuration{
			ActiveDirectoryAuthorityHost: w.Variable("AZURE_AUTHORITY_HOST"),
			Services:                     map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: endpoint, Audience: endpoint}},
		},
	}
	credential, err := azidentity.NewClientSecretCredential(w.Variable("AZURE_TENANT_ID"), w.Variable("AZURE_CLIENT_ID"), w.Variable("AZURE_CLIENT_SECRET"),
		&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	check(t, err)
	client, err := armcontainerservice.NewAgentPoolsClient(at.Subscription, credential, &arm.ClientOptions{ClientOptions: options})
	check(t, err)
	return client
}

// aksPools reads a cluster's pools with Azure's SDK, and nothing of poolroll's.
func aksPools(t *testing.T, w *world, at fleet.AKS) map[string]*armcontainerservice.ManagedClusterAgentPoolProfileProperties {
	t.Helper()
	client := aksPoolsClient(t, w, at)
	pools := map[string]*armcontainerservice.ManagedClusterAgentPoolProfileProperties{}
	for pager := client.NewListPager(at.ResourceGroup, at.Cluster, nil); pager.More(); {
		page, err := pager.NextPage(t.Context())
		check(t, err)
		for _, pool := range page.Value {
			pools[*pool.Name] = pool.Properties
		}
	}
	return pools
}
