package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
)

// queue hands out a rollout's waiting nodes, the best to drain first.
type queue struct {
	cluster *clusterstate.Snapshot
	waiting []*candidate
	// surplus is how far above its share each zone is, and old how many wait there.
	surplus, old map[string]int
	// full are the zones that must not fall empty while launches are to come.
	full map[string]bool
	// load counts each lane's pods on the nodes in flight.
	load   map[types.UID]int
	canary bool
	// room is nil if pods may wait for a machine to come.
	room *clusterstate.Room
	// owed are the zones whose pods may wait for a machine all the same, while other replicas serve.
	owed map[string]bool
	// first, if it is set, picks the nodes that go before all others.
	first func(nodepool.Member) bool
	// passedOver says why nodes were passed over.
	passedOver []string
}

// candidate is a waiting node, with what its pods mean for its place in the queue.
type candidate struct {
	nodepool.Member
	serves bool
	moves  []move
	// reluctance is that of its most reluctant pod.
	reluctance clusterstate.Reluctance
	// spoils is set if a pod of its own has been unready since before the rollout, and has spent its budget.
	spoils bool
	// stopping is how long its pods that are stopping may still take.
	stopping time.Duration
	// workloadShare is the largest share of a workload that one of its pods is.
	workloadShare float64
}

// fillsAnotherGroup reports whether the new machines come in a group that has none of the old ones.
func (r Rollout) fillsAnotherGroup(machines classified) bool {
	return !slices.ContainsFunc(machines.waiting, func(m nodepool.Member) bool { return m.Group == r.To })
}

// zonesAreBlind reports whether a machine's successor may come in any zone, and not in the one that it has left.
func (r Rollout) zonesAreBlind(pool nodepool.Pool, machines classified) bool {
	to := pool.Group(r.To)
	return len(to.Zones) > 1 && !to.SizedByZone && r.fillsAnotherGroup(machines)
}

func (r Rollout) newQueue(pool nodepool.Pool, machines classified, cluster *clusterstate.Snapshot) *queue {
	q := &queue{
		cluster: cluster,
		surplus: nodepool.CountByZone(slices.Concat(machines.waiting, machines.counted)),
		old:     nodepool.CountByZone(machines.waiting),
		load:    map[types.UID]int{},
		canary:  r.Canary,
	}
	forecast := newForecast(cluster)
	if to := pool.Group(r.To); !r.withinGroup(to) || r.fillsAnotherGroup(machines) {
		for zone, share := range r.Spread {
			q.surplus[zone] -= share
		}
	} else if len(machines.fresh) < r.Size {
		q.full = r.fullZones(to.Zones, nodepool.CountByZone(machines.fresh))
	}
	for _, m := range machines.waiting {
		if m.Node != nil {
			c := newCandidate(m, forecast)
			c.spoils = slices.ContainsFunc(c.moves, func(m move) bool { return r.spendsBudget(cluster, m.pod) })
			q.waiting = append(q.waiting, c)
		}
	}
	if r.Unavailable == 0 || r.zonesAreBlind(pool, machines) {
		open := lists.Filter(cluster.Nodes, clusterstate.Serving)
		// The scheduler, too, tries the nodes that are to go only after the others.
		isToGo := func(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, clusterstate.IsOurTaint) }
		slices.SortFunc(open, func(a, b *corev1.Node) int {
			return cmp.Or(lists.FalseFirst(isToGo(a), isToGo(b)), cmp.Compare(a.Name, b.Name))
		})
		q.room = clusterstate.NewRoom(cluster, open)
	}
	for _, m := range machines.inFlight {
		if m.Node != nil {
			q.addLoad(newCandidate(m, forecast))
			q.reserve(m.Node)
		}
	}
	return q
}

func newCandidate(m nodepool.Member, forecast forecast) *candidate {
	c := &candidate{Member: m, serves: clusterstate.Serving(m.Node), moves: forecast.movesOn(m.Node)}
	for _, pod := range forecast.cluster.PodsOn(m.Node.Name) {
		if pod.DeletionTimestamp != nil {
			c.stopping = max(c.stopping, forecast.cluster.Stops[clusterstate.ControllerOf(pod)])
		}
	}
	for _, move := range c.moves {
		c.reluctance = max(c.reluctance, clusterstate.ReluctanceOf(move.pod))
		c.workloadShare = max(c.workloadShare, 1/float64(move.replicas))
	}
	return c
}

// spendsBudget reports whether a pod keeps its budget spent, and Kubernetes would let it go.
func (r Rollout) spendsBudget(cluster *clusterstate.Snapshot, pod *corev1.Pod) bool {
	if !clusterstate.Unready(pod) || !clusterstate.Replaceable(pod) || !pod.CreationTimestamp.Time.Before(r.Began) {
		return false
	}
	return slices.ContainsFunc(clusterstate.BudgetsOf(cluster, pod), func(budget *policyv1.PodDisruptionBudget) bool {
		status := budget.Status
		met := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
		return status.DisruptionsAllowed == 0 && (met || clusterstate.UnreadyMayGo(budget))
	})
}

// rank is what decides a candidate's place, in order.
type rank struct {
	*candidate
	first     bool
	full      bool
	surplus   int
	risk      float64
	drainTime time.Duration
	old       int
}

func (q *queue) rank(c *candidate) rank {
	r := rank{
		candidate: c,
		first:     q.first != nil && q.first(c.Member),
		full:      q.full[c.Zone],
		surplus:   q.surplus[c.Zone],
		drainTime: max(c.stopping, drainTime(c.moves, q.load)),
		old:       q.old[c.Zone],
	}
	if q.canary {
		r.risk = c.workloadShare
	}
	return r
}

// compare puts nodes that serve nothing first and reluctant ones last. Between
// them a node whose move may free a budget comes first. Then it follows the new machines into the zones where they landed. There a
// canary is the node where a bad image would hurt least, and any other the one
// that drains soonest, behind the pods that queue for its budgets already.
func (a rank) compare(b rank) int {
	return cmp.Or(
		lists.FalseFirst(b.first, a.first),
		lists.FalseFirst(a.serves, b.serves),
		cmp.Compare(a.reluctance, b.reluctance),
		lists.FalseFirst(b.spoils, a.spoils),
		lists.FalseFirst(a.full, b.full),
		cmp.Compare(b.surplus, a.surplus),
		cmp.Compare(a.risk, b.risk),
		cmp.Compare(a.drainTime, b.drainTime),
		cmp.Compare(len(a.moves), len(b.moves)),
		cmp.Compare(b.old, a.old),
		cmp.Compare(a.Node.Name, b.Node.Name),
	)
}

// pop returns the best node that can go, or nil.
func (q *queue) pop() *candidate {
	ranks := make([]rank, len(q.waiting))
	for i, c := range q.waiting {
		ranks[i] = q.rank(c)
	}
	for len(ranks) > 0 {
		best := slices.MinFunc(ranks, rank.compare)
		i := slices.Index(q.waiting, best.candidate)
		q.waiting = slices.Delete(q.waiting, i, i+1)
		ranks = slices.Delete(ranks, i, i+1)
		if left := q.placeZoneBound(best.Member); len(left) > 0 {
			q.passedOver = append(q.passedOver, "zone "+best.Zone+" has no room for "+clusterstate.PodNames(left)+" of node "+best.Name())
			continue
		}
		q.count(best.candidate)
		return best.candidate
	}
	return nil
}

// count has the later nodes' places allow for one that goes.
func (q *queue) count(c *candidate) {
	q.addLoad(c)
	q.surplus[c.Zone]--
	q.old[c.Zone]--
}

// take starts up to so many nodes, of which so many may be serving.
func (q *queue) take(places, servingPlaces int) (started []nodepool.InFlightNode) {
	for len(started) < places {
		c := q.pop()
		if c == nil || c.serves && servingPlaces <= 0 {
			break
		}
		if c.serves {
			servingPlaces--
		}
		started = append(started, nodepool.NewInFlightNode(c.Member, nodepool.InFlightDraining))
	}
	return started
}

// upcoming names the nodes whose turn should come next, up to the last that has pods.
func (q *queue) upcoming(width int) (names []string) {
	if !slices.ContainsFunc(q.waiting, func(c *candidate) bool { return len(c.moves) > 0 }) {
		return nil
	}
	// There will be other room by then.
	q.room = nil
	q.canary = false
	withPods := 0
	for len(names) < lookahead*width {
		if len(names)%width == 0 {
			clear(q.load)
		}
		c := q.pop()
		if c == nil {
			break
		}
		names = append(names, c.Name())
		if len(c.moves) > 0 {
			withPods = len(names)
		}
	}
	return names[:withPods]
}

func (q *queue) addLoad(c *candidate) {
	for _, m := range c.moves {
		q.load[m.lane.id]++
	}
}

// placeZoneBound takes room for a node's zone-bound pods on the other nodes, and
// returns those that find none.
func (q *queue) placeZoneBound(m nodepool.Member) []*corev1.Pod {
	if q.room == nil {
		return nil
	}
	pods := q.zoneBoundOn(m.Node)
	if q.owed[m.Zone] {
		pods = lists.Filter(pods, q.servesAlone)
	}
	return q.room.Vacate(m.Node, pods)
}

// servesAlone reports whether a pod's workload would be down for as long as its node's pods have no place.
func (q *queue) servesAlone(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(clusterstate.SiblingsOf(q.cluster, pod), func(sibling *corev1.Pod) bool {
		return clusterstate.PodReady(sibling) && sibling.Spec.NodeName != pod.Spec.NodeName
	})
}

// reserve keeps what room there is for the zone-bound pods of a node in flight.
func (q *queue) reserve(node *corev1.Node) {
	if q.room != nil {
		pods := q.zoneBoundOn(node)
		q.room.Close(node)
		q.room.Place(pods)
	}
}

// zoneBoundOn returns a node's pods whose replacements will need room in its zone.
// A StatefulSet makes one only once the old pod has stopped.
func (q *queue) zoneBoundOn(node *corev1.Node) []*corev1.Pod {
	return lists.Filter(q.cluster.PodsOn(node.Name), func(pod *corev1.Pod) bool {
		owner := clusterstate.OwnerKind(pod)
		returns := clusterstate.Movable(pod) && owner != "" && (clusterstate.Live(pod) || owner == "StatefulSet")
		return returns && !clusterstate.Broken(pod) && clusterstate.ZoneBound(q.cluster, pod, node)
	})
}
