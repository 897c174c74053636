package external

import (
	"regexp"
	"testing"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func TestNodesShowsANodePoolThatTheFileLeavesOut(t *testing.T) {
	t.Parallel()
	k := startBareKarpenter(t, sandboxtest.Cluster{Pools: []sandboxtest.Pool{{Name: "apps", Nodes: 2, Karpenter: true}, {Name: "system", Nodes: 1}}})
	file := writeFile(t, `{apiVersion: poolroll/v1, kind: Upgrade, name: fleet, target: {version: controlPlane},
		clusters: [{name: east, eks: {region: us-east-1, cluster: east}}]}`)
	printed := newInstallation(t, k.Env...).run("nodes", "-f", file)
	row := regexp.MustCompile(`east +apps +karpenter +no +2 +2 \(version, drift\) +1\.35\.\S+ +1\.36 +0d +\d+d +2027-03-27 +2028-03-27`)
	if !row.MatchString(printed) {
		t.Errorf("no row matches %s:\n%s", row, printed)
	}
}
