package eks

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
	"github.com/poolroll/poolroll/providers/internal/parse"
)

var (
	permissionCodes = []string{"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
	busyCodes       = []string{
		"ResourceInUse", "ResourceInUseException", "ResourceContention", "ScalingActivityInProgress", "InstanceRefreshInProgress",
	}
	capacityCodes = []string{"LimitExceeded", "ResourceLimitExceededException", "VersionLimitExceeded"}
	// launchIssues are the codes by which EKS says that it could not get machines.
	launchIssues = []string{"AsgInstanceLaunchFailures", "InstanceLimitExceeded", "InsufficientFreeAddresses"}
)

// classify turns the SDK's error into a *providers.Error, and nil into nil.
// The format says what was tried.
func classify(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*providers.Error](err); ok {
		return failure
	}
	if rejected, ok := errors.AsType[rejection](err); ok {
		return providers.SignedOutf("cannot %s: %v", fmt.Sprintf(format, args...), rejected)
	}
	kind, words := diagnose(err)
	return &providers.Error{
		Kind:       kind,
		Message:    "cannot " + fmt.Sprintf(format, args...) + ": " + words,
		RetryAfter: retryAfter(err),
	}
}

func diagnose(err error) (providers.Kind, string) {
	answer, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return diagnoseUnanswered(err)
	}
	code := answer.ErrorCode()
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
	}
	// EC2 appends a page of ciphertext to a denial.
	message, _, _ := strings.Cut(answer.ErrorMessage(), " Encoded authorization failure message")
	words := cloudtext.OneLine(code + ": " + message)
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	switch {
	case throttled || status == http.StatusTooManyRequests:
		return providers.Throttled, words
	case slices.Contains(permissionCodes, code) || status == http.StatusForbidden:
		return providers.Denied, words + " (allow " + permission(err, message) + ")"
	case slices.Contains(busyCodes, code):
		return providers.Busy, words
	case slices.Contains(capacityCodes, code):
		return providers.NoCapacity, words + " (raise the limit in Service Quotas, or delete what is unused)"
	case code == "ResourceNotFoundException",
		code == "ValidationError" && strings.Contains(message, "AutoScalingGroup name not found"):
		return providers.Gone, words
	case status >= http.StatusInternalServerError || status == http.StatusRequestTimeout:
		return providers.Unavailable, words
	}
	return providers.Refused, words
}

func diagnoseUnanswered(err error) (providers.Kind, string) {
	if invalid, ok := errors.AsType[smithy.InvalidParamsError](err); ok {
		return providers.Refused, cloudtext.OneLine(invalid.Error())
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return providers.Refused, cloudtext.OneLine(untrusted.Error()) + " (set AWS_CA_BUNDLE for a private authority)"
	}
	if network, ok := errors.AsType[*url.Error](err); ok {
		return providers.Unavailable, cloudtext.OneLine(network.Error())
	}
	return providers.Unavailable, cloudtext.OneLine(err.Error())
}

var deniedAction = regexp.MustCompile(`not authorized to perform:? ([a-z0-9-]+:[A-Za-z]+)`)

// permission names the IAM action that was denied, which need not be the call's own.
func permission(err error, message string) string {
	if named := deniedAction.FindStringSubmatch(message); named != nil {
		return named[1]
	}
	if strings.Contains(message, "not authorized to use launch template") { // AWS does not say which it missed
		return "ec2:RunInstances, ec2:CreateTags and iam:PassRole"
	}
	call, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return "the call"
	}
	return strings.ToLower(strings.ReplaceAll(call.ServiceID, " ", "")) + ":" + call.OperationName
}

func retryAfter(err error) time.Duration {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || response.Response == nil || response.Response.Response == nil {
		return 0
	}
	return parse.RetryAfter(response.Response.Header)
}

// hasCode reports whether AWS answered with a code that starts like this.
func hasCode(err error, prefix string) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	return ok && strings.HasPrefix(answer.ErrorCode(), prefix)
}

func refuse(format string, args ...any) error {
	return providers.Errorf(providers.Refused, format, args...)
}

func groupBusy(name, why string) error {
	return providers.Errorf(providers.Busy, "group %s is busy: %s", name, why)
}
