package doctor

import (
	"context"
	"slices"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// metrics is where the API server tells of deprecated APIs that are in use.
var metrics = object{path: "/metrics"}

func (e *exam) testControlPlane(ctx context.Context) {
	if !e.upgradesPlane {
		return
	}
	result := Result{Area: Cloud, Name: "the control plane's permissions", Outcome: probe.Untested, Pools: []string{nodepool.ControlPlaneName}}
	tester, has := poolkind.Find[probe.PlanePermissionTester](e.cloud.Provider)
	if !has {
		result.Outcome, result.Reason = probe.Failed, "its provider upgrades only pools"
		e.report.Results.add(result)
		return
	}
	permissions, err := ask(ctx, e.Doctor, tester.ControlPlanePermissions)
	if err != nil {
		result.Reason = err.Error()
		e.report.Results.add(result)
	}
	for _, p := range permissions {
		e.report.Results.add(resultOf(p, nodepool.ControlPlaneName))
	}
}

// furtherRights are those for the control plane, and for the hooks that run in this cluster.
func (e *exam) furtherRights() (rights []right) {
	if e.upgradesPlane {
		rights = append(rights, right{metrics, "get"})
	}
	own := spec.HooksFor(e.file, e.cluster)
	for _, hook := range slices.Concat(own.Before, own.After, spec.StageHooksIn(e.file, e.cluster.Name)) {
		job, _, err := journey.HookJob(journey.HookRun{Hook: hook})
		if err != nil {
			continue // The file was refused for that.
		}
		for _, verb := range journey.HookJobVerbs() {
			if needed := (right{object{group: "batch", resource: "jobs", namespace: job.Namespace}, verb}); !slices.Contains(rights, needed) {
				rights = append(rights, needed)
			}
		}
	}
	return rights
}
