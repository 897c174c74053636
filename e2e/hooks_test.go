package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/fleet"
)

func hookTaking(name, time string) fleet.Hook {
	return fleet.Hook{Name: name, Manifest: fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  template:
    metadata: {annotations: {pod-complete.stage.kwok.x-k8s.io/delay: %s}}
    spec: {containers: [{name: main, image: tools}]}
`, name, time)}
}

// hookJobs names the hooks of a cluster's Jobs, in order of name.
func (w *world) hookJobs(cluster string) (hooks []string) {
	w.t.Helper()
	jobs, err := w.Client(cluster).BatchV1().Jobs(metav1.NamespaceAll).List(w.t.Context(), metav1.ListOptions{})
	check(w.t, err)
	for _, job := range jobs.Items {
		hook, _, _ := strings.Cut(job.Annotations["poolroll.io/hook"], " ")
		hooks = append(hooks, hook)
	}
	slices.Sort(hooks)
	return hooks
}

func TestAHookThatFailsStopsTheUpgradeAndIsOwedUntilItPasses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, selfManaged.cluster(1))
	w.serve()
	with := func(before, after fleet.Hook) string {
		return w.file(func(file *fleet.Upgrade) {
			file.Clusters[0].Hooks = fleet.Hooks{Before: []fleet.Hook{before}, After: []fleet.Hook{after}}
		})
	}
	late := func(name string) fleet.Hook {
		hook := hookTaking(name, "1h")
		hook.Timeout = fleet.Duration(2 * time.Second)
		return hook
	}
	backup, charts := hookTaking("backup", "0s"), hookTaking("charts", "0s")

	lost := charts
	lost.Manifest = strings.Replace(lost.Manifest, "{name: charts}", "{name: charts, namespace: nowhere}", 1)
	w.run("upgrade", "-f", with(backup, lost)).expect(3, "hook-refused", "nowhere")

	slow := w.start("upgrade", "-f", with(hookTaking("backup", "1h"), charts))
	slow.awaitOutput("(Job default/backup-")
	w.run("cancel", "sandbox").expect(0)
	slow.wait().expect(1)
	w.run("upgrade", "-f", with(backup, charts)).expect(3, "of an earlier run, has not ended")
	check(t, w.Client("asg").BatchV1().Jobs(metav1.NamespaceDefault).DeleteCollection(t.Context(),
		metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, metav1.ListOptions{}))

	w.run("upgrade", "-f", with(late("backup"), charts)).expect(1, "hook backup before cluster asg failed: it did not end within 2s")
	expectPool(t, w.Show().Pools("asg"), "apps", 1, oldVersion)

	w.run("upgrade", "-f", with(backup, late("charts"))).expect(1, "hook charts after cluster asg failed")
	expectPool(t, w.Show().Pools("asg"), "apps", 1, newVersion)

	file := with(backup, fleet.Hook{Name: "charts", File: "charts.yaml"})
	check(t, os.WriteFile(filepath.Join(filepath.Dir(file), "charts.yaml"), []byte("\ufeff---"+strings.ReplaceAll(charts.Manifest, "\n", "\r\n")), 0o600))
	w.run("upgrade", "-f", file, "--node", w.nodes("asg")[0].Name).expect(0, "the hooks after cluster asg wait for a run that finishes all of it")

	w.run("pause", "--all").expect(0)
	owing := w.start("upgrade", "-f", file)
	owing.awaitOutput("poolroll resume --all")
	w.run("resume", "--all").expect(0)
	owing.wait().expect(0, "hook charts after cluster asg, in asg: succeeded")
	w.run("upgrade", "-f", file).expect(0)
	if got, want := w.hookJobs("asg"), []string{"backup", "backup", "backup", "charts", "charts"}; !slices.Equal(got, want) {
		t.Errorf("the Jobs are those of %v, want %v", got, want)
	}
}
