package aks

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
)

// operation is what a providers.Operation holds.
type operation struct {
	What string `json:"what"`
	// Path is the Azure-AsyncOperation address, verbatim but for its host: a token
	// goes only to the configured endpoint. Its signature grants nothing without one.
	Path string `json:"path"`
	// Pool, if set, must no longer be at the release Leaves once the operation has succeeded.
	Pool   string `json:"pool,omitempty"`
	Leaves string `json:"leaves,omitempty"`
	// Watch names a pool whose own state is polled, for want of an address. If
	// Aborting is set, any end will do.
	Watch    string `json:"watch,omitempty"`
	Aborting bool   `json:"aborting,omitempty"`
	// AddOns is set on a deletion of System machines, which AKS holds to its add-ons' budgets.
	AddOns bool `json:"addOns,omitempty"`
	// Colours is set on the operations of a blue-green upgrade.
	Colours *colourWatch `json:"colours,omitempty"`
	// Reaches is the version that the control plane must have once the operation has succeeded.
	Reaches string `json:"reaches,omitempty"`
	// WatchCluster has the cluster's own state polled, for want of an address.
	WatchCluster bool `json:"watchCluster,omitempty"`
}

// sendOnce lets a change be sent again only after a 429, which says that it had no effect.
func sendOnce(ctx context.Context) context.Context {
	retries := readRetries
	retries.ShouldRetry = func(response *http.Response, err error) bool {
		return err == nil && response.StatusCode == http.StatusTooManyRequests
	}
	return policy.WithRetryOptions(ctx, retries)
}

// begin runs one of the SDK's Begin calls. Its poller is of no use, as another process may do the polling.
func (op operation) begin(ctx context.Context, call func(context.Context) error) (providers.Operation, error) {
	var response *http.Response
	err := call(policy.WithCaptureResponse(sendOnce(ctx), &response))
	return op.started(response, err)
}

// started turns the answer to a change into a handle.
func (op operation) started(response *http.Response, err error) (providers.Operation, error) {
	if err != nil {
		return providers.NoOperation, op.busyIfAddOnBudget(failure(op.What, err))
	}
	// A change that is over at once has no address. It still gets a handle, so that the caller reads again.
	if header := response.Header.Get("Azure-AsyncOperation"); header != "" {
		address, err := url.Parse(header)
		if err != nil {
			return providers.NoOperation, failure(op.What, err)
		}
		op.Path = address.RequestURI()
	}
	op.WatchCluster = op.Reaches != "" && op.Path == ""
	return op.handle()
}

func (op operation) handle() (providers.Operation, error) {
	handle, err := json.Marshal(op)
	if err != nil {
		return providers.NoOperation, failure(op.What, err)
	}
	return providers.Operation(handle), nil
}

func (p *provider) Poll(ctx context.Context, handle providers.Operation) (bool, error) {
	if handle == providers.NoOperation {
		return true, nil
	}
	var op operation
	if json.Unmarshal([]byte(handle), &op) != nil || op.Path != "" && !strings.HasPrefix(op.Path, "/") {
		return true, providers.Errorf(providers.Refused, "%.40q is not an AKS operation", handle)
	}
	if op.Path == "" && op.Watch == "" && !op.WatchCluster {
		return true, nil
	}
	progress, err := p.readProgress(ctx, op)
	switch {
	case providers.KindOf(err) == providers.Gone:
		return true, providers.Errorf(providers.Unavailable, "%s: AKS no longer knows how the operation ended", op.What)
	case err != nil:
		return false, err
	case progress.Status == "Succeeded", op.Aborting && progress.Status.failed():
		return p.confirm(ctx, op)
	case !progress.Status.failed():
		return p.judgeRunning(ctx, op)
	case progress.Error == nil:
		return true, providers.Errorf(providers.Refused, "%s: the operation ended as %s", op.What, progress.Status)
	}
	failed := progress.Error.explain(op.What, 0)
	if op.Colours != nil && failed.Kind == providers.NoCapacity {
		failed.Message += "; " + needsDouble
	}
	return true, op.busyIfAddOnBudget(failed)
}

type progress struct {
	Status provisioningState `json:"status"`
	Error  *fault            `json:"error"`
}

func (p *provider) readProgress(ctx context.Context, op operation) (progress, error) {
	if op.WatchCluster {
		c, err := p.readPlane(ctx)
		if err != nil {
			return progress{}, err
		}
		return progress{Status: c.state, Error: c.failure}, nil
	}
	if op.Watch != "" {
		pl, err := p.readPool(ctx, op.Watch)
		if err != nil {
			return progress{}, err
		}
		return progress{Status: pl.State, Error: pl.Status.ProvisioningError}, nil
	}
	var read progress
	err := p.get(ctx, "wait to "+op.What, op.Path, &read)
	return read, err
}

// confirm catches an update of an empty pool that succeeds and changes nothing,
// which the caller would otherwise ask for again without end.
func (p *provider) confirm(ctx context.Context, op operation) (bool, error) {
	if op.Colours != nil && op.Colours.Outcome == keepsGreen {
		return p.confirmGreenKept(ctx, op)
	}
	if op.Reaches != "" {
		return p.confirmPlane(ctx, op)
	}
	if op.Pool == "" {
		return true, nil
	}
	pl, err := p.readPool(ctx, op.Pool)
	if err != nil {
		return false, err
	}
	if pl.release().String() == op.Leaves {
		remedy := "use strategy native"
		if pl.fenceState() == nodepool.Delegated {
			remedy = "use strategy replace"
		}
		return true, providers.Errorf(providers.Refused, "%s: AKS reported success but left it at %s: %s", op.What, op.Leaves, remedy)
	}
	return true, nil
}
