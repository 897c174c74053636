package recordings

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// AWSReply reads a reply that boto3 recorded, with its times as text.
func AWSReply(t testing.TB, file string) (status int, body []byte) {
	t.Helper()
	var recorded struct {
		Status int `json:"status_code"`
		Data   any
	}
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &recorded)
	}
	if err == nil {
		body, err = json.Marshal(withTimesAsText(recorded.Data))
	}
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return recorded.Status, body
}

func withTimesAsText(value any) any {
	switch value := value.(type) {
	case map[string]any:
		if value["__class__"] == "datetime" {
			part := func(name string) int {
				number, _ := value[name].(float64)
				return int(number)
			}
			return time.Date(part("year"), time.Month(part("month")), part("day"), part("hour"), part("minute"), part("second"), 0, time.UTC)
		}
		for key, member := range value {
			value[key] = withTimesAsText(member)
		}
	case []any:
		for i, item := range value {
			value[i] = withTimesAsText(item)
		}
	}
	return value
}

// EKSGroup is a node group or an Auto Scaling group as AWS describes it.
type EKSGroup struct {
	Managed bool
	Reply   json.RawMessage
}

// EKSGroups returns every recorded group.
func EKSGroups(t testing.TB) []EKSGroup {
	t.Helper()
	var groups []EKSGroup
	for _, file := range Files(t, "eks/*.Describe*[Gg]roup*_*.json") {
		var reply struct {
			Nodegroup         json.RawMessage
			AutoScalingGroups []json.RawMessage
		}
		_, body := AWSReply(t, file)
		decode(t, file, body, &reply)
		if reply.Nodegroup != nil {
			groups = append(groups, EKSGroup{true, reply.Nodegroup})
		}
		for _, group := range reply.AutoScalingGroups {
			groups = append(groups, EKSGroup{false, group})
		}
	}
	return groups
}

// Pool lays the group into a sandbox, with one machine if its limits allow that.
func (g EKSGroup) Pool(t testing.TB, name string) sandboxtest.Pool {
	t.Helper()
	type limits struct{ MinSize, MaxSize int }
	var described struct {
		limits
		ScalingConfig limits
	}
	if err := json.Unmarshal(g.Reply, &described); err != nil {
		t.Fatal(err)
	}
	key, size := "autoScalingGroup", described.limits
	if g.Managed {
		key, size = "nodegroup", described.ScalingConfig
	}
	return sandboxtest.Pool{
		Name: name, Nodes: min(max(size.MinSize, 1), size.MaxSize), Zones: 1, SelfManaged: !g.Managed,
		EKS: fmt.Appendf(nil, `{%q: %s}`, key, g.Reply),
	}
}
