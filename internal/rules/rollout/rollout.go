package rollout

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// Rollout is one pass over a pool: fill a group with machines at a release, and
// give up every other machine, in that group or in the pool's other one.
type Rollout struct {
	// Groups are the pool's original and then its spare, if it has one.
	Groups  []string     `json:"groups"`
	To      string       `json:"to"`
	Release spec.Release `json:"release"`
	Size    int          `json:"size"`
	// Surge and Unavailable are maxSurge and maxUnavailable, as counts.
	Surge       int `json:"surge"`
	Unavailable int `json:"unavailable"`
	// Spread is how many machines each zone should end with.
	Spread   map[string]int `json:"spread,omitempty"`
	Baseline Baseline       `json:"baseline"`
	// Shortfalls are the workloads' own, from before any pod was moved.
	Shortfalls clusterstate.Shortfalls `json:"shortfalls,omitempty"`
	// Crowded are the controllers that had a replica with no node then, and Suspects those of the pool's census.
	Crowded  []types.UID `json:"crowded,omitempty"`
	Suspects []types.UID `json:"suspects,omitempty"`
	// Known are the groups' settings as the roll found them.
	Known nodepool.GroupSettings `json:"known,omitempty"`
	// AfterWrite is set if poolroll may have written to the pool since it was compared with Known.
	AfterWrite bool `json:"afterWrite,omitempty"`
	// Surged is set once the first batch counts. No node is touched before.
	Surged bool `json:"surged,omitempty"`
	// Began is when that batch was asked for, and Opened when it counted.
	Began  time.Time `json:"began,omitzero"`
	Opened time.Time `json:"opened,omitzero"`
	// Early is set if pods may leave before their node's turn.
	Early bool `json:"early,omitempty"`
	// Canary is set until pods that were moved have been seen to recover. Until
	// then no node starts while another is draining.
	Canary bool `json:"canary,omitempty"`
	// MayGrow is set if a live autoscaler would add machines to the pool, which is below its maximum.
	MayGrow bool `json:"mayGrow,omitempty"`
	// OthersMayGrow is the same for any other pool of the cluster, when the rollout began.
	OthersMayGrow bool `json:"othersMayGrow,omitempty"`
	// Removed counts the machines that are gone.
	Removed int `json:"removed,omitempty"`
	// GivesUp is set in a blue-green upgrade, to the colour whose machines are the old ones.
	GivesUp Colour `json:"givesUp,omitempty"`
	// BlueMachines is how many a rollout that gives up blue expects to drain.
	BlueMachines int `json:"blueMachines,omitempty"`
	// Skipped are the nodes that stay on a person's order. Each takes the place of a new one.
	Skipped []string `json:"skipped,omitempty"`
	// Slots are the old nodes in flight.
	Slots []nodepool.InFlightNode `json:"slots,omitempty"`
}

// New prepares the rollout that a step asks for.
func New(step nodepool.Step, pool nodepool.Pool, settings spec.Settings, cluster *clusterstate.Snapshot) Rollout {
	members := pool.Members(cluster.Nodes)
	size := pool.Size()
	givesUp := colourGivenUp(step, pool.Group(step.Group))
	if givesUp == Blue {
		// Green has come already, and has yet to count.
		members = lists.Filter(members, Blue.has)
	}
	r := Rollout{
		GivesUp:     givesUp,
		Groups:      pool.GroupNames(),
		To:          step.Group,
		Release:     step.Release,
		Size:        size,
		Surge:       spec.SurgeOf(settings, size),
		Unavailable: min(settings.MaxUnavailable.Of(size), size),
		Spread:      spreadOf(members, pool.Group(step.Group).Zones, size),
		Baseline:    NewBaseline(members, cluster),
		Shortfalls:  clusterstate.ShortfallsOf(cluster),
		Crowded:     clusterstate.Crowded(cluster),
		Early:       settings.EvictEarly && settings.Soak == 0,
	}
	if givesUp == Blue {
		r.BlueMachines = lists.Count(members, Blue.stays)
	}
	if group := pool.Group(step.Group); group.Succession != nil {
		// A taint that its owner has added is the very drift that the roll is for.
		r.Baseline.Taints = append(r.Baseline.Taints, clusterstate.ToleratedOn(cluster, nodesOf(members), group.NewNodes.Taints)...)
	}
	r.Baseline.Needs = r.needsOf(pool, members, cluster)
	return r
}

// NextActions is NextActionsUnder for a caller that has no clock, and knows of an autoscaler only what the cluster's pods show.
func (r Rollout) NextActions(pool nodepool.Pool, cluster *clusterstate.Snapshot) Actions {
	var scaler Scaler
	if pool.Original.AutoscalerInCluster {
		scaler.Autoscaler = clusterstate.JudgeAutoscaler(clusterstate.FindAutoscaler(cluster), clusterstate.AutoscalerSigns{}, time.Time{})
	}
	return NextActionsUnder(scaler, r, pool, cluster)
}

// NextActionsUnder decides what a rollout needs now, in the place of an autoscaler.
func NextActionsUnder(scaler Scaler, r Rollout, pool nodepool.Pool, cluster *clusterstate.Snapshot) Actions {
	if r.GivesUp != "" {
		return r.blueGreenActions(pool, cluster)
	}
	machines := r.classifyMachines(pool, cluster)
	machines.giveUpNeedless()
	r = r.atPresentSize(pool.Original, machines)
	r.evenOut(pool.Group(r.To), &machines, cluster)
	r.trim(pool, &machines)
	actions := r.progress(pool, machines)
	actions.Grow = r.ownersChange(pool)
	if machines.unsure || actions.Grow != nil {
		// No count can be trusted until the cloud has shown what becomes of them, and the pool is ours alone again.
		actions.Surged = r.Surged
		return actions
	}

	// Ask for machines, and grow only once all that were asked for have come.
	bySuccession := pool.Original.Succession != nil
	var barred string
	if bySuccession {
		actions.Resize, barred = r.successionSizing(pool, machines, cluster)
	} else {
		actions.Resize = r.sizing(pool, machines, false)
	}
	allCame := actions.Resize == nil && len(actions.Lags) == 0
	growsSoon := false
	if allCame {
		growsSoon = r.demand(&actions, scaler, pool, machines, cluster)
	}

	// Touch old nodes only once the first batch counts.
	atRest := allCame && len(machines.leaving) == 0
	actions.Surged = r.Surged || atRest || bySuccession && allCame && len(machines.leaving) == r.goingByThemselves(machines)
	actions.Markings = machines.markings(actions.Surged)
	var passedOver []string
	if actions.Surged {
		actions.Start, actions.Next, passedOver = r.pickNodes(pool, machines, cluster)
	}
	if len(actions.Start) > 0 && actions.Resize != nil && !bySuccession {
		// A launch may land in a better zone once the nodes that start now have gone.
		actions.Resize = r.sizing(pool, machines, true)
	}

	// With nothing under way and nothing to start, the rollout has ended or is stuck.
	quarantined := r.countInFlight(nodepool.InFlightQuarantined)
	windowIdle := len(r.Slots) == len(machines.gone)+quarantined && len(actions.Start) == 0
	switch {
	case !atRest || !windowIdle || actions.Grow != nil || growsSoon:
	case len(machines.waiting) == 0 || quarantined > 0:
		// Each quarantined node takes a place in the window, and they may fill it.
		actions.Done = true
	case len(passedOver) > 0 && r.mayOvershoot(pool.Group(r.To), machines):
		actions.Resize = r.resizeBy(pool.Group(r.To), machines, 1)
	case bySuccession && len(passedOver) == 0:
		actions.Lags = append(actions.Lags, successionStall(machines, barred))
	default:
		actions.Lags = append(actions.Lags, r.stall(machines, passedOver))
	}
	return actions
}

// progress fills in the part of Actions that only says how the pool stands.
func (r Rollout) progress(pool nodepool.Pool, machines classified) Actions {
	destination := pool.Group(r.To)
	actions := Actions{
		Old:           len(machines.waiting) + len(r.Slots) - len(machines.gone),
		New:           len(machines.counted),
		MayGrow:       r.MayGrow,
		Skipped:       machines.skipped,
		Gone:          machines.gone,
		Orphans:       machines.orphans,
		Lingering:     machines.lingering,
		Leaving:       names(machines.leaving),
		Lags:          machines.pending,
		LaunchFailure: destination.LaunchFailure,
		Unlaunched:    max(0, destination.Desired-len(machines.staying[r.To])),
		Edits:         r.edits(pool),
	}
	if len(machines.wrongRelease) > 0 {
		actions.Fault = r.describeWrong(machines.wrongRelease[0])
	}
	if actions.Unlaunched > 0 {
		what := fmt.Sprintf("the cloud has not launched %s in %s", text.Plural(actions.Unlaunched, "machine"), r.To)
		actions.Lags = append(actions.Lags, Pending{Key: "launch", What: what})
	}
	return actions
}

func (r Rollout) describeWrong(m nodepool.Member) string {
	if !nodepool.RunsAnother(m, r.Release) {
		return fmt.Sprintf("new node %s has drifted already (%s), so %s was changed in mid-roll; once it is as you want it, run this again",
			m.Name(), m.Drift, r.To)
	}
	return fmt.Sprintf("new node %s runs %s, not %s; check the image that group %s launches", m.Name(), m.Runs, r.Release, r.To)
}

// edits says what somebody else has changed on the pool since the roll found it.
func (r Rollout) edits(pool nodepool.Pool) []string {
	if r.Known == nil {
		return nil
	}
	edits := pool.Edits(r.Known)
	if given := pool.Group(r.To).Release; !r.Release.Admits(given) && r.GivesUp != Green {
		edits = append(edits, fmt.Sprintf("the release of %s went from %s to %s", r.To, r.Release, given))
	}
	return edits
}

func (r Rollout) stall(machines classified, passedOver []string) Pending {
	if len(passedOver) > 0 {
		return Pending{
			Key: "stalled", What: text.JoinClauses(passedOver),
			Fix: "Make room in that zone, or set maxSurge to one machine for each zone",
		}
	}
	return Pending{
		Key: "stalled",
		What: fmt.Sprintf("no node can go without leaving fewer than %d serving, because of %s, which cannot take pods",
			r.Size-r.Unavailable, text.JoinNames(names(machines.notServing))),
		Fix: "Repair or uncordon that, or raise maxUnavailable",
	}
}
