package workflows_test

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/testkit/poolmodel"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
)

// modelActivities are the activities of Pool and Node over the model. Each reads
// the model and calls the rules that its namesake in package activities does.
// Nobody else edits the pool or wants its Lease, and no pod leaves early.
type modelActivities struct {
	pool   *poolmodel.Pool
	cloud  *faultyCloud
	server *server
	// held are the permit, the Lease and the node events, while the Pool has them.
	held map[string]bool
	// marksFailure, if set, is the API server's answer to ClearMarks.
	marksFailure error
}

// cluster reads the cluster as it is now.
func (a *modelActivities) cluster(ctx workflow.Context) *clusterstate.Snapshot {
	a.pool.Advance(workflow.Now(ctx))
	return a.pool.Snapshot()
}

// read is one call to the cloud, named after its activity.
func (a *modelActivities) read(ctx workflow.Context, activity string) (nodepool.Pool, *clusterstate.Snapshot, error) {
	groups, err := a.cloud.read(ctx, activity)
	if err != nil {
		return nodepool.Pool{}, nil, err
	}
	pool, err := nodepool.Find(groups, poolmodel.Name)
	return pool, a.cluster(ctx), err
}

// readGroups fails as a provider does if one of the groups is gone.
func (a *modelActivities) readGroups(ctx workflow.Context, activity string, names []string) (nodepool.Pool, *clusterstate.Snapshot, error) {
	pool, cluster, err := a.read(ctx, activity)
	if err == nil && !slices.Equal(pool.GroupNames(), names) {
		err = providers.Errorf(providers.Gone, "the pool has the groups %v, and not %v", pool.GroupNames(), names)
	}
	return pool, cluster, err
}

func (a *modelActivities) Replan(ctx workflow.Context, _ activities.ReplanRequest) (blockers string, err error) {
	_, _, err = a.read(ctx, "Replan")
	return "", err
}

func (a *modelActivities) Inspect(ctx workflow.Context, request activities.InspectRequest) (activities.Inspection, error) {
	pool, cluster, err := a.read(ctx, "Inspect")
	if err != nil {
		return activities.Inspection{}, err
	}
	goal, members := request.Course, pool.Members(cluster.Nodes)
	inspection := activities.Inspection{
		Target:     goal.Target,
		Next:       goal.NextStep(pool, members),
		Size:       pool.Size(),
		Touched:    pool.Touched(),
		UpToDate:   goal.UpToDate(pool, members),
		Remaining:  goal.Remaining(pool, members),
		Outdated:   goal.Outdated(pool, members),
		Unsettled:  text.JoinClauses(goal.Unsettled(members)),
		Known:      pool.Settings(request.Known),
		Comparison: nodepool.Comparison{Compared: true},
	}
	if request.Known != nil {
		inspection.Edits = pool.Edits(request.Known)
	}
	for _, g := range pool.Groups() {
		inspection.Groups = append(inspection.Groups, activities.GroupSummary{
			Name: g.Name, Release: g.Release, InPlace: g.InPlace, Desired: g.Desired, Machines: len(g.Machines), Busy: g.Busy,
		})
	}
	if request.TakeCensus {
		inspection.Census = new(recovery.TakeCensus(cluster, request.Pool.ID(), pool, goal.Target, request.Waive, workflow.Now(ctx)))
	}
	if inspection.Next.Kind == nodepool.StepRollout {
		inspection.Shift = new(rollout.New(inspection.Next, pool, request.Settings, cluster))
		inspection.Shift.Known = inspection.Known
	}
	return inspection, nil
}

func (a *modelActivities) Survey(ctx workflow.Context, _ nodepool.PoolRef, current rollout.Rollout) (rollout.Actions, error) {
	pool, cluster, err := a.readGroups(ctx, "Survey", current.Groups)
	if err != nil {
		return rollout.Actions{}, err
	}
	actions := current.NextActions(pool, cluster)
	actions.Comparison.Compared = true
	return actions, nil
}

func (a *modelActivities) LookAtWorkloads(ctx workflow.Context, ref nodepool.PoolRef, census recovery.Census) (activities.WorkloadsLook, error) {
	injuries, rest := census.Look(a.cluster(ctx), ref.ID(), workflow.Now(ctx))
	return activities.WorkloadsLook{Harm: census.HarmAmong(injuries), Rest: rest}, nil
}

func (a *modelActivities) SurveyRetreat(ctx workflow.Context, _ nodepool.PoolRef, current rollout.Rollout) (rollout.SurgeRollback, error) {
	pool, cluster, err := a.readGroups(ctx, "SurveyRetreat", current.Groups)
	if err != nil {
		return rollout.SurgeRollback{}, err
	}
	return current.PlanSurgeRollback(pool, cluster, workflow.Now(ctx)), nil
}

func (a *modelActivities) ReadRemains(ctx workflow.Context, _ nodepool.PoolRef) (activities.Remains, error) {
	pool, cluster, err := a.read(ctx, "ReadRemains")
	if err != nil {
		return activities.Remains{}, err
	}
	return activities.Remains{Fence: pool.Original.Fence.State, Shifts: rollout.ForCleanup(pool, cluster)}, nil
}

func (a *modelActivities) MarkNodes(ctx workflow.Context, _ nodepool.PoolRef, markings map[string]clusterstate.Marking) error {
	for _, node := range a.cluster(ctx).Nodes {
		if marking := markings[node.Name]; marking != "" {
			a.pool.Mark(node.Name, marking)
		}
	}
	return nil
}

func (a *modelActivities) Cordon(ctx workflow.Context, ref nodepool.PoolRef, node nodepool.InFlightNode) error {
	return a.MarkNodes(ctx, ref, map[string]clusterstate.Marking{node.Node: clusterstate.Draining})
}

func (a *modelActivities) Reopen(ctx workflow.Context, ref nodepool.PoolRef, node nodepool.InFlightNode) error {
	return a.MarkNodes(ctx, ref, map[string]clusterstate.Marking{node.Node: clusterstate.Shielded})
}

func (a *modelActivities) ClearMarks(ctx workflow.Context, _ nodepool.PoolRef, except []string) error {
	if a.marksFailure != nil {
		return a.marksFailure
	}
	var asked []*corev1.Node
	for _, node := range a.cluster(ctx).Nodes {
		switch {
		case clusterstate.MarkingOf(node) == clusterstate.Unmarked || slices.Contains(except, node.Name):
		case clusterstate.RemovalAsked(node):
			asked = append(asked, node)
		default:
			a.pool.Mark(node.Name, clusterstate.Unmarked)
		}
	}
	if len(asked) == 0 {
		return nil
	}
	pool, _, err := a.read(ctx, "ClearMarks")
	if err != nil {
		return err
	}
	removals := rollout.ReadRemovals(pool, asked, workflow.Now(ctx))
	for _, name := range removals.Staying {
		a.pool.Mark(name, clusterstate.Unmarked)
	}
	if len(removals.InDoubt) > 0 {
		return providers.Errorf(providers.Refused, "%s", rollout.DescribeDoubt(removals.InDoubt))
	}
	return nil
}

func (a *modelActivities) DeleteNodes(_ workflow.Context, _ nodepool.PoolRef, orphans []nodepool.InFlightNode) error {
	for _, node := range orphans {
		a.pool.DeleteNode(node.Node)
	}
	return nil
}

// Drain gives the pods that it evicts a second to stop.
func (a *modelActivities) Drain(ctx workflow.Context, request activities.DrainRequest) (activities.DrainResult, error) {
	drain := request.Drain
	actions := drain.NextActions(a.cluster(ctx), workflow.Now(ctx))
	if len(actions.Holds) == 0 {
		return activities.DrainResult{Drain: drain}, nil
	}
	if err := sleep(ctx, time.Second); err != nil {
		return activities.DrainResult{}, err
	}
	for _, eviction := range actions.Evict {
		a.pool.Evict(eviction.Pod)
	}
	actions = drain.NextActions(a.cluster(ctx), workflow.Now(ctx))
	return activities.DrainResult{Drain: drain, Holds: actions.Holds}, nil
}

func (a *modelActivities) FindClosed(_ workflow.Context, ids []string) ([]string, error) {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return a.server.open[id] != nil }), nil
}

// SignalSemaphore grants every claim at once.
func (a *modelActivities) SignalSemaphore(_ workflow.Context, message activities.ClaimMessage) error {
	if message.Signal == "release" {
		delete(a.held, "the permit")
		return nil
	}
	a.held["the permit"] = true
	a.server.signal(message.Claim.ID, "permit", map[string]any{"granted": true, "attempt": message.Claim.Attempt, "surge": message.Claim.Surge})
	return nil
}

func (a *modelActivities) HoldLease(workflow.Context, activities.LeaseRequest) (activities.LeaseResult, error) {
	a.held["the Lease"] = true
	return activities.LeaseResult{}, nil
}

func (a *modelActivities) ReleaseLease(workflow.Context, nodepool.PoolRef) error {
	delete(a.held, "the Lease")
	return nil
}

func (a *modelActivities) Announce(workflow.Context, nodepool.PoolRef) (activities.Listener, error) {
	a.held["the node events"] = true
	return activities.Listener{}, nil
}

func (a *modelActivities) Withdraw(workflow.Context, activities.Listener) error {
	delete(a.held, "the node events")
	return nil
}

func (a *modelActivities) Publish(workflow.Context, []activities.Letter) (unsent []activities.Letter, err error) {
	return nil, nil
}
