package runs

import (
	"time"

	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Trigger is a stored upgrade file, and what events have made of its target.
type Trigger struct {
	File   spec.Upgrade `json:"file"`
	Source Source       `json:"source,omitzero"`
	Picked spec.Target  `json:"picked,omitzero"`
	// Floor is the version that a picked VersionLatestPatch took the place of. No later pick goes below it.
	Floor string `json:"floor,omitempty"`
}

// TriggerStatus is what a trigger is doing, and last did.
type TriggerStatus struct {
	Name     string            `json:"name"`
	Clusters int               `json:"clusters"`
	Target   spec.Target       `json:"target,omitzero"`
	On       spec.TriggerRules `json:"on,omitzero"`
	// Runs counts the upgrades that it has started.
	Runs    int    `json:"runs"`
	Waiting string `json:"waiting,omitempty"`
	// Last is what came of the latest event, and LastAt when.
	Last   string    `json:"last,omitempty"`
	LastAt time.Time `json:"lastAt,omitzero"`
}

// LastRun is what a trigger needs to know of its upgrade's latest run.
type LastRun struct {
	Running bool     `json:"running,omitempty"`
	Origins []Origin `json:"origins,omitempty"`
	// GivenUp are the targets that it failed to reach, or was stopped or taken back from.
	GivenUp []Origin `json:"givenUp,omitempty"`
	// Holds come from the rollbacks of every upgrade.
	Holds []Hold `json:"holds,omitempty"`
}

type plainLastRun LastRun

// MarshalJSON packs the record of a fleet that is too large for an activity's result.
func (l LastRun) MarshalJSON() ([]byte, error) { return packed.MarshalToFit(plainLastRun(l)) }

// UnmarshalJSON reads both forms.
func (l *LastRun) UnmarshalJSON(data []byte) error { return packed.Unmarshal(data, (*plainLastRun)(l)) }

// LastRun sums up a run that has ended.
func (s Status) LastRun() LastRun {
	last := LastRun{Origins: s.Origins()}
	if s.Rollback {
		last.GivenUp = s.Earlier
		return last
	}
	for _, pool := range s.Pools {
		// A blocker changes nothing, so trying again is safe.
		if !s.Blocked && !AtTarget(pool) {
			last.GivenUp = append(last.GivenUp, Origin{Cluster: pool.Cluster, Pool: pool.Name, ID: pool.ID(), To: pool.To})
		}
	}
	return last
}
