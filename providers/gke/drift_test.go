package gke

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
)

func TestDriftIsReadFromTemplatesOnce(t *testing.T) {
	const folder = "/compute/v1/projects/p/regions/r/instanceTemplates/"
	routes := serve(t)
	var reads atomic.Int32
	for name, properties := range map[string][]any{
		"present":    {"e2-standard-4", "pd-balanced", 100, "tier=web"},
		"relabelled": {"e2-standard-4", "pd-balanced", 100, "tier=db"},
		"smaller":    {"e2-standard-2", "pd-standard", 50, "tier=web"},
	} {
		routes.HandleFunc(folder+name, func(w http.ResponseWriter, _ *http.Request) {
			reads.Add(1)
			fmt.Fprintf(w, `{"properties": {"machineType": %q, "disks": [{"boot": true, "initializeParams": {"diskType": %q, "diskSizeGb": "%d"}}],
				"metadata": {"items": [{"key": "kube-labels", "value": %q}]}}}`, properties...)
		})
	}
	routes.HandleFunc(folder+"denied", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	opened, err := Open(t.Context(), somewhere)
	must(t, err)

	const smaller = "machine type e2-standard-2, not e2-standard-4; boot disk type pd-standard, not pd-balanced; boot disk of 50 GB, not 100"
	for _, c := range []struct{ group, machine, want string }{
		{"present", "present", ""},
		{"present", "relabelled", ""},
		{"present", "deleted", ""},
		{"present", "smaller", smaller},
		{"denied", "smaller", ""},
	} {
		machine := instance{template: folder + c.machine}
		machines, err := opened.(*provider).machines(t.Context(), []zoneGroup{{template: folder + c.group, instances: []instance{machine, machine}}}, "", nil)
		must(t, err)
		if got := machines[1].Drift; got != c.want {
			t.Errorf("%s in a group on %s: got %q, want %q", c.machine, c.group, got, c.want)
		}
	}
	if got := reads.Load(); got != 3 {
		t.Errorf("three templates were read %d times", got)
	}
}
