package quoted_test

import (
	"encoding/json"
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/poolroll/poolroll/internal/quoted"
	"github.com/poolroll/poolroll/internal/testkit/quotedtest"
)

func TestStripReachesEveryKeyOfAnHPA(t *testing.T) {
	quotedtest.EachKey(t, func(text string) (hpa autoscalingv2.HorizontalPodAutoscaler, err error) {
		data, err := quoted.Strip[autoscalingv2.HorizontalPodAutoscaler]([]byte(text))
		if err == nil {
			err = json.Unmarshal(data, &hpa)
		}
		return hpa, err
	})
}

func TestStripLeavesAllElseAsItIs(t *testing.T) {
	type file struct {
		Count int    `json:"count"`
		Name  string `json:"name"`
	}
	for text, want := range map[string]string{
		`{"name":"3", "count" : "\u0033", "other": {"count": "3"}, "count":"1e3"} `: `{"name":"3", "count" : 3, "other": {"count": "3"}, "count":1000} `,
		`{"count": ["3"], "name": 1e999}`:                                           `{"count": ["3"], "name": 1e999}`,
		`{"count": "3"`:                                                             `{"count": "3"`,
	} {
		if got, err := quoted.Strip[file]([]byte(text)); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}
