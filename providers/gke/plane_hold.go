package gke

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/poolroll/poolroll/providers"
)

const (
	// holdName is the maintenance exclusion that keeps GKE from upgrading the pools after the control plane.
	holdName = "poolroll-holds-pools"
	holdTime = 7 * 24 * time.Hour
	// A hop renews a hold that has less than holdLeast to run.
	holdLeast = holdTime - 24*time.Hour

	maxExclusions      = 20
	maxTotalExclusions = 3
)

type exclusionScope = containerpb.MaintenanceExclusionOptions_Scope

const (
	noUpgrades      = containerpb.MaintenanceExclusionOptions_NO_UPGRADES
	noMinorUpgrades = containerpb.MaintenanceExclusionOptions_NO_MINOR_UPGRADES
	noNodeUpgrades  = containerpb.MaintenanceExclusionOptions_NO_MINOR_OR_NODE_UPGRADES
)

// hold is what it takes to keep a cluster's pools where they are.
type hold struct {
	// followers are the pools that auto-upgrade.
	followers []string
	// stands is set if an exclusion, ours or the owner's, covers them for long enough.
	stands bool
	// scopes are those that the policy has room for, the narrowest first.
	scopes []exclusionScope
}

// due is false if the policy has no room. ReviewRoute blocks on that, so whoever gets here has accepted it.
func (h hold) due() bool { return len(h.followers) > 0 && !h.stands && len(h.scopes) > 0 }

func holdFor(cluster *containerpb.Cluster, now time.Time) (h hold) {
	for _, pool := range cluster.GetNodePools() {
		if onChannel(cluster) || pool.GetManagement().GetAutoUpgrade() {
			h.followers = append(h.followers, pool.GetName())
		}
	}
	var owners, total int
	for name, window := range exclusionsOf(cluster) {
		scope := window.GetMaintenanceExclusionOptions().GetScope()
		// Ours is in force whatever this machine's clock says of its start.
		begun := name == holdName || inForce(window, now)
		h.stands = h.stands || scope != noMinorUpgrades && begun && inForce(window, now.Add(holdLeast))
		if name != holdName {
			owners++
		}
		if name != holdName && scope == noUpgrades {
			total++
		}
	}
	// A cluster with no channel takes no scope. Nor does one whose minor is about to lose its support.
	if owners < maxExclusions && onChannel(cluster) {
		h.scopes = append(h.scopes, noNodeUpgrades)
	}
	if owners < maxExclusions && total < maxTotalExclusions {
		h.scopes = append(h.scopes, noUpgrades)
	}
	return h
}

func (p *provider) holdPools(ctx context.Context, h hold) (operation providers.Operation, err error) {
	now := time.Now().Truncate(time.Second)
	for _, scope := range h.scopes {
		window := &containerpb.TimeWindow{StartTime: timestamppb.New(now), EndTime: timestamppb.New(now.Add(holdTime))}
		if scope != noUpgrades {
			window.Options = &containerpb.TimeWindow_MaintenanceExclusionOptions{
				MaintenanceExclusionOptions: &containerpb.MaintenanceExclusionOptions{Scope: scope},
			}
		}
		if operation, err = p.setHold(ctx, "hold the pools with the maintenance exclusion "+holdName, window); providers.KindOf(err) != providers.Refused {
			return operation, err
		}
	}
	return providers.NoOperation, providers.Errorf(providers.Refused,
		"%v; GKE would upgrade the pools by itself, so mend the cluster's maintenance policy, or turn their auto-upgrade off", err)
}

func (p *provider) ReleasePools(ctx context.Context) (providers.Operation, error) {
	cluster, err := p.cluster(ctx)
	if err != nil || exclusionsOf(cluster)[holdName] == nil {
		return providers.NoOperation, err
	}
	return p.setHold(ctx, "remove the maintenance exclusion "+holdName, nil)
}

// setHold puts our exclusion into the policy, or with nil takes it out. GKE replaces a policy whole,
// so the rest goes back as GKE's own JSON, with the resourceVersion that it was read at.
func (p *provider) setHold(ctx context.Context, doing string, window *containerpb.TimeWindow) (providers.Operation, error) {
	policy, err := p.readMaintenancePolicy(ctx)
	if err != nil {
		return providers.NoOperation, err
	}
	body, err := policyWith(policy, window)
	if err != nil {
		return providers.NoOperation, providers.Errorf(providers.Refused, "%s: the maintenance policy cannot be read: %v", doing, err)
	}
	handle, refusal := p.post(ctx, p.clusterPath()+":setMaintenancePolicy", body, doing)
	if providers.KindOf(refusal) != providers.Refused {
		return handle, refusal
	}
	// GKE's words for a stale resourceVersion are not known.
	switch later, err := p.readMaintenancePolicy(ctx); {
	case err != nil:
		return providers.NoOperation, err
	case string(later["resourceVersion"]) != string(policy["resourceVersion"]):
		return providers.NoOperation, providers.Errorf(providers.Busy, "%s: someone else has just changed the maintenance policy", doing)
	}
	return providers.NoOperation, refusal
}

func (p *provider) readMaintenancePolicy(ctx context.Context) (object, error) {
	cluster := struct {
		Policy object `json:"maintenancePolicy"`
	}{object{}}
	reply, err := query(ctx, p.client, http.MethodGet, p.containerURL(stableAPI, p.clusterPath()), nil)
	if err == nil {
		err = json.Unmarshal(reply, &cluster)
	}
	if err != nil {
		return nil, failure(err, "read cluster "+p.location.Cluster, "container.clusters.get")
	}
	return cluster.Policy, nil
}

// policyWith returns the body of setMaintenancePolicy.
func policyWith(policy object, ours *containerpb.TimeWindow) ([]byte, error) {
	err := policy.edit([]string{"window", "maintenanceExclusions"}, func(exclusions object) (err error) {
		delete(exclusions, holdName)
		if ours != nil {
			exclusions[holdName], err = protojson.Marshal(ours)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]object{"maintenancePolicy": policy})
}
