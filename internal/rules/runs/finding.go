package runs

import "github.com/poolroll/poolroll/internal/rules/spec"

// Severity says whether a finding stops an upgrade.
type Severity string

// The severities.
const (
	// Blocker means that the roll would not finish, or would lose something.
	Blocker Severity = "blocker"
	// Warning means that it should finish, at a cost worth knowing.
	Warning Severity = "warning"
)

// Finding is something that a plan has to say.
type Finding struct {
	Code     spec.Code `json:"code"`
	Severity Severity  `json:"severity"`
	// Cluster and Pool say whose finding it is. Pool is empty if it is the whole cluster's.
	Cluster string      `json:"cluster"`
	Pool    string      `json:"pool,omitempty"`
	Object  spec.Object `json:"object"`
	// Message says what is so and why it matters, and Fix what to do. Each is one
	// line, with no capital to start it and no full stop.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Waived is set if the file accepts it.
	Waived bool `json:"waived,omitempty"`
	// Firm is set on a blocker that a waiver lifts, but --ignore-blockers does not.
	Firm bool `json:"firm,omitempty"`
	// Waiver is the wide waiver that accepts it, if new nodes will get its object under other names.
	Waiver spec.Waiver `json:"waiver,omitzero"`
}

// ApplyWaivers marks the findings that the waivers accept.
func ApplyWaivers(findings []Finding, waivers []spec.Waiver) []Finding {
	index := spec.IndexWaivers(waivers)
	for i, f := range findings {
		findings[i].Waived = !spec.IsFinal(f.Code) && index.Waived(f.Code, f.Object)
	}
	return findings
}
