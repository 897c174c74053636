package karpenter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

const (
	apiGroup   = "karpenter.sh"
	apiVersion = apiGroup + "/v1"
	nodePools  = "nodepools"
	nodeClaims = "nodeclaims"
	// parallelCalls is how many objects are changed at once.
	parallelCalls = 16
)

// api is the cluster's API server, with Karpenter's resources.
type api struct{ kubernetes.Interface }

func (a api) request(verb, resource string) *rest.Request {
	return a.Discovery().RESTClient().Verb(verb).AbsPath("/apis", apiVersion).Resource(resource).
		SetHeader("Accept", runtime.ContentTypeJSON).SetHeader("Content-Type", runtime.ContentTypeJSON)
}

// mergePatch takes a patch in which a null removes its key.
func (a api) mergePatch(resource, name string, patch []byte) *rest.Request {
	return a.request(http.MethodPatch, resource).Name(name).SetHeader("Content-Type", string(types.MergePatchType)).Body(patch)
}

func (a api) creation(claim nodeClaim) *rest.Request {
	encoded, _ := json.Marshal(claim) // Its parts came from JSON.
	return a.request(http.MethodPost, nodeClaims).Body(encoded)
}

func receive[T any](ctx context.Context, request *rest.Request) (object T, err error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return object, err
	}
	body, _ := result.Raw() // Its error is the same.
	return object, json.Unmarshal(body, &object)
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// classify takes a failure of the API server's, or nil, and what was tried.
func classify(err error, format string, args ...any) error {
	if _, classified := errors.AsType[*providers.Error](err); err == nil || classified {
		return err
	}
	failure := &providers.Error{Kind: providers.Unavailable, Message: cloudtext.OneLine(fmt.Sprintf("cannot "+format+": ", args...) + err.Error())}
	switch {
	case apierrors.IsUnauthorized(err):
		failure.Kind, failure.SignedOut = providers.Denied, true
		failure.Message += "; sign in again"
	case apierrors.IsForbidden(err):
		failure.Kind = providers.Denied
	case apierrors.IsNotFound(err):
		failure.Kind = providers.Gone
	case apierrors.IsConflict(err):
		failure.Kind = providers.Busy
	case apierrors.IsTooManyRequests(err):
		failure.Kind = providers.Throttled
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		failure.Kind = providers.Refused
	}
	return failure
}

func refuse(format string, args ...any) error {
	return providers.Errorf(providers.Refused, format, args...)
}
