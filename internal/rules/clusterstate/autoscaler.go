package clusterstate

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

const (
	autoscalerName = "cluster-autoscaler"
	// scaleUpDelayAnnotation is how old a pod must be before the autoscaler adds a machine for it.
	scaleUpDelayAnnotation = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
	// discoveryTag is the tag that a roll takes off an Auto Scaling group, to stop the autoscaler.
	discoveryTag = "k8s.io/cluster-autoscaler/enabled"
	// scanInterval is how long a pod can be Pending before the autoscaler has looked at it.
	scanInterval = 10 * time.Second
	// gpuDelay is how long the autoscaler waits for more pods before it adds a machine with GPUs.
	gpuDelay = 30 * time.Second
	// leaseSlack allows for clocks that differ, and for the move of the autoscaler's own pod.
	leaseSlack = time.Minute
	// statusLife allows for a slow scan. The autoscaler writes its status after each.
	statusLife = 3 * time.Minute
)

// Autoscaler is the cluster autoscaler whose place a roll takes. The zero value is a live one with its default flags.
type Autoscaler struct {
	// Absent says why it would add no machine, if it would not.
	Absent string
	// Unfenced is set if it is live, and finds its groups in a way that a roll neither sees nor stops.
	Unfenced bool
	// Cutoff is the priority below which a pod is expendable, if that is not the default.
	Cutoff *int32
	// Delay is how old any pod must be, and ScanInterval how often it looks, if that is not the default.
	Delay, ScanInterval time.Duration
	// Schedulers are the only ones whose pods it serves, if there are any.
	Schedulers []string
}

// RunsAutoscaler reports whether a pod is the cluster autoscaler's, by its image or by the labels of its chart and its examples.
func RunsAutoscaler(pod *corev1.Pod) bool {
	for _, key := range []string{"app.kubernetes.io/name", "app", "k8s-app"} {
		if strings.HasSuffix(pod.Labels[key], autoscalerName) {
			return true
		}
	}
	for i := range pod.Spec.Containers {
		if image := pod.Spec.Containers[i].Image; strings.Contains(image, autoscalerName) {
			name, _, _ := strings.Cut(strings.ReplaceAll(path.Base(image), "@", ":"), ":")
			if strings.HasSuffix(name, autoscalerName) || name == autoscalerName+"-amd64" || name == autoscalerName+"-arm64" {
				return true
			}
		}
	}
	return false
}

// ByKarpenter reports whether a node is of a pool to which Karpenter adds machines.
func ByKarpenter(node *corev1.Node) bool { return node.Labels[nodepool.NodePoolLabel] != "" }

// AutoscalerInstall is what a cluster's pods say of an autoscaler that runs among them.
type AutoscalerInstall struct {
	// Namespace holds its Lease and its status ConfigMap, which have these names. Lease is "" if it elects no leader.
	Namespace, Lease, Status string
	pods                     []*corev1.Pod
	flags                    map[string]string
}

// FindAutoscaler returns the defaults if the cluster has no pod of an autoscaler, which may then run elsewhere.
func FindAutoscaler(s *Snapshot) AutoscalerInstall {
	install := AutoscalerInstall{pods: lists.Filter(s.Pods, func(pod *corev1.Pod) bool { return !finished(pod) && RunsAutoscaler(pod) })}
	if len(install.pods) > 0 {
		install.flags = flagsOf(slices.MinFunc(install.pods, func(a, b *corev1.Pod) int {
			return cmp.Or(lists.FalseFirst(PodReady(b), PodReady(a)), ComparePods(a, b))
		}))
	}
	install.Namespace = cmp.Or(install.flags["namespace"], metav1.NamespaceSystem)
	install.Status = cmp.Or(install.flags["status-config-map-name"], autoscalerName+"-status")
	if install.flags["leader-elect"] != "false" {
		install.Lease = cmp.Or(install.flags["leader-elect-resource-name"], autoscalerName)
	}
	return install
}

// flagsOf keeps the last value of a flag that is given twice.
func flagsOf(pod *corev1.Pod) map[string]string {
	flags := map[string]string{}
	for _, container := range pod.Spec.Containers {
		words := strings.Fields(strings.Join(slices.Concat(container.Command, container.Args), " "))
		for i, word := range words {
			flag, isFlag := strings.CutPrefix(word, "--")
			name, value, joined := strings.Cut(flag, "=")
			if !joined && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") {
				value = words[i+1]
			}
			// The watched copy lacks the container's environment.
			if isFlag && !strings.HasPrefix(value, "$") {
				flags[name] = strings.Trim(value, `"'`)
			}
		}
	}
	return flags
}

// AutoscalerSigns are the times that an autoscaler has left in its cluster. Each is zero if its object was not found.
type AutoscalerSigns struct {
	LeaseEnds, StatusWritten time.Time
	// Unread names the objects that could not be read.
	Unread []string
}

// JudgeAutoscaler says whether an autoscaler that runs in the cluster is live, and how it is set.
func JudgeAutoscaler(install AutoscalerInstall, signs AutoscalerSigns, now time.Time) Autoscaler {
	autoscaler := Autoscaler{Absent: install.whyAbsent(signs, now)}
	if autoscaler.Absent == "" && !install.discoversByTag() {
		autoscaler.Unfenced = true
		autoscaler.Absent = "the cluster autoscaler does not find its groups by the tag " + discoveryTag + ", so the roll has not taken its place"
	}
	if cutoff, err := strconv.ParseInt(install.flags["expendable-pods-priority-cutoff"], 10, 32); err == nil {
		autoscaler.Cutoff = new(int32(cutoff))
	}
	autoscaler.Delay = durationOrZero(install.flags["new-pod-scale-up-delay"])
	autoscaler.ScanInterval = durationOrZero(install.flags["scan-interval"])
	if names := install.flags["allowed-scheduler-names"]; names != "" {
		autoscaler.Schedulers = strings.Split(names, ",")
	}
	return autoscaler
}

// discoversByTag takes flags that say nothing for the usual ones.
func (install AutoscalerInstall) discoversByTag() bool {
	if tags, discovers := install.flags["node-group-auto-discovery"]; discovers {
		return strings.Contains(tags, discoveryTag)
	}
	_, byName := install.flags["nodes"]
	return !byName
}

func (install AutoscalerInstall) whyAbsent(signs AutoscalerSigns, now time.Time) string {
	crashes := func(pod *corev1.Pod) bool { return Broken(pod) && !Unschedulable(pod) }
	within := func(sign time.Time, limit time.Duration) bool { return !sign.IsZero() && now.Sub(sign) < limit }
	switch {
	case len(install.pods) > 0 && lists.Count(install.pods, crashes) == len(install.pods):
		// One that crashes takes its Lease and writes its status at every start.
		return "the cluster autoscaler's pod is failing"
	case within(signs.LeaseEnds, leaseSlack), within(signs.StatusWritten, statusLife):
		return ""
	case !signs.LeaseEnds.IsZero():
		return "the cluster autoscaler's Lease " + install.Namespace + "/" + install.Lease + " has run out"
	case slices.ContainsFunc(install.pods, PodReady):
		return ""
	case len(signs.Unread) > 0:
		return "nothing shows a live cluster autoscaler (could not get " + strings.Join(signs.Unread, " or ") + ")"
	}
	return "nothing shows a live cluster autoscaler"
}

func durationOrZero(text string) time.Duration {
	duration, err := time.ParseDuration(text)
	if err != nil {
		return 0
	}
	return duration
}

// ExpendableTo is Expendable by an autoscaler's own cutoff. It neither adds a machine for such a pod nor counts its room as taken.
func ExpendableTo(autoscaler Autoscaler, pod *corev1.Pod) bool {
	if autoscaler.Cutoff == nil {
		return Expendable(pod)
	}
	return corehelpers.PodPriority(pod) < *autoscaler.Cutoff
}

// ScalesUpFor reports whether an autoscaler would ever add a machine for a pod as it is now.
func ScalesUpFor(s *Snapshot, autoscaler Autoscaler, pod *corev1.Pod) bool {
	served := len(autoscaler.Schedulers) == 0 || slices.Contains(autoscaler.Schedulers, pod.Spec.SchedulerName)
	// A nominated pod has its place once the pods that it preempts have stopped.
	nominated := s.Node(pod.Status.NominatedNodeName) != nil
	return Live(pod) && Movable(pod) && Unschedulable(pod) && len(pod.Spec.SchedulingGates) == 0 &&
		served && !ExpendableTo(autoscaler, pod) && !nominated && !AwaitsClaim(s, pod)
}

// AwaitsClaim reports whether a pod is Pending for a volume or a device that no new machine brings.
// Claims are not watched, so it goes by the scheduler's words.
func AwaitsClaim(s *Snapshot, pod *corev1.Pod) bool {
	why := strings.ToLower(WhyUnready(pod))
	return strings.Contains(why, "persistentvolumeclaim") || strings.Contains(why, "resourceclaim") ||
		slices.ContainsFunc(VolumesOf(s, pod), func(volume *corev1.PersistentVolume) bool { return IsLocal(s, volume) })
}

// ScaleUpDue returns when an autoscaler would have acted on a pod that stays Pending.
func ScaleUpDue(autoscaler Autoscaler, pod *corev1.Pod) time.Time {
	created := pod.CreationTimestamp.Time
	pendingSince := created
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.LastTransitionTime.After(created) {
			pendingSince = c.LastTransitionTime.Time
		}
	}
	minimumAge := max(autoscaler.Delay, durationOrZero(pod.Annotations[scaleUpDelayAnnotation]))
	for name, amount := range RequestsOf(pod) {
		if strings.HasSuffix(string(name), "/gpu") && !amount.IsZero() {
			minimumAge = max(minimumAge, gpuDelay)
		}
	}
	seen := pendingSince.Add(max(scanInterval, autoscaler.ScanInterval))
	return slices.MaxFunc([]time.Time{seen, created.Add(minimumAge)}, time.Time.Compare)
}
