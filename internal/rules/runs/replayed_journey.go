// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// HookStatus is one hook's progress or result.
type HookStatus struct {
	Name string `json:"name"`
	// When is such as "before cluster east", and Cluster is where its Job runs.
	When    string `json:"when"`
	Cluster string `json:"cluster"`
	Phase   Phase  `json:"phase"`
	// Job is its namespace and name.
	Job     string    `json:"job,omitempty"`
	Message string    `json:"message,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

func (h HookStatus) String() string { return "hook " + h.Name + " " + h.When }

// AfterLegs returns the status of a pool's latest leg, with those before it taken in.
func AfterLegs(earlier, latest PoolStatus) PoolStatus {
	if earlier.Started.IsZero() {
		return latest
	}
	latest.From, latest.Started = earlier.From, earlier.Started
	if !latest.ControlPlane {
		latest.Done += earlier.Done
		latest.Total += earlier.Done
	}
	latest.Notes = slices.Concat(earlier.Notes, latest.Notes)
	latest.Forced = slices.Concat(earlier.Forced, latest.Forced)
	latest.CheckFailures = slices.Concat(earlier.CheckFailures, latest.CheckFailures)
	latest.Group = cmp.Or(latest.Group, earlier.Group)
	if latest.Phase == PhaseUpToDate {
		latest.Phase, latest.Ended, latest.SelfManaged = PhaseSucceeded, earlier.Ended, earlier.SelfManaged
	}
	return latest
}

// AwaitingNextLeg returns the status of a pool that has come a part of its way.
func AwaitingNextLeg(reached PoolStatus, whole PoolPlan) PoolStatus {
	if reached.Phase == PhaseSucceeded && !reached.ControlPlane {
		reached.Notes = slices.Concat(reached.Notes, []string{"it was taken to " + reached.To.String() + " on the way"})
	}
	reached.Phase, reached.To = PhasePending, whole.To
	reached.Total = max(whole.Exchanges, reached.Done)
	return reached
}

// RaisedByTrigger returns a blocker for each control plane whose minor a trigger's run would raise without the file's leave.
func RaisedByTrigger(on spec.TriggerRules, pools []PoolPlan) (blockers []Finding) {
	for _, pool := range pools {
		raises := slices.ContainsFunc(pool.Hops, func(hop Hop) bool { return hop.RaisesMinor })
		if raises && !spec.AllowsControlPlane(on, pool.To.Version) {
			blockers = append(blockers, Finding{
				Code: spec.CodeTargetRefused, Severity: Blocker, Cluster: pool.Cluster, Object: spec.ClusterObject(pool.Cluster),
				Message: fmt.Sprintf("a trigger does not raise its control plane from %s to %s unasked, since that cannot be undone", pool.From, pool.To),
				Fix:     "list that minor under on.allow.versions, or run poolroll upgrade yourself",
			})
		}
	}
	return blockers
}

// Undoing says whether a cloud takes a control plane back to an earlier minor.
func Undoing(cloud spec.Cloud) string {
	switch cloud {
	case spec.CloudEKS:
		return "EKS can take only the last minor back, within 7 days and on your own request"
	case spec.CloudGKE:
		return "GKE cannot take a minor back"
	case spec.CloudAKS:
		return "AKS cannot take a version back"
	}
	return "it cannot be undone"
}
