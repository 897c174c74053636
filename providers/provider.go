// Package providers is what poolroll asks of a cloud. Its subpackages answer
// for AKS, GKE and EKS.
package providers

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Provider is one cluster's cloud. It is safe for concurrent use, keeps no
// state that a restart would miss, and fails with an *Error.
type Provider interface {
	Reader
	Advisor
	Writer
	Roller
}

// Reader looks, and changes nothing.
type Reader interface {
	// ControlPlane describes the cluster.
	ControlPlane(ctx context.Context) (spec.ControlPlane, error)

	// Kubernetes returns access to the cluster's API server. Its tokens renew
	// themselves, also after ctx has ended.
	Kubernetes(ctx context.Context) (*rest.Config, error)

	// Groups lists the cluster's groups by name, spares included. It may leave
	// out Desired, Machines and LaunchFailure.
	Groups(ctx context.Context) ([]nodepool.Group, error)

	// Group reads one group whole, in a number of calls that grows with pages
	// and not with machines. It fails with Gone if there is no such group.
	Group(ctx context.Context, name string) (nodepool.Group, error)

	// Resolve turns a target into the release that the group should run. It is
	// the group's own Release if that satisfies the target. It fails with
	// Refused if the cloud, its version skew or the strategy rules the target out.
	Resolve(ctx context.Context, group string, target spec.Target, strategy spec.Strategy) (spec.Release, error)
}

// Writer changes groups. Each change reads how things stand and makes the next
// call that is needed, without waiting for machines. The caller awaits the
// Operation and asks again, until it gets NoOperation: all is then as asked.
// So a change is safe to repeat after a crash or a lost reply.
//
// No change lets the cloud choose a machine to remove, or drain one.
type Writer interface {
	// Fence brings a group to a state. The owner's settings are recorded before
	// they are first changed, and the record goes last. A setting that the owner
	// has changed since takes the recorded one's place.
	Fence(ctx context.Context, group string, request FenceRequest) (Operation, error)

	// Clone makes an empty copy of a Fenced group, one generation later and named
	// by CloneName. The copy is Fenced, with the original's record, so that
	// freeing it gives it the owner's settings. It runs the original's release
	// where that suits a new group, and otherwise one no later than toward. Clone
	// fails with Refused if a group that is not ours has the name.
	Clone(ctx context.Context, group string, toward spec.Release) (Operation, error)

	// Retarget sets the release that a Fenced group's new machines get. Unless it is
	// InPlace, it reads that the group has no machine and wants none right
	// before the update, and fails with Refused otherwise.
	Retarget(ctx context.Context, group string, request RetargetRequest) (Operation, error)

	// Resize sets how many machines a Fenced group aims for. Going down only
	// withdraws launches that have no machine: it fails with Refused rather than
	// go below the machines that are staying.
	Resize(ctx context.Context, group string, request ResizeRequest) (Operation, error)

	// Remove deletes these machines of a Fenced group, and lowers Desired by as
	// many. One that is leaving or gone needs nothing more.
	Remove(ctx context.Context, group string, machineIDs []string) (Operation, error)

	// Delete deletes a group, and whatever Clone made for it alone. It reads
	// that the group has no machine and wants none right before, and fails with
	// Refused otherwise. A group that is gone needs nothing more.
	Delete(ctx context.Context, group string) (Operation, error)

	// Poll reports whether an operation has ended. One that ended badly gives
	// true and its cause; false with an error means that the poll itself failed.
	Poll(ctx context.Context, operation Operation) (ended bool, err error)
}

// Operation is a provider's handle on work that the cloud has accepted. It is
// stored in workflow histories, so it holds no credential.
type Operation string

// NoOperation means that a change is complete.
const NoOperation Operation = ""

// FenceRequest asks for a fence.
type FenceRequest struct {
	nodepool.Fence
	// Ceiling is the most machines that a Fenced group will be asked for.
	Ceiling int `json:"ceiling,omitempty"`
	// Revert also undoes the Retarget of an InPlace group that is being freed.
	Revert bool `json:"revert,omitempty"`
	// Record is the group's own from an earlier reading. It stands in if the group has lost its record.
	Record string `json:"record,omitempty"`
	// Mend has Record stand in also for a record of which a part is left, or that cannot be read.
	Mend bool `json:"mend,omitempty"`
	// LimitsOf names another group, whose owner's limits this one is to record in place of its own.
	LimitsOf string `json:"limitsOf,omitempty"`
}

// RetargetRequest asks for a release.
type RetargetRequest struct {
	Release spec.Release `json:"release"`
	// Rehearse sends the update even if the group has the release, to prove that
	// the cloud updates an empty group. The caller sets it on its first call only.
	Rehearse bool `json:"rehearse,omitempty"`
}

// ResizeRequest asks for a number of machines, not counting leaving ones.
type ResizeRequest struct {
	Total int `json:"total"`
	// PerZone splits Total among the group's zones, if it has any. A cloud that
	// chooses zones itself ignores it.
	PerZone map[string]int `json:"perZone,omitempty"`
	// Succeed is as in nodepool.Sizing.
	Succeed []string `json:"succeed,omitempty"`
}
