package kube

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/rules/journey"
)

// CreateJob takes one of that name for its own, from an earlier try.
func (a API) CreateJob(ctx context.Context, job *batchv1.Job) error {
	_, err := a.client.BatchV1().Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create Job %s/%s: %w", job.Namespace, job.Name, err)
	}
	return nil
}

// Jobs lists a namespace's.
func (a API) Jobs(ctx context.Context, namespace string) ([]batchv1.Job, error) {
	jobs, err := a.client.BatchV1().Jobs(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the Jobs in %s: %w", namespace, err)
	}
	return jobs.Items, nil
}

// TryJob sends a Job through admission without storing it.
func (a API) TryJob(ctx context.Context, job *batchv1.Job) error {
	_, err := a.client.BatchV1().Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// MayRunJobs returns the first verb on a namespace's Jobs that the role lacks, or "".
func (a API) MayRunJobs(ctx context.Context, namespace string) (lacking string, err error) {
	for _, verb := range journey.HookJobVerbs() {
		action := authorizationv1.ResourceAttributes{Verb: verb, Group: batchv1.GroupName, Resource: "jobs", Namespace: namespace}
		if allowed, err := a.may(ctx, action); !allowed {
			return verb, err
		}
	}
	return "", nil
}

// Job reads a Job.
func (a API) Job(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	return a.client.BatchV1().Jobs(namespace).Get(ctx, name, metav1.GetOptions{})
}

// ExpireJob has Kubernetes delete a Job so long after its end.
func (a API) ExpireJob(ctx context.Context, namespace, name string, seconds int32) error {
	patch := fmt.Appendf(nil, `{"spec": {"ttlSecondsAfterFinished": %d}}`, seconds)
	_, err := a.client.BatchV1().Jobs(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
