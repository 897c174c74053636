package journey

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// HookRun is one start of a hook.
type HookRun struct {
	Hook spec.Hook `json:"hook"`
	// RunID and When tell it from every other start.
	RunID string `json:"runID"`
	When  string `json:"when"`
	// The rest is told to the Job.
	Upgrade string `json:"upgrade"`
	Stage   string `json:"stage,omitempty"`
	Cluster string `json:"cluster"`
	Version string `json:"version,omitempty"`
}

// keptFor is how long a Job stays for a person to read, unless its manifest says.
const keptFor = 7 * 24 * time.Hour

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// HookJobVerbs are what a run must be allowed to do with the Jobs of a hook's namespace.
func HookJobVerbs() []string { return []string{"create", "get", "patch"} }

// HookJob returns the Job to create, whose name is the same at every try. Its time to live is returned apart, and is
// to be set once its result is on record: a Job that had gone by itself would be started again.
func HookJob(run HookRun) (job *batchv1.Job, secondsToLive int32, err error) {
	if job, err = spec.JobOf(run.Hook.Manifest); err != nil {
		return nil, 0, err
	}
	digest := sha256.Sum256([]byte(run.RunID + "\n" + run.When + "\n" + run.Hook.Name))
	stem := notInName.ReplaceAllString(strings.ToLower(cmp.Or(job.Name, job.GenerateName, run.Hook.Name)), "-")
	stem = cmp.Or(strings.Trim(fmt.Sprintf("%.45s", stem), "-"), "hook")
	// A manifest that was saved from a cluster has more than these.
	job.ObjectMeta = metav1.ObjectMeta{
		Name: fmt.Sprintf("%s-%x", stem, digest[:5]), Namespace: cmp.Or(job.Namespace, metav1.NamespaceDefault),
		Labels: job.Labels, Annotations: job.Annotations,
	}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, hookAnnotation, fmt.Sprintf("%s %s, of upgrade %s", run.Hook.Name, run.When, run.Upgrade))

	secondsToLive = *cmp.Or(job.Spec.TTLSecondsAfterFinished, new(int32(keptFor/time.Second)))
	job.Spec.TTLSecondsAfterFinished = nil
	// The cluster itself keeps to the timeout, also while no worker runs.
	timeout := max(1, int64(spec.HookTimeout(run.Hook).Std()/time.Second))
	job.Spec.ActiveDeadlineSeconds = new(min(timeout, *cmp.Or(job.Spec.ActiveDeadlineSeconds, &timeout)))
	job.Spec.BackoffLimit = cmp.Or(job.Spec.BackoffLimit, new(int32(0)))
	pod := &job.Spec.Template.Spec
	pod.RestartPolicy = cmp.Or(pod.RestartPolicy, corev1.RestartPolicyNever)
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			containers[i].Env = append(run.environment(), containers[i].Env...)
		}
	}
	return job, secondsToLive, nil
}

func (r HookRun) environment() []corev1.EnvVar {
	// Kubernetes would expand $(NAME) in a value.
	plain := strings.NewReplacer("$", "$$").Replace
	return []corev1.EnvVar{
		{Name: "POOLROLL_UPGRADE", Value: plain(r.Upgrade)}, {Name: "POOLROLL_STAGE", Value: plain(r.Stage)},
		{Name: "POOLROLL_CLUSTER", Value: plain(r.Cluster)}, {Name: "POOLROLL_TARGET_VERSION", Value: plain(r.Version)},
	}
}

// overdueAfter is how long past its deadline a Job may show no end. One that is suspended never does.
const overdueAfter = 2 * time.Minute

// hookAnnotation says whose a Job is.
const hookAnnotation = "poolroll.io/hook"

// StillRunning returns a blocker if another run's Job of a hook has not ended, as after a cancel. Two backups or releases must not overlap.
func StillRunning(jobs []batchv1.Job, upgrade string, hook spec.Hook, now time.Time) []runs.Finding {
	for _, job := range jobs {
		whose := job.Annotations[hookAnnotation]
		if ended, _ := HookOutcome(&job, now); !ended && strings.HasPrefix(whose, hook.Name+" ") && strings.HasSuffix(whose, ", of upgrade "+upgrade) {
			return []runs.Finding{{
				Code: spec.CodeHookRefused, Severity: runs.Blocker, Object: spec.Object{Kind: "Hook", Name: hook.Name},
				Message: fmt.Sprintf("its Job %s/%s, of an earlier run, has not ended", job.Namespace, job.Name),
				Fix:     "wait for that Job, or delete it",
			}}
		}
	}
	return nil
}

// HookOutcome reports whether a Job has ended, and why it has failed if it has.
func HookOutcome(job *batchv1.Job, now time.Time) (ended bool, failure string) {
	deadline := time.Duration(*cmp.Or(job.Spec.ActiveDeadlineSeconds, new(int64(0)))) * time.Second
	late := "it did not end within " + spec.Duration(deadline).String()
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return true, ""
		case c.Type == batchv1.JobFailed && c.Reason == batchv1.JobReasonDeadlineExceeded:
			return true, late
		case c.Type == batchv1.JobFailed:
			return true, fmt.Sprintf("%.300s", cmp.Or(c.Message, c.Reason, "it failed"))
		}
	}
	if now.Sub(job.CreationTimestamp.Time) > deadline+overdueAfter {
		return true, late
	}
	return false, ""
}
