package review

import (
	"fmt"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// WithDowngrade returns a cloud's findings, after the one for a target below what the pool or any node of it runs.
// Only the cloud knows the order of some images, so it may have that finding itself.
func WithDowngrade(r Review, clouds []runs.Finding) []runs.Finding {
	isDowngrade := func(f runs.Finding) bool { return f.Code == spec.CodeDowngrade }
	finding := runs.Finding{Code: spec.CodeDowngrade, Severity: runs.Warning, Object: spec.PoolObject(r.Plan.Name), Message: describeLowering(r)}
	if i := slices.IndexFunc(clouds, isDowngrade); i >= 0 {
		finding.Message = clouds[i].Message
	}
	switch {
	case finding.Message == "":
		return clouds
	case r.Rollback:
		finding.Fix = "none is needed, since that is what a rollback is for"
	case r.Plan.Settings.RefuseDowngrade:
		finding.Severity = runs.Blocker
		finding.Firm = true
		finding.Fix = "raise the file's target; to go back, run poolroll rollback, or set allowDowngrade: true for this pool"
	default:
		finding.Fix = "if the file is stale, raise its target; allowDowngrade: false makes this a blocker"
	}
	return append([]runs.Finding{finding}, slices.DeleteFunc(clouds, isDowngrade)...)
}

func describeLowering(r Review) string {
	running := []spec.Release{r.Pool.Original.Release}
	for _, m := range r.Pool.Members(r.Cluster.Nodes) {
		if m.Node != nil && !m.Leaving {
			running = append(running, m.Runs)
		}
	}
	i := slices.IndexFunc(running, func(release spec.Release) bool { return spec.Lowers(release, r.Plan.To) })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("this lowers it from %s to %s", running[i], r.Plan.To)
}
