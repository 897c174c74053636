package spec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func fileRenewing(top, cluster string) string {
	return "apiVersion: poolroll/v1\nkind: Upgrade\nname: n\n" + top + "\nclusters:\n  - {name: c, eks: {region: us-east-1, cluster: c}, " + cluster + "}\n"
}

func TestTheKeysThatRenewNodes(t *testing.T) {
	const day, target = spec.Duration(24 * time.Hour), "target: {image: latest}\n"
	for _, c := range []struct {
		top, cluster       string
		age                spec.Duration
		drifted, karpenter bool
	}{
		{top: target},
		{top: "maxNodeAge: 30d", age: 30 * day},
		{top: "replaceDrifted: true\nkarpenter: true", drifted: true, karpenter: true},
		{top: "maxNodeAge: 30d\ndefaults: {maxNodeAge: 7d}", cluster: "karpenter: true", age: 7 * day, karpenter: true},
		{top: target + "karpenter: true", cluster: "karpenter: false"},
		{top: target + "maxNodeAge: 30d\nreplaceDrifted: true", cluster: "pools: [{name: apps, maxNodeAge: 0, replaceDrifted: false}]"},
	} {
		file, err := spec.Parse("f", strings.NewReader(fileRenewing(c.top, c.cluster)))
		if err != nil {
			t.Errorf("%+v: %v", c, err)
			continue
		}
		got, karpenter := file.SettingsFor(file.Clusters[0], "apps"), spec.IncludesKarpenter(file, file.Clusters[0])
		if got.MaxNodeAge != c.age || got.ReplaceDrifted != c.drifted || karpenter != c.karpenter {
			t.Errorf("%+v: got %v, %v and %v", c, got.MaxNodeAge, got.ReplaceDrifted, karpenter)
		}
	}
	wantRefusal(t, fileRenewing("maxNodeAge: -1h", ""), "f:4: maxNodeAge: ")
	wantRefusal(t, fileRenewing("maxNodeAge: 30", ""), "f:4: maxNodeAge: ")
	wantRefusal(t, fileRenewing("maxNodeAge: 30d", "pools: [{name: apps, maxNodeAge: 0}]"), "f:6: clusters[0].target: ")
	wantRefusal(t, fileRenewing("maxNodeAge: 30d", "karpenter: true, pools: [{name: apps}]"), "f:6: clusters[0].karpenter: ")
}
