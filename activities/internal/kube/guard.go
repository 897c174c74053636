package kube

import (
	"context"
	"errors"
	"net/http"
)

// A Guard says whether the cluster may be changed just now.
type Guard func(context.Context) error

type guardKey struct{}

// Guarded returns a context under which every request that changes the cluster first asks the guard. A nil guard asks nobody.
func Guarded(ctx context.Context, guard Guard) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}

// GuardError is a guard's refusal. The request was not sent.
type GuardError struct{ error }

func (e GuardError) Unwrap() error { return e.error }

// guardedTransport sits under every call, so that no new kind of change can miss its guard.
type guardedTransport struct{ next http.RoundTripper }

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	guard, _ := ctx.Value(guardKey{}).(Guard)
	if guard == nil || request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	err := guard(Guarded(ctx, nil))
	if err == nil {
		return t.next.RoundTrip(request)
	}
	if request.Body != nil {
		err = errors.Join(err, request.Body.Close())
	}
	return nil, GuardError{err}
}

// WrappedRoundTripper lets client-go close the idle connections beneath.
func (t guardedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
