package journey

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func TestANodePoolThatCannotBeReadIsNotTakenAsHeld(t *testing.T) {
	if got := UnheldDrift([]string{"free", "held"}, []string{"held"}, nil); len(got) != 1 || got[0].Object.Name != "free" {
		t.Errorf("got %+v", got)
	}
	if got := UnheldDrift([]string{"free", "held"}, nil, errors.New("forbidden")); len(got) != 2 || !strings.Contains(got[1].Message, "forbidden") {
		t.Errorf("got %+v", got)
	}
}

func TestFargateIsBehindFromTheSecondHopOn(t *testing.T) {
	node := &corev1.Node{}
	node.Labels = map[string]string{"eks.amazonaws.com/compute-type": "fargate"}
	node.Status.NodeInfo.KubeletVersion = "v1.34.1-eks-1"
	for want, route := range [][]string{{"1.35"}, {"1.35", "1.36"}} {
		if got := Fargate([]*corev1.Node{node}, Hops(spec.CloudEKS, "1.34", route, nil)); len(got) != want {
			t.Errorf("by %v: got %+v", route, got)
		}
	}
}
