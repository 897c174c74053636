package activities

import (
	"context"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// InspectRequest asks what a pool needs next.
type InspectRequest struct {
	Pool     nodepool.PoolRef `json:"pool"`
	Course   nodepool.Goal    `json:"course"`
	Settings spec.Settings    `json:"settings"`
	// Retargeted is the group that was just given the target. Where the cloud
	// picks the image, whatever it gave that group becomes the target.
	Retargeted string `json:"retargeted,omitempty"`
	// Known are the groups' settings as the roll found them, once it holds the pool.
	Known nodepool.GroupSettings `json:"known,omitempty"`
	// AfterWrite is set if poolroll may have written to the pool since it was compared with Known.
	AfterWrite bool `json:"afterWrite,omitempty"`
	// TakeCensus asks for one of the pool's workloads.
	TakeCensus bool `json:"takeCensus,omitempty"`
	// Waive are the pool's waivers.
	Waive []spec.Waiver `json:"waive,omitempty"`
}

// Inspection is a pool between two steps.
type Inspection struct {
	Target spec.Release  `json:"target"`
	Next   nodepool.Step `json:"next"`
	// Shift is ready to run if Next is a rollout, and to be undone if the pool is in a blue-green upgrade.
	Shift *rollout.Rollout `json:"shift,omitempty"`
	// Fault is set if the cloud has done what the strategy direct assumes it does not.
	Fault string `json:"fault,omitempty"`
	// Groups are the original and then the spare, if there is one.
	Groups []GroupSummary `json:"groups"`
	Size   int            `json:"size"`
	// Touched is set if a run has left something on the pool, and UpToDate if
	// none has and there is nothing to do.
	Touched  bool `json:"touched,omitempty"`
	UpToDate bool `json:"upToDate,omitempty"`
	// Short is set if the groups aim for fewer machines than Size.
	Short bool `json:"short,omitempty"`
	// Remaining counts the machines that are still to be given up.
	Remaining int `json:"remaining"`
	// Outdated counts the nodes that are not at the target, and Unsettled names the
	// first few machines that keep the roll from being finished.
	Outdated  int    `json:"outdated"`
	Unsettled string `json:"unsettled,omitempty"`
	// Behind names the nodes that are not at the target.
	Behind []string `json:"behind,omitempty"`
	// Known is the request's, with any new group added. Edits are what differs from it.
	Known      nodepool.GroupSettings `json:"known,omitempty"`
	Edits      []string               `json:"edits,omitempty"`
	Comparison nodepool.Comparison    `json:"comparison,omitzero"`
	Census     *recovery.Census       `json:"census,omitempty"`
}

// GroupSummary is a group without its list of machines.
type GroupSummary struct {
	Name     string       `json:"name"`
	Release  spec.Release `json:"release"`
	InPlace  bool         `json:"inPlace,omitempty"`
	Desired  int          `json:"desired"`
	Machines int          `json:"machines"`
	Busy     string       `json:"busy,omitempty"`
	Parked   bool         `json:"parked,omitempty"`
	// Lopsided is set if the cloud would remove a machine of the free group, to even out its zones.
	Lopsided  bool                `json:"lopsided,omitempty"`
	Holder    *nodepool.Holder    `json:"holder,omitempty"`
	BlueGreen *nodepool.BlueGreen `json:"blueGreen,omitempty"`
}

func summaryOf(group nodepool.Group) GroupSummary {
	return GroupSummary{
		Name: group.Name, Release: group.Release, InPlace: group.InPlace,
		Desired: group.Desired, Machines: len(group.Machines), Busy: group.Busy, Parked: group.Fence.State == nodepool.Parked,
		Lopsided: rollout.Lopsided(group), Holder: group.Holder, BlueGreen: group.BlueGreen,
	}
}

// Inspect looks at a pool in the cloud, and reads its Nodes afresh. Its word that
// the roll is finished is the verification of every node.
func (a *Activities) Inspect(ctx context.Context, request InspectRequest) (Inspection, error) {
	pool, others, err := a.readPoolAndOthers(ctx, request.Pool)
	if err != nil {
		return Inspection{}, err
	}
	cluster, err := a.freshSnapshot(ctx, request.Pool.Location)
	if err != nil {
		return Inspection{}, err
	}

	goal := request.Course
	if err := a.recordRenewal(ctx, request.Pool, pool, goal.Target.Renewal); err != nil {
		return Inspection{}, err
	}
	given := pool.Group(request.Retargeted).Release
	if goal.Target.Floating && given.Image != "" {
		goal.Target.Image = given.Image
	}
	members := pool.Members(cluster.Nodes)
	at := circumstances{afterWrite: request.AfterWrite, leavingOriginal: goal.Strategy == spec.Replace}
	known, comparison := compareWithBaseline(request.Known, pool, at)
	inspection := Inspection{
		Target:     goal.Target,
		Next:       goal.NextStep(pool, members),
		Size:       pool.Size(),
		Touched:    pool.Touched(),
		UpToDate:   goal.UpToDate(pool, members),
		Short:      pool.Desired() < pool.Size(),
		Remaining:  goal.Remaining(pool, members),
		Outdated:   goal.Outdated(pool, members),
		Known:      pool.Settings(known),
		Comparison: comparison,
	}
	for _, m := range members {
		if !m.Leaving && nodepool.IsOutdated(m, goal.Target) {
			inspection.Behind = append(inspection.Behind, m.Name())
		}
	}
	unsettled := goal.Unsettled(members)
	if len(unsettled) > 0 {
		inspection.Unsettled = text.JoinClauses(unsettled)
	}
	if known != nil {
		inspection.Edits = pool.Edits(known)
	}
	for _, group := range pool.Groups() {
		inspection.Groups = append(inspection.Groups, summaryOf(group))
	}
	if request.TakeCensus {
		inspection.Census = new(recovery.TakeCensus(cluster, request.Pool.ID(), pool, goal.Target, request.Waive, time.Now()))
	}
	inspection.Fault = rollout.DirectFault(pool, members, inspection.Next)
	if inspection.Next.Kind == nodepool.StepRollout || pool.Original.BlueGreen != nil {
		connection, err := a.cluster(ctx, request.Pool.Location)
		if err != nil {
			return Inspection{}, err
		}
		inspection.Shift = new(rollout.New(inspection.Next, pool, request.Settings, cluster))
		inspection.Shift.Known = inspection.Known
		inspection.Shift.Baseline.Waive = rollout.WaiversOfNeeds(request.Waive)
		inspection.Shift.OthersMayGrow = anyMayGrow(ctx, connection, others)
		_, inspection.Shift.MayGrow = scalerOf(ctx, connection, pool, inspection.Size)
	}
	return inspection, nil
}
