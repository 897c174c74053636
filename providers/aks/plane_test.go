package aks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/providers"
)

const regionVersions = `{"values":[
	{"version":"1.32","capabilities":{"supportPlan":["AKSLongTermSupport"]},"patchVersions":{"1.32.9":{}}},
	{"version":"1.34","capabilities":{"supportPlan":["KubernetesOfficial"]},"patchVersions":{"1.34.7":{"upgrades":["1.35.9","1.35.10"]}}},
	{"version":"1.35","patchVersions":{"1.35.9":{"upgrades":["1.35.10","1.36.3"]},"1.35.10":{"upgrades":["1.36.1","1.36.3"]}}},
	{"version":"1.36","patchVersions":{"1.36.1":{},"1.36.3":{"upgrades":["1.37.0"]}}},
	{"version":"1.37","isPreview":true,"patchVersions":{"1.37.0":{}}}]}`

// planeReplies are for a cluster at a patch that the region no longer lists. The more properties override its own.
func planeReplies(more string) map[string]string {
	return map[string]string{
		"east": `{"location":"eastus","eTag":"e","properties":{"provisioningState":"Succeeded","kubernetesVersion":"1.34",` +
			`"currentKubernetesVersion":"1.34.2"` + more + `}}`,
		"kubernetesVersions": regionVersions,
		"default": `{"properties":{"controlPlaneProfile":{"upgrades":[
			{"kubernetesVersion":"1.35.10"},{"kubernetesVersion":"1.35.9"},{"kubernetesVersion":"1.34.7"}]}}}`,
		"agentPools": `{"value":[]}`,
	}
}

func planeAt(state, asked, current string) string {
	return fmt.Sprintf(`,"provisioningState":%q,"kubernetesVersion":%q,"currentKubernetesVersion":%q`, state, asked, current)
}

func TestRoutes(t *testing.T) {
	const (
		channel    = `,"autoUpgradeProfile":{"upgradeChannel":"patch"}`
		failedPool = `,"agentPoolProfiles":[{"name":"apps","provisioningState":"Failed"}]`
		force      = `,"upgradeSettings":{"overrideSettings":{"forceUpgrade":true,"until":"%d-01-01T00:00:00Z"}}`
	)
	for name, test := range map[string]struct{ cluster, target, route, refusal string }{
		"two minors":                 {route: "1.34.2 [1.35.10 1.36.3]"},
		"an exact version":           {target: "1.36.1", route: "1.34.2 [1.35.10 1.36.1]"},
		"the latest patch":           {target: "latestPatch", route: "1.34.2 [1.34.7]"},
		"its own minor":              {cluster: channel, target: "1.34", route: "1.34.2 []"},
		"its own version":            {cluster: channel, target: "controlPlane", route: "1.34.2 []"},
		"a preview by name":          {target: "1.37.0", route: "1.34.2 [1.35.10 1.36.3 1.37.0]"},
		"a preview unasked":          {target: "1.37", refusal: "1.37.0 (a preview"},
		"not on offer":               {target: "1.35.2", refusal: "choose from [1.34.7, 1.35.9, 1.35.10]"},
		"lower":                      {target: "1.33", refusal: "back to 1.33"},
		"under way":                  {cluster: planeAt("Upgrading", "1.35", "1.34.2"), route: "1.34.2 [1.35.10 1.36.3]"},
		"under way, at the target":   {cluster: planeAt("Upgrading", "1.35.9", "1.35.9"), route: "1.35 [1.35.9 1.36.3]"},
		"failed at the target":       {cluster: planeAt("Failed", "1.36.3", "1.36.3"), route: "1.36 [1.36.3]"},
		"failed, and not asked for":  {cluster: planeAt("Failed", "1.35", "1.34.2"), target: "latestPatch", refusal: "does not ask for that minor"},
		"failed for a pool":          {cluster: planeAt("Failed", "1.36.3", "1.36.3") + failedPool, route: "1.36.3 []"},
		"out of support":             {cluster: planeAt("Succeeded", "1.32", "1.32.9"), refusal: "out of support"},
		"an auto-upgrade channel":    {cluster: channel, refusal: "auto-upgrade channel patch"},
		"a channel for the OS alone": {cluster: `,"autoUpgradeProfile":{"upgradeChannel":"none","nodeOSUpgradeChannel":"NodeImage"}`, target: "1.35", route: "1.34.2 [1.35.10]"},
		"an availability set":        {cluster: `,"agentPoolProfiles":[{"name":"old","type":"AvailabilitySet"}]`, refusal: "pool old in an availability set"},
		"auto-provisioning":          {cluster: `,"nodeProvisioningProfile":{"mode":"Auto"}`, refusal: "auto-provisioning"},
		"stopped":                    {cluster: `,"powerState":{"code":"Stopped"}`, refusal: "is stopped"},
		"forced":                     {cluster: fmt.Sprintf(force, 2999), refusal: "forceUpgrade on until 2999"},
		"once forced":                {cluster: fmt.Sprintf(force, 2001), target: "1.35", route: "1.34.2 [1.35.10]"},
	} {
		t.Run(name, func(t *testing.T) {
			route, err := serve(t, planeReplies(test.cluster), nil).(*provider).Route(t.Context(), cmp.Or(test.target, "1.36"))
			if test.refusal != "" {
				expectFailure(t, err, providers.Refused, test.refusal)
			} else if got := fmt.Sprint(route.From, " ", route.Via); err != nil || got != test.route {
				t.Errorf("got %s, %v; want %s", got, err, test.route)
			}
		})
	}
}

func TestAHopChangesOnlyTheVersionAndSendsNoPool(t *testing.T) {
	replies := planeReplies(`,"futureField":{"size":9007199254740993},"servicePrincipalProfile":{"clientId":"c"},
		"agentPoolProfiles":[{"name":"minor","orchestratorVersion":"1.34"},{"name":"absent"}]`)
	sent := make(chan string, 1)
	p := serve(t, replies, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- r.Header.Get("If-Match") + " " + string(body)
	}).(*provider)
	op, err := p.UpgradePlane(t.Context(), poolkind.PlaneRequest{Version: "1.35.10"})
	must(t, err)
	want := `e {"eTag":"e","location":"eastus","properties":{"currentKubernetesVersion":"1.34.2","futureField":{"size":9007199254740993},` +
		`"kubernetesVersion":"1.35.10","provisioningState":"Succeeded"}}`
	if diff := gocmp.Diff(want, <-sent); diff != "" {
		t.Error(diff)
	}
	_, err = p.Poll(t.Context(), op)
	expectFailure(t, err, providers.Refused, "left it at 1.34.2")
}

func TestAHopSendsNothingUnlessAllIsSettled(t *testing.T) {
	for words, test := range map[string]struct {
		cluster, pool string
		kind          providers.Kind
	}{
		"pool apps is Scaling":  {pool: "Scaling", kind: providers.Busy},
		"pool apps is Canceled": {pool: "Canceled", kind: providers.Refused},
		"east is Updating":      {cluster: planeAt("Updating", "1.34", "1.34.2"), kind: providers.Busy},
		"east is Upgrading":     {cluster: planeAt("Upgrading", "1.34.7", "1.34.7"), kind: providers.Busy},
		"not one hop":           {cluster: planeAt("Succeeded", "1.33", "1.33.1"), kind: providers.Refused},
		"beyond 1.35.10":        {cluster: planeAt("Failed", "1.36.3", "1.36.3"), kind: providers.Refused},
		"channel rapid":         {cluster: `,"autoUpgradeProfile":{"upgradeChannel":"rapid"}`, kind: providers.Refused},
	} {
		replies := planeReplies(test.cluster)
		replies["agentPools"] = fmt.Sprintf(`{"value":[{"name":"apps","properties":{"provisioningState":%q}}]}`, cmp.Or(test.pool, "Succeeded"))
		p := serve(t, replies, func(http.ResponseWriter, *http.Request) { t.Errorf("%s: a PUT was sent", words) }).(*provider)
		_, err := p.UpgradePlane(t.Context(), poolkind.PlaneRequest{Version: "1.35.10"})
		expectFailure(t, err, test.kind, words)
	}
}

func TestARefusalForRemovedAPIsNamesEachAndNeverAdvisesForce(t *testing.T) {
	const use = `\t* usage has been detected on API batch.%s.v1beta1, and was recently seen at: 2026-03-23 20:57:18 +0000 UTC, which will be removed in 1.35\n`
	var f fault
	must(t, json.Unmarshal(fmt.Appendf(nil, `{"code":"ValidationError","message":"%s 2 errors occurred:\n`+use+use+`"}`,
		strings.Repeat("Set forceUpgrade. ", 100), "jobs", "cronjobs"), &f))
	err := f.explain("upgrade", http.StatusBadRequest)
	expectFailure(t, err, providers.Refused, "batch.jobs.v1beta1")
	expectFailure(t, err, providers.Refused, "batch.cronjobs.v1beta1")
	if strings.Contains(err.Error(), "force") {
		t.Errorf("it advises force: %v", err)
	}
}
