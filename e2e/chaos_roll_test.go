package e2e

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/workflows"
)

// A sighting is a step that was seen. Its witness waits until handled is closed.
type sighting struct {
	step    rollStep
	at      time.Time
	handled chan struct{}
}

// chaosRoll is one seed's run. All but the witnesses is on the test's goroutine.
type chaosRoll struct {
	scenario
	world     *world
	rig       *rig
	owner     poolOwner
	sightings chan sighting
	// rolling ends with the command, and lets the witnesses go.
	rolling context.Context

	began    time.Time
	seen     map[rollStep]int
	nextStep chan struct{}
	armed    []fault
	open     map[fault]injury
	// restart is the last one, until the roll is seen to go on.
	restart *restart
	outcome chaosOutcome
	aftermath
	// answered is what the last resume was for.
	answered answer
}

func rollWithFaults(w *world, s scenario) chaosOutcome {
	w.t.Log(s)
	rolling, stop := context.WithCancel(w.t.Context())
	defer stop()
	c := &chaosRoll{
		scenario: s, world: w, sightings: make(chan sighting), rolling: rolling,
		seen: map[rollStep]int{}, nextStep: make(chan struct{}), armed: s.faults, open: map[fault]injury{},
	}
	cluster := s.cluster()
	c.setUpLimits()
	c.rig = newRig(w, s, func(removesMachines bool) {
		if c.witness(cloudChanged); removesMachines {
			c.witness(removalAccepted)
		}
	})
	var changes []func(*fleet.Upgrade)
	if s.strategy == fleet.Direct {
		changes = append(changes, acceptFailsOpen)
	}
	source := []string{"-f", w.tenantFile(cluster, s.name(), changes...), "--strategy", string(s.strategy), "--max-surge", strconv.Itoa(s.surge)}
	c.rig.args = append([]string{"upgrade"}, source...)
	if s.strategy == fleet.Native && s.flavour.cloud == "aks" {
		// AKS's own limit shrinks with the boot. This gives its drain 36 s, near the other clouds' nativeBoots.
		c.rig.args = append(c.rig.args, "--drain-timeout", "4h")
	}
	recorder, err := audit.Start(w.t.Context(), w.Client(cluster))
	check(w.t, err)
	c.watchCluster()

	c.began = time.Now()
	c.rig.startCommand()
	c.harass()
	stop()
	c.mendAll()
	c.carryOn()
	size := c.awaitOwnersWord()
	c.checkRecord(recorder, size)
	c.checkClouds(source, size)
	if *historiesDir != "" {
		c.saveHistories(filepath.Join(*historiesDir, c.name()))
	}
	return c.outcome
}

// setUpLimits gives the pool an autoscaler to lose, unless its owner is to resize it by hand.
func (c *chaosRoll) setUpLimits() {
	if c.flavour.isNodePool() {
		c.owner = nodePoolOwner{c.nodePool()}
		return
	}
	c.owner, c.limits = c.world.ownerOf(c.cluster()), firstLimits
	if c.has(editSize) && c.flavour.cloud != eks.cloud {
		c.limits = fleet.Scaling{}
		return
	}
	c.world.insist("set limits", func(ctx context.Context) error { return c.owner.setLimits(ctx, c.name(), c.limits) })
	c.world.awaitLimits(c.owner, c.name(), c.limits)
}

// saveHistories keeps the seed's histories, for a later binary to replay.
func (c *chaosRoll) saveHistories(dir string) {
	t, servers, namespace := c.world.t, c.rig.servers, chaosNamespace
	if !c.external {
		_, servers = c.rig.serve("--no-agents")
		namespace = client.DefaultNamespace
	}
	temporal, err := client.DialContext(t.Context(), client.Options{HostPort: servers.temporalAddress(t), Namespace: namespace})
	check(t, err)
	defer temporal.Close()
	saved := historyFiles{}
	a := newArchive(c.world, servers, temporal, saved)
	a.save(c.name(), workflows.UpgradeID(c.name()), "")
	a.saveFromTheStart(c.name(), workflows.SemaphoreID)
	check(t, saved.replace(dir))
}

func (c *chaosRoll) witness(step rollStep) {
	seen := sighting{step, time.Now(), make(chan struct{})}
	select {
	case c.sightings <- seen:
	case <-c.rolling.Done():
	}
	select {
	case <-seen.handled:
	case <-c.rolling.Done():
	}
}

func (c *chaosRoll) watchCluster() {
	core := c.world.Client(c.cluster()).CoreV1().RESTClient()
	watch := func(resource, label string, object cache.InformerOptions) {
		object.ListerWatcher = cache.NewFilteredListWatchFromClient(core, resource, metav1.NamespaceAll,
			func(options *metav1.ListOptions) { options.LabelSelector = label + "=" + c.name() })
		_, informer := cache.NewInformerWithOptions(object)
		go informer.RunWithContext(c.rolling)
		eventually(c.world.t, "the "+resource+" are watched", func(context.Context) (bool, error) { return informer.HasSynced(), nil })
	}
	watch("nodes", c.flavour.poolLabel(), cache.InformerOptions{ObjectType: &corev1.Node{}, Handler: cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(_ any, fromTheStart bool) {
			if !fromTheStart {
				c.witness(nodeAppears)
			}
		},
		UpdateFunc: func(before, after any) {
			if !before.(*corev1.Node).Spec.Unschedulable && after.(*corev1.Node).Spec.Unschedulable {
				c.witness(nodeCordoned)
			}
		},
		DeleteFunc: func(any) { c.witness(nodeGoes) },
	}})
	watch("pods", "app", cache.InformerOptions{ObjectType: &corev1.Pod{}, Handler: cache.ResourceEventHandlerFuncs{
		DeleteFunc: func(any) { c.witness(podEvicted) },
	}})
}

// harass strikes and mends until the command ends.
func (c *chaosRoll) harass() {
	look := time.NewTicker(20 * time.Millisecond)
	defer look.Stop()
	for !c.rig.command.hasEnded() {
		select {
		case seen := <-c.sightings:
			c.note(seen)
			c.strikeAt(seen.step)
			close(seen.handled)
		case <-look.C:
		}
		c.mend()
		c.answerPauses()
		if time.Since(c.began) > patience {
			c.world.t.Fatalf("seed %d: promise 3: the upgrade has not ended after %s; steps seen: %v", c.seed, patience, c.seen)
		}
	}
	c.progressed(time.Now())
}

func (c *chaosRoll) note(seen sighting) {
	c.seen[seen.step]++
	// The cloud makes and deletes Nodes whether or not poolroll is alive.
	if seen.step != nodeAppears && seen.step != nodeGoes {
		c.progressed(seen.at)
		close(c.nextStep)
		c.nextStep = make(chan struct{})
	}
}

func (c *chaosRoll) progressed(at time.Time) {
	if c.restart != nil && at.After(c.restart.at) {
		c.restart.took = at.Sub(c.restart.at)
		c.logf("going on, %.1fs after the restart (alone: %t)", c.restart.took.Seconds(), c.restart.alone)
		c.outcome.restarts, c.restart = append(c.outcome.restarts, *c.restart), nil
	}
}

// strikeAt inflicts the faults that are due. One that has to wait takes the next step of any kind.
func (c *chaosRoll) strikeAt(step rollStep) {
	var waiting []fault
	for _, f := range c.armed {
		if c.seen[f.at] < f.nth || !c.canStrike(f.kind) {
			waiting = append(waiting, f)
			continue
		}
		c.logf("%s, at %s %d", f.kind, step, c.seen[step])
		wound, isUpset := c.upset(f)
		if !isUpset {
			wound = c.rig.inflict(c.rolling, f, c.nextStep)
		}
		c.open[f] = wound
		c.outcome.struck = append(c.outcome.struck, strike{f.kind, step})
		if c.restart != nil {
			c.restart.alone = false
		}
	}
	c.armed = waiting
}

// canStrike keeps to one fault at a time in poolroll's own servers, since a
// worker does not start without them. What happens in the cloud overlaps with anything.
func (c *chaosRoll) canStrike(kind faultKind) bool {
	isCut := func(kind faultKind) bool {
		return slices.Contains(append([]faultKind{cutAPIServer, cutCloud, expireSignIn, revokeSignIn}, ownersUpsets...), kind)
	}
	// A cancel that runs beside the command may be the host, or need one.
	if c.cancel != nil && !isCut(kind) {
		return false
	}
	return isCut(kind) || !slices.ContainsFunc(slices.Collect(maps.Keys(c.open)), func(f fault) bool { return !isCut(f.kind) })
}

func (c *chaosRoll) mend() {
	for f, injury := range c.open {
		select {
		case <-injury.over:
		default:
			continue
		}
		delete(c.open, f)
		c.logf("over: %s", f.kind)
		if f.kind == killHost || f.kind == killWorker || f.kind == killTemporal {
			c.restart = &restart{kind: f.kind, at: time.Now(), alone: len(c.open) == 0 && c.restart == nil}
		}
		if injury.mend != nil {
			injury.mend()
		}
	}
}

// mendAll ends the faults that have outlasted the command.
func (c *chaosRoll) mendAll() {
	c.rig.cloud.Mend()
	for f, injury := range c.open {
		if slices.Contains(ownersUpsets, f.kind) {
			<-injury.over
		}
		if injury.mend != nil {
			injury.mend()
		}
	}
}

func (c *chaosRoll) logf(format string, args ...any) {
	c.world.t.Helper()
	c.world.t.Logf("%s "+format, append([]any{time.Now().Format("15:04:05.0")}, args...)...)
}
