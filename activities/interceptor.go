package activities

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/activities/internal/shared"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/providers"
)

// heartbeatInterval is longer than most activities, which then send none.
const heartbeatInterval = 2 * time.Second

const signInAgain = ". It goes on by itself once you have signed in again where poolroll runs. " +
	"If the credential is in environment variables, restart poolroll with new ones: the same command rejoins"

// Interceptor returns the interceptor that a worker needs for these activities.
// It heartbeats for them, so that a dead worker is noticed in seconds even when
// a cloud is slow, and tells Temporal which failures are worth a retry.
func Interceptor() interceptor.WorkerInterceptor { return &workerInterceptor{} }

type workerInterceptor struct {
	interceptor.WorkerInterceptorBase
}

func (*workerInterceptor) InterceptActivity(
	_ context.Context, next interceptor.ActivityInboundInterceptor,
) interceptor.ActivityInboundInterceptor {
	return &activityInterceptor{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type activityInterceptor struct {
	interceptor.ActivityInboundInterceptorBase
}

func (i *activityInterceptor) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	var heart sync.WaitGroup
	defer heart.Wait()
	beating, stop := context.WithCancel(ctx)
	defer stop()
	heart.Go(func() {
		for sleep(beating, heartbeatInterval) == nil {
			activity.RecordHeartbeat(ctx)
		}
	})

	tracked, connections := shared.Track(ctx)
	result, err := i.Next.ExecuteActivity(tracked, in)
	if err == nil || ctx.Err() != nil {
		return result, err
	}
	if signin.Lapsed(err) {
		// A login writes a new credential, which only a new connection reads.
		connections.Forget()
	}
	return nil, asFailure(err)
}

// asFailure keeps only an error's words, so that nothing an SDK attached to it
// reaches the history.
func asFailure(err error) error {
	if refusal, guarded := errors.AsType[kube.GuardError](err); guarded {
		// The request's address would only hide the cause.
		err = refusal
	}
	if signin.Lapsed(err) {
		return temporal.NewApplicationError(err.Error()+signInAgain, signin.FailureType)
	}
	if failure, ok := errors.AsType[*providers.Error](err); ok {
		return temporal.NewApplicationErrorWithOptions(err.Error(), string(failure.Kind), temporal.ApplicationErrorOptions{
			NonRetryable:   !failure.Kind.Passing(),
			NextRetryDelay: failure.RetryAfter,
		})
	}
	kind := providers.Unavailable
	switch {
	case apierrors.IsForbidden(err):
		kind = providers.Denied
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		kind = providers.Refused
	}
	options := temporal.ApplicationErrorOptions{NonRetryable: !kind.Passing()}
	return temporal.NewApplicationErrorWithOptions(err.Error(), string(kind), options)
}
