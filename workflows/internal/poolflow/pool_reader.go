package poolflow

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows/internal/flow"
)

// ReaderState is what the pool's reader carries.
type ReaderState struct {
	Goal nodepool.Goal `json:"course"`
	// Known are the groups' settings as the roll found them.
	Known nodepool.GroupSettings `json:"known,omitempty"`
	// Fenced is set once every group is. From then on a change of Known is somebody's edit.
	Fenced bool `json:"held,omitempty"`
	// SawDirect is set once the pool was seen with a holder, or in a blue-green upgrade.
	SawDirect bool `json:"sawDirect,omitempty"`
	// HolderDisturbed is set once the cloud was seen to have touched the Nodes of machines that were set aside.
	HolderDisturbed bool `json:"holderDisturbed,omitempty"`
}

// poolReader reads the pool from its cloud and cluster, and has the rules say what it needs.
type poolReader struct {
	*ReaderState
	ref    nodepool.PoolRef
	job    *Job
	report *report
	writer *cloudWriter
	// behind are the old nodes of the latest reading. It is nil if there has been none since the restore began.
	behind *[]string
}

// read checks every node against the target, and names the next large step.
func (r *poolReader) read(ctx workflow.Context) (activities.Inspection, error) {
	return r.readRetargeted(ctx, "")
}

// readRetargeted is read after a group was given the target. Where the cloud picks
// the image, the one that it gave that group becomes the target.
func (r *poolReader) readRetargeted(ctx workflow.Context, group string) (activities.Inspection, error) {
	return r.inspect(ctx, activities.InspectRequest{Retargeted: group})
}

// readWithCensus also counts the Ready pods of the pool's workloads.
func (r *poolReader) readWithCensus(ctx workflow.Context) (activities.Inspection, error) {
	return r.inspect(ctx, activities.InspectRequest{TakeCensus: true})
}

func (r *poolReader) inspect(ctx workflow.Context, request activities.InspectRequest) (activities.Inspection, error) {
	request.Pool = r.ref
	request.Course = r.Goal
	request.Settings = r.job.Settings
	request.Waive = r.job.Policy.Waive
	request.AfterWrite = r.writer.wroteSinceComparison()
	if r.Fenced {
		request.Known = r.Known
	}
	duringWrite := r.writer.busy()
	r.report.publish(ctx)
	var now activities.Inspection
	step := flow.Step(ctx, "Check every node against the target")
	if err := workflow.ExecuteActivity(step, acts.Inspect, request).Get(ctx, &now); err != nil {
		return now, err
	}
	if now.Target != r.Goal.Target {
		r.acceptImage(now.Target)
	}
	r.takeComparison(now.Comparison, duringWrite)
	r.Known = now.Known
	r.behind = &now.Behind
	r.SawDirect = r.SawDirect || now.Groups[0].BlueGreen != nil || now.Groups[len(now.Groups)-1].Holder != nil
	r.HolderDisturbed = r.HolderDisturbed || now.Fault != "" && now.Groups[len(now.Groups)-1].Holder != nil

	status := &r.report.Status
	status.Group = now.Groups[0].Name
	status.SelfManaged = now.Groups[0].InPlace
	status.Size = now.Size
	status.Total = status.Done + now.Remaining
	return now, nil
}

// readWindow says what a rollout needs now.
func (r *poolReader) readWindow(ctx workflow.Context, current rollout.Rollout) (rollout.Actions, error) {
	current.Known = r.Known
	current.AfterWrite = r.writer.wroteSinceComparison()
	duringWrite := r.writer.busy()
	var actions rollout.Actions
	if err := workflow.ExecuteActivity(flow.Step(ctx, "Survey the pool"), acts.Survey, r.ref, current).Get(ctx, &actions); err != nil {
		return actions, err
	}
	r.takeComparison(actions.Comparison, duringWrite)
	return actions, nil
}

func (r *poolReader) acceptImage(given spec.Release) {
	r.report.note(fmt.Sprintf("the cloud gave image %s in place of %s, which cannot be asked for by name", given.Image, r.Goal.Target.Image))
	r.Goal.Target = given
	r.report.Status.To = given
}

// takeComparison takes in a reading's comparison with Known. One that began during a
// write may not have seen all of it.
func (r *poolReader) takeComparison(comparison nodepool.Comparison, duringWrite bool) {
	r.writer.setCompared(comparison.Compared && !duringWrite)
	if len(comparison.CloudChanges) == 0 {
		return
	}
	r.Known = comparison.Renewed
	r.report.note("taken for the cloud's doing, since it came with poolroll's own change: " + text.JoinClauses(comparison.CloudChanges))
}

// watchForEdits is called once every group is fenced.
func (r *poolReader) watchForEdits() { r.Fenced = true }

// forgetSettings has the next reading take the settings as they are.
func (r *poolReader) forgetSettings() { r.Known = nil }

func (r *poolReader) setRehearsed() { r.Goal.Rehearsed = true }
