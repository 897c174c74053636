package gke

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

const (
	listInsights  = "recommender.containerDiagnosisInsights.list"
	insightSource = "GKE's insights"
)

// insight is the part of the Recommender API's Insight that a review needs. One GET does not warrant that API's SDK.
type insight struct {
	Subtype     string          `json:"insightSubtype"`
	Description string          `json:"description"`
	Targets     []string        `json:"targetResources"`
	Content     json.RawMessage `json:"content"`
}

// readInsights includes those that were dismissed, which only hides them in Google's console.
func (p *provider) readInsights(ctx context.Context) (own []insight, err error) {
	if p.services.recommender == "" {
		return nil, providers.Errorf(providers.Refused, "other addresses of Google's APIs are overridden, so set %s too", envRecommenderEndpoint)
	}
	list := p.services.recommender + "/v1/" + p.locationPath() + "/insightTypes/google.container.DiagnosisInsight/insights"
	for next := list; ; {
		var page struct {
			Insights []insight `json:"insights"`
			Next     string    `json:"nextPageToken"`
		}
		reply, err := query(ctx, p.client, http.MethodGet, next, nil)
		if err == nil {
			err = json.Unmarshal(reply, &page)
		}
		if err != nil {
			return own, failure(err, "list the Recommender's insights in "+p.locationPath(), listInsights)
		}
		for _, found := range page.Insights {
			if slices.ContainsFunc(found.Targets, func(link string) bool { return linkPart(link, "clusters") == p.location.Cluster }) {
				own = append(own, found)
			}
		}
		if page.Next == "" {
			return own, nil
		}
		next = list + "?pageToken=" + url.QueryEscape(page.Next)
	}
}

// removal matches subtypes such as DEPRECATION_K8S_1_32_API and DEPRECATION_K8S_1_24_DOCKERSHIM.
var removal = regexp.MustCompile(`^DEPRECATION_K8S_(\d+)_(\d+)_`)

func reviewInsights(insights []insight, from, to string) (review poolkind.RouteReview) {
	for _, found := range insights {
		finding := runs.Finding{
			Code: spec.CodeUpgradeInsight, Severity: runs.Warning, Object: spec.Object{Kind: "Insight", Name: found.Subtype},
			Message: "GKE has seen the use of something deprecated: " + cloudtext.OneLine(found.Description),
			Fix:     "follow the insight's recommendation in Google's console; it outlives the use by up to 30 days",
		}
		match := removal.FindStringSubmatch(found.Subtype)
		if match == nil {
			if strings.HasPrefix(found.Subtype, "DEPRECATION_") {
				review.Findings = append(review.Findings, finding)
			}
			continue
		}
		removedIn := match[1] + "." + match[2]
		switch minor := spec.MinorOf(removedIn); {
		case strings.HasSuffix(found.Subtype, "_API"):
			review.Uses = append(review.Uses, found.uses(removedIn)...)
		case minor > spec.MinorOf(from) && minor <= spec.MinorOf(to):
			finding.Severity = runs.Blocker
			review.Findings = append(review.Findings, finding)
		}
	}
	return review
}

// uses is never empty: the content has no schema, and one that cannot be read still tells of a use.
func (i insight) uses(removedIn string) (uses []journey.APIUse) {
	var content struct {
		APIs []struct {
			Path    string          `json:"api"`
			Clients json.RawMessage `json:"deprecatedClientStats"`
		} `json:"apiDeprecationInsight"`
	}
	if json.Unmarshal(i.Content, &content) != nil || len(content.APIs) == 0 {
		return []journey.APIUse{{RemovedIn: removedIn, Source: insightSource}}
	}
	for _, api := range content.APIs {
		use := journey.APIUse{RemovedIn: removedIn, Source: insightSource, Callers: userAgents(api.Clients)}
		if match := apiPath.FindStringSubmatch(api.Path); match != nil {
			use.Group, use.Version, use.Resource = match[1], match[2], strings.ToLower(match[3])
		}
		uses = append(uses, use)
	}
	return uses
}

var apiPath = regexp.MustCompile(`^/(?:api|apis/([\w.-]+))/(\w+)/([\w.-]+)`)

// userAgents takes a list of clients, or a single one as in Google's own example.
func userAgents(encoded json.RawMessage) (agents []string) {
	type client struct {
		UserAgent string `json:"userAgent"`
	}
	var clients []client
	if one := (client{}); json.Unmarshal(encoded, &clients) != nil && json.Unmarshal(encoded, &one) == nil {
		clients = []client{one}
	}
	for _, c := range clients {
		if c.UserAgent != "" {
			agents = append(agents, cloudtext.OneLine(c.UserAgent))
		}
	}
	return agents
}
