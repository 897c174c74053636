package activities

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
)

type (
	// FenceRequest is a part of a Change, by a name that needs no provider.
	FenceRequest = providers.FenceRequest
	// RetargetRequest is another.
	RetargetRequest = providers.RetargetRequest
	// ResizeRequest is another.
	ResizeRequest = providers.ResizeRequest
	// RollRequest is another.
	RollRequest = providers.RollRequest
	// PlaneRequest is another.
	PlaneRequest = poolkind.PlaneRequest
	// AddOnRequest is another.
	AddOnRequest = poolkind.AddOnRequest
)

// Change is one change to a group, and how far it has come. Exactly one of
// the fields from Fence to CapUpgrades is set, and ChangeCloud refuses any other.
type Change struct {
	Pool  nodepool.PoolRef `json:"pool"`
	Group string           `json:"group"`

	Fence    *FenceRequest    `json:"fence,omitempty"`
	Clone    *spec.Release    `json:"clone,omitempty"`
	Retarget *RetargetRequest `json:"retarget,omitempty"`
	Resize   *ResizeRequest   `json:"resize,omitempty"`
	// Remove loses each node that turns out to be occupied.
	Remove []nodepool.InFlightNode `json:"remove,omitempty"`
	Delete bool                    `json:"delete,omitempty"`
	Roll   *RollRequest            `json:"roll,omitempty"`
	Abort  bool                    `json:"abort,omitempty"`
	// Direct is a step that only the strategy of that name has.
	Direct *nodepool.Step `json:"direct,omitempty"`
	// ControlPlane and AddOn are changes to a control plane, and have no Group.
	ControlPlane *PlaneRequest `json:"controlPlane,omitempty"`
	AddOn        *AddOnRequest `json:"addOn,omitempty"`
	// ReleasePools and CapUpgrades are changes to the whole cluster, of which Pool need only give the location.
	ReleasePools bool `json:"releasePools,omitempty"`
	CapUpgrades  *int `json:"capUpgrades,omitempty"`

	// Together is set if a removal that loses one node must lose them all.
	Together bool `json:"together,omitempty"`
	// Waive names the data that a removal may destroy.
	Waive []spec.Waiver `json:"waive,omitempty"`
	// Operation is the cloud's operation that must end before the next call.
	Operation providers.Operation `json:"operation,omitempty"`
	// Operations counts those that have ended.
	Operations int `json:"operations,omitempty"`
	// Repairing is set while a fence that an owner has undone is being put back.
	Repairing bool `json:"repairing,omitempty"`

	// unknownKeys are those of its JSON that this version does not read.
	unknownKeys []string
}

// UnmarshalJSON notes the keys that it does not know, for ChangeCloud to refuse.
// To fail here would not do, since Temporal retries that for ever.
func (c *Change) UnmarshalJSON(data []byte) error {
	type withoutMethods Change
	if err := json.Unmarshal(data, (*withoutMethods)(c)); err != nil {
		return err
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(data, &keys); err != nil {
		return err
	}
	for field := range reflect.TypeFor[Change]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(keys, key)
	}
	c.unknownKeys = slices.Sorted(maps.Keys(keys))
	return nil
}

// changeKind is the JSON key of the field that a Change has set.
type changeKind string

const (
	kindFence       changeKind = "fence"
	kindClone       changeKind = "clone"
	kindRetarget    changeKind = "retarget"
	kindResize      changeKind = "resize"
	kindRemove      changeKind = "remove"
	kindDelete      changeKind = "delete"
	kindRoll        changeKind = "roll"
	kindAbort       changeKind = "abort"
	kindDirect      changeKind = "direct"
	kindCapUpgrades changeKind = "capUpgrades"

	kindControlPlane changeKind = "controlPlane"
	kindAddOn        changeKind = "addOn"
	kindReleasePools changeKind = "releasePools"
)

// kind refuses a change that this version cannot make exactly as it was meant.
func (c *Change) kind() (changeKind, error) {
	if len(c.unknownKeys) > 0 {
		return "", refuseChange(fmt.Sprintf("has parts that this worker does not know (%s)", text.JoinNames(c.unknownKeys)))
	}
	isSet := map[changeKind]bool{
		kindFence:       c.Fence != nil,
		kindClone:       c.Clone != nil,
		kindRetarget:    c.Retarget != nil,
		kindResize:      c.Resize != nil,
		kindRemove:      len(c.Remove) > 0,
		kindDelete:      c.Delete,
		kindRoll:        c.Roll != nil,
		kindAbort:       c.Abort,
		kindDirect:      c.Direct != nil,
		kindCapUpgrades: c.CapUpgrades != nil,

		kindControlPlane: c.ControlPlane != nil,
		kindAddOn:        c.AddOn != nil,
		kindReleasePools: c.ReleasePools,
	}
	maps.DeleteFunc(isSet, func(_ changeKind, set bool) bool { return !set })
	kinds := slices.Sorted(maps.Keys(isSet))
	underWay := c.Operation != providers.NoOperation || c.Operations > 0
	switch {
	case len(kinds) == 1:
		return kinds[0], nil
	case len(kinds) > 1:
		return "", refuseChange(fmt.Sprintf("asks for both %s and %s", kinds[0], kinds[1]))
	case underWay:
		// A removal that has lost all its nodes has no key left. It ends as done, with nothing removed.
		return kindRemove, nil
	}
	return "", refuseChange("asks for nothing")
}

func refuseChange(flaw string) error {
	return providers.Errorf(providers.Refused, "the change %s, so this worker did not act on it. "+
		"Workers of two versions may share the task queue: stop the older ones, and run the same command again", flaw)
}

// ChangeResult is how a change stands after a pass.
type ChangeResult struct {
	// Change is what to ask for next, unless Done.
	Change Change `json:"change"`
	Done   bool   `json:"done,omitempty"`
	// Obstacle is why the cloud would not go on, and RetryAfter the wait it asked for.
	Obstacle   string        `json:"obstacle,omitempty"`
	RetryAfter time.Duration `json:"retryAfter,omitempty"`
	// Notes name the changes of an owner that the pass has taken in.
	Notes []string `json:"notes,omitempty"`
}
