package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fleetOf is a file of clusters that each have the same further keys.
func fleetOf(clusters int, keys string) string {
	var file strings.Builder
	file.WriteString("apiVersion: poolroll/v1\nkind: Upgrade\nname: n\ntarget: {version: 1.36}\nclusters:\n")
	for i := range clusters {
		fmt.Fprintf(&file, "- {name: c%[1]d, labels: {id: c%[1]d}, eks: {region: r, cluster: c%[1]d}, %s}\n", i, keys)
	}
	return file.String()
}

// waiversOf is a list of waivers that share one reason of so many KiB.
func waiversOf(count, kib int) string {
	return "waive:\n- {code: local-data, object: a/b, reason: &r " + strings.Repeat("x", kib<<10) + "}\n" +
		strings.Repeat("- {code: local-data, object: a/b, reason: *r}\n", count-1)
}

// runOn runs a command that is cancelled already, so that one which fails to refuse the file reaches nothing.
func runOn(t *testing.T, file string, args ...string) error {
	t.Setenv("POOLROLL_STATE_DIR", t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	root := newRoot()
	root.SetIn(strings.NewReader(file))
	root.SetOut(new(strings.Builder))
	root.SetErr(new(strings.Builder))
	root.SetArgs(append(args, "-f", "-"))
	return root.ExecuteContext(ctx)
}

func TestAFileThatTemporalCannotCarryIsRefusedAtOnce(t *testing.T) {
	for _, c := range []struct{ name, file, want string }{
		{"large", fleetOf(1, "") + waiversOf(1, 3000), "Temporal allows 2 MiB"},
		{"grown by aliases", fleetOf(1, "") + waiversOf(300, 10), "Temporal allows 2 MiB"},
		{"grown past all memory", fleetOf(1, "") + waiversOf(20_000, 500), "more than 32 MiB of text"},
		{"copied for each pool", fleetOf(1, "pools: [{name: a}, {name: b}, {name: c}]") + waiversOf(1, 800), "Temporal allows 2 MiB"},
		{"copied for clusters that are planned together", fleetOf(8, "") + waiversOf(1, 600), "Temporal allows 4 MiB"},
		{"copied for each cluster", fleetOf(300, "") + waiversOf(1, 100), "Temporal allows 50 MiB"},
	} {
		for _, args := range [][]string{{"validate"}, {"plan"}, {"upgrade"}, {"trigger", "add"}} {
			if err := runOn(t, c.file, args...); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s, %s: got %v, want %s", c.name, args, err, c.want)
				break
			}
		}
	}
}

func TestFlagsCountTowardsAFilesSize(t *testing.T) {
	file := fleetOf(15_000, "")
	if err := runOn(t, file, "validate"); err != nil {
		t.Fatal(err)
	}
	err := runOn(t, file, "validate", "--strategy=replace", "--soak=1h", "--drain-timeout=1h", "--provision-timeout=1h")
	if err == nil || !strings.Contains(err.Error(), "Temporal allows 2 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestALargeFileThatTemporalCanCarryIsValid(t *testing.T) {
	var names []string
	for i := range 2000 {
		names = append(names, fmt.Sprint("c", i), fmt.Sprint("a-cluster-that-is-yet-to-come-", i))
	}
	for name, file := range map[string]string{
		"comments":  fleetOf(1, "") + strings.Repeat("# padding\n", 300_000),
		"2,040 KiB": fleetOf(1, "") + waiversOf(1, 2040),
		"selectors": fleetOf(2000, "") + "stages: [{name: s, selector: 'id in (" + strings.Join(names, ",") + ")'}]",
	} {
		if err := runOn(t, file, "validate"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnHPAOfTooManyClustersIsRefusedAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hpa.yaml")
	const autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, " +
		"spec: {scaleTargetRef: {kind: Deployment, name: web}, maxReplicas: 9}}"
	if err := os.WriteFile(path, []byte(autoscaler), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := runOn(t, fleetOf(8000, ""), "hpa", "apply", path); err == nil || !strings.Contains(err.Error(), "Temporal allows 2 MiB") {
		t.Errorf("got %v", err)
	}
}
