package external

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// benchPatience is how long a roll must have changed nothing to count as stopped, and is also poolroll's drainTimeout
// on a bad image. Karpenter retries within 10 s, a boot takes 16 s at most, and the slowest pod stops in 20 s.
const benchPatience = 90 * time.Second

// byKarpenter ends when the last old Node has gone, without waiting for the pods that were moved.
func byKarpenter(b *testing.B, sandbox *sandboxtest.Sandbox) func() {
	pool := watchPool(b, sandbox)
	return func() {
		pool.liftBudget()
		for pool.oldNodes() > 0 {
			if pool.standsStill() {
				b.Fatalf("Karpenter stands still with %d old nodes", pool.oldNodes())
			}
			time.Sleep(50 * time.Millisecond)
		}
		if os.Getenv("POOLROLL_TEST_OUTPUT") != "" {
			fmt.Print(readFile(b, filepath.Join(sandbox.Dir, "sandbox.d", "east", "karpenter.log")))
		}
	}
}

// watchedPool is the benchmark's NodePool, as the API server shows it.
type watchedPool struct {
	b       *testing.B
	sandbox *sandboxtest.Sandbox
	pods    cache.SharedIndexInformer
	nodes   corelisters.NodeLister
	old     []string
	// stirred is when a Node or a pod last came or went.
	stirred atomic.Pointer[time.Time]
}

func watchPool(b *testing.B, sandbox *sandboxtest.Sandbox) *watchedPool {
	watches := informers.NewSharedInformerFactory(sandbox.Client("east"), 0)
	nodes := watches.Core().V1().Nodes()
	p := &watchedPool{b: b, sandbox: sandbox, pods: watches.Core().V1().Pods().Informer(), nodes: nodes.Lister()}
	stir := func(any) { p.stirred.Store(new(time.Now())) }
	stir(nil)
	for _, informer := range []cache.SharedIndexInformer{p.pods, nodes.Informer()} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: stir, DeleteFunc: stir})
		check(b, err)
	}
	watches.Start(b.Context().Done())
	watches.WaitForCacheSync(b.Context().Done())
	p.old = p.nodeNames()
	return p
}

func (p *watchedPool) nodeNames() (names []string) {
	nodes, err := p.nodes.List(labels.Everything())
	check(p.b, err)
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}

func (p *watchedPool) oldNodes() int {
	return len(slices.DeleteFunc(p.nodeNames(), func(name string) bool { return !slices.Contains(p.old, name) }))
}

func (p *watchedPool) standsStill() bool { return time.Since(*p.stirred.Load()) > benchPatience }

func (p *watchedPool) liftBudget() {
	patch := fmt.Appendf(nil, `{"spec": {"disruption": {"budgets": [{"nodes": "%d"}]}}}`, benchSurge)
	check(p.b, p.sandbox.Client("east").Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(sandboxNodePool).Body(patch).Do(p.b.Context()).Error())
}

// spoilImage keeps each pod on a new node from turning Ready. The Nodes and the DaemonSet stay well, so only the workloads show the fault.
func (p *watchedPool) spoilImage() {
	const key = "sandbox.poolroll.io/ready"
	ctx, client := p.b.Context(), p.sandbox.Client("east")
	spoil := func(object any) {
		pod := object.(*corev1.Pod)
		if pod.Spec.NodeName == "" || slices.Contains(p.old, pod.Spec.NodeName) || pod.Labels["app"] == "logs" || pod.Annotations[key] != "" {
			return
		}
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "False"}}}`, key)
		_, err := client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			p.b.Error(err)
		}
	}
	_, err := p.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: spoil, UpdateFunc: func(_, object any) { spoil(object) }})
	check(p.b, err)
}

func (p *watchedPool) letKarpenterStandStill() {
	p.liftBudget()
	for !p.standsStill() {
		time.Sleep(time.Second)
	}
}

func (p *watchedPool) letPoolrollStop() {
	line := newInstallation(p.b, p.sandbox.Env...).line([]string{
		"upgrade", "-f", p.sandbox.Fleet, fmt.Sprint("--max-surge=", benchSurge), fmt.Sprint("--drain-timeout=", benchPatience),
	})
	command := exec.CommandContext(p.b.Context(), "env", line...)
	printed, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != 1 {
		p.b.Fatalf("want the roll to fail, got %v:\n%s", err, printed)
	}
	if os.Getenv("POOLROLL_TEST_OUTPUT") != "" {
		fmt.Printf("%s", printed)
	}
}

// damage is a row under the heading of rollOntoABadImage.
func (p *watchedPool) damage() string {
	failing, hurt := 0, map[string]bool{}
	for _, object := range p.pods.GetStore().List() {
		if pod := object.(*corev1.Pod); !isServing(pod) && pod.DeletionTimestamp == nil && pod.Labels["app"] != "logs" {
			failing++
			hurt[pod.Labels["app"]] = true
		}
	}
	if failing == 0 {
		p.b.Error("no pod fails")
	}
	return fmt.Sprintf("%d\t%d\t%d\t%d", benchNodes-p.oldNodes(), len(p.nodeNames())-p.oldNodes(), failing, len(hurt))
}

// rollOntoABadImage writes a row for each run, since these counts vary more than a median would show.
func rollOntoABadImage(b *testing.B, table io.Writer) {
	heading := "\non a bad image\told nodes gone\tnew nodes left\tpods not Ready\tworkloads short\n"
	for _, way := range []struct {
		name string
		roll func(*watchedPool)
	}{
		{"bad-image-karpenter", (*watchedPool).letKarpenterStandStill},
		{"bad-image-karpenter-poolroll", (*watchedPool).letPoolrollStop},
	} {
		b.Run(way.name, func(b *testing.B) {
			for run := range *benchRuns {
				once(b, fmt.Sprint(run), func(b *testing.B) {
					pool := watchPool(b, startBenchPool(b, "eks", sandboxtest.Pool{Karpenter: true}))
					pool.spoilImage()
					way.roll(pool)
					fmt.Fprintf(table, "%s%s\t%s\n", heading, way.name, pool.damage())
					heading = ""
				})
			}
		})
	}
}
