package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

const hushHush = "hush-hush"

func keepingSecrets(template *corev1.PodTemplateSpec) {
	template.Annotations["example.com/token"] = hushHush
	container := &template.Spec.Containers[0]
	container.Image, container.Args = "registry.example.com/"+hushHush, []string{"--password=" + hushHush}
	container.Env = []corev1.EnvVar{{Name: "PASSWORD", Value: hushHush}}
	container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "logout " + hushHush + "; sleep 20"}}}}
	template.Spec.Volumes = []corev1.Volume{{Name: "keys", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: hushHush}}}}
}

// tripwire returns an address, and how many have connected to it.
func tripwire(t *testing.T) (string, *atomic.Int32) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	var tripped atomic.Int32
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			tripped.Add(1)
			_ = connection.Close() // It has been counted.
		}
	}()
	return listener.Addr().String(), &tripped
}

// overhear returns a kubeconfig whose context "overheard" leads to a cluster, and a way to list the calls made by it.
func (w *world) overhear(cluster string) (kubeconfig string, calls func() []string) {
	admin := w.RESTConfig(cluster)
	server, err := url.Parse(admin.Host)
	check(w.t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(admin)
	check(w.t, err)
	var mu sync.Mutex
	var heard []string
	between := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		mu.Lock()
		heard = append(heard, r.Method+" "+r.URL.Path+when(r.URL.Query().Has("dryRun"), " as a dry run"))
		mu.Unlock()
		proxy.ServeHTTP(reply, r)
	}))
	w.t.Cleanup(between.Close)
	text := fmt.Sprintf(`{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: overheard, context: {cluster: c}}]}`, between.URL)
	return writeFile(w.t, "kubeconfig", text), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(heard)
	}
}

func TestARehearsalReachesNothingRealAndKeepsNoSecret(t *testing.T) {
	t.Parallel()
	cluster := selfManaged.cluster(2, manifests(t,
		deployment("web", 2, spread, keepingSecrets), budget("web", 1), statefulApp("store", 2, spread, keepingSecrets), agentOnEveryNode("agent"),
	)...)
	// For such a group a plan would read the autoscaler's ConfigMap.
	cluster.Pools[0].EKS = []byte(`{"autoscaled": true, "max": 5}`)
	w := newWorld(t, cluster)
	w.operate(cluster.Name, database{name: "db", replicas: 2, tweaks: []tweak{spread}})
	w.awaitPods(cluster.Name)

	wire, tripped := tripwire(t)
	kubeconfig, calls := w.overhear(cluster.Name)
	scratch, saved := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	in := w.with("TMPDIR="+scratch, "KUBECONFIG="+kubeconfig, "TEMPORAL_ADDRESS="+wire, "NATS_URL=nats://"+wire,
		"POOLROLL_NOTIFY_URL=http://"+wire, "POOLROLL_REPORT_DIR="+filepath.Join(scratch, "reports"))
	file := w.file(func(file *fleet.Upgrade) {
		file.Clusters[0].Context = "overheard"
		file.Checks = []fleet.Check{{Name: "errors", HTTP: &fleet.HTTPCheck{URL: "http://" + wire + "/?key=" + hushHush}}}
		file.Hooks.Before = []fleet.Hook{hookTaking("backup", "0s")}
		file.Stages = []fleet.Stage{{Name: "all", Approval: true}}
		file.Defaults.Soak = lasting(2 * time.Minute)
	})
	nodesBefore, cloudLog := w.nodes(cluster.Name), filepath.Join(w.Dir, "clouds.log")

	running := in.start("rehearse", "-f", file, "--save", saved, "--speed", "600", "-o", "json")
	running.awaitOutput("Starting the sandbox.")
	heard, logged := calls(), readFile(t, cloudLog)
	found := rehearsalOf(t, running.wait().expect(0))

	forbidden := regexp.MustCompile(`secrets|configmaps|^(PUT|PATCH|DELETE)`)
	for _, call := range heard {
		asksOnly := strings.HasSuffix(call, "/selfsubjectaccessreviews") || strings.HasSuffix(call, " as a dry run")
		if forbidden.MatchString(call) || strings.HasPrefix(call, "POST") && !asksOnly {
			t.Errorf("the copy took the call %s", call)
		}
	}
	if !slices.Contains(heard, "GET /api/v1/pods") || len(calls()) != len(heard) || readFile(t, cloudLog) != logged || tripped.Load() != 0 {
		t.Errorf("once the copy was made there were calls to the cluster %v or to the cloud, or %d to other servers", calls()[len(heard):], tripped.Load())
	}
	if !slices.EqualFunc(nodesBefore, w.nodes(cluster.Name), func(a, b corev1.Node) bool { return a.UID == b.UID && !b.Spec.Unschedulable }) {
		t.Error("the real nodes have changed")
	}
	if _, err := os.Stat(in.stateDir); err == nil {
		t.Error("it has made the real state folder")
	}
	expectNothingLeftIn(t, scratch)
	expectNoneOf(t, saved, hushHush, wire, "aws:///", w.Variable("AWS_ACCESS_KEY_ID"))
	expectTheStory(t, found, nodesBefore[0].Name)

	in.run("rehearse", "--from", saved, "--max-surge", "0").expect(2, "both 0")
	in.run("rehearse", "--from", saved, "--pool", "apps").expect(2, "--pool cannot go with --from")
	in.run("rehearse", "--from", saved, "--report", filepath.Join(scratch, "absent", "report.html")).expect(2, "--report")

	t.Run("a killed rehearsal leaves no process", func(t *testing.T) {
		bare := newInstallation(t, "TMPDIR="+t.TempDir())
		running := bare.start("rehearse", "--from", saved, "--speed", "1")
		running.awaitOutput("machines exchanged")
		home := strings.TrimPrefix(bare.env[len(bare.env)-1], "TMPDIR=")
		if len(sandboxtest.ProcessesAt(home)) < 2 {
			t.Fatal("its processes cannot be seen")
		}
		running.kill()
		eventually(t, "they have ended", func(context.Context) (bool, error) { return len(sandboxtest.ProcessesAt(home)) == 0, nil })
	})

	check(t, os.Truncate(filepath.Join(saved, "cluster-1.json"), 100))
	in.run("rehearse", "--from", saved).expect(2, "cluster-1.json", "save it again")
}

func expectNothingLeftIn(t *testing.T, scratch string) {
	t.Helper()
	files, err := os.ReadDir(scratch)
	check(t, err)
	if processes := sandboxtest.ProcessesAt(scratch); len(files)+len(processes) > 0 {
		t.Errorf("it has left the files %v and the processes %v", files, processes)
	}
}

func expectNoneOf(t *testing.T, folder string, secrets ...string) {
	t.Helper()
	files, err := os.ReadDir(folder)
	check(t, err)
	for _, file := range files {
		for _, secret := range secrets {
			if strings.Contains(readFile(t, filepath.Join(folder, file.Name())), secret) {
				t.Errorf("%s has %q", file.Name(), secret)
			}
		}
	}
}

func expectTheStory(t *testing.T, found rehearsal.Result, node string) {
	t.Helper()
	// Each of two nodes takes a boot, a stop, a soak and a delete.
	const twoRounds = 2 * (3*time.Minute + 20*time.Second + 2*time.Minute + time.Minute)
	if off := (found.Time.Std() - twoRounds).Abs(); off > twoRounds/4 || found.Moves != 6 || found.Pools[0].PeakMachines != 3 {
		t.Errorf("want about %s, 6 moves and 3 machines: %+v", twoRounds, found)
	}
	// A StatefulSet's pod is made again only once it has stopped.
	if first := found.Workloads[0]; first.Name != "store" || first.ReadyFewest != 1 || first.ReadyAfter != 2 || first.Longest.Std() < 17*time.Second {
		t.Errorf("the workload that was short for longest is %+v", first)
	}
	for _, words := range []string{"Rehearsal of sandbox", node, "Database default/db", "errors", "backup", "approval of these stages"} {
		if !strings.Contains(readFile(t, found.Report), words) {
			t.Errorf("the report lacks %q", words)
		}
	}
}

func TestARehearsalSaysWhereAnUpgradeWouldStick(t *testing.T) {
	t.Parallel()
	bare := ownerlessPod("stray")
	w := newWorld(t, gke.cluster(2, manifests(t, statefulApp("slow", 2, spread, startsIn("6s")), budget("slow", 1), bare)...))
	w.awaitPods(gke.name)
	report := filepath.Join(t.TempDir(), "report.html")

	w.run("rehearse", "-f", w.Fleet).expect(3, "would not start", "Pod default/stray")
	check(t, w.Client(gke.name).CoreV1().Pods(bare.Namespace).Delete(t.Context(), bare.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
	w.run("rehearse", "-f", w.Fleet, "--drain-timeout", "3s", "--report", report).expect(1, "would not finish", "gke/apps would stop", "default/slow")
	w.run("upgrade", "-f", w.Fleet, "--drain-timeout", "3s").expect(1, "default/slow")
	w.run("rehearse", "-f", w.Fleet, "--save", w.Dir).expect(2, "has other files")
}

func TestARehearsalIsRefusedBeforeItReadsAnything(t *testing.T) {
	t.Parallel()
	text := "{apiVersion: poolroll/v1, kind: Upgrade, name: wide, target: {version: controlPlane}, clusters: ["
	for i := range rehearsal.MostClusters + 1 {
		text += fmt.Sprintf("{name: c%d, eks: {region: us-east-1, cluster: c%[1]d}},", i)
	}
	wire, tripped := tripwire(t)
	in := newInstallation(t, "AWS_ENDPOINT_URL=http://"+wire, "AWS_ACCESS_KEY_ID=a", "AWS_SECRET_ACCESS_KEY=b", "AWS_EC2_METADATA_DISABLED=true")
	file := writeFile(t, "fleet.yaml", text+"]}")
	in.run("rehearse", "-f", file).expect(2, "7 clusters", "--cluster")
	in.run("rehearse", "-f", file, "--speed", "NaN").expect(2, "--speed")
	in.run("rehearse", "--from", t.TempDir()).expect(2, "--save")
	if tripped.Load() != 0 {
		t.Error("it has called the cloud")
	}
}
