package runs

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/drains"
)

// NodeRecord is what became of one node.
type NodeRecord struct {
	Cluster string `json:"cluster"`
	Pool    string `json:"pool"`
	Node    string `json:"node"`
	Spans   []Span `json:"spans"`
	// Removed is set if the cloud has taken the machine back, and Forced if the drain deleted pods.
	Removed bool `json:"removed,omitempty"`
	Forced  bool `json:"forced,omitempty"`
	// Costs are the longest of its drain's waits.
	Costs []drains.WaitTime `json:"costs,omitempty"`
}

// Span is the time that a node spent in one step. To is zero while it still is.
type Span struct {
	Step NodeStep  `json:"step"`
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
}

// Timeline is a node's steps so far.
type Timeline []Span
