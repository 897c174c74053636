package e2e

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// An upset is a fault that comes from people, their credentials or their machines, and not from a crash.
const (
	expireSignIn faultKind = "expire the credential"
	revokeSignIn faultKind = "revoke the credential"
	wipeTags     faultKind = "replace the tags"
	editLimits   faultKind = "change the limits"
	editSize     faultKind = "change the size"
	killMachine  faultKind = "kill a machine"
	suspendHost  faultKind = "suspend the host"
	loseState    faultKind = "lose the state folder"
	copyState    faultKind = "copy the state folder"
	pauseRoll    faultKind = "pause"
	cancelRoll   faultKind = "cancel"
	rollBack     faultKind = "cancel and roll back"
)

var (
	// A seed has at most one of each of these groups.
	ownersUpsets   = []faultKind{wipeTags, editLimits, editSize, killMachine}
	stoppingUpsets = []faultKind{revokeSignIn, cancelRoll, rollBack, loseState, copyState}
	passingUpsets  = []faultKind{expireSignIn, suspendHost, pauseRoll}
)

// drawUpsets returns two.
func (s scenario) drawUpsets(random *rand.Rand) (upsets []fault) {
	groups := [][]faultKind{passingUpsets, stoppingUpsets}
	if s.external {
		groups[1] = []faultKind{revokeSignIn, cancelRoll, rollBack}
	}
	// A cloud takes no change to a pool that it is rolling itself.
	if !s.cloudHoldsPool() {
		groups = append(groups, ownersUpsets)
		random.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	}
	for _, group := range groups[:2] {
		group = lists.Filter(group, s.flavour.canSuffer)
		upset := s.drawFault(random, group[random.IntN(len(group))])
		credential := upset.kind == expireSignIn || upset.kind == revokeSignIn
		if credential && !s.cloudHoldsPool() && random.IntN(2) == 0 {
			upset.at, upset.nth = removalAccepted, 1+random.IntN(s.shifts())
		}
		upsets = append(upsets, upset)
	}
	return upsets
}

func (s scenario) has(kind faultKind) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return f.kind == kind })
}

// aftermath is what the upsets have left for the end of a seed.
type aftermath struct {
	// limits and size are the owner's latest. The size is 0 until they set one.
	limits fleet.Scaling
	size   int
	// victim is the node whose machine was killed.
	victim string
	// cancel and twin are commands that run beside the seed's own.
	cancel, twin *process
}

// upset strikes, if the fault is an upset.
func (c *chaosRoll) upset(f fault) (injury, bool) {
	r := c.rig
	switch f.kind {
	case expireSignIn:
		return injury{over: r.cloud.Expire(2 * f.length)}, true
	case revokeSignIn:
		r.cloud.SetRevoked(true)
		return injury{c.rolling.Done(), func() { r.cloud.SetRevoked(false) }}, true
	case suspendHost:
		host := r.command
		if c.external {
			host = r.worker
		}
		host.signal(syscall.SIGSTOP)
		// Temporal gives up on an activity after eight seconds.
		return injury{after(time.Duration(f.length) * 5 * time.Second), func() { host.signal(syscall.SIGCONT) }}, true
	case loseState:
		r.command.kill()
		r.stateDir = filepath.Join(r.t.TempDir(), "next")
		r.installation = r.with("POOLROLL_STATE_DIR=" + r.stateDir)
		return injury{atOnce(), r.startCommand}, true
	case copyState:
		r.command.kill()
		c.twin = r.copied().start(r.args...)
		return injury{atOnce(), r.startCommand}, true
	case pauseRoll:
		r.run("pause", c.name())
		return injury{after(time.Duration(f.length) * time.Second), func() { r.run("resume", c.name()) }}, true
	case cancelRoll, rollBack:
		c.cancel = r.start("cancel", c.name())
		return injury{over: atOnce()}, true
	case wipeTags, editLimits, editSize, killMachine:
		return injury{over: c.asOwner(f.kind)}, true
	}
	return injury{}, false
}

func atOnce() <-chan struct{} {
	over := make(chan struct{})
	close(over)
	return over
}

func after(length time.Duration) <-chan struct{} {
	over := make(chan struct{})
	time.AfterFunc(length, func() { close(over) })
	return over
}

// asOwner makes a call beside the roll, until the cloud takes it or the command has ended.
func (c *chaosRoll) asOwner(kind faultKind) <-chan struct{} {
	call := c.ownersCall(kind)
	over := make(chan struct{})
	go func() {
		defer close(over)
		for call(c.world.t.Context()) != nil {
			select {
			case <-c.rolling.Done():
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
		c.logf("the cloud took the call to %s", kind)
	}()
	return over
}

func (c *chaosRoll) ownersCall(kind faultKind) func(context.Context) error {
	then := func(err error, taken func()) error {
		if err == nil {
			taken()
		}
		return err
	}
	switch kind {
	case editLimits:
		return func(ctx context.Context) error {
			return then(c.owner.setLimits(ctx, c.name(), laterLimits), func() { c.limits = laterLimits })
		}
	case editSize:
		size := 2 * c.nodes
		// To give a group the number that it has for its surge changes nothing that anybody could see.
		if (c.flavour.selfManaged || c.flavour.isNodePool()) && size <= c.nodes+c.surge {
			size += c.nodes
		}
		return func(ctx context.Context) error {
			return then(c.owner.setSize(ctx, c.name(), size), func() {
				if c.size = size; c.limits.Auto && c.size > c.limits.Max {
					c.limits.Max = laterLimits.Max
				}
			})
		}
	case killMachine:
		group, victim := c.pickVictim()
		return func(ctx context.Context) error {
			return then(c.owner.killMachine(ctx, group, victim.ID, victim.Zone), func() { c.victim = victim.Node })
		}
	}
	return func(ctx context.Context) error { return c.owner.wipeTags(ctx, c.name()) }
}

// pickVictim takes a machine that has joined, old or new.
func (c *chaosRoll) pickVictim() (group string, victim sandboxtest.Machine) {
	seen := 0
	random := rand.New(rand.NewPCG(uint64(c.seed), 1))
	for name, machines := range c.world.Show().Pools(c.cluster()) {
		for _, machine := range machines {
			if !strings.HasPrefix(name, c.name()) || machine.Node == "" {
				continue
			}
			if seen++; random.IntN(seen) == 0 {
				group, victim = name, machine
			}
		}
	}
	return group, victim
}

// answerPauses resumes a roll that has paused for its tags, as the person on call would.
func (c *chaosRoll) answerPauses() {
	pauses := strings.Count(c.rig.command.output(), "(somebody else changed the pool")
	// A command that was started again shows the same pause anew.
	if current := (answer{c.rig.command, pauses}); pauses > 0 && current != c.answered && c.canStrike(pauseRoll) {
		c.answered = current
		c.rig.run("resume", c.name())
	}
}

// answer is how many lines about a pause a command had printed.
type answer struct {
	command *process
	pauses  int
}
