package external

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

const (
	benchNodes = 24
	benchSurge = 6
	benchPods  = 147
)

var benchRuns = flag.Int("runs", 1, "how many `times` BenchmarkRoll tries each way, for the median")

var benchTimings = sandboxtest.Timings{Boot: 10 * time.Second, BootJitter: 6 * time.Second, Delete: 3 * time.Second}

// A way is one row of the benchmark. Its prepare returns the roll that is timed.
type way struct {
	name, cloud string
	pool        sandboxtest.Pool
	surge       int
	prepare     func(*testing.B, *sandboxtest.Sandbox) func()
}

func (w way) isPoolroll() bool {
	return w.name != "lock-step" && !w.isKarpenter() && !strings.HasPrefix(w.name, "sliding-window")
}

func (w way) isKarpenter() bool { return w.name == "karpenter" }

func (w way) isNative() bool { return strings.HasSuffix(w.name, "native") }

func byPeer(surge int, roll func(*peer, context.Context) error) func(*testing.B, *sandboxtest.Sandbox) func() {
	return func(b *testing.B, sandbox *sandboxtest.Sandbox) func() {
		p := newPeer(b, sandbox, surge)
		return func() { check(b, roll(p, b.Context())) }
	}
}

func byPoolroll(surge int, strategy fleet.Strategy) func(*testing.B, *sandboxtest.Sandbox) func() {
	return func(b *testing.B, sandbox *sandboxtest.Sandbox) func() {
		file, err := os.ReadFile(sandbox.Fleet)
		check(b, err)
		check(b, os.WriteFile(sandbox.Fleet, append(file, "waive: [{code: fails-open, object: apps}]\n"...), 0o600))
		return func() {
			printed := newInstallation(b, sandbox.Env...).run("upgrade", "-f", sandbox.Fleet, fmt.Sprint("--max-surge=", surge), "--strategy", string(strategy))
			if os.Getenv("POOLROLL_TEST_OUTPUT") != "" {
				fmt.Print(printed)
			}
		}
	}
}

// BenchmarkRoll is make bench. docs/performance.md has its method and its figures.
func BenchmarkRoll(b *testing.B) {
	group, nodePool := sandboxtest.Pool{SelfManaged: true}, sandboxtest.Pool{Karpenter: true}
	ways := []way{
		{"lock-step", "eks", group, benchSurge, byPeer(benchSurge, (*peer).lockStep)},
		{"sliding-window", "eks", group, benchSurge, byPeer(benchSurge, (*peer).slidingWindow)},
		{"sliding-window-of-24", "eks", group, benchNodes, byPeer(benchNodes, (*peer).slidingWindow)},
		{"poolroll", "eks", group, benchSurge, byPoolroll(benchSurge, fleet.Reimage)},
		{"karpenter", "eks", nodePool, benchSurge, byKarpenter},
		{"karpenter-poolroll", "eks", nodePool, benchSurge, byPoolroll(benchSurge, fleet.Reimage)},
	}
	for _, cloud := range []string{"eks", "aks", "gke"} {
		for _, strategy := range []fleet.Strategy{fleet.Reimage, fleet.Replace, fleet.Direct, fleet.Native} {
			surge := benchSurge
			if strategy == fleet.Direct && cloud != "eks" {
				surge = benchNodes
			}
			ways = append(ways, way{fmt.Sprintf("managed-%s-%s", cloud, strategy), cloud, sandboxtest.Pool{}, surge, byPoolroll(surge, strategy)})
		}
	}
	results := map[string]rollFigures{}
	for _, w := range ways {
		b.Run(w.name, func(b *testing.B) {
			var runs []rollFigures
			for run := range *benchRuns {
				once(b, fmt.Sprint(run), func(b *testing.B) { runs = append(runs, w.measure(b)) })
			}
			if len(runs) == 0 {
				return
			}
			slices.SortFunc(runs, func(a, b rollFigures) int { return cmp.Compare(a.took, b.took) })
			results[w.name] = runs[len(runs)/2]
		})
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	rollOntoABadImage(b, table)
	fmt.Fprintln(table, "\nway\tseconds\tof lock-step\tof sliding window\tof a window of 24\tof Karpenter\t"+
		"moves per pod\textra machine-seconds\tpeak machines\tmachines at the end\tlongest shortage")
	row := func(name string, took time.Duration, rest string) {
		share := func(other string) string {
			if results[other].took == 0 {
				return "-"
			}
			return fmt.Sprintf("%.2f", took.Seconds()/results[other].took.Seconds())
		}
		fmt.Fprintf(table, "%s\t%.1f\t%s\t%s\t%s\t%s\t%s\n",
			name, took.Seconds(), share("lock-step"), share("sliding-window"), share("sliding-window-of-24"), share("karpenter"), rest)
	}
	for _, w := range ways {
		if result, ran := results[w.name]; ran {
			row(w.name, result.took, fmt.Sprintf("%.2f\t%.0f\t%d\t%d\t%.1f",
				result.movesPerPod, result.machines.extra.Seconds(), result.machines.peak, result.machines.last, result.shortage.Seconds()))
		}
	}
	row("boots and deletes alone", benchNodes/benchSurge*(benchTimings.Boot+benchTimings.BootJitter/2+benchTimings.Delete), "\t\t\t\t")
	fmt.Fprintln(table, "\nway\t"+slotHeadings)
	for _, w := range ways {
		if result, ran := results[w.name]; ran && !w.isNative() && !w.isKarpenter() {
			fmt.Fprintf(table, "%s\t%s\n", w.name, result.slots)
		}
	}
	check(b, table.Flush())
}

// once runs a benchmark of its own, whose sandbox has ended before the next begins.
func once(b *testing.B, name string, run func(*testing.B)) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			run(b)
		}
	})
}

type rollFigures struct {
	took, shortage time.Duration
	machines       machineUse
	movesPerPod    float64
	slots          slotProfile
}

func startBenchPool(b *testing.B, cloud string, pool sandboxtest.Pool) *sandboxtest.Sandbox {
	pool.Name, pool.Nodes, pool.Zones, pool.CPU = "apps", benchNodes, 3, 4
	sandbox := sandboxtest.Start(b, sandboxtest.Spec{Clusters: []sandboxtest.Cluster{{
		Name: "east", Cloud: cloud, Timings: benchTimings, Manifests: benchWorkloads(), Pools: []sandboxtest.Pool{pool},
	}}})
	awaitBudgets(b, sandbox)
	return sandbox
}

func (w way) measure(b *testing.B) (figures rollFigures) {
	sandbox := startBenchPool(b, w.cloud, w.pool)
	recorder, err := audit.Start(b.Context(), sandbox.Client("east"))
	check(b, err)
	roll := w.prepare(b, sandbox)

	stop := meterMachines(sandbox)
	began := time.Now()
	roll()
	figures.took, figures.machines = time.Since(began), stop()

	if w.isKarpenter() {
		// Its last pods may still be starting, which counts toward its shortage but not its time.
		awaitBudgets(b, sandbox)
	}
	ended := time.Now()
	record, err := recorder.Stop(b.Context())
	check(b, err)
	expect := audit.Expect{Size: benchNodes, MaxSurge: w.surge, Version: "1.36"}
	if w.name == "managed-aks-direct" {
		// AKS cordons every old node first, so the manual promises no floor there.
		expect.MaxUnavailable = benchNodes
	}
	for _, violation := range record.Check(expect) {
		if w.isNative() && (violation.Promise == audit.Unharmed || violation.Promise == audit.Bounded) {
			b.Log("the cloud's own roll makes no such promise: ", violation)
			continue
		}
		// Karpenter deletes a Node and then drains it behind a finalizer, which the audit takes for harm. It keeps to no size either.
		if w.isKarpenter() && violation.Promise != audit.Upgraded {
			continue
		}
		// The scripts end without waiting for the pods that they have moved.
		if w.isPoolroll() || violation.Promise != audit.Well {
			b.Error(violation)
		}
	}
	for _, moves := range record.Figures(nil).Moves {
		figures.movesPerPod += float64(moves) / benchPods
	}
	figures.shortage = longestShortage(record, ended)
	figures.slots = profileSlots(record, began, figures.took, w.surge)
	fmt.Printf("%s: %.1f s, %s\n", w.name, figures.took.Seconds(), figures.slots)
	return figures
}

// machineUse counts booting and terminating machines too. extra is the time of those beyond the pool's size.
type machineUse struct {
	extra      time.Duration
	peak, last int
}

// meterMachines counts the machines every second, until it is stopped.
func meterMachines(sandbox *sandboxtest.Sandbox) (stop func() machineUse) {
	const interval = time.Second
	stopping, total := make(chan struct{}), make(chan machineUse)
	count := func() (machines int) {
		for _, pool := range sandbox.Show().Pools("east") {
			machines += len(pool)
		}
		return machines
	}
	go func() {
		var use machineUse
		for tick := time.Tick(interval); ; {
			select {
			case <-stopping:
				use.last = count()
				total <- use
				return
			case <-tick:
			}
			machines := count()
			use.peak = max(use.peak, machines)
			use.extra += time.Duration(max(0, machines-benchNodes)) * interval
		}
	}()
	return func() machineUse {
		close(stopping)
		return <-total
	}
}
