package external

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/testkit/audit"
)

// longestShortage is the longest unbroken time for which a workload had fewer Ready pods than it began with. It leaves out the DaemonSet.
func longestShortage(record audit.Record, end time.Time) (longest time.Duration) {
	serving := map[string]map[string]bool{}
	note := func(change audit.Change) (app string) {
		pod, isPod := change.Object.(*corev1.Pod)
		if !isPod || pod.Labels["app"] == "logs" {
			return ""
		}
		app = pod.Labels["app"]
		if serving[app] == nil {
			serving[app] = map[string]bool{}
		}
		delete(serving[app], pod.Name)
		if !change.Deleted && isServing(pod) {
			serving[app][pod.Name] = true
		}
		return app
	}
	whole := map[string]int{}
	for _, object := range record.Start {
		app := note(audit.Change{Object: object})
		whole[app] = len(serving[app])
	}
	shortSince := map[string]time.Time{}
	for _, change := range record.Changes {
		app := note(change)
		since, wasShort := shortSince[app]
		switch short := len(serving[app]) < whole[app]; {
		case short && !wasShort:
			shortSince[app] = change.Seen
		case wasShort && !short:
			longest = max(longest, change.Seen.Sub(since))
			delete(shortSince, app)
		}
	}
	for _, since := range shortSince {
		longest = max(longest, end.Sub(since))
	}
	return longest
}

func isServing(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
