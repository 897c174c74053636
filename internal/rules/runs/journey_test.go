package runs_test

import (
	"testing"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

func TestATriggerRaisesAControlPlanesMinorOnlyIfItsFileAllowsThat(t *testing.T) {
	plane := func(raises bool) runs.Plan {
		return runs.Plan{Pools: []runs.PoolPlan{{To: spec.Release{Version: "1.36.3"}, Hops: []runs.Hop{{RaisesMinor: raises}}}}}
	}
	for _, c := range []struct {
		allowed []string
		raises  bool
		blocked bool
	}{
		{nil, true, true}, {[]string{"1.35", spec.VersionLatestPatch}, true, true}, {[]string{"1.3"}, true, true},
		{[]string{"v1.36"}, true, false}, {[]string{"1.36.3"}, true, false}, {nil, false, false},
	} {
		file := spec.Upgrade{On: spec.TriggerRules{Allow: spec.AllowedTargets{Versions: c.allowed}}}
		if blockers := runs.TriggerBlockers(file, plane(c.raises), nil); len(blockers) > 0 != c.blocked {
			t.Errorf("%+v: got %v", c, blockers)
		}
	}
}
