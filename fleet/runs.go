package fleet

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/permits"
	"github.com/poolroll/poolroll/internal/rules/review"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/text"
)

// List joins names for a message, and counts those past the first few.
func List(names []string) string { return text.JoinNames(names) }

// Sentences joins clauses for a message, and counts those past the first few.
func Sentences(clauses []string) string { return text.JoinClauses(clauses) }

// AllSentences is Sentences for a message that must leave nothing out.
func AllSentences(clauses []string) string { return text.JoinAllClauses(clauses) }

// Count writes a number with its noun: "1 node", "3 nodes".
func Count(n int, noun string) string { return text.Plural(n, noun) }

// The limits that apply where Limits has a zero.
const (
	DefaultPools           = permits.DefaultPools
	DefaultPoolsPerCluster = permits.DefaultPoolsPerCluster
)

// Limits bound how much of the fleet rolls at once.
type Limits = permits.Limits

// LimitsChange sets the limits that it gives, and leaves the others.
type LimitsChange = permits.LimitsChange

// Claim is a pool's request for a permit.
type Claim = permits.Claim

// Permits is the semaphore's whole state.
type Permits = permits.State

// Severity says whether a finding stops an upgrade.
type Severity = runs.Severity

// The severities.
const (
	// Blocker means that the roll would not finish, or would lose something.
	Blocker = runs.Blocker
	// Warning means that it should finish, at a cost worth knowing.
	Warning = runs.Warning
)

// Finding is something that a plan has to say.
type Finding = runs.Finding

// Describe puts findings in one line for a message.
func Describe(findings []Finding) string { return runs.DescribeFindings(findings) }

// Unreachable is the finding for a cluster that could not be planned.
func Unreachable(cluster, why string) Finding { return runs.Unreachable(cluster, why) }

// Level is the part of an upgrade that a Milestone is about.
type Level = runs.MilestoneLevel

// The levels.
const (
	LevelUpgrade = runs.LevelUpgrade
	LevelPool    = runs.LevelPool
	LevelNode    = runs.LevelNode
)

// Change is what happened at a Milestone.
type Change = runs.Change

// The changes that are not phases.
const (
	ChangeStarted        = runs.ChangeStarted
	ChangeResumed        = runs.ChangeResumed
	ChangeAwaitsApproval = runs.ChangeAwaitsApproval
	// ChangeAwaitsPerson is a pool that has paused itself.
	ChangeAwaitsPerson = runs.ChangeAwaitsPerson
	ChangeDrained      = runs.ChangeDrained
	ChangeRemoved      = runs.ChangeRemoved
	ChangeQuarantined  = runs.ChangeQuarantined
)

// Milestone is one step in the life of an upgrade, a pool or a node.
type Milestone = runs.Milestone

// ChangeBetween returns what a move from one phase to another is called, or "" if it is not worth a milestone.
func ChangeBetween(before, after Phase, begunBefore bool) Change {
	return runs.ChangeBetween(before, after, begunBefore)
}

// Options are what belongs to one run of an upgrade, and not to its file.
type Options = runs.Options

// Origin is what a pool ran before an upgrade first changed it.
type Origin = runs.Origin

// Plan is what an upgrade would do, and what stands in its way.
type Plan = runs.Plan

// PoolPlan is what an upgrade will do to one pool.
type PoolPlan = runs.PoolPlan

// NewPoolPlan plans a pool's roll to a release.
func NewPoolPlan(ref PoolRef, pool Pool, members []Member, settings Settings, to Release) PoolPlan {
	return runs.NewPoolPlan(ref, pool, members, settings, to)
}

// BlockersOf returns the blockers of one pool, its cluster's included.
func BlockersOf(pool PoolRef, blockers []Finding) []Finding { return runs.BlockersOf(pool, blockers) }

// Waive marks the findings that the waivers accept.
func Waive(findings []Finding, waivers []Waiver) []Finding {
	return runs.ApplyWaivers(findings, waivers)
}

// Report is the account of one run of an upgrade.
type Report = runs.Report

// NewReport gathers what a run was given and what its workflows recorded.
func NewReport(status Status, file Upgrade, options Options, nodes []NodeRecord, now time.Time) Report {
	return runs.NewReport(status, file, options, nodes, now)
}

// Phase is where an upgrade or a pool stands.
type Phase = runs.Phase

// The phases.
const (
	// PhasePending has not begun: its stage or its permit is still to come.
	PhasePending = runs.PhasePending
	PhaseRunning = runs.PhaseRunning
	// PhasePaused starts no new node.
	PhasePaused = runs.PhasePaused
	// PhaseRestoring is putting back what was changed, after a failure or a cancel.
	PhaseRestoring = runs.PhaseRestoring
	PhaseSucceeded = runs.PhaseSucceeded
	// PhaseUpToDate is a pool that needed nothing.
	PhaseUpToDate  = runs.PhaseUpToDate
	PhaseFailed    = runs.PhaseFailed
	PhaseCancelled = runs.PhaseCancelled
	// PhaseSkipped is a pool that the upgrade did not start.
	PhaseSkipped = runs.PhaseSkipped
)

// Status is an upgrade's progress or result.
type Status = runs.Status

// GivenOrder records who asked an upgrade for what.
type GivenOrder = runs.GivenOrder

// Hop is one step of a control plane's way.
type Hop = runs.Hop

// AddOnStep is the update of one add-on after a hop.
type AddOnStep = runs.AddOnStep

// HookStatus is one hook's progress or result.
type HookStatus = runs.HookStatus

// LeftOut is a pool, or some nodes, that a run does not cover.
type LeftOut = runs.LeftOut

// PoolStatus is one pool's progress or result.
type PoolStatus = runs.PoolStatus

// NodeStep is a line of a node's runbook.
type NodeStep = runs.NodeStep

// The steps of a node, in order.
const (
	NodeCordon  = runs.NodeCordon
	NodeDrain   = runs.NodeDrain
	NodeSoak    = runs.NodeSoak
	NodeReimage = runs.NodeReimage
)

// NodeStatus is the progress of a node in flight.
type NodeStatus = runs.NodeStatus

// TerraformChange is what keeps the next terraform apply from undoing a pool's upgrade, or from rolling its nodes again.
type TerraformChange = runs.TerraformChange

// NodeRecord is what became of one node.
type NodeRecord = runs.NodeRecord

// Span is the time that a node spent in one step.
type Span = runs.Span

// Timeline is a node's steps so far.
type Timeline = runs.Timeline

// Trigger is a stored upgrade file, and what events have made of its target.
type Trigger = runs.Trigger

// TriggerStatus is what a trigger is doing, and last did.
type TriggerStatus = runs.TriggerStatus

// LastRun is what a trigger needs to know of its upgrade's latest run.
type LastRun = runs.LastRun

// UnknownPool is the finding for a name that does not lead to one pool.
func UnknownPool(name string, why error) Finding { return review.UnknownPool(name, why) }

// TargetRefused is the finding for a target that the cloud rules out.
func TargetRefused(pool string, why error) Finding { return review.TargetRefused(pool, why) }

// Unsupported returns why a strategy cannot roll a pool, if it cannot.
func Unsupported(pool Pool, strategy Strategy) []Finding { return review.Unsupported(pool, strategy) }

// Review is a look ahead at one pool's roll.
type Review = review.Review

// Extras are the parts of a cluster that only a plan reads.
type Extras = review.Extras

// Template is the pod that a workload would start.
type Template = review.Template
