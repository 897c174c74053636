package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/rules/rehearsal"
)

// seedsPerRehearsedSandbox keeps the copies small, since each has the other seeds' nodes too.
const seedsPerRehearsedSandbox = 25

// TestRehearsals rehearses each seed of TestWorkloads and then rolls it, as docs/rehearse.md describes.
func TestRehearsals(t *testing.T) {
	t.Parallel()
	var compared comparisons
	for seeds := range slices.Chunk(chosenSeeds(t), seedsPerRehearsedSandbox) {
		t.Run("sandbox", func(t *testing.T) {
			var mixes []mix
			for _, seed := range seeds {
				mixes = append(mixes, newMix(seed))
			}
			shared := newMixWorld(t, mixes)
			for group := range slices.Chunk(mixes, *sideBySide) {
				compareGroup(t, shared, group, &compared)
			}
		})
	}
	t.Log("\n" + compared.summary())
}

// compareGroup has its seeds rehearse together and then roll together. A sandbox's start would slow a roll beside it.
func compareGroup(t *testing.T, shared *world, group []mix, compared *comparisons) {
	var running, staged, rehearsed sync.WaitGroup
	staged.Add(len(group))
	rehearsed.Add(len(group))
	for _, m := range group {
		running.Go(func() {
			t.Run(fmt.Sprint("seed ", m.seed), func(t *testing.T) {
				own := *shared
				own.t, own.quiet = t, false
				compared.add(compareMix(&own, m, meeting(t, &staged), meeting(t, &rehearsed)))
			})
		})
	}
	running.Wait()
}

// meeting returns a way to wait for the others. A seed that has failed keeps none waiting.
func meeting(t *testing.T, all *sync.WaitGroup) func() {
	arrive := sync.OnceFunc(all.Done)
	t.Cleanup(arrive)
	return func() {
		arrive()
		all.Wait()
	}
}

type comparison struct {
	blocked                 bool
	status, rehearsedStatus int
	took, foretold          time.Duration
}

// compareMix uses a good image, since no rehearsal runs one. A blocked seed is compared again with its blockers waived.
func compareMix(w *world, m mix, allStaged, allRehearsed func()) (c comparison) {
	w.t.Log(m)
	r := &mixRoll{mixStage: newMixStage(w, m)}
	r.mendImage()
	file := r.upgradeFile(func(*fleet.Upgrade) {})
	if waivers := waiversFor(planOf(r.t, r.quietly().run("plan", "-o", "json", "-f", file)).Blockers(fleet.Options{})); len(waivers) > 0 {
		c.blocked = true
		r.run("rehearse", "-f", file).expect(3)
		r.run("upgrade", "-f", file).expect(3)
		file = r.upgradeFile(func(file *fleet.Upgrade) { file.Waive = append(file.Waive, waivers...) })
	}
	allStaged()
	rehearsed := r.run("rehearse", "-f", file, "-o", "json", "--report", filepath.Join(r.t.TempDir(), "report.html"),
		"--boot", m.boot().String(), "--delete", quick.Delete.String())
	c.rehearsedStatus, c.foretold = rehearsed.status, rehearsalOf(r.t, rehearsed).Time.Std()

	allRehearsed()
	c.status = r.run("upgrade", "-f", file).status
	status := r.quietly().status(r.name())
	c.took = status.Ended.Sub(status.Started)
	r.t.Logf("seed %d: the rehearsal ended with %d and foretold %s; the roll ended with %d after %s", m.seed, c.rehearsedStatus, c.foretold, c.status, c.took.Round(100*time.Millisecond))
	if c.status != c.rehearsedStatus {
		r.t.Error("the outcomes differ")
	}
	return c
}

func rehearsalOf(t *testing.T, r result) (found rehearsal.Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &found); err != nil {
		t.Fatalf("%v: %s", err, r.stderr)
	}
	return found
}

type comparisons struct {
	mu  sync.Mutex
	all []comparison
}

func (c *comparisons) add(one comparison) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(c.all, one)
}

func (c *comparisons) summary() string {
	if len(c.all) == 0 {
		return "no seed could be run"
	}
	counts := map[string]int{}
	var misses []float64
	for _, one := range c.all {
		counts[fmt.Sprintf("%srehearsal %d, roll %d", when(one.blocked, "blocked; with waivers: "), one.rehearsedStatus, one.status)]++
		misses = append(misses, 100*math.Abs(one.foretold.Seconds()/one.took.Seconds()-1))
	}
	var lines []string
	for ending, count := range counts {
		lines = append(lines, fmt.Sprintf("%4d %s", count, ending))
	}
	slices.Sort(lines)
	slices.Sort(misses)
	return strings.Join(append(lines, fmt.Sprintf("the time is off by %.0f%% at the median, and by %.0f%% at the ninth decile", misses[len(misses)/2], misses[len(misses)*9/10])), "\n")
}
