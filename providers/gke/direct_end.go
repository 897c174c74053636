package gke

import (
	"context"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/providers"
)

// phaseLag is how long an operation may run before the pool shows its phase.
const phaseLag = time.Minute

// removeColour ends an upgrade, if the machines are all that one colour has: GKE would delete the others too.
func (p *provider) removeColour(ctx context.Context, u *directUpgrade, machineIDs []string) (providers.Operation, error) {
	if u.ending() {
		return handleOf(onGKE, u.running), nil
	}
	zones, err := p.settledZoneGroups(ctx, u.pool)
	if err != nil {
		return providers.NoOperation, err
	}
	blueZones, greenZones := u.split(zones)
	blue, green := stayingIn(blueZones), stayingIn(greenZones)
	namedBlue, namedGreen := countAmong(blue, machineIDs), countAmong(green, machineIDs)
	switch {
	case namedBlue+namedGreen == 0:
		return providers.NoOperation, nil
	case namedBlue == len(blue) && namedGreen == 0 && len(green) > 0:
		return p.complete(ctx, u)
	case namedGreen == len(green) && namedBlue == 0 && len(blue) > 0:
		return p.rollBack(ctx, u)
	}
	return providers.NoOperation, providers.Errorf(providers.Refused,
		"will not remove %d of the %d old and %d of the %d new machines of node pool %s: "+
			"its blue-green upgrade ends with all of one colour deleted, and the other kept; run the upgrade again",
		namedBlue, len(blue), namedGreen, len(green), u.pool.GetName())
}

// dropEmptyColour ends an upgrade in which one colour has no machine to name, as after a stockout.
func (p *provider) dropEmptyColour(ctx context.Context, u *directUpgrade, total int) (providers.Operation, error) {
	if u.ending() {
		return handleOf(onGKE, u.running), nil
	}
	zones, err := p.settledZoneGroups(ctx, u.pool)
	if err != nil {
		return providers.NoOperation, err
	}
	blueZones, greenZones := u.split(zones)
	switch blue, green := len(stayingIn(blueZones)), len(stayingIn(greenZones)); {
	case green == 0 && total == blue:
		return p.rollBack(ctx, u)
	case blue == 0 && total == green:
		return p.complete(ctx, u)
	}
	return providers.NoOperation, refuseInBlueGreen(u, "resize")
}

func stayingIn(zones []zoneGroup) (names []string) {
	for _, zone := range zones {
		for _, i := range zone.instances {
			if i.stays() {
				names = append(names, i.name)
			}
		}
	}
	return names
}

func countAmong(names, chosen []string) int {
	return lists.Count(names, func(name string) bool { return slices.Contains(chosen, name) })
}

func refuseInBlueGreen(u *directUpgrade, verb string) error {
	return providers.Errorf(providers.Refused, "will not %s node pool %s in its blue-green upgrade: finish that, or roll it back", verb, u.pool.GetName())
}

// complete resumes first, since GKE completes only an upgrade that is running.
func (p *provider) complete(ctx context.Context, u *directUpgrade) (providers.Operation, error) {
	name := u.pool.GetName()
	switch {
	case u.phase() < phaseDraining || u.phase() == phaseRollingBack:
		return providers.NoOperation, refuseInBlueGreen(u, "delete the old machines of")
	case u.running == nil:
		return p.resume(ctx, u, untilSoak)
	case u.running.GetStatus() == containerpb.Operation_ABORTING:
		return handleOf(anyEnd, u.running), nil
	case u.phase() == phaseDraining:
		return phaseHandle(untilSoak, name, u.running), nil
	}
	err := p.clusters.CompleteNodePoolUpgrade(ctx, &containerpb.CompleteNodePoolUpgradeRequest{Name: p.poolPath(name)})
	if err != nil && !failsPrecondition(err) {
		return providers.NoOperation, failure(err, "complete the upgrade of node pool "+name, "container.clusters.update")
	}
	// A resumed upgrade shows its soak before it is back there. So only the next phase proves that GKE has heard.
	shown, readErr := p.phaseOf(ctx, name)
	switch {
	case readErr != nil:
		return providers.NoOperation, readErr
	case shown != phaseSoaking:
		return handleOf(onGKE, u.running), nil
	case err != nil:
		return providers.NoOperation, providers.Errorf(providers.Busy, "%v", failure(err, "complete the upgrade of node pool "+name, ""))
	}
	return providers.NoOperation, providers.Errorf(providers.Busy, "GKE has yet to end the soak of node pool %s", name)
}

// rollBack stops first, since GKE rolls back only an upgrade that is cancelled or has failed.
func (p *provider) rollBack(ctx context.Context, u *directUpgrade) (providers.Operation, error) {
	switch {
	case u.phase() == phaseDeleting:
		return providers.NoOperation, refuseInBlueGreen(u, "delete the new machines of")
	case u.running != nil && time.Since(timeOf(u.running.GetStartTime())) < phaseLag:
		// It may be this rollback, whose reply was lost.
		return providers.NoOperation, providers.Errorf(providers.Busy, "node pool %s is busy: %s", u.pool.GetName(), describe(u.running))
	case u.running != nil:
		return p.stop(ctx, u)
	}
	operation, err := p.clusters.RollbackNodePoolUpgrade(ctx, &containerpb.RollbackNodePoolUpgradeRequest{
		Name: p.poolPath(u.pool.GetName()), RespectPdb: true,
	})
	return started(operation, err, "roll back the upgrade of node pool "+u.pool.GetName())
}

// requireSurvivor is for an upgrade that somebody else has just ended the other way: the colour that was drained is then all that is left.
func requireSurvivor(pool *containerpb.NodePool, kept record, zones []zoneGroup, machineIDs []string) error {
	if staying := stayingIn(zones); kept.hasDirectSettings(pool) && len(staying) > 0 && countAmong(staying, machineIDs) == len(staying) {
		return providers.Errorf(providers.Refused,
			"will not remove every machine of node pool %s: something else has ended its blue-green upgrade; run the upgrade again", pool.GetName())
	}
	return nil
}
