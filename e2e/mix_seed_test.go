package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/fleet"
)

// A mix is all that a seed of TestWorkloads decides: a pool, how it is rolled, and what runs on it.
// Its pods fit by construction, but for those that are meant to be Pending.
type mix struct {
	seed               int
	flavour            flavour
	strategy           fleet.Strategy
	nodes, zones       int
	surge, unavailable int
	secondReplica      bool

	apps []mixApp
	// daemon adds a DaemonSet that new nodes have to wait for.
	daemon bool
	// devices is how many of an extended resource each node has.
	devices int
	quota   quotaKind

	// flaw is what the new image does to the app named victim. It is empty for a good image.
	flaw   ailment
	victim string
	// forces sets onDrainTimeout: force, which must not push a bad image through.
	forces bool
	// forgets gives the second run a new state folder.
	forgets bool
}

// A mixApp is one workload. The values of its kinds are the words that describe it, and empty means none.
type mixApp struct {
	name       string
	controller controllerKind
	replicas   int
	budget     budgetKind
	// evictsUnhealthy sets its budget's unhealthyPodEvictionPolicy to AlwaysAllow.
	evictsUnhealthy bool
	placement       placementKind
	// leader is the app that it must be near.
	leader   string
	appetite appetiteKind
	priority priorityKind
	volume   volumeKind
	damage   damageKind
	// casualty is which of its pods crashes, in order of name.
	casualty    int
	start, stop time.Duration
}

type (
	controllerKind string
	budgetKind     string
	placementKind  string
	appetiteKind   string
	priorityKind   string
	volumeKind     string
	damageKind     string
	quotaKind      string
)

const (
	byDeployment   controllerKind = "Deployment"
	byReplicaSet   controllerKind = "ReplicaSet"
	byOrderedSet   controllerKind = "ordered StatefulSet"
	byParallelSet  controllerKind = "parallel StatefulSet"
	byJob          controllerKind = "Job"
	byOperator     controllerKind = "operator that keeps names"
	bySlowOperator controllerKind = "operator that takes a second and gives new names"

	oneAway      budgetKind = "maxUnavailable 1"
	halfAway     budgetKind = "maxUnavailable 50%"
	allAway      budgetKind = "maxUnavailable 100%"
	noneAway     budgetKind = "maxUnavailable 0"
	allButOneUp  budgetKind = "minAvailable all but one"
	atLeastOneUp budgetKind = "minAvailable 1"

	onePerNode   placementKind = "anti-affinity by node"
	onePerZone   placementKind = "anti-affinity by zone"
	evenOnNodes  placementKind = "maxSkew 1 over nodes"
	evenOnZones  placementKind = "maxSkew 1 over zones"
	onHostPort   placementKind = "host port"
	nodeOfLeader placementKind = "on a node with"
	zoneOfLeader placementKind = "in a zone with"

	thirdOfANode appetiteKind = "a third of a node each"
	oneDevice    appetiteKind = "a device each"

	highPriority priorityKind = "high"
	lowPriority  priorityKind = "low"

	zonalDisks volumeKind = "zonal disks"
	scratchDir volumeKind = "emptyDir"
	hostDir    volumeKind = "hostPath"

	oneCrashes damageKind = "one crash-loops"
	allCrash   damageKind = "all crash-loop"
	oneTooMany damageKind = "one is Pending"

	podsToSpare  quotaKind = "a quota with one pod to spare"
	podsUsedUp   quotaKind = "a quota of pods that is used up"
	cpuUsedUp    quotaKind = "a quota of CPU that is used up"
	podsExceeded quotaKind = "a quota of one pod less than there are"

	// lacksDevices is an image on which the device plugin finds nothing.
	lacksDevices ailment = "gets no device"

	largePodsPerNode = 3
)

type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

// oneOf picks evenly, so a choice that is given twice comes twice as often.
func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func newMix(seed int) mix {
	d := dice{rand.New(rand.NewPCG(uint64(seed), 1))}
	m := mix{seed: seed, flavour: flavours[seed%len(flavours)], secondReplica: d.percent(30), daemon: d.percent(30)}
	if seed >= firstKarpenterSeed {
		m.flavour = nodePoolFlavour(seed)
	}
	m.choosePool(d)
	for _, name := range []string{"web", "store", "queue", "search"}[:2+d.IntN(3)] {
		m.addApp(d, name)
	}
	m.fillUp(d)
	if d.percent(20) {
		m.quota = oneOf(d, podsToSpare, podsToSpare, podsUsedUp, podsUsedUp, cpuUsedUp, cpuUsedUp, podsExceeded)
	}
	if d.percent(35) {
		m.spoilImage(d)
	}
	return m
}

func (m *mix) choosePool(d dice) {
	m.strategy = oneOf(d, fleet.Reimage, fleet.Reimage, fleet.Replace)
	// AKS's own roll heeds the budgets of the whole cluster, which other seeds share.
	if (m.flavour == gke || m.flavour == eks) && d.percent(20) {
		m.strategy = fleet.Native
	}
	shape := oneOf(d, [][2]int{{2, 1}, {2, 2}, {3, 1}, {3, 1}, {3, 3}, {3, 3}, {4, 2}}...)
	m.nodes, m.zones = shape[0], shape[1]
	pace := oneOf(d, [][2]int{{1, 0}, {1, 0}, {1, 0}, {2, 0}, {2, 0}, {3, 0}, {1, 1}, {0, 1}}...)
	m.surge, m.unavailable = pace[0], pace[1]
	// AKS's blue-green upgrade heeds the whole cluster's budgets too.
	if m.seed >= firstDirectSeed && m.flavour != aks && !m.flavour.isNodePool() {
		m.strategy = fleet.Direct
	}
	if m.strategy == fleet.Direct && m.flavour == gke {
		m.surge = m.nodes
	}
}

func (m *mix) addApp(d dice, name string) {
	app := mixApp{
		name: name, replicas: oneOf(d, 1, 2, 2, 3, 3, 4, 2*m.nodes),
		controller: oneOf(d, byDeployment, byDeployment, byDeployment, byReplicaSet, byOrderedSet, byOrderedSet, byParallelSet, byJob, byOperator, bySlowOperator),
		priority:   oneOf(d, "", "", "", highPriority, lowPriority),
		start:      oneOf(d, 0, 200*time.Millisecond, 200*time.Millisecond, time.Second),
		stop:       oneOf(d, 0, 0, 0, 500*time.Millisecond),
	}
	m.chooseNeeds(d, &app)
	if app.controller != byJob {
		app.chooseDamage(d, m.nodes)
		if app.damage == oneTooMany && m.flavour == dynamicNodePool {
			// Karpenter would launch a node for it.
			app.damage, app.replicas = "", m.nodes
		}
		app.chooseBudget(d)
	}
	if app.budget != "" && slices.Contains([]controllerKind{byOrderedSet, byParallelSet, byOperator}, app.controller) {
		// A budget counts an evicted name as away for two minutes, if the name is back before its controller has seen it go.
		app.stop = time.Second
	}
	m.apps = append(m.apps, app)
}

func (m *mix) chooseNeeds(d dice, app *mixApp) {
	if d.percent(20) {
		app.volume = oneOf(d, scratchDir, scratchDir, scratchDir, scratchDir, hostDir)
	}
	if len(m.apps) > 0 && d.percent(15) {
		// Any other need might not be met where its leader is.
		placement, leader := oneOf(d, nodeOfLeader, nodeOfLeader, zoneOfLeader), oneOf(d, m.apps...)
		// A Job backs off after each eviction, soon for longer than mixTimeout, and its followers would wait for that.
		if leader.controller != byJob {
			app.placement, app.leader = placement, leader.name
		}
		return
	}
	app.placement = oneOf(d, "", "", "", "", onePerNode, onePerNode, onePerZone, evenOnNodes, evenOnNodes, evenOnZones, onHostPort)
	if (app.controller == byOrderedSet || app.controller == byParallelSet) && d.percent(50) {
		app.volume = zonalDisks
	}
	switch {
	case app.placement == onePerZone:
		app.replicas = min(app.replicas, m.zones)
	case app.placement == onePerNode, app.placement == onHostPort, app.volume == zonalDisks:
		app.replicas = min(app.replicas, m.nodes)
	}
	if appetite := oneOf(d, "", "", "", thirdOfANode, oneDevice); m.appWith(appetite) == nil {
		app.appetite = appetite
	}
	if app.appetite == oneDevice {
		m.devices = (app.replicas + m.nodes - 1) / m.nodes
	}
}

func (m *mix) appWith(appetite appetiteKind) *mixApp {
	if i := slices.IndexFunc(m.apps, func(app mixApp) bool { return app.appetite == appetite }); i >= 0 {
		return &m.apps[i]
	}
	return nil
}

func (a *mixApp) chooseDamage(d dice, nodes int) {
	if !d.percent(12) {
		return
	}
	a.damage, a.casualty = oneOf(d, oneCrashes, oneCrashes, oneCrashes, allCrash), d.IntN(a.replicas)
	if (a.placement == onePerNode || a.placement == onHostPort) && a.volume != zonalDisks && d.percent(50) {
		a.damage, a.replicas = oneTooMany, nodes+1
	}
}

func (a *mixApp) chooseBudget(d dice) {
	a.budget = oneOf(d, "", "", "", "", oneAway, oneAway, oneAway, halfAway, allAway, allButOneUp, atLeastOneUp)
	// A share of an operator's pods cannot be worked out, and a lone replica has none to spare. Both are seen, but seldom.
	if a.isOperated() && a.budget != "" && d.percent(90) {
		a.budget = oneOf(d, allButOneUp, atLeastOneUp)
	}
	if a.replicas == 1 && d.percent(50) {
		a.budget = ""
	}
	if d.percent(1) {
		a.budget = noneAway
	}
	a.evictsUnhealthy = a.budget != "" && d.percent(30)
}

func (a mixApp) isOperated() bool {
	return a.controller == byOperator || a.controller == bySlowOperator
}

// fillUp may give the room that large pods leave to others, which they can preempt.
func (m *mix) fillUp(d dice) {
	if large := m.appWith(thirdOfANode); large != nil && d.percent(40) {
		m.apps = append(m.apps, mixApp{
			name: "filler", controller: byDeployment, replicas: largePodsPerNode*m.nodes - large.replicas,
			appetite: thirdOfANode, priority: lowPriority, budget: oneOf(d, "", halfAway),
		})
	}
}

func (m *mix) spoilImage(d dice) {
	serving := slices.DeleteFunc(slices.Clone(m.apps), func(app mixApp) bool {
		return app.controller == byJob || app.damage == allCrash || app.damage == oneCrashes && app.replicas == 1
	})
	if len(serving) == 0 {
		return
	}
	victim := oneOf(d, serving...)
	m.victim, m.flaw = victim.name, oneOf(d, neverReady, neverReady, crashLoops, crashLoops, failsLater)
	if m.flaw == failsLater && victim.damage == oneCrashes {
		// The old crash could not be told from a new one that came too late to be seen.
		m.flaw = crashLoops
	}
	if victim.appetite == oneDevice && d.percent(60) {
		m.flaw = lacksDevices
	}
	m.forces, m.forgets = d.percent(20), d.percent(30)
}

// name is that of the pool, its upgrade and its namespace. No seed's is the start of another's.
func (m mix) name() string { return fmt.Sprintf("w%dx", m.seed) }

func (m mix) String() string {
	lines := []string{phrase(
		fmt.Sprintf("%s, %s, %d nodes, zones %d, maxSurge %d, maxUnavailable %d", m.flavour.name, m.strategy, m.nodes, m.zones, m.surge, m.unavailable),
		when(m.secondReplica, "secondReplica"), when(m.daemon, "a DaemonSet"), when(m.devices > 0, fmt.Sprint("devices per node ", m.devices)), string(m.quota),
	)}
	for _, app := range m.apps {
		lines = append(lines, app.String())
	}
	if m.flaw != "" {
		lines = append(lines, phrase(
			fmt.Sprintf("on the new image %s %s", m.victim, m.flaw), when(m.forces, "onDrainTimeout force"), when(m.forgets, "run again from a new state folder"),
		))
	}
	return strings.Join(lines, "\n  ")
}

func (a mixApp) String() string {
	return phrase(
		fmt.Sprintf("%s: %d by %s", a.name, a.replicas, a.controller), string(a.budget), when(a.evictsUnhealthy, "AlwaysAllow"),
		strings.TrimSpace(string(a.placement)+" "+a.leader), string(a.appetite), when(a.priority != "", string(a.priority)+" priority"), string(a.volume),
		string(a.damage)+when(a.damage == oneCrashes, fmt.Sprintf(" (pod %d)", a.casualty)),
		when(a.start > 0, "starts in "+a.start.String()), when(a.stop > 0, "stops in "+a.stop.String()),
	)
}

func phrase(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func when(holds bool, words string) string {
	if holds {
		return words
	}
	return ""
}
