// Package eks is the provider for Amazon EKS: managed node groups, and the
// self-managed Auto Scaling groups that are tagged as a cluster's.
package eks

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

const (
	attempts   = 5
	maxBackoff = time.Second
)

type provider struct {
	cluster, region string
	// role is the one that the location assumes, if any.
	role string

	eks         *awseks.Client
	autoscaling *autoscaling.Client
	ec2         *ec2.Client
	iam         *iam.Client
	ssm         *ssm.Client
	sts         *sts.Client

	// images holds an image by its id. What is kept of one never changes.
	images sync.Map
	// instanceImages holds, by group, what each of its instances started from.
	instanceImages sync.Map
	// numberedVersions holds, by versionKey, the launch template versions that instances came from.
	numberedVersions sync.Map
	// endedUpdates holds, by id, those of the cluster and its add-ons that will not change again.
	endedUpdates sync.Map
	// planeUpdate is the id of an upgrade of the control plane that was last seen in progress.
	planeUpdate atomic.Pointer[string]
	// listing is the cluster's groups, and regionGroups all that may share a launch template with them.
	// The two memories are by Auto Scaling group and by launch template.
	listing      *calls.Joint[[]nodepool.Group]
	regionGroups *calls.Joint[[]astypes.AutoScalingGroup]
	lastHistory  calls.Memory[groupStamp, history]
	lastTemplate calls.Memory[string, templateVersion]
}

// Open returns the provider of one cluster. It takes credentials and endpoints
// from the AWS SDK's usual places, or from the location's profile, and assumes
// the location's role with them. It makes no call yet.
func Open(ctx context.Context, location spec.EKS) (providers.Provider, error) {
	p, err := open(ctx, location)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func open(ctx context.Context, location spec.EKS) (*provider, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(location.Region),
		config.WithSharedConfigProfile(location.Profile),
		config.WithRetryer(func() aws.Retryer { return newRetryer(retry.DefaultRetryables...) }),
	)
	missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err)
	if ok && location.Profile != "" && missing.Profile == location.Profile {
		// Some login tools take a profile away when its keys expire.
		return nil, providers.SignedOutf(
			"there is no AWS profile %q where poolroll runs: add it to ~/.aws/config there and sign in (`aws sso login`), or correct eks.profile",
			location.Profile)
	}
	if err != nil {
		return nil, providers.SignedOutf(
			"cannot load the AWS settings: %s; check the AWS_* variables and ~/.aws/config, or run `aws sso login`", cloudtext.OneLine(err.Error()))
	}
	limit, err := defaultLimit.WithRateFrom(envCallRate)
	if err != nil {
		return nil, err
	}
	return newProvider(settings, location, limit), nil
}

func newProvider(settings aws.Config, location spec.EKS, limit calls.Limit) *provider {
	rations := rationingOf(settings, location, limit)
	settings.APIOptions = append(slices.Clip(settings.APIOptions), explainRejections(signInRemedy(location)), rations.addTo)
	settings.Credentials = credentialsFor(settings, location)
	p := &provider{
		cluster:     location.Cluster,
		region:      location.Region,
		role:        location.Role,
		eks:         awseks.NewFromConfig(settings),
		autoscaling: autoscaling.NewFromConfig(settings),
		ec2:         ec2.NewFromConfig(settings),
		iam:         iam.NewFromConfig(settings),
		ssm:         ssm.NewFromConfig(settings),
		sts:         sts.NewFromConfig(settings),
	}
	p.listing = calls.NewJoint(p.listGroups)
	p.regionGroups = calls.NewJoint(p.listRegion)
	return p
}

// newRetryer retries these failures briefly. A longer wait is the caller's.
func newRetryer(retryables ...retry.IsErrorRetryable) aws.Retryer {
	longWait := retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
		if retryAfter(err) > 0 {
			return aws.FalseTernary
		}
		return aws.UnknownTernary
	})
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = attempts
		o.RateLimiter = ratelimit.None
		o.Retryables = append([]retry.IsErrorRetryable{longWait}, retryables...)
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			limit := min(50*time.Millisecond<<attempt, maxBackoff)
			return limit/2 + rand.N(limit/2), nil
		})
	})
}

// throttlingOnly is for a write that has no idempotency token. It is sent again
// only after throttling, which proves that it did nothing.
func throttlingOnly() aws.Retryer {
	return newRetryer(retry.RetryableErrorCode{Codes: retry.DefaultThrottleErrorCodes})
}

func neverResent(o *autoscaling.Options) { o.Retryer = throttlingOnly() }
