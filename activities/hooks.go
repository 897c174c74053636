package activities

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// HookJob is a hook's Job in its cluster.
type HookJob struct {
	Location  spec.Location `json:"location"`
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	// SecondsToLive is how long it is to stay after its end.
	SecondsToLive int32 `json:"secondsToLive"`
}

// StartHook creates a hook's Job, unless an earlier try has.
func (a *Activities) StartHook(ctx context.Context, at spec.Location, run journey.HookRun) (HookJob, error) {
	job, secondsToLive, err := journey.HookJob(run)
	if err != nil {
		return HookJob{}, providers.Errorf(providers.Refused, "%v", err)
	}
	api, err := a.apis.Get(ctx, at)
	if err != nil {
		return HookJob{}, err
	}
	err = api.CreateJob(ctx, job)
	if apierrors.IsNotFound(err) {
		// Its namespace is missing, which no retry cures.
		err = providers.Errorf(providers.Refused, "%v", err)
	}
	return HookJob{Location: at, Namespace: job.Namespace, Name: job.Name, SecondsToLive: secondsToLive}, err
}

// HookDeleted is the failure of a hook whose Job is gone.
const HookDeleted = "somebody deleted its Job before its end was seen"

// AwaitHook returns once a hook's Job has ended, with why it has failed if it has.
func (a *Activities) AwaitHook(ctx context.Context, hook HookJob) (failure string, err error) {
	for began := time.Now(); ; {
		api, err := a.apis.Get(ctx, hook.Location)
		if err != nil {
			return "", err
		}
		job, err := api.Job(ctx, hook.Namespace, hook.Name)
		if apierrors.IsNotFound(err) {
			return HookDeleted, nil
		}
		if err != nil {
			return "", fmt.Errorf("read Job %s/%s: %w", hook.Namespace, hook.Name, err)
		}
		if ended, failure := journey.HookOutcome(job, time.Now()); ended {
			return failure, nil
		}
		if err := sleep(ctx, min(max(leastPoll, time.Since(began)/10), 10*time.Second)); err != nil {
			return "", err
		}
	}
}

// ExpireHook lets Kubernetes delete a hook's Job in time.
func (a *Activities) ExpireHook(ctx context.Context, hook HookJob) error {
	api, err := a.apis.Get(ctx, hook.Location)
	if err != nil {
		return err
	}
	return api.ExpireJob(ctx, hook.Namespace, hook.Name, hook.SecondsToLive)
}

// reviewHooks tries each Job that is to run in the cluster, so that none is refused only after a step that cannot be undone.
func (p *planner) reviewHooks(ctx context.Context) error {
	own := spec.HooksFor(p.File, p.Cluster)
	hooks := p.StageHooks
	if slices.ContainsFunc(p.plan.Pools, func(pool runs.PoolPlan) bool { return !pool.UpToDate }) {
		hooks = slices.Concat(own.Before, own.After, hooks)
	}
	if len(hooks) == 0 || p.Options.Rollback || p.NextLeg {
		return nil
	}
	api, err := p.acts.apis.Get(ctx, p.Cluster.Location)
	if err != nil {
		return err
	}
	byNamespace := map[string]*namespaceJobs{}
	for _, hook := range hooks {
		job, _, err := journey.HookJob(journey.HookRun{Hook: hook})
		if err != nil {
			return providers.Errorf(providers.Refused, "hook %s: %v", hook.Name, err)
		}
		if byNamespace[job.Namespace] == nil {
			if byNamespace[job.Namespace], err = readJobs(ctx, api, job.Namespace); err != nil {
				return err
			}
		}
		jobs, lacking := byNamespace[job.Namespace].jobs, byNamespace[job.Namespace].lacking
		p.reportOnCluster(journey.StillRunning(jobs, p.File.Name, hook, time.Now())...)
		finding := runs.Finding{
			Code: spec.CodeHookRefused, Severity: runs.Blocker, Object: spec.Object{Kind: "Hook", Name: hook.Name},
			Message: fmt.Sprintf("these credentials may not %s Jobs in namespace %s", lacking, job.Namespace),
			Fix:     "grant create, get and patch on Jobs there to whatever runs the upgrade",
		}
		switch refusal := api.TryJob(ctx, job); {
		case lacking != "" && !activity.IsActivity(ctx):
			// A plan's credentials may be narrower than the worker's, whose own plan decides.
			finding.Severity = runs.Warning
		case lacking != "":
		case apierrors.IsForbidden(refusal), apierrors.IsInvalid(refusal), apierrors.IsNotFound(refusal), apierrors.IsBadRequest(refusal):
			finding.Message = fmt.Sprintf("the cluster would refuse its Job: %.500s", refusal)
			finding.Fix = "correct the manifest; if an earlier hook makes what it lacks, waive this finding"
		case refusal != nil:
			return refusal
		default:
			continue
		}
		p.reportOnCluster(finding)
	}
	return nil
}

// namespaceJobs are a namespace's Jobs, and the first verb on them that the role lacks.
type namespaceJobs struct {
	jobs    []batchv1.Job
	lacking string
}

func readJobs(ctx context.Context, api kube.API, namespace string) (*namespaceJobs, error) {
	lacking, err := api.MayRunJobs(ctx, namespace)
	if err != nil {
		return nil, err
	}
	// A role for hooks alone may not list.
	jobs, err := api.Jobs(ctx, namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return &namespaceJobs{jobs: jobs, lacking: lacking}, nil
}

// reportOnCluster adds findings that stand against all of the cluster's pools.
func (p *planner) reportOnCluster(findings ...runs.Finding) {
	p.report(nodepool.PoolRef{Cluster: p.Cluster.Name}, runs.ApplyWaivers(findings, p.File.PolicyFor(p.Cluster, "").Waive)...)
}
