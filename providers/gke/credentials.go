package gke

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"

	"cloud.google.com/go/auth"
	"google.golang.org/api/googleapi"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

func noCredential() error {
	if file := os.Getenv(envCredentials); file != "" {
		return providers.SignedOutf("no Google Cloud credential can be read from %s: %s", file, signInRemedy)
	}
	return providers.SignedOutf("no Google Cloud credential: %s", signInRemedy)
}

// classifiedTokens tells a failed sign-in apart from a failure of the call that
// needed the token.
type classifiedTokens struct{ source auth.TokenProvider }

func (t classifiedTokens) Token(ctx context.Context) (*auth.Token, error) {
	token, err := t.source.Token(ctx)
	if err != nil {
		return nil, signInFailure(err)
	}
	return token, nil
}

func signInFailure(err error) error {
	const doing = "sign in to Google Cloud"
	if reply, ok := errors.AsType[*auth.Error](err); ok && reply.Response != nil {
		if code := reply.Response.StatusCode; code == http.StatusTooManyRequests || code >= http.StatusInternalServerError {
			return failure(&googleapi.Error{Code: code, Header: reply.Response.Header}, doing, "")
		}
		var refusal struct {
			Code        string `json:"error"`
			Description string `json:"error_description"`
		}
		words := reply.Response.Status
		if json.Unmarshal(reply.Body, &refusal) == nil {
			words = cmp.Or(refusal.Description, refusal.Code, words)
		}
		return providers.SignedOutf("%s: %s; %s", doing, cloudtext.OneLine(words), signInRemedy)
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return failure(err, doing, "")
	}
	return providers.SignedOutf("%s: %s; %s", doing, cloudtext.OneLine(err.Error()), signInRemedy)
}
