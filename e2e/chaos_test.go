package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func TestChaos(t *testing.T) {
	t.Parallel()
	if *historiesDir != "" {
		check(t, refuseFrozen(*historiesDir))
	}
	var scenarios []scenario
	for _, seed := range chosenSeeds(t) {
		scenarios = append(scenarios, newScenario(seed))
	}
	var tally chaosTally
	for batch := range slices.Chunk(scenarios, seedsPerSandbox) {
		t.Run("sandbox", func(t *testing.T) {
			shared := newChaosWorld(t, batch)
			// A seed mostly waits, so more run at once than -parallel would allow.
			var seeds errgroup.Group
			seeds.SetLimit(*sideBySide)
			for _, s := range batch {
				seeds.Go(func() error {
					var outcome chaosOutcome
					passed := t.Run(fmt.Sprint("seed ", s.seed), func(t *testing.T) {
						own := newInstallation(t, shared.Env...)
						own.binary = cmp.Or(*releasedBinary, own.binary)
						outcome = rollWithFaults(&world{shared.Sandbox, own}, s)
						if len(outcome.struck) == 0 {
							t.Errorf("seed %d: no fault struck", s.seed)
						}
					})
					tally.add(s, outcome, passed)
					return nil
				})
			}
			check(t, seeds.Wait())
		})
	}
	t.Log("\n" + tally.String())
}

type strike struct {
	kind faultKind
	at   rollStep
}

// A restart is timed from the new process's start to the roll's next cordon,
// eviction or change to the cloud, or else to its end.
type restart struct {
	kind faultKind
	at   time.Time
	took time.Duration
	// alone is set if no other fault was open in that time.
	alone bool
}

type chaosOutcome struct {
	struck   []strike
	restarts []restart
	ending   string
}

type chaosTally struct {
	mu       sync.Mutex
	seeds    int
	failed   []int
	counts   map[string]int
	restarts map[string][]time.Duration
}

func (c *chaosTally) add(s scenario, outcome chaosOutcome, passed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seeds++; c.seeds == 1 {
		c.counts, c.restarts = map[string]int{}, map[string][]time.Duration{}
	}
	if !passed {
		c.failed = append(c.failed, s.seed)
	}
	c.counts[fmt.Sprintf("roll: %s, %s", s.flavour.name, s.strategy)]++
	c.counts["ending: "+cmp.Or(outcome.ending, "none")]++
	c.counts["servers: "+s.servers()]++
	for _, struck := range outcome.struck {
		c.counts["fault: "+string(struck.kind)]++
		c.counts["fault at: "+string(struck.at)]++
	}
	for _, restart := range outcome.restarts {
		name := "a kill amid other faults"
		if restart.alone {
			name = string(restart.kind)
		}
		c.restarts[name] = append(c.restarts[name], restart.took)
	}
}

func (c *chaosTally) String() string {
	lines := []string{fmt.Sprintf("%d of %d seeds passed; failed: %v", c.seeds-len(c.failed), c.seeds, c.failed)}
	for _, name := range slices.Sorted(maps.Keys(c.counts)) {
		lines = append(lines, fmt.Sprintf("%4d %s", c.counts[name], name))
	}
	for _, name := range slices.Sorted(maps.Keys(c.restarts)) {
		times := slices.Sorted(slices.Values(c.restarts[name]))
		lines = append(lines, fmt.Sprintf("%4d restart to progress, %s: median %.1fs, longest %.1fs",
			len(times), name, times[len(times)/2].Seconds(), times[len(times)-1].Seconds()))
	}
	return strings.Join(lines, "\n")
}
