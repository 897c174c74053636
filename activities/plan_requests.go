package activities

import (
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// NewPlanRequests returns a request for each of a file's clusters. Each leaves out what
// lists other clusters, or the requests together would grow with the square of the fleet.
func NewPlanRequests(file spec.Upgrade, options runs.Options) []PlanRequest {
	staging := spec.StagingOf(file)
	earlier := lists.GroupBy(options.Earlier, func(origin runs.Origin) string { return origin.Cluster })
	requests := make([]PlanRequest, len(file.Clusters))
	for i, cluster := range file.Clusters {
		own := file
		own.On = spec.TriggerRules{}
		if stage := staging.Of(cluster); stage >= 0 && len(file.Stages) > 0 {
			own.Stages = []spec.Stage{{Name: file.Stages[stage].Name}}
		}
		options.Earlier = earlier[cluster.Name]
		requests[i] = NewPlanRequest(own, cluster, options)
		requests[i].StageHooks = spec.StageHooksIn(file, cluster.Name)
	}
	return requests
}
