package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// staying returns those of the machines that a pool had and still has.
func staying(before, after []sandboxtest.Machine) []sandboxtest.Machine {
	return slices.DeleteFunc(slices.Clone(before), func(m sandboxtest.Machine) bool { return !slices.Contains(after, m) })
}

// expectRenewed checks that a pool has kept just these machines, and its size, zones and version.
func expectRenewed(t *testing.T, pool string, before, after, kept []sandboxtest.Machine) {
	t.Helper()
	shape := func(machines []sandboxtest.Machine) (places []string) {
		for _, m := range machines {
			places = append(places, m.Zone+" "+m.Version)
		}
		return slices.Sorted(slices.Values(places))
	}
	if !slices.Equal(staying(before, after), kept) || !slices.Equal(shape(before), shape(after)) {
		t.Errorf("%s had %v and has %v; want the same zones and version, and of the old machines only %v", pool, before, after, kept)
	}
}

// expectNoSpare checks that every Node there ever was belonged to the group named apps.
func expectNoSpare(t *testing.T, record chronicle) {
	t.Helper()
	for _, change := range record.Changes {
		if node, isNode := change.Object.(*corev1.Node); isNode {
			group := node.Labels["kubernetes.azure.com/agentpool"] + node.Labels["cloud.google.com/gke-nodepool"] + node.Labels["eks.amazonaws.com/nodegroup"]
			if group != "" && group != "apps" {
				t.Fatalf("node %s is in group %s", node.Name, group)
			}
		}
	}
}

func TestNodesAreReplacedWithinTheirPool(t *testing.T) {
	t.Parallel()
	const size = 3
	var clusters []sandboxtest.Cluster
	for _, f := range flavours {
		clusters = append(clusters, f.cluster(size, onePodEach(t, size)...))
	}
	w := newWorld(t, clusters...)
	w.serve()
	renew := func(kept func(before []sandboxtest.Machine) []sandboxtest.Machine, args ...string) {
		t.Helper()
		before, witnesses := w.Show(), w.auditAll(flavours...)
		w.run(append([]string{"upgrade", "--max-surge", "1"}, args...)...).expect(0, "nodes-renewed", "succeeded")
		after := w.Show()
		for _, witness := range witnesses {
			expectNoSpare(t, witness.conclude(audit.Expect{Size: size, MaxSurge: 1, Version: oldVersion}))
			old := before.Pools(witness.cluster)["apps"]
			expectPool(t, after.Pools(witness.cluster), "apps", size, oldVersion)
			expectRenewed(t, witness.cluster, old, after.Pools(witness.cluster)["apps"], kept(old))
		}
	}

	// The file's target is a minor ahead, and --node does not go there.
	named := []string{"-f", w.Fleet, "--node"}
	inventory := w.Show()
	for _, f := range flavours {
		named = append(named, inventory.Pools(f.name)["apps"][size-1].Node)
	}
	w.upgrade("--node", named[3], "--node", "nobody").expect(2, "has a node \"nobody\"")
	w.upgrade("--node", named[3], "--cluster", "gke").expect(2, "has a node")
	renew(func(before []sandboxtest.Machine) []sandboxtest.Machine { return before[:size-1] }, named...)
	w.run("rollback", "sandbox").expect(0, "nothing to roll back")

	everyStrategy := w.file(func(file *fleet.Upgrade) {
		file.Target = fleet.Target{Version: oldVersion}
		for i, strategy := range []fleet.Strategy{fleet.Native, fleet.Direct, fleet.Replace, fleet.Native} {
			file.Clusters[i].Strategy = strategy
		}
	})
	renew(func([]sandboxtest.Machine) []sandboxtest.Machine { return nil }, "-f", everyStrategy, "--all-nodes")
	w.run("rollback", "sandbox").expect(0, "nothing to roll back")
}

func TestARenewalThatIsRunAgainReplacesNoNodeTwice(t *testing.T) {
	t.Parallel()
	const size = 2
	cluster := sandboxtest.Cluster{Name: "eks", Cloud: "eks", Timings: quick}
	addTenant(t, &cluster, sandboxtest.Pool{Name: "apps", Nodes: size, Zones: 1}, 1)
	addTenant(t, &cluster, sandboxtest.Pool{Name: "aged", Nodes: 1, Zones: 1, SelfManaged: true}, 1)
	w := newWorld(t, cluster)
	machines := func(pool string) []sandboxtest.Machine { return w.Show().Pools("eks")[pool] }
	file := w.tenantFile("eks", "apps", func(file *fleet.Upgrade) {
		file.Target, file.Defaults.Strategy = fleet.Target{Version: oldVersion}, fleet.Native
	})
	command := []string{"upgrade", "-f", file, "--all-nodes", "--max-surge", "1"}

	againAfter := func(interrupt func(*process)) result {
		t.Helper()
		before, witness := machines("apps"), w.audit("eks")
		roll := w.start(append(command, "--soak", "1h")...)
		first := w.awaitSoak(roll, "eks")
		w.run("skip-soak", "apps").expect(0)
		w.awaitSoak(roll, "eks", first)
		interrupt(roll)
		halfway := machines("apps")
		again := w.run(command...).expect(0)
		figures := witness.verify(audit.Expect{Size: size + 1, MaxSurge: 1, Version: oldVersion})
		after := machines("apps")
		expectRenewed(t, "apps", before, after, nil)
		isNew := func(node string) bool {
			return !slices.ContainsFunc(before, func(m sandboxtest.Machine) bool { return m.Node == node })
		}
		if len(staying(halfway, after)) == 0 || slices.ContainsFunc(figures.Cordoned, isNew) {
			t.Errorf("a new node was replaced: the pool had %v, then %v, then %v; cordoned were %v", before, halfway, after, figures.Cordoned)
		}
		return again
	}
	last := againAfter(func(roll *process) {
		w.run("cancel", "apps")
		roll.wait().expect(1)
	}).expect(0, "Carrying on from the last run")
	againAfter(func(roll *process) {
		roll.kill()
		w.dropLease("eks")
		w.installation = newInstallation(t, w.Env...)
	})

	aged := machines("aged")
	w.expectLeftOut(file, last, aged[0].Node)
	w.expectAgedNodeReplacedOnce(aged)
}

// expectLeftOut checks that the plan and the result of the upgrade named apps name the pool aged.
func (w *world) expectLeftOut(file string, run result, node string) {
	w.t.Helper()
	const line = "left out: eks/aged, 1 node"
	w.run("plan", "-f", file).expect(0, line, node, "the file's pools do not name it")
	if strings.Count(run.stdout, line) != 2 {
		w.t.Errorf("want %q in the plan and in the result:\n%s", line, run.stdout)
	}
	type entry struct {
		Cluster, Pool, Manager string
		Nodes                  []string
	}
	for _, args := range [][]string{{"plan", "-f", file, "-o", "json"}, {"status", "apps", "-o", "json"}} {
		got := decoded[struct{ LeftOut []entry }](w.t, w.run(args...).expect(0).stdout).LeftOut
		if diff := cmp.Diff([]entry{{"eks", "aged", "autoScalingGroup", []string{node}}}, got); diff != "" {
			w.t.Errorf("%s: leftOut: %s", args[0], diff)
		}
	}
}

// expectAgedNodeReplacedOnce comes last, when the sandbox's first node is far older than one roll takes.
func (w *world) expectAgedNodeReplacedOnce(before []sandboxtest.Machine) {
	t := w.t
	t.Helper()
	nodes := w.nodes("eks")
	made := nodes[slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == before[0].Node })].CreationTimestamp
	withAge := func(age time.Duration) string {
		at, err := json.Marshal(parseFile(t, w.Fleet).Clusters[0].EKS)
		check(t, err)
		return writeFile(t, "aged.yaml", fmt.Sprintf(`
apiVersion: poolroll/v1
kind: Upgrade
name: aged
maxNodeAge: %s
clusters: [{name: eks, eks: %s, pools: [{name: aged}]}]
`, age.Truncate(time.Second), at))
	}
	w.run("plan", "-f", withAge(time.Hour)).expect(0, "up to date")
	file := withAge(time.Since(made.Time))
	w.run("plan", "-f", file).expect(0, "because of maxNodeAge")

	_, servers := w.serve()
	w.run("trigger", "add", "-f", file).expect(0)
	conn, err := nats.Connect(servers.NATS)
	check(t, err)
	t.Cleanup(conn.Close)
	send := func(id string) {
		_, err := conn.Request("poolroll.trigger.aged", fmt.Appendf(nil, `{"id": %q}`, id), patience)
		check(t, err)
	}
	witness, follower := w.audit("eks"), w.start("events", "aged")
	send("first")
	follower.awaitOutput("upgrade aged: succeeded")
	w.run("upgrade", "-f", file).expect(0, "up to date")
	send("second")
	if trigger := w.awaitTrigger("aged", "second: nothing to do"); trigger.Runs != 1 {
		t.Errorf("%d runs, want 1", trigger.Runs)
	}
	if cordoned := witness.verify(audit.Expect{Size: 3, MaxSurge: 1, Version: oldVersion}).Cordoned; len(cordoned) != 1 {
		t.Errorf("cordoned were %v, want only the old node", cordoned)
	}
	expectRenewed(t, "aged", before, w.Show().Pools("eks")["aged"], nil)
}

func TestARunOfNamedNodesLeavesAnotherPoolsFailureStanding(t *testing.T) {
	t.Parallel()
	cluster := selfManaged.cluster(1, manifests(t, deployment("training", 1, requiring("team", "ml"), annotated(doNotDisrupt, "true")))...)
	cluster.Pools = append(cluster.Pools, sandboxtest.Pool{Name: "stuck", Nodes: 1, SelfManaged: true, EKS: []byte(`{"labels": {"team": "ml"}}`)})
	w := newWorld(t, cluster)
	w.awaitPods(cluster.Name)
	w.upgrade("--pool", "stuck", "--drain-timeout", "1s").expect(1)
	w.upgrade("--node", w.Show().Pools(cluster.Name)["apps"][0].Node).expect(0)
	if unmended := w.status("sandbox").Unmended; !slices.Equal(unmended, []string{"asg/stuck"}) {
		t.Errorf("the pools that are still failed are %v", unmended)
	}
}
