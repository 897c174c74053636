package rehearsal

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Outcome is what a rehearsal expects of the upgrade.
type Outcome string

// The outcomes.
const (
	Finishes Outcome = "finishes"
	Sticks   Outcome = "sticks"
	Blocked  Outcome = "blocked"
)

// Result is what a rehearsal found. Every length of time in it is at real speed.
type Result struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Message says why it does not finish, beyond what the pools say.
	Message  string   `json:"message,omitempty"`
	Blockers []string `json:"blockers,omitempty"`
	// Time runs until the upgrade finishes or sticks.
	Time      spec.Duration    `json:"time"`
	Moves     int              `json:"moves"`
	Pools     []PoolResult     `json:"pools"`
	Workloads []WorkloadResult `json:"workloads"`
	Tempo     Tempo            `json:"tempo,omitzero"`
	// Doubts are reasons not to trust this result.
	Doubts    []string `json:"doubts,omitempty"`
	NotCopied []string `json:"notCopied"`
	// Report is the path of the HTML page.
	Report string `json:"report,omitempty"`
}

// PoolResult is one pool's part.
type PoolResult struct {
	ScriptedPool
	Phase        runs.Phase    `json:"phase"`
	Size         int           `json:"size"`
	PeakMachines int           `json:"peakMachines"`
	Time         spec.Duration `json:"time"`
	// Message says where and why it sticks.
	Message string   `json:"message,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// WorkloadResult is one workload that loses a pod. It is short while it has fewer Ready than before.
type WorkloadResult struct {
	Cluster string `json:"cluster"`
	Workload
	Short   spec.Duration `json:"short"`
	Longest spec.Duration `json:"longestShortage"`
}

// HasShortages is false for a Job. Its controller backs off on the wall's clock, which cannot be brought to real speed.
func HasShortages(w WorkloadResult) bool { return w.Kind != "Job" }

// Workload is what the sandbox counts of one.
type Workload struct {
	spec.Object
	Moves       int `json:"moves"`
	ReadyBefore int `json:"readyBefore"`
	ReadyFewest int `json:"readyFewest"`
	ReadyAfter  int `json:"readyAfter"`
}

// Record is the output of poolroll-sandbox record. Its times are the rehearsal's own.
type Record struct {
	Skips    []Skip                   `json:"skips"`
	Clusters map[string]clusterRecord `json:"clusters"`
}

type clusterRecord struct {
	PeakMachines map[string]int     `json:"peakMachines"`
	Workloads    []recordedWorkload `json:"workloads"`
	// LastMoves are by node.
	LastMoves map[string]time.Time `json:"lastMoves"`
	// RealZones are by the sandbox's names.
	RealZones map[string]string `json:"realZones"`
}

type recordedWorkload struct {
	Workload
	Shortages []struct{ From, To time.Time } `json:"shortages"`
}

// Unplayed is the result of a script that has blockers, or nothing to roll.
func Unplayed(s Script) Result {
	result := Result{Name: s.File.Name, Outcome: Finishes, Blockers: s.Blockers, Pools: []PoolResult{}, Workloads: []WorkloadResult{}, NotCopied: s.NotCopied}
	if len(s.Blockers) > 0 {
		result.Outcome = Blocked
	} else {
		result.Time = s.Unrehearsed
	}
	return result
}
