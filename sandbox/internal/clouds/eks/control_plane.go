package eks

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// The statuses of an update.
const (
	updateInProgress = "InProgress"
	updateSuccessful = "Successful"
	updateFailed     = "Failed"
)

// addressesNeeded is how many free addresses an upgrade takes from the cluster's subnets.
const addressesNeeded = 5

// planeSettings say how a control plane takes an upgrade.
type planeSettings struct {
	AutoMode bool `json:"autoMode"`
	// FailUpgrades is how many upgrades are still to fail.
	FailUpgrades int `json:"failUpgrades"`
	// FreeAddresses is that of each subnet.
	FreeAddresses *int `json:"freeAddresses"`
	// Insights give statuses by name, in place of those that the emulator works out or beside them.
	Insights map[string]string `json:"insights"`

	// Sources differ on whether EKS enforces these three.
	AllowLaggingGroups bool `json:"allowLaggingGroups"`
	AllowCNIJumps      bool `json:"allowCNIJumps"`
	EnforceInsights    bool `json:"enforceInsights"`
}

// controlPlane is what has become of a cluster since the sandbox began.
type controlPlane struct {
	planeSettings
	// updating is the cluster's status, which follows its update late.
	updating bool
	upgrades []*update
	addOns   map[string]*addOn
	// staleAt is the minor that the insights were made under, if an upgrade has passed them by.
	staleAt string
	refresh insightsRefresh
}

func newUpdate(kind string, params ...updateParam) *update {
	return &update{ID: uuid.NewString(), Type: kind, Status: updateInProgress, CreatedAt: epoch(), Errors: []updateError{}, Params: params}
}

func (u *update) running() bool { return u.Status == updateInProgress }

func (u *update) end(failure *updateError) {
	u.Status = updateSuccessful
	if failure != nil {
		u.Status, u.Errors = updateFailed, []updateError{*failure}
	}
}

func (p *controlPlane) status() string {
	if p.updating {
		return statusUpdating
	}
	return statusActive
}

func (p *controlPlane) requireIdle() *apiError {
	if u := find(p.upgrades, (*update).running); u != nil {
		return inUse("Cannot update because cluster currently has update %s in progress", u.ID)
	}
	return nil
}

func (p *controlPlane) freeAddresses() int { return *cmp.Or(p.FreeAddresses, new(4000)) }

func (r *region) updateClusterVersion(c restCall) (any, *apiError) {
	var request struct {
		Version string
		Force   bool
	}
	if refusal := cmp.Or(c.decode(&request), r.plane.requireIdle(), r.requirePartsIdle()); refusal != nil {
		return nil, refusal
	}
	from, to := r.cluster.Minor(), request.Version
	if spec.CheckMinor(to) != nil || cloud.MinorBefore(to) != from {
		return nil, invalidParameter("Unsupported Kubernetes minor version update from %s to %s", from, to)
	}
	if lagging := r.laggingGroups(); len(lagging) > 0 && !r.plane.AllowLaggingGroups {
		return nil, invalidParameter("Nodegroups %s must be updated to match cluster version %s before updating cluster version", strings.Join(lagging, ", "), from)
	}
	failing := slices.ContainsFunc(r.insights(), func(i insight) bool { return i.Status.Status == insightError })
	if failing && r.plane.EnforceInsights && !request.Force {
		return nil, badRequest("InvalidStateException", "The cluster has upgrade readiness insights with the status ERROR.")
	}
	u := newUpdate("VersionUpdate", updateParam{"Version", to}, updateParam{"PlatformVersion", "eks.1"})
	r.plane.upgrades = append(r.plane.upgrades, u)
	go r.upgrade(u, from, to, r.nextUpgradeFailure())
	return map[string]*update{"update": u}, nil
}

func (r *region) requirePartsIdle() *apiError {
	for _, n := range r.nodegroups {
		if u := find(n.updates, (*update).running); u != nil {
			return inUse("Cannot update because nodegroup %s currently has update %s in progress", n.Name, u.ID)
		}
	}
	for _, a := range r.plane.addOns {
		if u := find(a.updates, (*update).running); u != nil {
			return inUse("Cannot update because addon %s currently has update %s in progress", a.Name, u.ID)
		}
	}
	return nil
}

func (r *region) laggingGroups() []string {
	return where(slices.Sorted(maps.Keys(r.nodegroups)), func(name string) bool { return r.nodegroups[name].image.minor < r.cluster.Minor() })
}

func (r *region) nextUpgradeFailure() *updateError {
	switch {
	case r.plane.freeAddresses()*len(clusterSubnets) < addressesNeeded:
		return &updateError{"InsufficientFreeAddresses", "The cluster's subnets have too few free addresses."}
	case r.plane.FailUpgrades > 0:
		r.plane.FailUpgrades--
		return &updateError{"Unknown", "The new control plane failed its health checks, and was reverted."}
	}
	return nil
}

// upgrade shows the new version before its update has ended, and leaves the cluster ACTIVE however it ends.
func (r *region) upgrade(u *update, from, to string, failure *updateError) {
	if !r.pause(time.Minute) {
		return
	}
	r.locked(func() { r.plane.updating = true })
	if !r.pause(2 * time.Minute) {
		return
	}
	if failure == nil {
		if err := r.cluster.RestartAt(to, 0); err != nil {
			failure = &updateError{"Unknown", err.Error()}
		}
	}
	if !r.pause(time.Minute) {
		return
	}
	r.locked(func() {
		r.plane.updating = false
		u.end(failure)
		if failure == nil {
			r.plane.staleAt = cmp.Or(r.plane.staleAt, from)
			r.followInAutoMode()
		}
	})
}

// followInAutoMode has the node groups stand in for Auto Mode's own nodes, which EKS rolls unasked.
func (r *region) followInAutoMode() {
	if !r.plane.AutoMode {
		return
	}
	for _, n := range r.nodegroups {
		if release := imageOf(n.AMIType, r.cluster.Minor(), ""); release != nil && n.Status == statusActive && n.AMIType != amiCustom {
			r.startUpdate(n, "VersionUpdate", func() *updateError { return r.roll(n, release, templateVersion{}, false) })
		}
	}
}

// firstUpgrade is the one that brought the cluster to the minor at which the sandbox began.
func (r *region) firstUpgrade() *update {
	age := time.Hour
	if r.beganLongAgo() {
		age = 8 * 24 * time.Hour
	}
	return &update{
		ID: "5a3c1f0e-7b42-3d96-8e15-c0ffee000001", Type: "VersionUpdate", Status: updateSuccessful, CreatedAt: r.created - age.Seconds(),
		Errors: []updateError{}, Params: []updateParam{{"Version", cloud.FirstMinor(r.cluster.Spec)}, {"PlatformVersion", "eks.1"}},
	}
}

// listing is one page of a reply of EKS's.
func listing[T any](key string, items []T, next string) map[string]any {
	reply := map[string]any{key: append([]T{}, items...)}
	if next != "" {
		reply["nextToken"] = next
	}
	return reply
}

var clusterSubnets = []string{subnetID(1), subnetID(2), subnetID(3)}

func (r *region) describeSubnets(f form) (any, *apiError) {
	type subnet struct {
		ID   string `xml:"subnetId"`
		Free int    `xml:"availableIpAddressCount"`
	}
	ids := f.list("SubnetId")
	if len(ids) == 0 {
		ids = clusterSubnets
	}
	var subnets []subnet
	for _, id := range ids {
		if zonesOf([]string{id}) == nil {
			return nil, fail(http.StatusBadRequest, "InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", id)
		}
		subnets = append(subnets, subnet{id, r.plane.freeAddresses()})
	}
	return struct {
		Subnets []subnet `xml:"subnetSet>item"`
	}{subnets}, nil
}
