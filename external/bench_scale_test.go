package external

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// BenchmarkScale is make bench-scale. docs/performance.md has its method and its figures.
func BenchmarkScale(b *testing.B) {
	instant := sandboxtest.Timings{Boot: time.Millisecond, Delete: time.Millisecond}
	for _, c := range []struct {
		name string
		run  func(*testing.B)
	}{
		{"eks-300", func(b *testing.B) { rollAtScale(b, "eks", 300, instant) }},
		{"eks-1000", func(b *testing.B) { rollAtScale(b, "eks", 1000, instant) }},
		{"eks-3000", func(b *testing.B) { rollAtScale(b, "eks", 3000, instant) }},
		// The emulator's rate limits shrink with the boot, so an instant one would lift them.
		{"aks-300", func(b *testing.B) { rollAtScale(b, "aks", 300, sandboxtest.Timings{}) }},
		{"rehearse-managed", func(b *testing.B) { rehearseAtScale(b, "gke", 100) }},
		{"rehearse-self-managed", func(b *testing.B) { rehearseAtScale(b, "eks", 100) }},
		{"rehearse-300", func(b *testing.B) { rehearseAtScale(b, "eks", 300) }},
		{"hundred-pools", rollAHundredPools},
		{"plan", planAtScale},
		{"nodes", listAtScale},
		{"semaphore", queueAtScale},
	} {
		once(b, c.name, c.run)
	}
	b.Run("aks-pools", rollPoolsOfASubscription)
}

func largePool(cloud string, nodes int, timings sandboxtest.Timings, manifests ...string) sandboxtest.Spec {
	return sandboxtest.Spec{HeartbeatFactor: 20, Clusters: []sandboxtest.Cluster{{
		Name: "east", Cloud: cloud, Timings: timings, Manifests: manifests,
		Pools: []sandboxtest.Pool{{Name: "apps", Nodes: nodes, Zones: 3, CPU: 4, SelfManaged: cloud == "eks"}},
	}}}
}

// measure runs poolroll, and reports its time, its processor time and its peak memory.
func measure(b *testing.B, in installation, args ...string) time.Duration {
	command := exec.CommandContext(b.Context(), "env", in.line(args)...)
	began := time.Now()
	printed, err := command.CombinedOutput()
	took := time.Since(began)
	if err != nil {
		b.Fatalf("%v: %s", err, printed[max(0, len(printed)-4000):])
	}
	if os.Getenv("POOLROLL_TEST_OUTPUT") != "" {
		fmt.Printf("%s", printed)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds(), "seconds")
	b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), "cpu-seconds")
	b.ReportMetric(float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10), "MiB")
	return took
}

func rollAtScale(b *testing.B, cloud string, nodes int, timings sandboxtest.Timings) {
	sandbox := sandboxtest.Start(b, largePool(cloud, nodes, timings))
	poolroll := newInstallation(b, sandbox.Env...)
	took := measure(b, poolroll, "upgrade", "-f", sandbox.Fleet, "--max-surge=50")
	expectUpgraded(b, sandbox, nodes)
	b.ReportMetric(float64(took.Milliseconds())/float64(nodes), "ms/node")

	log := readFile(b, filepath.Join(sandbox.Dir, "clouds.log"))
	count := func(pattern string) float64 {
		return float64(len(regexp.MustCompile(pattern).FindAllStringIndex(log, -1)))
	}
	b.ReportMetric(count(`msg=request`), "cloud-calls")
	if cloud == "aks" {
		b.ReportMetric(count(`method=PUT`), "pool-updates")
		b.ReportMetric(count(`method=PUT .*status=429`), "throttled-updates")
		b.ReportMetric(count(`status=429`), "throttled-calls")
	} else {
		b.ReportMetric(count(`TerminateInstanceInAutoScalingGroup`), "terminations")
	}
	reportHistories(b, dialServed(b, poolroll))
}

func listAtScale(b *testing.B) {
	sandbox := sandboxtest.Start(b, largePool("eks", 1000, sandboxtest.Timings{}))
	poolroll := newInstallation(b, sandbox.Env...)
	measure(b, poolroll, "nodes", "-f", sandbox.Fleet, "-o", "json")
	if printed := poolroll.run("nodes", "-f", sandbox.Fleet); !strings.Contains(printed, "1000 nodes: 1000 outdated") {
		b.Errorf("not every node is listed:\n%s", printed)
	}
}

func planAtScale(b *testing.B) {
	var manifests strings.Builder
	for i := range 500 {
		manifests.WriteString(app{name: fmt.Sprint("app", i), replicas: 20, mayBeAway: 2}.manifest("200m"))
	}
	sandbox := sandboxtest.Start(b, largePool("eks", 1000, sandboxtest.Timings{}, manifests.String()))
	awaitBudgets(b, sandbox)

	admin := sandbox.RESTConfig("east")
	server, err := url.Parse(admin.Host)
	check(b, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(admin)
	check(b, err)
	var calls atomic.Int64
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	defer counter.Close()
	kubeconfig := writeFile(b, fmt.Sprintf(`{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: counted, context: {cluster: c}}]}`, counter.URL))
	file := writeFile(b, `{apiVersion: poolroll/v1, kind: Upgrade, name: large, target: {version: controlPlane},
		clusters: [{name: east, context: counted, eks: {region: us-east-1, cluster: east}}]}`)
	measure(b, newInstallation(b, sandbox.Env...).with("KUBECONFIG="+kubeconfig), "plan", "-f", file)
	b.ReportMetric(float64(calls.Load()), "api-calls")
}
