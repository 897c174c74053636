package hpa_test

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/hpa"
)

const numbersFile = `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, labels: {tier: 1}}
spec:
  scaleTargetRef: {kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
    - {type: Pods, pods: {metric: {name: rps}, target: {type: AverageValue, averageValue: 100}}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 300, policies: [{type: Pods, value: 4, periodSeconds: 15}]}
`

func TestAnHPAsNumbersMayBeQuoted(t *testing.T) {
	want, plainErr := hpa.Parse("f", strings.NewReader(numbersFile))
	got, err := hpa.Parse("f", strings.NewReader(regexp.MustCompile(`: (\d+)`).ReplaceAllString(numbersFile, `: "$1"`)))
	if err := cmp.Or(plainErr, err); err != nil || !reflect.DeepEqual(got, want) || got.Spec.MaxReplicas != 20 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnHPAsUnclearNumberIsNamed(t *testing.T) {
	for _, c := range []struct{ old, written, want string }{
		{"60", "60%", `f:9: spec.metrics[0].resource.target.averageUtilization: "60%" has a percent sign`},
		{"20", `"1,000"`, `f:7: spec.maxReplicas: "1,000" has a comma`},
		{"20", `"4294967316"`, `f:7: spec.maxReplicas: "4294967316" is out of range`},
	} {
		_, err := hpa.Parse("f", strings.NewReader(strings.Replace(numbersFile, c.old, c.written, 1)))
		if err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
