package gke

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/googleapi"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
	"github.com/poolroll/poolroll/providers/internal/parse"
)

const (
	envCredentials = "GOOGLE_APPLICATION_CREDENTIALS"
	signInRemedy   = "run `gcloud auth application-default login`, or set " + envCredentials + " to a credentials file"
	capacityRemedy = "raise the quota, lower maxSurge, or try when the zone has capacity"
	actAs          = "iam.serviceAccounts.actAs"
)

// failure classifies the error of a call that needs this IAM permission, if it needs one.
func failure(err error, doing, permission string) *providers.Error {
	if known, ok := errors.AsType[*providers.Error](err); ok {
		return known
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &providers.Error{
			Kind: providers.Refused, Message: fmt.Sprintf("%s: %v; for a private authority, set %s", doing, untrusted, envCAFile),
		}
	}
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return &providers.Error{Kind: providers.Unavailable, Message: doing + ": " + cloudtext.OneLine(err.Error())}
	}
	result := &providers.Error{
		Kind:       kindOfReply(reply),
		Message:    doing + ": " + cloudtext.OneLine(cmp.Or(reply.Message, fmt.Sprintf("HTTP %d %s", reply.Code, http.StatusText(reply.Code)))),
		RetryAfter: parse.RetryAfter(reply.Header),
	}
	switch {
	case mentions(reply.Message, "iam.serviceAccountUser", actAs):
		// GKE answers 400 for this one permission.
		result.Kind = providers.Denied
		result.Message += "; the call needs the permission " + actAs + " on the nodes' service account"
	case reply.Code == http.StatusUnauthorized:
		result.SignedOut = true
		result.Message += "; " + signInRemedy
	case result.Kind == providers.Denied && permission != "":
		result.Message += "; the call needs the permission " + permission
	case result.Kind == providers.NoCapacity:
		result.Message += "; " + capacityRemedy
	}
	return result
}

// kindOfReply looks beyond the status: Google answers 403 for a rate limit, a
// quota and a permission alike, and 400 for another operation in the way.
func kindOfReply(reply *googleapi.Error) providers.Kind {
	switch {
	case reply.Code == http.StatusUnauthorized:
		return providers.Denied
	case reply.Code == http.StatusNotFound:
		return providers.Gone
	case mentions(reply.Body, "rateLimitExceeded", "RATE_LIMIT_EXCEEDED"):
		return providers.Throttled
	case lacksCapacity(reply.Body):
		return providers.NoCapacity
	case reply.Code == http.StatusTooManyRequests:
		return providers.Throttled
	case reply.Code >= http.StatusInternalServerError, reply.Code == http.StatusRequestTimeout:
		return providers.Unavailable
	case reply.Code == http.StatusForbidden:
		return providers.Denied
	case reply.Code == http.StatusConflict, reply.Code == http.StatusPreconditionFailed,
		mentions(reply.Body, "CLUSTER_ALREADY_HAS_OPERATION", "incompatible operation",
			"try again once it is done", "resourceNotReady", "fingerprint mismatch"):
		// A stale etag or a name that is taken is settled by the next read.
		return providers.Busy
	}
	return providers.Refused
}

// failsPrecondition reports a call that does not suit the state that its resource is in.
func failsPrecondition(err error) bool {
	reply, ok := errors.AsType[*googleapi.Error](err)
	return ok && mentions(reply.Body, "FAILED_PRECONDITION")
}

func lacksCapacity(words string) bool {
	return mentions(words, "quotaExceeded", "QUOTA_EXCEEDED", "Insufficient quota", "Insufficient regional quota", "Insufficient project quota",
		"GCE_STOCKOUT", "RESOURCE_POOL_EXHAUSTED", "INSUFFICIENT_CAPACITY", "IP_SPACE_EXHAUSTED")
}

// operationFailure classifies work that the cloud accepted and could not finish.
func operationFailure(work, words string) error {
	switch {
	case mentions(words, "RATE_EXCEEDED", "RATE_LIMIT_EXCEEDED"):
		return providers.Errorf(providers.Throttled, "%s failed: %s", work, cloudtext.OneLine(words))
	case lacksCapacity(words):
		return providers.Errorf(providers.NoCapacity, "%s failed: %s; %s", work, cloudtext.OneLine(words), capacityRemedy)
	}
	return providers.Errorf(providers.Refused, "%s failed: %s", work, cloudtext.OneLine(words))
}

func mentions(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

const (
	readAttempts = 5
	longestPause = time.Second
)

// retryRead repeats a read, or one page of it, after throttling or a fault.
var retryRead = gax.WithRetry(func() gax.Retryer {
	return &readRetryer{backoff: gax.Backoff{Initial: 100 * time.Millisecond, Max: longestPause}}
})

type readRetryer struct {
	backoff  gax.Backoff
	attempts int
}

func (r *readRetryer) Retry(err error) (time.Duration, bool) {
	r.attempts++
	cause := failure(err, "", "")
	passing := cause.Kind == providers.Throttled || cause.Kind == providers.Unavailable
	return max(r.backoff.Pause(), cause.RetryAfter), passing && r.attempts < readAttempts && cause.RetryAfter <= longestPause
}
