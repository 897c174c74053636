package eks

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

const (
	insightPassing = "PASSING"
	insightWarning = "WARNING"
	insightError   = "ERROR"
)

var insightStatuses = []string{insightPassing, insightWarning, insightError, "UNKNOWN"}

type insight struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Category string `json:"category"`
	Minor    string `json:"kubernetesVersion"`
	Status   struct {
		Status string `json:"status"`
		Reason string `json:"reason"`
	} `json:"insightStatus"`
	// Details are left out of a listing.
	Details insightDetails `json:"categorySpecificSummary,omitzero"`
}

type insightDetails struct {
	Deprecations []deprecation    `json:"deprecationDetails,omitempty"`
	AddOns       []map[string]any `json:"addonCompatibilityDetails,omitempty"`
}

type deprecation struct {
	Usage       string           `json:"usage"`
	StopServing string           `json:"stopServingVersion"`
	Clients     []map[string]any `json:"clientStats"`
}

type insightsRefresh struct {
	Status    string  `json:"status"`
	StartedAt float64 `json:"startedAt"`
	EndedAt   float64 `json:"endedAt,omitempty"`
}

// insights speak only of the minor after the one that they were made under.
func (r *region) insights() []insight {
	at := slices.IndexFunc(spec.Minors, func(minor string) bool { return cloud.MinorBefore(minor) == cmp.Or(r.plane.staleAt, r.cluster.Minor()) })
	if at < 0 {
		return nil
	}
	next := spec.Minors[at]
	found := map[string]insight{
		"Cluster health issues":                          judged(insightPassing, insightDetails{}),
		"Kubelet version skew":                           r.skewInsight(),
		"EKS add-on version compatibility":               r.addOnInsight(next),
		"Deprecated APIs removed in Kubernetes v" + next: r.deprecationInsight(next),
	}
	for name, status := range r.plane.Insights {
		found[name] = judged(status, found[name].Details)
	}
	var all []insight
	for _, name := range slices.Sorted(maps.Keys(found)) {
		i := found[name]
		i.ID, i.Name, i.Category, i.Minor = uuid.NewSHA1(uuid.Nil, []byte(name+next)).String(), name, "UPGRADE_READINESS", next
		all = append(all, i)
	}
	return all
}

func judged(status string, details insightDetails) insight {
	i := insight{Details: details}
	i.Status.Status, i.Status.Reason = status, "The check ended as "+status+"."
	return i
}

func (r *region) skewInsight() insight {
	if len(r.laggingGroups()) > 0 {
		return judged(insightWarning, insightDetails{})
	}
	return judged(insightPassing, insightDetails{})
}

func (r *region) addOnInsight(next string) insight {
	status, details := insightPassing, insightDetails{}
	for _, name := range slices.Sorted(maps.Keys(r.plane.addOns)) {
		compatible := addOnVersionsFor(name, next)
		details.AddOns = append(details.AddOns, map[string]any{"name": name, "compatibleVersions": compatible})
		if !slices.Contains(compatible, r.plane.addOns[name].Version) {
			status = insightError
		}
	}
	return judged(status, details)
}

func (r *region) deprecationInsight(next string) insight {
	// EKS lists every API that the minor removes, also those that nobody calls.
	details := insightDetails{Deprecations: []deprecation{{"/apis/unused.example.com/v1beta1/relics", next, []map[string]any{}}}}
	status := insightPassing
	for _, api := range r.cluster.Spec.DeprecatedAPIs {
		if string(api.RemovedRelease) != next {
			continue
		}
		client := map[string]any{"userAgent": api.UserAgent, "numberOfRequestsLast30Days": 1, "lastRequestTime": r.created}
		details.Deprecations = append(details.Deprecations, deprecation{api.Path(), next, []map[string]any{client}})
		status = insightError
	}
	return judged(status, details)
}

func (r *region) listInsights(c restCall) (any, *apiError) {
	var request struct {
		Filter    struct{ Categories, KubernetesVersions, Statuses []string }
		NextToken string
	}
	if refusal := c.decode(&request); refusal != nil {
		return nil, refusal
	}
	admits := func(filter []string, value string) bool { return len(filter) == 0 || slices.Contains(filter, value) }
	found := where(r.insights(), func(i insight) bool {
		f := request.Filter
		return admits(f.Categories, i.Category) && admits(f.KubernetesVersions, i.Minor) && admits(f.Statuses, i.Status.Status)
	})
	for i := range found {
		found[i].Details = insightDetails{}
	}
	found, next, refusal := page(found, request.NextToken, "", shortPage)
	return listing("insights", found, next), refusal
}

func (r *region) describeInsight(c restCall) (any, *apiError) {
	for _, i := range r.insights() {
		if i.ID == c.PathValue("id") {
			return map[string]insight{"insight": i}, nil
		}
	}
	return nil, notFound("No insight found for ID: %s", c.PathValue("id"))
}

func (r *region) describeInsightsRefresh(restCall) (any, *apiError) { return r.plane.refresh, nil }

func (r *region) startInsightsRefresh(restCall) (any, *apiError) {
	if r.plane.refresh.EndedAt == 0 {
		return nil, badRequest("InvalidRequestException", "An insights refresh is already in progress.")
	}
	r.plane.refresh = insightsRefresh{Status: "IN_PROGRESS", StartedAt: epoch()}
	go func() {
		if r.pause(30 * time.Second) {
			r.locked(func() { r.plane.staleAt, r.plane.refresh.Status, r.plane.refresh.EndedAt = "", "COMPLETED", epoch() })
		}
	}()
	return map[string]string{"status": r.plane.refresh.Status}, nil
}
