package aks

import (
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/poolroll/poolroll/internal/calls"
)

const envCallRate = "POOLROLL_AZURE_CALL_RATE"

// defaultLimit leaves others some of what AKS gives a subscription: one call a second, after 60.
var defaultLimit = calls.Limit{PerSecond: 0.9, Burst: 50}

// rationing holds each request to the subscription's budgets. AKS counts the polls of operations apart, and allows twice as many.
type rationing struct{ calls, polls *calls.Budget }

func rationingOf(subscription string, s settings) rationing {
	account := s.endpoint + "/" + strings.ToLower(subscription)
	polls := calls.Limit{PerSecond: 2 * s.limit.PerSecond, Burst: 2 * s.limit.Burst}
	return rationing{calls: calls.BudgetOf(account, s.limit), polls: calls.BudgetOf(account+"/polls", polls)}
}

func (r rationing) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	budget := r.calls
	if strings.Contains(raw.URL.Path, "/locations/") && !strings.HasSuffix(raw.URL.Path, "/kubernetesVersions") {
		budget = r.polls
	}
	if raw.Method == http.MethodPut {
		// Each pool, and the cluster, has an allowance of its own for these.
		return request.Next()
	}
	return budget.Send(raw.Context(), raw.Method == http.MethodGet, request.Next)
}

// askOnce answers a look's second GET of an address with its first. A plan would otherwise read the cluster for every pool and strategy.
type askOnce struct{}

func (askOnce) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	if raw.Method != http.MethodGet {
		return request.Next()
	}
	response, err := calls.Once(raw.Context(), raw.URL.String(), request.Next)
	if err == nil && response.StatusCode != http.StatusOK {
		calls.Forget(raw.Context(), raw.URL.String())
	}
	return response, err
}
