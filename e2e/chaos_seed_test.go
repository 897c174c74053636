package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// A rollStep is something that a roll is seen to do.
type rollStep string

const (
	nodeAppears  rollStep = "new Node"
	nodeCordoned rollStep = "cordon"
	podEvicted   rollStep = "eviction"
	nodeGoes     rollStep = "Node gone"
	cloudChanged rollStep = "cloud call"
	// removalAccepted is one kind of cloud call.
	removalAccepted rollStep = "accepted removal"
)

var rollSteps = []rollStep{nodeAppears, nodeCordoned, podEvicted, nodeGoes, cloudChanged}

type faultKind string

const (
	killHost     faultKind = "kill the command that hosts everything"
	killWorker   faultKind = "kill the worker"
	killTemporal faultKind = "kill Temporal"
	restartNATS  faultKind = "restart NATS"
	dropEvents   faultKind = "drop node events"
	repeatEvents faultKind = "repeat node events"
	cutAPIServer faultKind = "cut the API server"
	cutCloud     faultKind = "cut the cloud"
)

var (
	builtInFaults  = []faultKind{killHost, cutAPIServer, cutCloud, killHost}
	externalFaults = []faultKind{killWorker, killTemporal, restartNATS, dropEvents, repeatEvents, cutAPIServer, cutCloud}
)

// A fault strikes when its step is seen for the nth time.
type fault struct {
	kind faultKind
	at   rollStep
	nth  int
	// length, from 1 to 3, scales how many calls or events an outage takes.
	length int
}

func (f fault) String() string { return fmt.Sprintf("%s at %s %d", f.kind, f.at, f.nth) }

// A scenario is all that a seed decides.
type scenario struct {
	seed         int
	flavour      flavour
	strategy     fleet.Strategy
	nodes, surge int
	// external runs Temporal, NATS and the worker apart from the command.
	external bool
	faults   []fault
}

func newScenario(seed int) scenario {
	const faultsPerSeed = 3
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	s := scenario{
		seed: seed, flavour: flavours[seed%len(flavours)], external: seed%3 != 0,
		strategy: fleet.Reimage, nodes: 2 + random.IntN(2), surge: 1 + random.IntN(2),
	}
	if random.IntN(4) == 0 {
		s.strategy = fleet.Replace
	}
	if seed >= firstKarpenterSeed {
		s.flavour, s.strategy = nodePoolFlavour(seed), fleet.Reimage
	}
	kinds := builtInFaults
	if s.external {
		kinds = externalFaults
	}
	if s.flavour.isNodePool() {
		// Its roll has nothing to ask of the cloud.
		kinds = lists.Filter(kinds, func(kind faultKind) bool { return kind != cutCloud })
	}
	// Every fifth seed only crashes, and so does every seed of a release, which knows no more.
	calm := seed%5 == 0 || *releasedBinary != ""
	if !calm && !s.flavour.selfManaged && !s.flavour.isNodePool() && seed%7 == 0 {
		s.strategy = fleet.Native
	}
	if seed >= firstDirectSeed && !s.flavour.isNodePool() {
		s.strategy = fleet.Direct
	}
	if s.goesBlueGreen() {
		s.surge = s.nodes
	}
	for _, i := range random.Perm(len(kinds))[:faultsPerSeed] {
		s.faults = append(s.faults, s.drawFault(random, kinds[i]))
	}
	if !calm {
		s.faults = append(s.faults[:1], s.drawUpsets(random)...)
	}
	return s
}

// firstDirectSeed and the later ones, up to firstKarpenterSeed, roll under direct, here and in the workloads' runs.
const firstDirectSeed = 301

func (s scenario) goesBlueGreen() bool {
	return s.strategy == fleet.Direct && s.flavour.cloud != eks.cloud
}

// cloudHoldsPool reports whether the cloud's own operation has the pool, so that it takes no other change and no single removal.
func (s scenario) cloudHoldsPool() bool { return s.strategy == fleet.Native || s.goesBlueGreen() }

// acceptFailsOpen gives the waiver that direct needs on GKE.
func acceptFailsOpen(file *fleet.Upgrade) {
	if cluster := file.Clusters[0]; cluster.Cloud() == fleet.CloudGKE {
		file.Waive = append(file.Waive, fleet.Waiver{Code: "fails-open", Object: cluster.Pools[0].Name})
	}
}

func (s scenario) drawFault(random *rand.Rand, kind faultKind) fault {
	steps := rollSteps
	if s.flavour.isNodePool() {
		steps = lists.Filter(steps, func(step rollStep) bool { return step != cloudChanged })
	}
	at := steps[random.IntN(len(steps))]
	times := s.exchanges()
	// No roll makes fewer changes than these.
	switch {
	case at == cloudChanged && s.cloudHoldsPool():
		times = 2
	case at == cloudChanged:
		times = 2 + 3*s.shifts()
	}
	return fault{kind, at, 1 + random.IntN(times), 1 + random.IntN(3)}
}

// cluster is named after its cloud. A cloud's own drain may need one whose time runs slower.
func (s scenario) cluster() string {
	return s.flavour.seedsCluster() + when(s.strategy == fleet.Native && nativeBoots[s.flavour.cloud] != 0, "-native")
}

func (s scenario) shifts() int {
	if s.strategy != fleet.Reimage || s.flavour.selfManaged || s.flavour.isNodePool() {
		return 1
	}
	return 2
}

// exchanges is how many machines the roll gives up, and how many it launches.
func (s scenario) exchanges() int { return s.nodes * s.shifts() }

// name is that of the pool and of its app. No seed's is the start of another's.
func (s scenario) name() string { return fmt.Sprintf("s%dx", s.seed) }

func (s scenario) servers() string {
	if s.external {
		return "external"
	}
	return "built-in"
}

func (s scenario) String() string {
	var faults []string
	for _, f := range s.faults {
		faults = append(faults, f.String())
	}
	return fmt.Sprintf("%s, %s, %d nodes, maxSurge %d, %s servers: %s", s.flavour.name, s.strategy, s.nodes, s.surge, s.servers(), strings.Join(faults, "; "))
}

// tenantLabel ties an app to its pool, so that rolls can share a cluster.
const tenantLabel = "tenant"

// addTenantPool gives a cluster a pool whose nodes carry its name as their tenant.
func addTenantPool(cluster *sandboxtest.Cluster, pool sandboxtest.Pool) {
	settings := fmt.Appendf(nil, `{"labels": {%q: %q}}`, tenantLabel, pool.Name)
	switch {
	case pool.Karpenter:
		// They carry it under Karpenter's own label.
	case cluster.Cloud == "aks":
		pool.AKS = settings
	case cluster.Cloud == "gke":
		pool.GKE = fmt.Appendf(nil, `{"nodePool": {"config": %s}}`, settings)
	default:
		pool.EKS = settings
	}
	cluster.Pools = append(cluster.Pools, pool)
}

// addTenant gives a cluster a pool, and an app of the same name with a pod on each of its nodes.
func addTenant(t *testing.T, cluster *sandboxtest.Cluster, pool sandboxtest.Pool, mayBeAway int32) {
	t.Helper()
	addTenantPool(cluster, pool)
	onPool := requiring(tenantLabel, pool.Name)
	if pool.Karpenter {
		onPool = inNodePool(pool.Name)
	}
	app := deployment(pool.Name, int32(pool.Nodes), spread, onPool, startsIn("200ms"))
	cluster.Manifests = append(cluster.Manifests, manifests(t, app, budget(pool.Name, mayBeAway))...)
}

// tenantFile is an upgrade of one pool, named after it.
func (w *world) tenantFile(cluster, pool string, changes ...func(*fleet.Upgrade)) string {
	w.t.Helper()
	return w.file(func(file *fleet.Upgrade) {
		file.Name = pool
		file.Clusters = slices.DeleteFunc(file.Clusters, func(c fleet.Cluster) bool { return c.Name != cluster })
		file.Clusters[0].Pools = []fleet.PoolChoice{{Name: pool}}
		for _, change := range changes {
			change(file)
		}
	})
}

// newChaosWorld has the clusters that the scenarios use.
func newChaosWorld(t *testing.T, scenarios []scenario) *world {
	t.Helper()
	var clusters []sandboxtest.Cluster
	for _, s := range scenarios {
		cloud := s.flavour.cloud
		i := slices.IndexFunc(clusters, func(c sandboxtest.Cluster) bool { return c.Name == s.cluster() })
		if i < 0 {
			i, clusters = len(clusters), append(clusters, sandboxtest.Cluster{Name: s.cluster(), Cloud: cloud, Timings: quick})
			if s.cluster() != s.flavour.seedsCluster() {
				clusters[i].Timings.Boot = nativeBoots[cloud]
			}
		}
		addTenant(t, &clusters[i], s.flavour.seedsPool(s.name(), s.nodes, s.nodes), 1)
		if *releasedBinary != "" && cloud == gke.cloud {
			// The release refuses a pool on which GKE has filled in nodeImageConfig.
			added := &clusters[i].Pools[len(clusters[i].Pools)-1]
			added.GKE = fmt.Appendf(nil, `{"endpoints": "both", "nodePool": {"config": {"labels": {%q: %q}, "nodeImageConfig": null}}}`, tenantLabel, s.name())
		}
	}
	w := newWorld(t, clusters...)
	for _, cluster := range clusters {
		w.awaitPods(cluster.Name)
	}
	return w
}
