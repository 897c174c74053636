package gke

import (
	"net/http"
	"strings"

	"github.com/poolroll/poolroll/internal/calls"
)

const envCallRate = "POOLROLL_GOOGLE_CALL_RATE"

// defaultLimit is our own choice: a project's quotas differ, and Google counts them by the minute.
var defaultLimit = calls.Limit{PerSecond: 10, Burst: 200}

// rationing holds each request to the project's budget.
type rationing struct {
	budget *calls.Budget
	next   http.RoundTripper
}

func (r rationing) RoundTrip(request *http.Request) (*http.Response, error) {
	// Compute lists a group's machines on a POST, and that is most of what a roll reads.
	isRead := request.Method == http.MethodGet || strings.HasSuffix(request.URL.Path, "/listManagedInstances")
	return r.budget.Send(request.Context(), isRead, func() (*http.Response, error) { return r.next.RoundTrip(request) })
}
