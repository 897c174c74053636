package e2e

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

const widgetsInUse = `apiserver_requested_deprecated_apis{group="example.com",removed_release="1.35",resource="widgets",subresource="",version="v1beta1"} 1`

func TestRestartAtTheNextMinor(t *testing.T) {
	// The outage is longer than the nodes' grace period, which this factor makes 8 s.
	const heartbeat, outage = "--heartbeat-factor=0.2", 9 * time.Second
	dir := t.TempDir()
	sandbox := up(t, "testdata/versioned.yaml", dir, heartbeat)
	client, err := kubernetes.NewForConfig(restConfig(t, dir))
	check(t, err)
	c := cluster{client}
	c.wantMinor(t, dir, "34")
	if !strings.Contains(c.metrics(t), widgetsInUse) {
		t.Errorf("/metrics lacks %s", widgetsInUse)
	}
	eventually(t, "six Ready pods", func() bool { return len(c.readyPods(t)) == 6 })
	pods, nodes := c.readyPods(t), c.readyNodes(t)

	if output, status := run(t, "restart", "--dir", dir, "--cluster=east", "--version=1.37"); status != 2 || !strings.Contains(output, "can serve") {
		t.Errorf("1.37: status %d: %s", status, output)
	}
	began := time.Now()
	restart := command(t, "restart", "--dir", dir, "--cluster=east", "--version=1.35", "--outage="+outage.String())
	check(t, restart.Start())
	refused := func() bool {
		_, err := client.Discovery().ServerVersion()
		return errors.Is(err, syscall.ECONNREFUSED)
	}
	eventually(t, "the outage", refused)
	eventually(t, "its end", func() bool { return !refused() })
	if took := time.Since(began); took < outage {
		t.Errorf("the API server was back after %s", took)
	}
	check(t, restart.Wait())
	c.wantMinor(t, dir, "35")
	if strings.Contains(c.metrics(t), widgetsInUse) {
		t.Error("the restart did not wipe the metric")
	}

	// A new pod needs the controller manager, the scheduler and kwok.
	_, err = c.AppsV1().Deployments("shop").Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec":{"replicas":7}}`), metav1.PatchOptions{})
	check(t, err)
	eventually(t, "a seventh pod", func() bool { return len(c.readyPods(t)) == 7 })
	eventually(t, "the metrics API", func() bool {
		return c.Discovery().RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods").Do(t.Context()).Error() == nil
	})
	after := c.readyPods(t)
	for pod, since := range pods {
		if after[pod] != since {
			t.Errorf("pod %s was Ready since %s, and is now since %q", pod, since, after[pod])
		}
	}
	if after := c.readyNodes(t); len(nodes) != 4 || !maps.Equal(nodes, after) {
		t.Errorf("the nodes were Ready since %v, and are now since %v", nodes, after)
	}

	children := sandbox.children(t)
	check(t, sandbox.stop(t, syscall.SIGTERM))
	if anyAlive(t, children) {
		t.Error("a component outlived the sandbox")
	}
}

func (c cluster) wantMinor(t *testing.T, dir, minor string) {
	t.Helper()
	served, err := c.Discovery().ServerVersion()
	check(t, err)
	output, _ := run(t, "show", "--dir", dir)
	var shown struct{ Clusters []struct{ Version string } }
	check(t, json.Unmarshal([]byte(output), &shown))
	if served.EmulationMinor != minor || shown.Clusters[0].Version != "1."+minor {
		t.Fatalf("emulationMinor is %q and show gives %q, want 1.%s", served.EmulationMinor, shown.Clusters[0].Version, minor)
	}
}

func (c cluster) metrics(t *testing.T) string {
	t.Helper()
	text, err := c.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	check(t, err)
	return string(text)
}

// readyPods says since when each Ready pod has been so.
func (c cluster) readyPods(t *testing.T) map[string]string {
	t.Helper()
	since := map[string]string{}
	for _, pod := range c.webPods(t) {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				since[pod.Name] = condition.LastTransitionTime.String()
			}
		}
	}
	return since
}

// readyNodes says since when each Ready Node has been so.
func (c cluster) readyNodes(t *testing.T) map[string]string {
	t.Helper()
	nodes, err := c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	check(t, err)
	since := map[string]string{}
	for _, node := range nodes.Items {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				since[node.Name] = condition.LastTransitionTime.String()
			}
		}
	}
	return since
}
