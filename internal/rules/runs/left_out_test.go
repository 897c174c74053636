package runs_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/rulestest"
)

func TestWhatIsLeftOutHasItsFirstNodesAndTheOldestVersion(t *testing.T) {
	var nodes []*corev1.Node
	for i := range 10 {
		// As text, 1.33.10 comes before 1.33.9.
		nodes = append(nodes, rulestest.ReadyNode(fmt.Sprint("n", 9-i), spec.Release{Version: fmt.Sprint("1.33.", 9+(i+3)%10)}, time.Time{}))
	}
	want := runs.LeftOut{Pool: "p", Count: 10, Oldest: strings.TrimPrefix(nodes[7].Status.NodeInfo.KubeletVersion, "v"), Nodes: strings.Fields("n0 n1 n2 n3 n4 n5 n6 n7")}
	if diff := cmp.Diff(want, runs.LeftOut{Pool: "p"}.With(nodes)); diff != "" {
		t.Error(diff)
	}
}

func TestClustersAreLeftOutOnlyByAnUpgradesFlag(t *testing.T) {
	file := spec.Upgrade{Clusters: []spec.Cluster{{Name: "east"}, {Name: "west"}}}
	if got := runs.ClustersLeftOut(file, runs.Options{Clusters: []string{"east"}}); len(got) != 1 || got[0].Cluster != "west" {
		t.Errorf("got %+v, want west", got)
	}
	for _, options := range []runs.Options{{}, {Clusters: []string{"east"}, Rollback: true}} {
		if got := runs.ClustersLeftOut(file, options); got != nil {
			t.Errorf("%+v leaves out %+v", options, got)
		}
	}
}

func TestALongListOfWhatIsLeftOutIsCounted(t *testing.T) {
	all := make([]runs.LeftOut, 45)
	few := runs.FewLeftOut(all)
	if len(few) != 41 || !strings.HasPrefix(few[40].Why, "and 5 more") || all[40].Why != "" {
		t.Errorf("%d entries end with %+v, and the full list has %+v there", len(few), few[len(few)-1], all[40])
	}
	// A cluster's list is shortened, and then the fleet's.
	if again := runs.FewLeftOut(append(few, runs.LeftOut{Cluster: "west"})); !strings.HasPrefix(again[40].Why, "and 6 more") {
		t.Errorf("shortened twice, it ends with %+v", again[40])
	}
}
