package external

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// rehearseAtScale gives each node 19 budgeted pods and a DaemonSet's.
func rehearseAtScale(b *testing.B, cloud string, nodes int) {
	random := rand.New(rand.NewPCG(1, 0))
	manifests := workload("DaemonSet", "logs", "", "tolerations: [{operator: Exists}],", "50m", 2*time.Second, 0) + "\n"
	for i := range nodes {
		sleep := fmt.Sprintf("image: app, lifecycle: {preStop: {sleep: {seconds: %d}}},", 5*(1+random.IntN(3)))
		each := app{name: fmt.Sprint("app", i), stateful: i%10 == 0, replicas: 19, start: 5 + random.IntN(26), mayBeAway: 2 + random.IntN(3)}
		text := strings.Replace(each.manifest("150m"), "image: app,", sleep, 1)
		// In order, a StatefulSet would take ten minutes to start.
		manifests += strings.Replace(text, "StatefulSet, metadata: {name: "+each.name+", namespace: default}, spec: {", "StatefulSet, metadata: {name: "+each.name+", namespace: default}, spec: {podManagementPolicy: Parallel, ", 1)
	}
	sandbox := sandboxtest.Start(b, largePool(cloud, nodes, sandboxtest.Timings{}, manifests))
	awaitBudgets(b, sandbox)

	scratch := b.TempDir()
	poolroll := newInstallation(b, sandbox.Env...).with("TMPDIR=" + scratch)
	began := time.Now()
	running := poolroll.start("rehearse", "-f", sandbox.Fleet, "-o", "json")
	peak := 0
	for ticker, exited := time.NewTicker(2*time.Second), false; !exited; {
		select {
		case <-ticker.C:
			peak = max(peak, memoryOf(append(sandboxtest.ProcessesAt(scratch), running.command.Process.Pid)))
		case <-running.exited:
			ticker.Stop()
			exited = true
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "seconds")
	b.ReportMetric(float64(peak>>10), "MiB")
	state := running.command.ProcessState
	b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-seconds")

	var result rehearsal.Result
	_, printed, _ := strings.Cut(running.printed(), "\n{")
	if err := json.Unmarshal([]byte("{"+printed), &result); err != nil || result.Outcome != rehearsal.Finishes {
		b.Fatalf("the outcome is %q (%v): %+v", result.Outcome, err, result.Pools)
	}
	b.ReportMetric(result.Time.Std().Minutes(), "real-minutes")
	b.ReportMetric(float64(result.Moves), "moves")
}

var proportionalSet = regexp.MustCompile(`(?m)^Pss: +(\d+) kB`)

// memoryOf is in KiB. It counts a page that the processes share once, as they do their binary.
func memoryOf(processes []int) (sum int) {
	for _, id := range processes {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", id)) // One that has ended has none.
		if found := proportionalSet.FindSubmatch(text); found != nil {
			size, _ := strconv.Atoi(string(found[1]))
			sum += size
		}
	}
	return sum
}
