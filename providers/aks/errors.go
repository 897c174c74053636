package aks

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
	"github.com/poolroll/poolroll/providers/internal/parse"
)

const trustRemedy = "if its authority is private, name the authority's PEM file in " + envCAFile

var (
	quotaCodes    = []string{"QuotaExceeded", "ErrCode_InsufficientVCPUQuota", "InsufficientVCPUQuota"}
	capacityCodes = []string{
		"AllocationFailed", "ZonalAllocationFailed", "OverconstrainedAllocationRequest",
		"OverconstrainedZonalAllocationRequest", "SKUNotAvailable",
	}
	subnetCodes = []string{"SubnetIsFull", "InsufficientSubnetSize"}
	busyCodes   = []string{"EtagMismatch", "PreconditionFailed", "AKSOperationPreempted", "AKSOperationPreemptedByDelete"}
	deniedCodes = []string{"AuthorizationFailed", "LinkedAuthorizationFailed"}
)

// fault is an error as Azure writes it, in a reply, an operation or a pool's status.
type fault struct {
	Code    string  `json:"code"`
	Subcode string  `json:"subcode"`
	Message string  `json:"message"`
	Details []fault `json:"details"`
}

// faultOf reads a refusal, whose body may be flat or wrapped in "error".
func faultOf(response *http.Response) fault {
	var body struct {
		fault
		Error *fault `json:"error"`
	}
	payload, err := runtime.Payload(response)
	if err != nil || json.Unmarshal(payload, &body) != nil {
		return fault{Message: response.Status}
	}
	f := *cmp.Or(body.Error, &body.fault)
	f.Message = cmp.Or(f.Message, response.Status)
	return f
}

// is reports whether one of the codes appears at any depth.
func (f fault) is(codes ...string) bool {
	return slices.ContainsFunc(codes, func(code string) bool {
		return strings.EqualFold(code, f.Code) || strings.EqualFold(code, f.Subcode)
	}) || slices.ContainsFunc(f.Details, func(detail fault) bool { return detail.is(codes...) })
}

func (f fault) mentions(words string) bool {
	return strings.Contains(strings.ToLower(f.Message), words)
}

func (f fault) String() string {
	parts := slices.DeleteFunc([]string{f.Code, f.Subcode, f.Message}, func(part string) bool { return part == "" })
	for _, detail := range f.Details {
		parts = append(parts, detail.String())
	}
	return cloudtext.OneLine(strings.Join(parts, ": "))
}

// signedOut tells a token that has lapsed from one of the wrong tenant or audience, which a new sign-in would not mend.
func (f fault) signedOut(status int) bool {
	return status == http.StatusUnauthorized && !f.is("InvalidAuthenticationTokenTenant", "InvalidAuthenticationTokenAudience")
}

// classify gives the kind of a fault and its remedy. The status is 0 for one that came from an operation.
func (f fault) classify(status int) (kind providers.Kind, remedy string) {
	// AKS uses this one code for a busy pool, for a lack of quota and for plain refusals.
	notAllowed := f.is("OperationNotAllowed")
	switch {
	case status == http.StatusTooManyRequests || f.is("Throttled", "TooManyRequests"):
		return providers.Throttled, ""
	case f.signedOut(status):
		return providers.Denied, renewRemedy
	case status == http.StatusUnauthorized:
		return providers.Denied, "check that the credential belongs to the subscription's tenant, or name that tenant in aks.tenant"
	case status == http.StatusForbidden || f.is(deniedCodes...):
		return providers.Denied, "grant that to the identity that poolroll signs in with"
	case f.is(quotaCodes...) || notAllowed && f.mentions("quota"):
		return providers.NoCapacity, "raise the quota, or lower maxSurge"
	case f.is(subnetCodes...):
		return providers.NoCapacity, "free addresses in the pool's subnet, or lower maxSurge"
	case f.is("NodesNotReady"):
		return providers.Refused, "check the machine's boot diagnostics, and that the pool's subnet can reach the API server"
	case f.is("UnsatisfiablePDB"):
		return providers.Refused, "loosen or remove those budgets for the upgrade, or use strategy replace"
	case f.is("PodDrainFailure"):
		return providers.Refused, "let those pods be evicted, or raise drainTimeout"
	case f.is(capacityCodes...):
		return providers.NoCapacity, "try again when there is room, or lower maxSurge"
	case status == http.StatusPreconditionFailed || f.is(busyCodes...),
		notAllowed && (status == http.StatusConflict || f.mentions("in progress") || f.mentions("in-progress")):
		return providers.Busy, ""
	case status == http.StatusNotFound:
		return providers.Gone, ""
	case status == http.StatusRequestTimeout || status >= http.StatusInternalServerError:
		return providers.Unavailable, ""
	}
	return providers.Refused, ""
}

func (f fault) withRemedy(status int) string {
	if refusal := f.removedAPIs(); refusal != "" {
		return refusal
	}
	if _, remedy := f.classify(status); remedy != "" {
		return f.String() + ": " + remedy
	}
	return f.String()
}

func (f fault) explain(what string, status int) *providers.Error {
	kind, _ := f.classify(status)
	return &providers.Error{Kind: kind, Message: what + ": " + f.withRemedy(status), SignedOut: f.signedOut(status)}
}

// failure turns the error of an SDK call into a provider's.
func failure(what string, err error) error {
	if explained, ok := errors.AsType[*providers.Error](err); ok {
		return explained
	}
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		explained := faultOf(refusal.RawResponse).explain(what, refusal.StatusCode)
		explained.RetryAfter = parse.RetryAfter(refusal.RawResponse.Header)
		return explained
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return providers.Errorf(providers.Refused, "%s: %v: %s", what, untrusted, trustRemedy)
	}
	// An operation's address is kilobytes long, and would bury the cause.
	if network, ok := errors.AsType[*url.Error](err); ok {
		err = network.Err
	}
	return providers.Errorf(providers.Unavailable, "%s: %s", what, cloudtext.OneLine(err.Error()))
}
