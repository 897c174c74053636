package review

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/ledger"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Review is a look ahead at one pool's roll.
type Review struct {
	Plan         runs.PoolPlan
	Pool         nodepool.Pool
	ControlPlane spec.ControlPlane
	Cluster      *clusterstate.Snapshot
	Extras       Extras
	Now          time.Time
	// Rollback is set if the roll goes back to what an upgrade found.
	Rollback bool
	// MayGrow is set if a live autoscaler would add machines to the pool, which is below its maximum.
	MayGrow bool `json:"mayGrow,omitempty"`
	// OthersMayGrow is the same for any other pool of the cluster.
	OthersMayGrow bool
}

// Extras are the parts of a cluster that only a plan reads.
type Extras struct {
	// Templates are those of the workloads that a Snapshot does not hold.
	Templates []Template
	// EvictionWebhooks are the webhook configurations that see evictions.
	EvictionWebhooks []spec.Object
	// QuotasUnread is set if ResourceQuotas or LimitRanges may not be read.
	QuotasUnread bool
	References   References
}

// Template is the pod that a workload would start.
type Template struct {
	Object spec.Object
	Spec   *corev1.PodSpec
}

// reviewer gathers a Review's findings.
type reviewer struct {
	Review
	members []nodepool.Member
	// leaving are the Nodes that the roll gives up.
	leaving []*corev1.Node
	// workloads are those that have a movable pod on them.
	workloads []workload
	findings  []runs.Finding
	// runsArgo looks through the cluster at most once.
	runsArgo func() bool
	// skipsTrials is set if only the strategy is in question.
	skipsTrials bool
}

type workload struct {
	spec.Object
	pods []*corev1.Pod
}

// Findings returns what the cluster's own state has to say against the roll.
func (r Review) Findings() []runs.Finding {
	if r.Plan.UpToDate {
		return nil
	}
	v := newReviewer(r)
	v.reviewPool()
	v.reviewDirect()
	v.reviewNodes()
	v.reviewRenewal()
	v.reviewSuccession()
	v.reviewDaemons()
	v.reviewBudgets()
	v.reviewData()
	v.reviewWorkloads()
	v.reviewRecovery()
	v.reviewReferences()
	v.reviewQuotas()
	v.reviewPlacement()
	v.reviewNewNodes()
	v.adviseWideWaivers()
	slices.SortFunc(v.findings, func(a, b runs.Finding) int {
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Object.String(), b.Object.String()), cmp.Compare(a.Message, b.Message))
	})
	return v.findings
}

func newReviewer(r Review) *reviewer {
	v := &reviewer{Review: r, members: r.Pool.Members(r.Cluster.Nodes)}
	v.runsArgo = sync.OnceValue(func() bool { return runsArgo(r.Cluster) })
	byWorkload := map[spec.Object][]*corev1.Pod{}
	for _, m := range v.members {
		if m.Node == nil || !nodepool.GivesUp(r.goal(), r.Pool, m) {
			continue
		}
		v.leaving = append(v.leaving, m.Node)
		for _, pod := range r.Cluster.PodsOn(m.Node.Name) {
			if clusterstate.Movable(pod) {
				owner := clusterstate.WorkloadOf(r.Cluster, pod)
				byWorkload[owner] = append(byWorkload[owner], pod)
			}
		}
	}
	for owner, pods := range byWorkload {
		slices.SortFunc(pods, clusterstate.ComparePods)
		v.workloads = append(v.workloads, workload{owner, pods})
	}

	slices.SortFunc(v.workloads, func(a, b workload) int { return clusterstate.ComparePods(a.pods[0], b.pods[0]) })
	return v
}

// guardedByDrain are the blockers at whose pods our own drain stops. The cloud's would not.
var guardedByDrain = []spec.Code{spec.CodeLocalData, spec.CodeBarePod, spec.CodeFailsOnTarget, spec.CodeNoReplacement}

func (r *reviewer) add(severity runs.Severity, code spec.Code, object spec.Object, message, fix string) {
	r.findings = append(r.findings, runs.Finding{
		Code: code, Severity: severity, Object: object, Message: message, Fix: fix,
		Firm: r.cloudDrains() && severity == runs.Blocker && slices.Contains(guardedByDrain, code),
	})
}

func (r *reviewer) hasFinding(code spec.Code, object spec.Object) bool {
	return slices.ContainsFunc(r.findings, func(f runs.Finding) bool { return f.Code == code && f.Object == object })
}

// stuckSeverity is the severity of what keeps a drain from ending, unless the file says to force it.
func (r *reviewer) stuckSeverity() runs.Severity {
	if r.Plan.Settings.OnDrainTimeout == spec.OnTimeoutForce && r.Plan.Settings.Strategy != spec.Native {
		return runs.Warning
	}
	return runs.Blocker
}

func (r *reviewer) reviewPool() {
	pool := spec.PoolObject(r.Plan.Name)
	busy := r.ControlPlane.Busy
	for _, group := range r.Pool.Groups() {
		busy = cmp.Or(group.Busy, busy)
	}
	if busy != "" {
		r.add(runs.Warning, spec.CodePoolBusy, pool,
			"the cloud is busy, and the roll would wait for it: "+busy, "let that operation end, and plan again")
	}
	if state := r.Pool.Original.Fence.State; state == nodepool.Fenced || state == nodepool.Parked {
		stands := fmt.Sprintf("a roll is under way or stopped part-way, with %s for a size of %d", text.Plural(len(r.members), "machine"), r.Plan.Size)
		r.add(runs.Warning, spec.CodePoolParked, pool, text.JoinAllClauses(append([]string{stands}, ledger.OwnersChanges(r.Pool)...)),
			"none needed: the upgrade carries on from there")
	}
	if len(r.workloads) > 0 {
		for _, webhook := range r.Extras.EvictionWebhooks {
			r.add(runs.Warning, spec.CodeEvictionWebhook, webhook,
				"it sees evictions and may refuse them; a refused one is retried until drainTimeout",
				"make drainTimeout long enough for its operator to move the pods")
		}
	}
}

func (r *reviewer) reviewNodes() {
	var behind []string
	for _, m := range r.members {
		node := spec.Object{Kind: "Node", Name: m.Name()}
		switch {
		case m.Leaving:
		case m.Node == nil:
			r.add(runs.Warning, spec.CodeMachineWithoutNode, spec.Object{Kind: "Machine", Name: m.ID},
				"it has no Node, so nothing shows what runs on it; the roll stops if that lasts for provisionTimeout", "let it join, or delete it")
		case !clusterstate.NodeReady(m.Node):
			r.add(runs.Warning, spec.CodeNodeNotReady, node,
				"it is not Ready, so its pods are waited for only until their grace period ends; its StatefulSet pods restart once the machine is gone",
				"none needed: it goes first")
		case clusterstate.CordonedByOthers(m):
			r.add(runs.Warning, spec.CodeNodeCordoned, node,
				"somebody has cordoned it; poolroll leaves that cordon alone, but replaces the node if it is outdated",
				"if it must be kept, upgrade the pool later")
		}
		given := r.Pool.Group(m.Group).Release
		if m.Node != nil && nodepool.IsOutdated(m, r.Plan.To) && nodepool.RunsAnother(m, r.Plan.To) && r.Plan.To.Admits(given) && !given.Unseen {
			behind = append(behind, m.Name())
		}
	}
	if len(behind) > 0 && !r.Pool.Touched() {
		r.add(runs.Warning, spec.CodeNodeBehindPool, spec.PoolObject(r.Plan.Name),
			"the cloud reports the target, but these nodes do not run it: "+text.JoinNames(behind), "none needed: they are replaced")
	}
}

func (r *reviewer) reviewDaemons() {
	inPool := map[string]bool{}
	for _, m := range r.members {
		inPool[m.Name()] = true
	}
	for _, set := range r.Cluster.DaemonSets {
		pods := lists.Filter(clusterstate.PodsOwnedBy(r.Cluster, set.UID), func(pod *corev1.Pod) bool { return inPool[pod.Spec.NodeName] })
		if len(pods) > 0 && lists.Count(pods, r.failing) == len(pods) {
			r.add(runs.Warning, spec.CodeDaemonSetBroken, spec.Object{Kind: "DaemonSet", Namespace: set.Namespace, Name: set.Name},
				"none of its pods on this pool is Ready, so new nodes will take pods without it", "repair it first if pods need it")
		}
	}
}

// startLimit is how long a pod may be unready and still pass for starting.
const startLimit = 10 * time.Minute

func (r *reviewer) failing(pod *corev1.Pod) bool {
	return clusterstate.Broken(pod) || clusterstate.Unready(pod) && r.Now.Sub(pod.CreationTimestamp.Time) > startLimit
}
