package spec

import (
	"fmt"

	"github.com/poolroll/poolroll/internal/text"
)

// Strategy is how a pool's machines are exchanged.
type Strategy string

// The strategies.
const (
	// Reimage keeps the pool's name, by way of a spare group where the cloud needs one.
	Reimage Strategy = "reimage"
	// Replace moves to a sibling group and deletes the original.
	Replace Strategy = "replace"
	// Native runs the cloud's own roll.
	Native Strategy = "native"
	// Direct keeps the pool's name and moves each pod once, with old and new machines in one pool.
	Direct Strategy = "direct"
)

// ParseStrategy reads a strategy's name.
func ParseStrategy(written string) (Strategy, error) {
	switch strategy := Strategy(written); strategy {
	case Reimage, Replace, Native, Direct:
		return strategy, nil
	}
	return "", fmt.Errorf("%s is not a strategy; write reimage, replace, direct or native", text.Quote(written))
}

func (s Strategy) String() string { return string(s) }

// TimeoutAction is what follows a drain that runs out of time.
type TimeoutAction string

// The values of onDrainTimeout.
const (
	OnTimeoutFail       TimeoutAction = "fail"
	OnTimeoutQuarantine TimeoutAction = "quarantine"
	OnTimeoutPause      TimeoutAction = "pause"
	OnTimeoutForce      TimeoutAction = "force"
)

func (a TimeoutAction) String() string { return string(a) }

// BarePodAction is what becomes of a pod that has no controller.
type BarePodAction string

// The values of barePods. Empty is BarePodsBlock.
const (
	BarePodsBlock BarePodAction = "block"
	BarePodsEvict BarePodAction = "evict"
	BarePodsWait  BarePodAction = "wait"
)

// Overrides are the settings given at one level: the file's defaults, a
// cluster, a pool or the command line. What is absent is inherited.
type Overrides struct {
	Strategy          Strategy      `json:"strategy,omitempty" yaml:"strategy"`
	MaxSurge          *Amount       `json:"maxSurge,omitempty" yaml:"maxSurge"`
	MaxUnavailable    *Amount       `json:"maxUnavailable,omitempty" yaml:"maxUnavailable"`
	DrainTimeout      *Duration     `json:"drainTimeout,omitempty" yaml:"drainTimeout"`
	Soak              *Duration     `json:"soak,omitempty" yaml:"soak"`
	ProvisionTimeout  *Duration     `json:"provisionTimeout,omitempty" yaml:"provisionTimeout"`
	OnDrainTimeout    TimeoutAction `json:"onDrainTimeout,omitempty" yaml:"onDrainTimeout"`
	MaxQuarantined    *Amount       `json:"maxQuarantined,omitempty" yaml:"maxQuarantined"`
	BarePods          BarePodAction `json:"barePods,omitempty" yaml:"barePods"`
	SecondReplica     *bool         `json:"secondReplica,omitempty" yaml:"secondReplica"`
	LoadBalancerDelay *Duration     `json:"loadBalancerDelay,omitempty" yaml:"loadBalancerDelay"`
	HoldBetweenShifts *bool         `json:"holdBetweenShifts,omitempty" yaml:"holdBetweenShifts"`
	EvictEarly        *bool         `json:"evictEarly,omitempty" yaml:"evictEarly"`
	StuckAfter        *Duration     `json:"stuckAfter,omitempty" yaml:"stuckAfter"`
	AllowDowngrade    *bool         `json:"allowDowngrade,omitempty" yaml:"allowDowngrade"`
	MaxNodeAge        *Duration     `json:"maxNodeAge,omitempty" yaml:"maxNodeAge"`
	ReplaceDrifted    *bool         `json:"replaceDrifted,omitempty" yaml:"replaceDrifted"`
}

// Settings are the values that one pool rolls with.
type Settings struct {
	Strategy         Strategy      `json:"strategy"`
	MaxSurge         Amount        `json:"maxSurge"`
	MaxUnavailable   Amount        `json:"maxUnavailable"`
	DrainTimeout     Duration      `json:"drainTimeout"`
	Soak             Duration      `json:"soak"`
	ProvisionTimeout Duration      `json:"provisionTimeout"`
	OnDrainTimeout   TimeoutAction `json:"onDrainTimeout"`
	// MaxQuarantined is how many nodes may be quarantined with the roll going on.
	// Zero leaves only the window's own width as the cap.
	MaxQuarantined Amount        `json:"maxQuarantined,omitzero"`
	BarePods       BarePodAction `json:"barePods,omitempty"`
	// SecondReplica starts a second replica of a lone one before evicting it.
	SecondReplica bool `json:"secondReplica,omitempty"`
	// LoadBalancerDelay is the least time from a node's cordon to its removal.
	LoadBalancerDelay Duration `json:"loadBalancerDelay,omitzero"`
	// HoldBetweenShifts pauses a pool once all its pods are on the spare.
	HoldBetweenShifts bool `json:"holdBetweenShifts,omitempty"`
	// EvictEarly lets pods leave before their node's turn, unless there is a soak.
	EvictEarly bool `json:"evictEarly"`
	// StuckAfter is when people are told of a drain or a check that does not get on. Zero is the default.
	StuckAfter Duration `json:"stuckAfter,omitzero"`
	// RefuseDowngrade makes a lower version a blocker.
	RefuseDowngrade bool `json:"refuseDowngrade,omitempty"`
	// MaxNodeAge makes an older node outdated. Zero is no limit.
	MaxNodeAge Duration `json:"maxNodeAge,omitzero"`
	// ReplaceDrifted makes a machine outdated that no longer matches its group's settings.
	ReplaceDrifted bool `json:"replaceDrifted,omitempty"`
}
