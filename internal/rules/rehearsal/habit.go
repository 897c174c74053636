package rehearsal

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

// What a pod is taken to need where nothing shows it.
const (
	assumedStart = 10 * time.Second
	assumedStop  = time.Second
)

// believableStart is the longest start that needs no probe to vouch for it. A pod that has lost
// and regained its readiness seems to have taken all that time.
const believableStart = 15 * time.Minute

// A habit is how the pods of one controller behave.
type habit struct {
	start, stop time.Duration
	// neverReady is set if all that have a node are failing.
	neverReady bool
}

func (c *copier) habitOf(pod *corev1.Pod) habit {
	key := clusterstate.ControllerOf(pod)
	if known, has := c.habits[key]; has {
		return known
	}
	siblings := clusterstate.SiblingsOf(c.Snapshot, pod)
	h := habit{start: assumedStart, stop: stopOf(siblings, c.Now)}
	placed := lists.Filter(siblings, c.onASoundNode)
	h.neverReady = len(placed) > 0 && lists.Count(placed, c.failsByItself) == len(placed)
	if starts := startsOf(siblings); len(starts) > 0 {
		h.start = starts[(len(starts)-1)/2]
	} else if !h.neverReady && len(placed) > 0 {
		c.note(untimed, pod)
	}
	c.habits[key] = h
	return h
}

func (c *copier) onASoundNode(pod *corev1.Pod) bool {
	node := c.Snapshot.Node(pod.Spec.NodeName)
	return clusterstate.Live(pod) && node != nil && clusterstate.NodeReady(node)
}

func (c *copier) failsByItself(pod *corev1.Pod) bool {
	return c.onASoundNode(pod) && !clusterstate.PodReady(pod) && clusterstate.Failing(c.Snapshot, pod, c.Now)
}

// startsOf returns, in order, the time from placement to Ready of each pod that has never been restarted.
func startsOf(pods []*corev1.Pod) (starts []time.Duration) {
	restarted := func(status corev1.ContainerStatus) bool { return status.RestartCount > 0 }
	for _, pod := range pods {
		ready, placed := becameTrue(pod, corev1.PodReady), becameTrue(pod, corev1.PodScheduled)
		if placed.IsZero() {
			placed = pod.CreationTimestamp.Time
		}
		took := max(0, ready.Sub(placed))
		if !ready.IsZero() && !slices.ContainsFunc(pod.Status.ContainerStatuses, restarted) && took <= believableStart+allowedStart(pod) {
			starts = append(starts, took)
		}
	}
	slices.Sort(starts)
	return starts
}

func becameTrue(pod *corev1.Pod, kind corev1.PodConditionType) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind && condition.Status == corev1.ConditionTrue {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// allowedStart is what a pod's probes expect it to need, and what its init containers did need.
func allowedStart(pod *corev1.Pod) (allowed time.Duration) {
	for _, container := range pod.Spec.Containers {
		var seconds int32
		if probe := container.StartupProbe; probe != nil {
			seconds = probe.InitialDelaySeconds + probe.FailureThreshold*probe.PeriodSeconds
		}
		if probe := container.ReadinessProbe; probe != nil {
			seconds += probe.InitialDelaySeconds
		}
		allowed = max(allowed, time.Duration(seconds)*time.Second)
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if ended := status.State.Terminated; ended != nil {
			allowed += ended.FinishedAt.Sub(ended.StartedAt.Time)
		}
	}
	return allowed
}

// stopOf goes by the signs that there are, since Kubernetes keeps no record of a pod that has stopped.
func stopOf(pods []*corev1.Pod, now time.Time) time.Duration {
	stop := assumedStop
	for _, pod := range pods {
		grace := clusterstate.GracePeriod(pod)
		seen := preStopSleep(pod)
		if pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 {
			// A stop that has not ended is taken to be half done.
			seen = max(seen, 2*now.Sub(pod.DeletionTimestamp.Add(-grace)))
		}
		if slices.ContainsFunc(pod.Status.ContainerStatuses, ignoredItsSignal) {
			seen = grace
		}
		stop = max(stop, min(seen, grace))
	}
	return stop.Round(time.Second)
}

// ignoredItsSignal reports whether a container was last ended by SIGKILL, and not for its memory.
func ignoredItsSignal(status corev1.ContainerStatus) bool {
	const killed = 128 + 9
	last := status.LastTerminationState.Terminated
	return last != nil && last.ExitCode == killed && last.Reason == "Error"
}

var sleepCommand = regexp.MustCompile(`\bsleep (\d+)([smh]?)\b`)

func preStopSleep(pod *corev1.Pod) (longest time.Duration) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Lifecycle == nil || container.Lifecycle.PreStop == nil {
			continue
		}
		hook := container.Lifecycle.PreStop
		if hook.Sleep != nil {
			longest = max(longest, time.Duration(hook.Sleep.Seconds)*time.Second)
		}
		if hook.Exec == nil {
			continue
		}
		if found := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " ")); found != nil {
			sleep, _ := time.ParseDuration(found[1] + cmp.Or(found[2], "s")) // One that is too long to hold counts as none.
			longest = max(longest, sleep)
		}
	}
	return longest
}
