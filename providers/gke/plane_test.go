package gke

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

func TestHops(t *testing.T) {
	const from = "1.33.5-gke.10"
	offered := []string{"1.37.1-gke.1", "1.35.2-gke.1", "1.35.1-gke.1", "1.34.9-gke.10", "1.34.9-gke.9", "1.33.5-gke.20"}
	for target, want := range map[string]string{
		"": "[]", "controlPlane": "[]", "1.33": "[]", from: "[]", "1.33.4-gke.1": "[]",
		"latestPatch":  "[1.33.5-gke.20]",
		"1.35":         "[1.34.9-gke.10 1.35.2-gke.1]",
		"1.35.1":       "[1.34.9-gke.10 1.35.1-gke.1]",
		"1.34.9-gke.9": "[1.34.9-gke.9]",
		"1.32":         "takes no control plane back",
		"1.36":         "does not offer version 1.36 to this control plane, but others such as 1.37.1-gke.1",
		"1.37":         "leads through 1.36",
		"-":            "not a version",
	} {
		if via, err := hopsTo(target, from, offered); !strings.Contains(fmt.Sprint(via, err), want) || (err == nil) != strings.HasPrefix(want, "[") {
			t.Errorf("%q: got %v, %v, want %s", target, via, err, want)
		}
	}
}

func clusterFrom(t *testing.T, fields string) *containerpb.Cluster {
	cluster := &containerpb.Cluster{}
	must(t, protojson.Unmarshal([]byte("{"+fields+"}"), cluster))
	return cluster
}

func TestClustersWhoseControlPlaneIsRefused(t *testing.T) {
	const version = `"currentMasterVersion": "1.35.8-gke.700", `
	wantFailure(t, checkUpgradable(clusterFrom(t, version+`"autopilot": {"enabled": true}`)), providers.Refused, "Autopilot")
	wantFailure(t, checkUpgradable(clusterFrom(t, version+`"currentEmulatedVersion": "1.34"`)), providers.Refused, "emulates 1.34")
	must(t, checkUpgradable(clusterFrom(t, version+`"currentEmulatedVersion": "1.35"`)))
}

func TestReviewOfAControlPlane(t *testing.T) {
	const follows, stays = `"nodePools": [{"name": "apps", "management": {"autoUpgrade": true}}]`, `"nodePools": [{"name": "apps"}]`
	const channel, held, frozen = `, "releaseChannel": {"channel": "STABLE"}`, "warning auto-upgrade", "blocker maintenance-exclusion"
	now := time.Date(2030, 6, 1, 0, 0, 0, 0, time.UTC)
	excluding := func(scope string, firstDay, lastDay int, names ...string) string {
		for i, name := range names {
			names[i] = fmt.Sprintf(`%q: {"startTime": %q, "endTime": %q, "maintenanceExclusionOptions": {"scope": %q}}`,
				name, now.AddDate(0, 0, firstDay).Format(time.RFC3339), now.AddDate(0, 0, lastDay).Format(time.RFC3339), scope)
		}
		return `, "maintenancePolicy": {"window": {"maintenanceExclusions": {` + strings.Join(names, ",") + `}}}`
	}
	for name, c := range map[string]struct {
		cluster string
		patch   bool
		want    []string
	}{
		"regional":                {cluster: stays + `, "location": "europe-west10"`},
		"zonal":                   {cluster: stays + `, "location": "europe-west10-b"`, want: []string{"warning control-plane-outage"}},
		"a pool follows":          {cluster: follows, want: []string{held}},
		"ours":                    {cluster: follows + excluding("NO_UPGRADES", 0, 7, holdName)},
		"ours, to be renewed":     {cluster: follows + excluding("NO_UPGRADES", -5, 2, holdName), want: []string{held}},
		"the owner's":             {cluster: follows + excluding("NO_UPGRADES", 0, 30, "sale"), patch: true, want: []string{frozen}},
		"the owner's, of minors":  {cluster: follows + excluding("NO_MINOR_UPGRADES", 0, 30, "sale"), want: []string{frozen, held}},
		"the owner's, and patch":  {cluster: follows + excluding("NO_MINOR_OR_NODE_UPGRADES", 0, 30, "sale"), patch: true},
		"no room without a scope": {cluster: follows + excluding("NO_UPGRADES", 9, 10, "a", "b", "c"), want: []string{"blocker auto-upgrade"}},
		"room with a scope":       {cluster: follows + channel + excluding("NO_UPGRADES", 9, 10, "a", "b", "c"), want: []string{held}},
		"no room at all": {
			cluster: follows + channel + excluding("NO_MINOR_UPGRADES", 9, 10, strings.Split("abcdefghijklmnopqrst", "")...), want: []string{"blocker auto-upgrade"},
		},
	} {
		t.Run(name, func(t *testing.T) { wantFindings(t, reviewPlane(clusterFrom(t, c.cluster), !c.patch, now), c.want...) })
	}
}

func TestInsightsOfEveryShape(t *testing.T) {
	const path = "/v1/projects/p/locations/l/insightTypes/google.container.DiagnosisInsight/insights"
	about := func(cluster, subtype, content string) string {
		return fmt.Sprintf(`{"insightSubtype": %q, "content": %s, "stateInfo": {"state": "DISMISSED"},
			"targetResources": ["//container.googleapis.com/projects/123/locations/l/clusters/%s"]}`, subtype, content, cluster)
	}
	pages := map[string]string{
		"": `{"nextPageToken": "a+b", "insights": [` + about("other", "DEPRECATION_K8S_1_35_API", "{}") + `]}`,
		"a+b": `{"insights": [` + strings.Join([]string{
			about("c", "DEPRECATION_K8S_1_35_V1BETA1_API", `{"apiDeprecationInsight": [
				{"api": "/apis/networking.k8s.io/v1beta1/Ingress", "stopServingVersion": 1.35, "deprecatedClientStats": {"userAgent": "kubectl"}},
				{"api": "/api/v1/endpoints", "deprecatedClientStats": [{"userAgent": "a"}, {"userAgent": "b"}]}]}`),
			about("c", "DEPRECATION_K8S_1_36_API", `{"apiDeprecationInsight": "new"}`),
			about("c", "DEPRECATION_K8S_1_36_CERTIFICATE", "{}"), about("c", "DEPRECATION_K8S_1_24_DOCKERSHIM", "{}"),
			about("c", "DEPRECATION_CONTAINERD_V1_SCHEMA_IMAGES", "{}"), about("c", "PDB_UNPERMISSIVE", "{}"),
		}, ",") + `]}`,
	}
	serve(t).HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, pages[r.URL.Query().Get("pageToken")]) })
	p, err := open(t.Context(), somewhere)
	must(t, err)
	route := poolkind.Route{From: "1.34.9-gke.1", Via: []string{"1.35.8-gke.1", "1.36.3-gke.1"}}
	review, err := p.ReviewRoute(t.Context(), route)
	must(t, err)
	wantFindings(t, review.Findings, "blocker upgrade-insight", "warning upgrade-insight")
	if diff := cmp.Diff([]journey.APIUse{
		{Group: "networking.k8s.io", Version: "v1beta1", Resource: "ingress", RemovedIn: "1.35", Callers: []string{"kubectl"}, Source: insightSource},
		{Version: "v1", Resource: "endpoints", RemovedIn: "1.35", Callers: []string{"a", "b"}, Source: insightSource},
		{RemovedIn: "1.36", Source: insightSource},
	}, review.Uses); diff != "" {
		t.Error(diff)
	}

	t.Setenv(envRecommenderEndpoint, "")
	p, err = open(t.Context(), somewhere)
	must(t, err)
	// This comes first, so that a fault here sends nothing to Google.
	if p.services.recommender != "" {
		t.Fatalf("beside overridden endpoints, the Recommender is at %s", p.services.recommender)
	}
	review, err = p.ReviewRoute(t.Context(), route)
	must(t, err)
	wantFindings(t, review.Findings, envRecommenderEndpoint)
}

func TestAnOwnersEditOfThePolicyIsNotLost(t *testing.T) {
	const path = "/v1/projects/p/locations/l/clusters/edited"
	var version atomic.Int32
	sent := make(chan string, 2)
	routes := serve(t)
	routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"maintenancePolicy": {"resourceVersion": "%d", "newer": 1, "window": {"maintenanceExclusions": {%q: {}, "sale": {"newer": 2}}}}}`,
			version.Load(), holdName)
	})
	routes.HandleFunc(path+":setMaintenancePolicy", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- string(body)
		if version.CompareAndSwap(0, 1) {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, `{"name": "operation-1"}`)
	})
	p, err := open(t.Context(), spec.GKE{Project: "p", Location: "l", Cluster: "edited"})
	must(t, err)
	_, err = p.ReleasePools(t.Context())
	wantFailure(t, err, providers.Busy, "someone else")
	_, err = p.ReleasePools(t.Context())
	must(t, err)
	const want = `{"maintenancePolicy":{"newer":1,"resourceVersion":"1","window":{"maintenanceExclusions":{"sale":{"newer":2}}}}}`
	if got := []string{<-sent, <-sent}; got[1] != want {
		t.Errorf("sent %q", got)
	}
}
