package gke

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/poolroll/poolroll/internal/calls"
)

func TestOnlyReadsWaitForASpentBudget(t *testing.T) {
	budget := calls.BudgetOf(t.Name(), calls.Limit{PerSecond: 0.001, Burst: 1})
	budget.Spend()
	for _, c := range []struct {
		method, path string
		waits        bool
	}{
		{http.MethodGet, "/instanceGroupManagers/apps", true},
		{http.MethodPost, "/instanceGroupManagers/apps/listManagedInstances", true},
		{http.MethodPost, "/instanceGroupManagers/apps/deleteInstances", false},
	} {
		// A request that waits ends with its context, and never reaches the transport.
		ended, end := context.WithCancel(t.Context())
		end()
		request := httptest.NewRequestWithContext(ended, c.method, c.path, nil)
		response, err := rationing{budget: budget, next: refusingTransport{}}.RoundTrip(request)
		if response != nil {
			t.Error(errors.Join(errors.New("got an answer"), response.Body.Close()))
		}
		if waited := errors.Is(err, context.Canceled); waited != c.waits {
			t.Errorf("%s %s ended with %v", c.method, c.path, err)
		}
	}
}

type refusingTransport struct{}

func (refusingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("it was sent")
}
