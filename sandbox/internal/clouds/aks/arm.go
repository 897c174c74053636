package aks

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const maxBody = 4 << 20

var apiVersionForm = regexp.MustCompile(`^20\d\d-\d\d-\d\d(-preview)?$`)

// object is a JSON object that is only ever written.
type object map[string]any

// call is a signed-in request. Its handler runs with the emulator's lock held.
type call struct {
	*http.Request
	body    []byte
	version apiVersion
	cluster *cluster
	// pool is nil unless the path names one that exists.
	pool *pool
}

type reply struct {
	status int
	header map[string]string
	body   object
	// changed is set if the call took effect, so that its reply can be lost.
	changed bool
}

// fault is an error in Azure's terms.
type fault struct {
	Code    string `json:"code"`
	Subcode string `json:"subcode,omitempty"`
	Message string `json:"message"`
}

func faultf(code, format string, args ...any) *fault {
	return &fault{Code: code, Message: fmt.Sprintf(format, args...)}
}

// fromAKS is the flat body in which the AKS service refuses.
func (f *fault) fromAKS(status int) reply {
	return reply{status: status, body: object{"code": f.Code, "subcode": f.Subcode, "message": f.Message, "details": nil}}
}

// fromARM is the wrapped body in which Resource Manager, in front of it, refuses.
func (f *fault) fromARM(status int) reply {
	return reply{status: status, body: object{"error": f}}
}

func ok(body object) reply { return reply{status: http.StatusOK, body: body} }

func (e *emulator) serve(handle func(*call) reply) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { e.write(w, e.answer(r, handle)) }
}

func (e *emulator) answer(r *http.Request, handle func(*call) reply) reply {
	token, found := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	version := r.URL.Query().Get("api-version")
	foreign, _ := e.verify(token, otherTenant, e.cfg.URL)
	issued, current := e.verify(token, tenant, e.cfg.URL)
	switch {
	case !found:
		return faultf("AuthenticationFailed", "Authentication failed. The 'Authorization' header is missing.").fromARM(http.StatusUnauthorized)
	case foreign:
		return faultf("InvalidAuthenticationTokenTenant", "The access token is from the wrong issuer 'https://sts.windows.net/%s/'. "+
			"It must match the tenant 'https://sts.windows.net/%s/' associated with this subscription.", otherTenant, tenant).fromARM(http.StatusUnauthorized)
	case !issued:
		return faultf("InvalidAuthenticationToken", "The access token is invalid, or for another audience.").fromARM(http.StatusUnauthorized)
	case !current:
		return e.expiredToken()
	case version == "":
		return faultf("MissingApiVersionParameter", "The api-version query parameter is required for all requests.").fromARM(http.StatusBadRequest)
	case !apiVersionForm.MatchString(version):
		return faultf("InvalidApiVersionParameter", "The api-version '%s' is invalid.", version).fromARM(http.StatusBadRequest)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if err != nil {
		return faultf("InvalidRequestContent", "The request content could not be read: %v.", err).fromARM(http.StatusBadRequest)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return handle(&call{Request: r, body: body, version: apiVersion(version)})
}

func (e *emulator) expiredToken() reply {
	r := faultf("ExpiredAuthenticationToken", "The access token expiry UTC time is earlier than current UTC time '%s'.",
		time.Now().UTC().Format(time.DateTime)).fromARM(http.StatusUnauthorized)
	r.header = map[string]string{"WWW-Authenticate": fmt.Sprintf(`Bearer authorization_uri="%s/%s", error="invalid_token"`, e.cfg.URL, tenant)}
	return r
}

func (e *emulator) write(w http.ResponseWriter, r reply) {
	for name, text := range r.header {
		w.Header().Set(name, text)
	}
	if r.body == nil {
		w.WriteHeader(r.status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	if err := json.NewEncoder(w).Encode(r.body); err != nil {
		e.cfg.Log.Warn("cannot write a reply", "error", err)
	}
}

// withCluster finds the cluster in the path, and applies its permissions, rate limits and faults.
func (e *emulator) withCluster(action string, handle func(*call) reply) func(*call) reply {
	return func(r *call) reply {
		r.cluster = e.clusters[strings.ToLower(r.PathValue("cluster"))]
		switch {
		case !strings.EqualFold(r.PathValue("subscription"), subscription):
			return unknownSubscription(r)
		case !strings.EqualFold(r.PathValue("group"), resourceGroup):
			return faultf("ResourceGroupNotFound", "Resource group '%s' could not be found.", r.PathValue("group")).fromARM(http.StatusNotFound)
		case r.cluster == nil:
			return faultf("ResourceNotFound", "The Resource 'Microsoft.ContainerService/managedClusters/%s' under resource group '%s' was not found.",
				r.PathValue("cluster"), resourceGroup).fromARM(http.StatusNotFound)
		case r.version.preview() && r.cluster.extras.NoPreview:
			return faultf("NoRegisteredProviderFound", "No registered resource provider found for location '%s' and API version '%s'.",
				region, r.version).fromARM(http.StatusBadRequest)
		}
		if !e.allows(r.cluster, action) {
			return forbidden(action, r.URL.Path)
		}
		r.pool = r.cluster.pools[r.PathValue("pool")]
		allowance, limit := &e.calls, otherCalls
		switch {
		case r.Method == http.MethodPut && r.pool != nil:
			allowance, limit = &r.pool.puts, poolPuts
		case r.Method == http.MethodPut && r.PathValue("pool") == "":
			allowance, limit = &r.cluster.plane.puts, clusterPuts
		}
		if wait := r.cluster.ration(allowance, limit); wait > 0 {
			return throttled(wait)
		}
		answer := handle(r)
		if answer.changed && r.cluster.ReplyLost() {
			return faultf("InternalServerError", "Encountered an internal server error.").fromARM(http.StatusInternalServerError)
		}
		return answer
	}
}

func withPool(handle func(*call) reply) func(*call) reply {
	return func(r *call) reply {
		if r.pool == nil {
			return faultf("NotFound", "Could not find the agentpool: %s in subscription: %s, resourceGroup: %s, resourceName: %s.",
				r.PathValue("pool"), subscription, resourceGroup, r.cluster.Spec.Name).fromAKS(http.StatusNotFound)
		}
		return handle(r)
	}
}

// limit is a burst of calls, and the real time in which one comes back.
type limit struct {
	burst  int
	refill time.Duration
}

var (
	poolPuts       = limit{20, time.Minute}
	clusterPuts    = limit{20, time.Minute}
	operationPolls = limit{200, time.Second / 2}
	otherCalls     = limit{60, time.Second}
)

// bucket is an allowance of calls. Its zero value is full.
type bucket struct{ fullAt time.Time }

// ration spends one call, or returns how long the caller must wait.
func (c *cluster) ration(b *bucket, l limit) time.Duration {
	if c.Throttled() {
		return time.Second
	}
	refill := c.Scale(l.refill)
	debt := max(time.Until(b.fullAt), 0) + refill
	if wait := debt - time.Duration(l.burst)*refill; wait > 0 {
		return wait
	}
	b.fullAt = time.Now().Add(debt)
	return 0
}

func throttled(wait time.Duration) reply {
	seconds := strconv.Itoa(int(math.Ceil(wait.Seconds())))
	r := faultf("Throttled", "The request limit has been exceeded. Please retry again in %s seconds.", seconds).fromAKS(http.StatusTooManyRequests)
	r.header = map[string]string{"Retry-After": seconds}
	return r
}

// page returns the items after the call's cursor, of a list that is sorted by
// name. As on AKS, only an empty page has no nextLink.
func (e *emulator) page(r *call, items []object, size int) reply {
	query := r.URL.Query()
	found := []object{}
	after := query.Get("skipToken")
	for _, item := range items {
		if name := fmt.Sprint(item["name"]); name > after && len(found) < size {
			found = append(found, item)
			query.Set("skipToken", name)
		}
	}
	if len(found) == 0 {
		return ok(object{"value": found})
	}
	return ok(object{"value": found, "nextLink": e.cfg.URL + r.URL.EscapedPath() + "?" + query.Encode()})
}
