package standin

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appslisters "k8s.io/client-go/listers/apps/v1"
)

// Record is what has happened in a copy.
type Record struct {
	// PeakMachines are by pool.
	PeakMachines map[string]int `json:"peakMachines"`
	// Workloads are those that have lost a pod. A DaemonSet is none.
	Workloads []Workload `json:"workloads"`
	// LastMoves say, on the wall's clock, when a pod last left each node.
	LastMoves map[string]time.Time `json:"lastMoves"`
}

// Workload is the fate of one. It is short while it has fewer Ready pods than it began with.
type Workload struct {
	owner
	Moves       int `json:"moves"`
	ReadyBefore int `json:"readyBefore"`
	ReadyFewest int `json:"readyFewest"`
	ReadyAfter  int `json:"readyAfter"`
	// Shortages are on the wall's clock. One that lasts has no end.
	Shortages []Shortage `json:"shortages"`
}

// Shortage is one unbroken spell.
type Shortage struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
}

type owner struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

type tally struct {
	sets appslisters.ReplicaSetLister

	mu        sync.Mutex
	workloads map[owner]*Workload
	lastMoves map[string]time.Time
	// cordons are those that were made in the copy.
	cordons map[string]bool
}

func newTally(sets appslisters.ReplicaSetLister) *tally {
	return &tally{sets: sets, workloads: map[owner]*Workload{}, lastMoves: map[string]time.Time{}, cordons: map[string]bool{}}
}

// Record returns what has happened so far.
func (s *StandIn) Record() Record {
	t := s.tally
	t.mu.Lock()
	defer t.mu.Unlock()
	record := Record{PeakMachines: s.machines.Peaks(), LastMoves: maps.Clone(t.lastMoves)}
	for _, w := range t.workloads {
		if w.Moves > 0 {
			shown := *w
			shown.Shortages = slices.Clone(w.Shortages)
			record.Workloads = append(record.Workloads, shown)
		}
	}
	return record
}

func (t *tally) seePod(c change[corev1.Pod]) {
	pod := cmp.Or(c.after, c.before)
	of := t.ownerOf(pod)
	if of.Kind == "DaemonSet" || of.Kind == "Node" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.workloads[of]
	if w == nil {
		w = &Workload{owner: of}
		t.workloads[of] = w
	}
	if leaves(c) && pod.Spec.NodeName != "" {
		w.Moves++
		t.lastMoves[pod.Spec.NodeName] = time.Now()
	}
	w.count(readyCount(c.after)-readyCount(c.before), c.first)
}

func (w *Workload) count(more int, first bool) {
	wasShort := w.ReadyAfter < w.ReadyBefore
	w.ReadyAfter += more
	if first {
		w.ReadyBefore, w.ReadyFewest = w.ReadyAfter, w.ReadyAfter
	}
	w.ReadyFewest = min(w.ReadyFewest, w.ReadyAfter)
	switch short := w.ReadyAfter < w.ReadyBefore; {
	case short && !wasShort:
		w.Shortages = append(w.Shortages, Shortage{From: time.Now()})
	case wasShort && !short:
		w.Shortages[len(w.Shortages)-1].To = time.Now()
	}
}

func readyCount(pod *corev1.Pod) int {
	ready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	if pod != nil && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, ready) {
		return 1
	}
	return 0
}

// ownerOf looks past a ReplicaSet to its Deployment.
func (t *tally) ownerOf(pod *corev1.Pod) owner {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return owner{"Pod", pod.Namespace, pod.Name}
	}
	if set, err := t.sets.ReplicaSets(pod.Namespace).Get(ref.Name); err == nil && set.UID == ref.UID {
		ref = cmp.Or(metav1.GetControllerOfNoCopy(set), ref)
	}
	return owner{ref.Kind, pod.Namespace, ref.Name}
}

func (t *tally) seeNode(c change[corev1.Node]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case c.after == nil || !c.after.Spec.Unschedulable:
		delete(t.cordons, cmp.Or(c.after, c.before).Name)
	case c.before != nil:
		t.cordons[c.after.Name] = true
	}
}

func (t *tally) cordoned() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.cordons))
}
