package gke

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// insight is the Recommender API's Insight, with the content of Google's example.
type insight struct {
	Name        string   `json:"name"`
	Subtype     string   `json:"insightSubtype"`
	Description string   `json:"description"`
	Targets     []string `json:"targetResources"`
	Category    string   `json:"category"`
	Severity    string   `json:"severity"`
	Period      string   `json:"observationPeriod"`
	State       fields   `json:"stateInfo"`
	Content     struct {
		APIs []deprecatedAPI `json:"apiDeprecationInsight"`
	} `json:"content"`
}

type deprecatedAPI struct {
	Path      string   `json:"api"`
	RemovedIn string   `json:"stopServingVersion"`
	Clients   []fields `json:"deprecatedClientStats,omitempty"`
}

// listInsights has one for each minor that removes an API in use, and only at the cluster's exact location.
func (c *cluster) listInsights(r call) (any, *refusal) {
	byMinor := map[string]*insight{}
	for _, api := range c.Spec.DeprecatedAPIs {
		minor := string(api.RemovedRelease)
		if minor == "" || r.PathValue("location") != c.location {
			continue
		}
		if byMinor[minor] == nil {
			byMinor[minor] = c.newInsight(minor)
		}
		used := deprecatedAPI{Path: api.Path(), RemovedIn: minor}
		if api.UserAgent != "" {
			used.Clients = []fields{fieldsOf(`{"userAgent": %q, "numberOfRequestsLast30Days": 288, "lastRequestTime": %q}`, api.UserAgent, timestamp())}
		}
		byMinor[minor].Content.APIs = append(byMinor[minor].Content.APIs, used)
	}
	found := paginate(r, slices.Collect(maps.Values(byMinor)), func(i *insight) string { return i.Subtype })
	return struct {
		Insights      []*insight `json:"insights,omitempty"`
		NextPageToken string     `json:"nextPageToken,omitempty"`
	}{found.Items, found.NextPageToken}, nil
}

func (c *cluster) newInsight(minor string) *insight {
	location := fmt.Sprintf("projects/%s/locations/%s", c.projectNumber, c.location)
	return &insight{
		Name:        fmt.Sprintf("%s/insightTypes/google.container.DiagnosisInsight/insights/%s-%d", location, c.id, minorOf(minor)),
		Subtype:     "DEPRECATION_K8S_" + strings.ReplaceAll(minor, ".", "_") + "_API",
		Description: "Clients have used APIs in the last 30 days that Kubernetes v" + minor + " removes.",
		Targets:     []string{"//container.googleapis.com/" + location + "/clusters/" + c.Spec.Name},
		Category:    "RELIABILITY", Severity: "HIGH", Period: "2592000s", State: fieldsOf(`{"state": "ACTIVE"}`),
	}
}
