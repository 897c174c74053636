package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/doctor"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// The parts share one sandbox, and each leaves it as it found it.
func TestTheDoctorOnEveryKindOfPool(t *testing.T) {
	t.Parallel()
	var clusters []sandboxtest.Cluster
	for _, f := range flavours {
		clusters = append(clusters, f.cluster(2, onePodEach(t, 2)...))
	}
	whole := newWorld(t, clusters...)
	for _, part := range []struct {
		name string
		run  func(*world)
	}{
		{"it only reads", (*world).expectDoctorOnlyReads},
		{"narrow rights", (*world).expectDoctorGivesTheMissingRules},
		{"health checks", (*world).expectDoctorCallsEachCheckOnce},
		{"bad usage", (*world).expectDoctorRefusesBadUsage},
		{"a whole proof", (*world).expectProofsLeaveAllAsItWas},
		{"a proof cut short", (*world).expectScratchGoesHoweverAProofEnds},
	} {
		t.Run(part.name, func(t *testing.T) {
			w := *whole
			w.t = t
			part.run(&w)
		})
	}
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func (w *world) doctor(flags ...string) result {
	w.t.Helper()
	return w.run(append([]string{"doctor", "-f", w.Fleet}, flags...)...)
}

var readsOnly = regexp.MustCompile(`:(Describe|List|Get|Simulate)|\.(get|list|connect)$|/(read|listClusterUserCredential/action)$`)

func (w *world) expectDoctorOnlyReads() {
	t := w.t
	witnesses := w.auditAll(flavours...)
	if brief := w.doctor().expect(0, "A roll would be refused nothing"); strings.Count(brief.stdout, "\n") > 20 {
		t.Errorf("all is well, and it says:\n%s", brief.stdout)
	}
	w.doctor("--strategy", "native", "--cluster", selfManaged.name).expect(3, "(apps): the strategy native", "Fix: use strategy reimage")
	for strategy, status := range map[string]int{"reimage": 0, "replace": 0, "native": 3} {
		report := decoded[doctor.Report](t, w.doctor("--strategy", strategy, "-o", "json").expect(status).stdout)
		if len(report.Clusters) != len(flavours) {
			t.Fatalf("%s: got %+v", strategy, report)
		}
		for _, c := range report.Clusters {
			if stopping := c.Results.Stopping(); len(stopping) > 0 && c.Name != selfManaged.name {
				t.Errorf("%s: %s is stopped by %+v", strategy, c.Name, stopping)
			}
			for _, area := range []doctor.Area{doctor.SignIn, doctor.Cloud, doctor.Kubernetes} {
				held := func(r doctor.Result) bool { return r.Area == area && r.Outcome == probe.Held }
				if c.Identity == "" || c.User == "" || !slices.ContainsFunc(c.Results, held) {
					t.Errorf("%s: nothing held for %s in %+v", strategy, area, c)
				}
			}
		}
	}

	// Each emulator notes the permissions that its calls have needed.
	for _, ledger := range []string{"aks.permissions", "logs/gke.permissions", "logs/eks.permissions"} {
		needed := strings.Fields(readFile(t, filepath.Join(w.Dir, ledger)))
		if changing := slices.DeleteFunc(slices.Clone(needed), readsOnly.MatchString); len(needed) == 0 || len(changing) > 0 {
			t.Errorf("%s: of %d permissions that were used, these change something: %s", ledger, len(needed), changing)
		}
	}
	for _, witness := range witnesses {
		w.expectUnmoved(witness.cluster, witness.conclude())
		w.expectNoLease(witness.cluster)
	}
}

// expectUnmoved checks that no pod came or went, and that the first Nodes are as they were.
func (w *world) expectUnmoved(cluster string, record chronicle) {
	w.t.Helper()
	for _, change := range record.Changes {
		first := slices.IndexFunc(record.Start, func(o metav1.Object) bool { return o.GetUID() == change.Object.GetUID() })
		switch object := change.Object.(type) {
		case *corev1.Pod:
			if first < 0 || change.Deleted || object.DeletionTimestamp != nil {
				w.t.Errorf("%s: pod %s came or went", cluster, object.Name)
			}
		case *corev1.Node:
			if first >= 0 && (change.Deleted || !cmp.Equal(object.Spec, record.Start[first].(*corev1.Node).Spec)) {
				w.t.Errorf("%s: node %s was changed", cluster, object.Name)
			}
		}
	}
}

func (w *world) expectNoLease(cluster string) {
	w.t.Helper()
	leases, err := w.Client(cluster).CoordinationV1().Leases(metav1.NamespaceSystem).List(w.t.Context(), metav1.ListOptions{})
	check(w.t, err)
	for _, lease := range leases.Items {
		if strings.HasPrefix(lease.Name, "poolroll") {
			w.t.Errorf("%s has the Lease %s", cluster, lease.Name)
		}
	}
}

var ruleToAdd = regexp.MustCompile(`Fix: add to a (?:ClusterRole|Role in kube-system) .*?: (\{.*\})`)

// The lines that it gives are pasted into a role, which must then be enough.
func (w *world) expectDoctorGivesTheMissingRules() {
	t, ctx, client := w.t, w.t.Context(), w.Client(gke.name)
	account, err := client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("narrow")}, metav1.CreateOptions{})
	check(t, err)
	token, err := client.CoreV1().ServiceAccounts("default").CreateToken(ctx, account.Name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	kubeconfig, err := clientcmd.LoadFromFile(w.Kubeconfig(gke.name))
	check(t, err)
	kubeconfig.AuthInfos[gke.name].Token = token.Status.Token
	text, err := clientcmd.Write(*kubeconfig)
	check(t, err)
	w.installation = w.with("KUBECONFIG=" + writeFile(t, "kubeconfig", string(text)))
	file := w.file(func(file *fleet.Upgrade) {
		file.Clusters = slices.DeleteFunc(file.Clusters, func(c fleet.Cluster) bool { return c.Name != gke.name })
		file.Clusters[0].Context, file.Defaults.OnDrainTimeout, file.Defaults.SecondReplica = gke.name, fleet.OnTimeoutForce, new(true)
	})
	grant := func(name string, rules ...rbacv1.PolicyRule) {
		meta := metav1.ObjectMeta{Name: name}
		_, err := client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
		check(t, err)
		_, err = client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: account.Namespace, Name: account.Name}},
		}, metav1.CreateOptions{})
		check(t, err)
	}

	w.run("doctor", "-f", file).expect(3, "cannot list Nodes", "UNTESTED gke: the Kubernetes rights")
	grant("lists-nodes", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}})
	narrow := w.run("doctor", "-f", file).expect(3, "system:serviceaccount:default:narrow",
		`{apiGroups: [""], resources: [nodes], verbs: [watch, get, patch, delete]}`, "create pods/eviction", "delete pods", "patch horizontalpodautoscalers")
	if native := w.run("doctor", "-f", file, "--strategy", "native").expect(3); strings.Contains(native.stdout, "pods/eviction") {
		t.Error("the cloud's own roll is said to need evictions")
	}
	w.run("doctor", "-f", file, "--prove", "--cluster", gke.name, "--pool", "apps", "--yes").expect(3, "create pods/eviction", "Nothing was created")

	var rules []rbacv1.PolicyRule
	for _, line := range ruleToAdd.FindAllStringSubmatch(narrow.stdout, -1) {
		var rule rbacv1.PolicyRule
		check(t, yaml.UnmarshalStrict([]byte(line[1]), &rule))
		rules = append(rules, rule)
	}
	grant("as-advised", rules...)
	w.run("doctor", "-f", file).expect(0)
	w.run("plan", "-f", file).expect(0)
}

func (w *world) expectDoctorCallsEachCheckOnce() {
	var calls atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if calls.Add(1); request.URL.Path == "/sick" {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer service.Close()
	checkOf := func(name string) []fleet.Check {
		return []fleet.Check{{Name: name, HTTP: &fleet.HTTPCheck{URL: service.URL + "/" + name}}}
	}
	file := w.file(func(file *fleet.Upgrade) {
		file.Checks = checkOf("well")
		file.Clusters[0].Pools = []fleet.PoolChoice{{Name: "apps", Policy: fleet.Policy{Checks: checkOf("sick")}}}
	})
	w.run("doctor", "-f", file).expect(3, "Health checks: 1 held, 1 failed", "FAILED: health check sick\n  it answers 503")
	if calls.Load() != 2 {
		w.t.Errorf("two checks made %d calls", calls.Load())
	}
	w.run("doctor", "-f", file, "--cluster", gke.name).expect(0, "Health checks: 1 held\n")
}

func (w *world) expectDoctorRefusesBadUsage() {
	before, kept := w.Show(), writeFile(w.t, "kept", "a person's notes")
	const prove = "--prove --cluster gke --pool apps"
	for flags, says := range map[string]string{
		"--cluster west":                      `no cluster "west"`,
		"--pool aps":                          "no such pool",
		"--prove --yes --pool apps":           "--cluster and --pool",
		prove + ",db --yes":                   "--cluster and --pool",
		prove + "x --yes":                     "no such pool",
		"--transcript " + kept:                "only with --prove",
		prove:                                 "This will create in cluster gke",
		prove + " --yes --transcript " + kept: "file exists",
	} {
		w.doctor(strings.Fields(flags)...).expect(2, says)
	}
	whole := w.file(func(file *fleet.Upgrade) { file.UpgradeControlPlane = true })
	w.run("doctor", "-f", whole, "--prove", "--cluster", gke.name, "--pool", "controlPlane").expect(2, "is the control plane")
	if diff := cmp.Diff(before, w.Show()); diff != "" || readFile(w.t, kept) != "a person's notes" {
		w.t.Errorf("bad usage changed the clouds or the file:\n%s", diff)
	}
}

func TestTheDoctorNamesWhatEachCloudDenies(t *testing.T) {
	t.Parallel()
	denied := map[flavour]string{
		aks: "Microsoft.ContainerService/managedClusters/agentPools/delete",
		gke: "compute.instanceGroupManagers.update",
		eks: "eks:UpdateNodegroupVersion",
	}
	var clusters []sandboxtest.Cluster
	for f, permission := range denied {
		cluster := f.cluster(1)
		cluster.Pools = append(cluster.Pools, sandboxtest.Pool{Name: "db", Nodes: 1})
		cluster.Faults.Deny = []string{permission}
		clusters = append(clusters, cluster)
	}
	blind := gke.cluster(0)
	blind.Name, blind.Faults.Deny = "blind", []string{"container.clusters.get", "container.clusters.update"}
	untidy := selfManaged.cluster(1)
	untidy.Faults.Deny = []string{"ec2:DeleteLaunchTemplate"}
	w := newWorld(t, append(clusters, blind, untidy)...)
	before := w.Show()

	// A roll does without this one, and a proof does not.
	w.doctor("--cluster", untidy.Name, "--strategy", "replace").expect(0, "OPTIONAL", "ec2:DeleteLaunchTemplate")
	if refused := w.startProof(selfManaged).wait(); !strings.Contains(refused.stdout, "Nothing was created") {
		t.Errorf("a proof that cannot delete its launch template went ahead:\n%s", refused.stdout)
	}

	w.doctor("--cluster", blind.Name).expect(3, "add `- container.clusters.update`", "the pools could not be listed")
	report := decoded[doctor.Report](t, w.doctor("--cluster", "aks,gke,eks", "-o", "json").expect(3).stdout)
	for _, c := range report.Clusters {
		permission, stopping := denied[flavour{name: c.Name, cloud: c.Name}], c.Results.Stopping()
		if len(stopping) != 1 || stopping[0].Name != permission || !strings.Contains(fmt.Sprint(stopping[0].Fixes), permission) {
			t.Errorf("%s lacks only %s, and the doctor says %+v", c.Name, permission, stopping)
		}
	}
	text := w.doctor().expect(3, "A roll would be stopped")
	for f, permission := range denied {
		text.expect(3, fmt.Sprintf("FAILED %s (apps, db): %s\n", f.name, permission))
		w.startProof(f).wait().expect(3, permission, "Nothing was created")
	}

	// Sent ahead all the same, each proof meets the cloud's own refusal.
	proofs, transcripts := map[flavour]*process{}, map[flavour]string{}
	for f := range denied {
		transcripts[f] = filepath.Join(t.TempDir(), "transcript")
		proofs[f] = w.startProof(f, "--ignore-blockers", "-o", "json", "--transcript", transcripts[f])
	}
	for f, at := range map[flavour]probe.Step{gke: probe.StepLaunch, eks: probe.StepRehearse, aks: probe.StepDeleteSpare} {
		ended := proofs[f].wait()
		proof := decoded[doctor.Proof](t, ended.stdout)
		if step := trialOf(proof, at); step.Outcome != probe.Failed || !strings.Contains(step.Detail, denied[f]) {
			t.Errorf("%s: %+v", f.name, step)
		}
		if later := trialOf(proof, probe.StepPark); later.Outcome != doctor.NotTried {
			t.Errorf("%s went on after a failure: %+v", f.name, later)
		}
		w.expectNothingPrivate(transcripts[f], denied[f])

		pools := w.Show().Pools(f.name)
		if f != aks {
			ended.expect(3)
		} else if ended.expect(1, "poolroll cleanup"); len(proof.Left) != 2 {
			t.Errorf("no pool can be deleted, and it says that %s is left", proof.Left)
		}
		// What cannot be deleted is still emptied.
		for _, name := range proof.Left {
			if machines, found := pools[name]; found && len(machines) == 0 {
				delete(pools, name)
			}
		}
		if diff := cmp.Diff(before.Pools(f.name), pools); diff != "" {
			t.Errorf("%s:\n%s", f.name, diff)
		}
	}

	w.expectInitLeavesOutScratch()

	w.SignOut()
	for _, c := range decoded[doctor.Report](t, w.doctor("-o", "json").expect(3).stdout).Clusters {
		held := func(r doctor.Result) bool { return r.Outcome == probe.Held }
		if stopping := c.Results.Stopping(); len(stopping) != 1 || stopping[0].Area != doctor.SignIn || slices.ContainsFunc(c.Results, held) {
			t.Errorf("signed out of %s: %+v", c.Name, c.Results)
		}
	}
}

func (w *world) expectInitLeavesOutScratch() {
	clusters := parseFile(w.t, w.Fleet).Clusters
	cluster := clusters[slices.IndexFunc(clusters, func(c fleet.Cluster) bool { return c.Name == aks.name })]
	draft := w.run("init", "--azure-subscription", cluster.AKS.Subscription).expect(0, "apps").stdout
	for name := range w.Show().Pools(aks.name) {
		if name != "apps" && name != "db" && strings.Contains(draft, name) {
			w.t.Errorf("init names the scratch group %s:\n%s", name, draft)
		}
	}
}
