package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The reasons for which a launch is refused.
var (
	ErrQuota     = errors.New("the cluster's quota of machines is used up")
	ErrStockout  = errors.New("the zone has no capacity")
	ErrNameTaken = errors.New("a machine of that name exists")
)

// MachineSpec describes a machine and the Node that it becomes.
type MachineSpec struct {
	// ID is the cloud's name for the machine, as `show` prints it.
	ID string
	// Name is the Node's. It can be used again once its machine is terminated.
	// A copy's first machines get their real Nodes' names in its place.
	Name       string
	ProviderID string
	// Zone is the value of topology.kubernetes.io/zone, and ZoneNumber its number from 1.
	Zone       string
	ZoneNumber int
	// KubeletVersion is like v1.35.6-gke.1200.
	KubeletVersion string
	// OSImage goes into the Node's status.
	OSImage string
	// CPU is in cores, all allocatable. Each comes with 4 GiB of memory.
	CPU int
	// Labels are laid over the kubelet's own: hostname, zone, os (linux) and arch (amd64).
	Labels map[string]string
	Taints []corev1.Taint
	// Outsider is set on a machine that is not set up to join the cluster.
	Outsider bool
	// Like is the Node that it becomes in a copy, where its pool and zone do not tell.
	Like *corev1.Node
}

// State is where a machine is in its life. It only ever moves forward.
type State int

// The states of a machine.
const (
	Booting State = iota
	// Running says that the boot is over, whether or not the machine joined.
	Running
	Terminating
	// Terminated says that the machine, its Node and its pods are gone.
	Terminated
)

// Machine is a launched machine. Its fields never change.
type Machine struct {
	MachineSpec
	Launched time.Time
	// IP is the Node's internal address.
	IP string

	cluster         *Cluster
	joins, getReady bool
	// likeness is nil unless the machine is of a copied pool.
	likeness     *corev1.Node
	joined       atomic.Bool
	booted, gone chan struct{}
	// wanted ends when the machine is told to terminate.
	wanted    context.Context
	terminate context.CancelFunc
}

// Launch starts a machine and returns at once. It fails with ErrQuota, ErrStockout or ErrNameTaken.
// A machine launched during start-up is Running from the first, and is spared all faults.
func (c *Cluster) Launch(s MachineSpec) (*Machine, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.machines[s.Name] != nil {
		return nil, fmt.Errorf("%w: %s", ErrNameTaken, s.Name)
	}
	if err := c.admit(1, s.ZoneNumber); err != nil {
		return nil, err
	}
	s.Labels, s.Taints = maps.Clone(s.Labels), slices.Clone(s.Taints)
	c.launches++
	m := &Machine{
		MachineSpec: s, Launched: time.Now(),
		IP:      fmt.Sprintf("10.0.%d.%d", c.launches/250%256, c.launches%250+4),
		cluster: c, joins: true, getReady: true,
		booted: make(chan struct{}), gone: make(chan struct{}),
	}
	m.wanted, m.terminate = context.WithCancel(context.Background())
	c.disguise(m)
	c.machines[m.Name] = m
	switch {
	case !c.started:
		close(m.booted)
		return m, nil
	case s.Outsider:
		m.joins = false
	case c.neverRegister > 0:
		c.neverRegister--
		m.joins = false
	case c.neverReady > 0:
		c.neverReady--
		m.getReady = false
	}
	go func() {
		m.boot()
		m.awaitEnd()
	}()
	return m, nil
}

// CanLaunch returns the error that launching n more machines in a zone would meet, if any.
// Zone 0 asks about the quota alone.
func (c *Cluster) CanLaunch(n, zoneNumber int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.admit(n, zoneNumber)
}

func (c *Cluster) admit(n, zoneNumber int) error {
	faults := c.Spec.Faults
	switch {
	case !c.started || n <= 0:
		return nil
	case faults.Quota > 0 && len(c.machines)+n > faults.Quota:
		return ErrQuota
	case slices.Contains(faults.Stockout, zoneNumber):
		return ErrStockout
	}
	return nil
}

// Terminate makes the machine Terminating and returns at once. It drains nothing: after
// timings.delete the Node goes, then its pods, then the machine. A second call does nothing.
func (m *Machine) Terminate() { m.terminate() }

// State returns where the machine is now.
func (m *Machine) State() State {
	switch {
	case closed(m.gone):
		return Terminated
	case m.wanted.Err() != nil:
		return Terminating
	case closed(m.booted):
		return Running
	}
	return Booting
}

// Joined reports whether the machine has registered its Node.
func (m *Machine) Joined() bool { return m.joined.Load() }

// Healthy reports whether the machine has joined with a Node that turns Ready.
func (m *Machine) Healthy() bool { return m.Joined() && m.getReady }

// Booted is closed when the boot is over or was cut short. Joined and Healthy are final by then.
func (m *Machine) Booted() <-chan struct{} { return m.booted }

// Gone is closed when the machine is Terminated.
func (m *Machine) Gone() <-chan struct{} { return m.gone }

func (m *Machine) boot() {
	defer close(m.booted)
	timings := m.cluster.Spec.Timings
	booting, abort := context.WithCancel(m.cluster.life)
	defer abort()
	defer context.AfterFunc(m.wanted, abort)()
	if m.cluster.sleep(booting, timings.Boot.Duration+rand.N(timings.BootJitter.Duration+1)) == nil && m.joins {
		m.joined.Store(m.persist(m.wanted, "register node", m.register))
	}
}

func (m *Machine) awaitEnd() {
	c := m.cluster
	select {
	case <-c.life.Done():
		return
	case <-m.wanted.Done():
	}
	if c.sleep(c.life, c.Spec.Timings.Delete.Duration) != nil || !m.persist(c.life, "remove node", m.deregister) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.machines, m.Name)
	close(m.gone)
}

// persist repeats a step until it works or while ends. An attempt under way is not interrupted,
// so that a registration cannot land after the removal that follows it.
func (m *Machine) persist(while context.Context, what string, step func(context.Context) error) bool {
	for {
		err := step(m.cluster.life)
		if err == nil {
			return true
		}
		if m.cluster.life.Err() != nil {
			return false
		}
		m.cluster.log.Warn("cannot "+what, "node", m.Name, "error", err)
		if Sleep(while, 500*time.Millisecond) != nil {
			return false
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
