// Package probe is what poolroll doctor asks of a cloud, beyond what a roll does.
// A provider offers each interface here beside providers.Provider.
package probe

import (
	"context"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// PermissionTester asks the cloud's own permission test, and changes nothing.
type PermissionTester interface {
	// Identity names who is signed in, as the cloud's access rules would.
	Identity(ctx context.Context) (string, error)

	// TestPermissions answers for each permission that a roll of the group needs.
	// If the cloud's test may not be used, or cannot tell, the answers are Untested.
	// For an identity that may not list the groups, the name is a made-up one.
	TestPermissions(ctx context.Context, group string, strategy spec.Strategy) ([]Permission, error)
}

// PlanePermissionTester answers for what an upgrade of the control plane needs beyond a roll.
type PlanePermissionTester interface {
	ControlPlanePermissions(ctx context.Context) ([]Permission, error)
}

// Permission is one thing that a roll must be allowed to do.
type Permission struct {
	// Name is the cloud's own, such as eks:CreateNodegroup.
	Name string
	// Resource is what it was tested on.
	Resource string
	Outcome  Outcome
	// Without says what a roll goes on without, if it can do without the permission.
	Without string
	// Reason says why it is Untested.
	Reason string
	// Grant is the line to add, and where, if it Failed.
	Grant string
}

// ProofOnly is the Without of a permission that a proof needs and a roll does not.
const ProofOnly = "doctor --prove"

// Outcome is what came of a test.
type Outcome string

// The outcomes.
const (
	Held     Outcome = "held"
	Failed   Outcome = "failed"
	Untested Outcome = "untested"
)
