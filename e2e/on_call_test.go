package e2e

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/testkit/audit"
)

func scrape(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url + "/metrics")
	check(t, err)
	defer func() { check(t, response.Body.Close()) }()
	metrics, err := io.ReadAll(response.Body)
	check(t, err)
	return string(metrics)
}

func TestOnCallIsToldOfStuckNodesAndSkipsOrForcesThem(t *testing.T) {
	t.Parallel()
	disk := mounting(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}})
	w := newDrainWorld(t, 3, deployment("held", 1, spread), budget("held", 0))
	held := w.podsOf("held")[0].Spec.NodeName
	others := slices.DeleteFunc(slices.Clone(w.old), func(node string) bool { return node == held })
	stored, plain := others[0], others[1]
	_, err := w.kube.AppsV1().Deployments("default").Create(t.Context(),
		deployment("store", 1, disk, favouring(stored)), metav1.CreateOptions{})
	check(t, err)
	w.until("the store runs", func() bool { return slices.ContainsFunc(w.podsOf("store"), isReady) })
	witness := w.audit("asg")

	notices := newReceivers(t)
	w.installation = w.with(notices.env...)
	server, servers := w.serve("--metrics-listen", "127.0.0.1:0", "--log-format", "text")
	metrics := regexp.MustCompile(`url=(http://\S+)`).FindStringSubmatch(server.output())[1]
	says(t, scrape(t, metrics), map[string]string{"a counter at zero": `poolroll_milestones_total{change="failed",level="pool"} 0`})
	file := w.settings(fleet.Overrides{MaxSurge: &fleet.Amount{Value: 1}, StuckAfter: lasting(time.Second), EvictEarly: new(false)}, fleet.Policy{})
	upgrade := w.start("upgrade", "-f", file, "--ignore-blockers")

	// A wider surge brings both nodes that cannot be drained in flight.
	w.until("a drain is stuck", func() bool { return notices.told("stuck: node") > 0 })
	w.run("set", "sandbox", "--max-surge", "0").expect(2, "pause it")
	w.run("set", "sandbox", "--max-surge", "2", "--drain-timeout", "2h", "--reason", "INC-7").expect(0, "Set maxSurge 2, drainTimeout 2h")
	isStuck := func(node string) func(fleet.Status) bool {
		return everyPool(func(pool fleet.PoolStatus) bool {
			return slices.ContainsFunc(pool.Stuck, func(stuck runs.Stuck) bool { return stuck.Node == node })
		})
	}
	first := w.status("sandbox").Pools[0].Stuck[0].Node
	w.awaitStatus(servers, "the drain has its new timeout", everyPool(func(pool fleet.PoolStatus) bool {
		return slices.ContainsFunc(pool.Nodes, func(node fleet.NodeStatus) bool { return node.Name == first && time.Until(node.Wait.Until) > time.Hour })
	}))
	w.run("status", "sandbox").expect(0, "so far, 1h59m", "asked for set maxSurge 2, drainTimeout 2h", "reason: INC-7")
	if gauges := scrape(t, metrics); !regexp.MustCompile(`poolroll_pool_stuck_seconds{cluster="asg",pool="apps",upgrade="sandbox"} [1-9]`).MatchString(gauges) ||
		!strings.Contains(gauges, `poolroll_upgrade_phase{kind="upgrade",phase="running",upgrade="sandbox"} 1`) {
		t.Errorf("the gauges:\n%s", gauges)
	}
	if len(notices.open()) != 1 || notices.told("pool asg/apps", "Next: poolroll status sandbox", "https://temporal.test/namespaces/default/workflows/pool") != 1 {
		t.Errorf("the pager has %q, and the chat:\n%s", notices.open(), notices)
	}
	w.run("node", "skip", "sandbox", "typo").expect(2, "no pool that is rolling has an old node of that name")
	w.run("node", "retry", "sandbox", first).expect(0, "another try")
	w.run("skip-wait", "sandbox").expect(2, "no stage's wait is under way")

	orders := map[string]func(){
		held: func() { w.run("node", "force", "sandbox", "asg/"+held).expect(0, "Forcing node") },
		stored: func() {
			w.run("node", "force", "sandbox", stored).expect(2, "Only the file gives up local data")
			w.run("node", "skip", "sandbox", stored, "--by", "on-call").expect(0, "Skipped node")
		},
	}
	orders[first]()
	delete(orders, first)
	for second, order := range orders {
		w.awaitStatus(servers, "the other drain is stuck", isStuck(second))
		order()
	}
	upgrade.wait().expect(1, "done but for 1 skipped node", "skipped on an order: node "+stored+" of asg/apps; the rest is done")
	witness.verify(audit.Expect{Size: 3, MaxSurge: 2, Stopped: true, Expendable: ofApps("held")})
	// Its successor stays if pods have moved to it.
	size := 3
	if w.status("sandbox").Pools[0].Parked {
		size = 4
	}
	if node := w.node(stored); node.Spec.Unschedulable || len(w.machines()) != size || w.podsOf("store")[0].Spec.NodeName != stored {
		t.Errorf("the skipped node is %+v, among %+v", node.Spec, w.machines())
	}

	report := w.report("sandbox")
	for node, want := range map[string]runs.Fate{held: runs.FateForced, stored: runs.FateSkipped, plain: runs.FateRemoved} {
		if !slices.Contains(report.OldNodes, runs.OldNode{Cluster: "asg", Pool: "apps", Node: node, Fate: want}) {
			t.Errorf("the report has %+v, and want %s as %s", report.OldNodes, node, want)
		}
	}
	if len(report.Orders) != 7 || notices.told("no longer stuck") == 0 || slices.ContainsFunc(notices.open(), func(s string) bool { return strings.Contains(s, "stuck") }) {
		t.Errorf("the orders are %+v, and the open alerts %q", report.Orders, notices.open())
	}
	posted, err := w.kube.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "source=poolroll"})
	check(t, err)
	for node, reason := range map[string]string{plain: "PoolrollRemoving", held: "PoolrollDraining", stored: "PoolrollReopened"} {
		if !slices.ContainsFunc(posted.Items, func(event corev1.Event) bool { return event.InvolvedObject.Name == node && event.Reason == reason }) {
			t.Errorf("node %s has no Event %s", node, reason)
		}
	}
}
