package aks

import (
	"context"
	"net/http"
	"net/url"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/guard"
)

// snapshotProperty names the snapshot that a pool was made from, which would hold a copy or an upgrade to the old image.
const snapshotProperty = "creationData"

// update PUTs an existing pool. AKS brings the whole pool to what a PUT says,
// so it first rules out each way in which that takes a machine unasked.
func (p *provider) update(ctx context.Context, op operation, pl *pool, next editable) (providers.Operation, error) {
	if err := pl.requireNoResume(op); err != nil {
		return providers.NoOperation, err
	}
	if err := guard.Floor(pl.title(), next.Count, len(pl.machines)); err != nil {
		kind := providers.Refused
		if pl.AutoScaling {
			// The autoscaler is between the two reads, or still deleting a machine.
			kind = providers.Busy
		}
		return providers.NoOperation, providers.Errorf(kind, "%s: %v", op.What, err)
	}
	return p.send(ctx, op, pl, next)
}

// requireNoResume fails if a PUT would set AKS draining.
func (pl *pool) requireNoResume(op operation) error {
	if pl.upgrade() != nil {
		return providers.Errorf(providers.Refused,
			"%s: it is in a blue-green upgrade, and any change would make AKS resume that: finish the upgrade first", op.What)
	}
	if reason := pl.resumeHazard(); reason != "" {
		return providers.Errorf(providers.Refused, "%s: %s: %s", op.What, reason, unfinishedRemedy)
	}
	return nil
}

func (p *provider) send(ctx context.Context, op operation, pl *pool, next editable) (providers.Operation, error) {
	d, err := p.definitionFor(ctx, pl, next)
	if err != nil {
		return providers.NoOperation, err
	}
	return p.sendAs(ctx, op, pl, next, d)
}

func (p *provider) sendAs(ctx context.Context, op operation, pl *pool, next editable, d definition) (providers.Operation, error) {
	body, err := next.applyTo(d.raw)
	if err != nil {
		return providers.NoOperation, failure(op.What, err)
	}
	if !spec.VersionAdmits(next.Version, pl.release().Version) {
		delete(body.Properties, snapshotProperty)
	}
	return op.started(p.put(ctx, d.address, body, "If-Match", pl.ETag)) //nolint:bodyclose // The SDK's pipeline has read and closed it.
}

// put sends a pool or a cluster under a precondition. A refusal comes back as both the response and an error.
func (p *provider) put(ctx context.Context, address *url.URL, body any, condition, eTag string) (*http.Response, error) {
	request, err := runtime.NewRequest(sendOnce(ctx), http.MethodPut, address.String())
	if err != nil {
		return nil, err
	}
	request.Raw().Header.Set("Accept", "application/json")
	// Some API versions report no eTag.
	if eTag != "" {
		request.Raw().Header.Set(condition, eTag)
	}
	if err := runtime.MarshalAsJSON(request, body); err != nil {
		return nil, err
	}
	response, err := p.pipeline.Do(request)
	if err == nil && !runtime.HasStatusCode(response, http.StatusOK, http.StatusCreated) {
		err = runtime.NewResponseError(response)
	}
	return response, err
}
