package eks

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
)

// restCall is a request to EKS's own API.
type restCall struct {
	*http.Request
	body []byte
}

func (c restCall) decode(into any) *apiError {
	if err := json.Unmarshal(c.body, into); err != nil {
		return invalidParameter("The request body is not valid: %v", err)
	}
	return nil
}

func invalidParameter(format string, args ...any) *apiError {
	return badRequest("InvalidParameterException", format, args...)
}

func notFound(format string, args ...any) *apiError {
	return fail(http.StatusNotFound, "ResourceNotFoundException", format, args...)
}

func inUse(format string, args ...any) *apiError {
	return fail(http.StatusConflict, "ResourceInUseException", format, args...)
}

type restRoute struct {
	pattern, action string
	handle          func(*region, restCall) (any, *apiError)
}

var restRoutes = []restRoute{
	{"GET /clusters", "ListClusters", (*region).listClusters},
	{"GET /clusters/{cluster}", "DescribeCluster", (*region).describeCluster},
	{"GET /clusters/{cluster}/node-groups", "ListNodegroups", (*region).listNodegroups},
	{"POST /clusters/{cluster}/node-groups", "CreateNodegroup", idempotent((*region).createNodegroup)},
	{"GET /clusters/{cluster}/node-groups/{name}", "DescribeNodegroup", onNodegroup((*region).describeNodegroup)},
	{"DELETE /clusters/{cluster}/node-groups/{name}", "DeleteNodegroup", onNodegroup((*region).deleteNodegroup)},
	{"POST /clusters/{cluster}/node-groups/{name}/update-config", "UpdateNodegroupConfig", idempotent(onNodegroup(updating((*region).updateConfig, (*nodegroup).admitsConfig)))},
	{"POST /clusters/{cluster}/node-groups/{name}/update-version", "UpdateNodegroupVersion", idempotent(onNodegroup(updating((*region).updateVersion, (*nodegroup).admitsVersion)))},
	{"GET /clusters/{cluster}/updates", "ListUpdates", (*region).listUpdates},
	{"GET /clusters/{cluster}/updates/{id}", "DescribeUpdate", (*region).describeUpdate},
	{"POST /clusters/{cluster}/updates", "UpdateClusterVersion", idempotent((*region).updateClusterVersion)},
	{"GET /cluster-versions", "DescribeClusterVersions", (*region).describeClusterVersions},
	{"POST /clusters/{cluster}/insights", "ListInsights", (*region).listInsights},
	{"GET /clusters/{cluster}/insights/{id}", "DescribeInsight", (*region).describeInsight},
	{"POST /clusters/{cluster}/insights-refresh", "StartInsightsRefresh", (*region).startInsightsRefresh},
	{"GET /clusters/{cluster}/insights-refresh", "DescribeInsightsRefresh", (*region).describeInsightsRefresh},
	{"GET /addons/supported-versions", "DescribeAddonVersions", (*region).describeAddOnVersions},
	{"GET /clusters/{cluster}/addons", "ListAddons", (*region).listAddOns},
	{"GET /clusters/{cluster}/addons/{name}", "DescribeAddon", (*region).describeAddOn},
	{"POST /clusters/{cluster}/addons/{name}/update", "UpdateAddon", idempotent((*region).updateAddOn)},
	{"POST /tags/{arn}", "TagResource", onNodegroup((*region).tagResource)},
	{"DELETE /tags/{arn}", "UntagResource", onNodegroup((*region).untagResource)},
}

// restMux only matches paths: its handlers do nothing.
var restMux = func() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range restRoutes {
		mux.HandleFunc(route.pattern, func(http.ResponseWriter, *http.Request) {})
	}
	return mux
}()

func (r *region) routeEKS(request *http.Request, body []byte) call {
	restMux.ServeHTTP(httptest.NewRecorder(), request) // sets the request's pattern and path values
	for _, route := range restRoutes {
		if route.pattern == request.Pattern {
			return call{"eks", route.action, restNeeds(route.action, body), func() (any, *apiError) {
				if name := request.PathValue("cluster"); name != "" && name != r.ClusterName {
					return nil, notFound("No cluster found for name: %s.", name)
				}
				return route.handle(r, restCall{request, body})
			}}
		}
	}
	return call{service: "eks", action: request.Method + " " + request.URL.Path}
}

type nodegroupHandler func(*region, *nodegroup, restCall) (any, *apiError)

// onNodegroup adapts the handler of a call that names a node group, in whichever way.
func onNodegroup(handler nodegroupHandler) func(*region, restCall) (any, *apiError) {
	return func(r *region, c restCall) (any, *apiError) {
		name := cmp.Or(c.PathValue("name"), c.PathValue("arn"))
		for _, n := range r.nodegroups {
			if n.Name == name || n.ARN == name {
				return handler(r, n, c)
			}
		}
		return nil, notFound("No node group found for name: %s.", name)
	}
}

// updating lets an update begin on a DEGRADED node group that admits it.
func updating(handler nodegroupHandler, admits func(*nodegroup) bool) nodegroupHandler {
	return func(r *region, n *nodegroup, c restCall) (any, *apiError) {
		if refusal := r.plane.requireIdle(); refusal != nil {
			return nil, refusal
		}
		status := n.Status
		if status == statusDegraded && admits(n) {
			n.Status = statusActive
		}
		reply, refusal := handler(r, n, c)
		if refusal != nil {
			n.Status = status
			return nil, refusal
		}
		n.ModifiedAt = epoch()
		return reply, nil
	}
}

func idempotent(handler func(*region, restCall) (any, *apiError)) func(*region, restCall) (any, *apiError) {
	return func(r *region, c restCall) (any, *apiError) {
		var request struct{ ClientRequestToken string }
		if refusal := c.decode(&request); refusal != nil {
			return nil, refusal
		}
		mismatch := invalidParameter("The client request token was used with other parameters.")
		return r.once(request.ClientRequestToken, c.URL.Path+string(c.body), mismatch, func() (any, *apiError) { return handler(r, c) })
	}
}

func (r *region) listNodegroups(c restCall) (any, *apiError) {
	names, next, refusal := pageByKey(slices.Sorted(maps.Keys(r.nodegroups)), itself, c.FormValue("nextToken"), c.FormValue("maxResults"), shortPage)
	return struct {
		Names []string `json:"nodegroups"`
		Next  string   `json:"nextToken,omitempty"`
	}{append([]string{}, names...), next}, refusal
}

func (*region) tagResource(n *nodegroup, c restCall) (any, *apiError) {
	var request struct{ Tags map[string]string }
	if refusal := c.decode(&request); refusal != nil {
		return nil, refusal
	}
	tags := maps.Clone(n.Tags)
	maps.Copy(tags, request.Tags)
	if len(tags) > maxTags || !validTags(request.Tags) {
		return nil, badRequest("BadRequestException", "The tags are too many or not valid.")
	}
	n.Tags = tags
	return nil, nil
}

func (*region) untagResource(n *nodegroup, c restCall) (any, *apiError) {
	for _, key := range c.URL.Query()["tagKeys"] {
		delete(n.Tags, key)
	}
	return nil, nil
}

func validTags(tags map[string]string) bool {
	for key, value := range tags {
		if !validTag(key, value) {
			return false
		}
	}
	return true
}
