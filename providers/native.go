package providers

import (
	"context"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Roller drives the cloud's own roll. Its changes repeat as a Writer's do.
type Roller interface {
	// Roll has the cloud bring every machine of a group to a release, with the
	// settings mapped onto the cloud's own. The owner's upgrade settings are
	// recorded first, which makes the group Delegated; freeing it puts them back.
	// It returns the operation of a roll that is already under way to this
	// release, and resumes one that failed or was aborted. It never forces a pod out.
	Roll(ctx context.Context, group string, request RollRequest) (Operation, error)

	// Abort stops the cloud's roll of a group, if one is running. It fails with
	// Refused where the cloud cannot, and Group.Busy then tells when it has ended.
	Abort(ctx context.Context, group string) (Operation, error)
}

// RollRequest asks for the cloud's own roll.
type RollRequest struct {
	Release  spec.Release  `json:"release"`
	Settings spec.Settings `json:"settings"`
	// Size is what the settings' percentages are of.
	Size int `json:"size"`
	// Record is as in FenceRequest.
	Record string `json:"record,omitempty"`
	// Again sends the update even if the cloud says that the group has the
	// release, because some node was seen without it. The caller sets it on its
	// first call only.
	Again bool `json:"again,omitempty"`
}

// UpgradeCapper is a Provider whose cloud has its own cap on concurrent
// automatic pool upgrades.
type UpgradeCapper interface {
	// CapUpgrades sets the cap, or clears it if count is 0. It repeats as a
	// Writer's changes do; sent is how many of its operations have ended, so that
	// it can read the cap back and try another way.
	CapUpgrades(ctx context.Context, count, sent int) (Operation, error)
}
