package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

const (
	allRights = "the Kubernetes rights"
	wayIn     = "reaching the API server"
)

func (e *exam) testRights(ctx context.Context) {
	var settings []spec.Settings
	for _, s := range e.subjects {
		settings = append(settings, s.settings)
	}
	if len(settings) == 0 {
		settings = append(settings, e.file.SettingsFor(e.cluster, ""))
	}
	client, err := ask(ctx, e.Doctor, func(ctx context.Context) (kubernetes.Interface, error) { return e.reach(ctx, e.cluster.Location) })
	if err == nil {
		rights := slices.Concat(rightsFor(settings...), e.testKarpenter(ctx, client), e.furtherRights())
		err = e.Persist(ctx, func(ctx context.Context) error { return e.reviewAccess(ctx, client, rights) })
	}
	if err != nil {
		e.unreachable(err)
	}
}

// reviewAccess fails if the API server does not let the user in at all.
func (e *exam) reviewAccess(ctx context.Context, client kubernetes.Interface, rights []right) error {
	self, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	switch {
	case err == nil:
		e.report.User = self.Status.UserInfo.Username
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return err
	}

	results, missing := make([]Result, len(rights)), map[object][]string{}
	for i, right := range rights {
		if results[i] = reviewRight(ctx, client, right); results[i].Outcome == probe.Failed {
			missing[right.object] = append(missing[right.object], right.verb)
		}
	}
	for i, result := range results {
		if on := rights[i].object; result.Outcome == probe.Failed {
			result.Fixes = []string{on.grant(missing[on])}
			result.Without = on.without()
		}
		e.report.Results.add(result)
	}
	return nil
}

func reviewRight(ctx context.Context, client kubernetes.Interface, right right) Result {
	result := Result{Area: Kubernetes, Name: right.String(), Outcome: probe.Held}
	review := &authorizationv1.SelfSubjectAccessReview{Spec: right.question()}
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	switch {
	case err != nil:
		result.Outcome, result.Reason = probe.Untested, err.Error()
	case !review.Status.Allowed:
		result.Outcome, result.Reason = probe.Failed, review.Status.EvaluationError
	}
	return result
}

func (e *exam) unreachable(err error) {
	failure := Result{Area: Kubernetes, Name: wayIn, Outcome: probe.Failed, Reason: err.Error()}
	if apierrors.IsUnauthorized(err) {
		failure.Reason = "it does not know this identity: " + failure.Reason
		failure.Fixes = []string{e.admissionFix()}
	} else if _, unanswered := errors.AsType[*url.Error](err); unanswered {
		failure.Fixes = []string{"run poolroll from a network that the cluster admits, or give the cluster a context in the file"}
	}
	e.report.Results.add(failure)
	e.report.Results.add(Result{Area: Kubernetes, Name: allRights, Outcome: probe.Untested, Reason: "the API server could not be asked"})
}

// admissionFix says how the API server comes to know the identity.
func (e *exam) admissionFix() string {
	if e.cluster.Context != "" {
		return fmt.Sprintf("renew the credential of context %q", e.cluster.Context)
	}
	if e.cloud != nil {
		if admitter, has := poolkind.Find[poolkind.Admitter](e.cloud.Provider); has {
			return admitter.AdmissionFix(e.report.Identity)
		}
	}
	return "sign in as an identity that the cluster accepts, or give the cluster a context in the file"
}
