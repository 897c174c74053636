package aks

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

const stateUpgrading provisioningState = "Upgrading"

// plane is a cluster as read for an upgrade of its control plane.
type plane struct {
	armcontainerservice.ManagedClusterProperties
	name, eTag, location string
	state                provisioningState
	failure              *fault
	// raw is the whole reply, and address has the SDK's API version.
	raw     json.RawMessage
	address *url.URL
}

func (p *provider) readPlane(ctx context.Context) (*plane, error) {
	what := "read AKS cluster " + p.at.Cluster
	var response *http.Response
	cluster, err := p.clusters.Get(policy.WithCaptureResponse(ctx, &response), p.at.ResourceGroup, p.at.Cluster, nil)
	if err != nil {
		return nil, failure(what, err)
	}
	c := &plane{
		ManagedClusterProperties: value(cluster.Properties),
		name:                     p.at.Cluster, eTag: value(cluster.ETag), location: value(cluster.Location), address: response.Request.URL,
	}
	c.state = provisioningState(value(c.ProvisioningState))
	// The SDK's model of an error has no subcode.
	var reported struct {
		Properties struct {
			Status struct{ ProvisioningError *fault }
		}
	}
	if err := runtime.UnmarshalAsJSON(response, &reported); err != nil {
		return nil, failure(what, err)
	}
	c.failure = reported.Properties.Status.ProvisioningError
	if c.raw, err = runtime.Payload(response); err != nil {
		return nil, failure(what, err)
	}
	if !skew.IsVersion(c.current()) {
		return nil, c.refuse("reports the version %q, which cannot be read", c.current())
	}
	return c, nil
}

// current can be the target of an upgrade that is under way, or that has failed.
func (c *plane) current() string { return controlPlaneVersion(c.ManagedClusterProperties) }

// asked is the version of the last PUT, which may be a minor.
func (c *plane) asked() string { return value(c.KubernetesVersion) }

// reports tells whether AKS gives this version or a later one as the current.
func (c *plane) reports(version string) bool {
	return spec.VersionAdmits(version, c.current()) || skew.Older(version, c.current())
}

// unfinished reports whether an upgrade is under way or has to be sent again.
func (c *plane) unfinished() bool {
	if !c.state.failed() {
		return c.state == stateUpgrading
	}
	// A pool's failed roll fails the cluster too, and is mended by rolling that pool.
	for _, profile := range c.AgentPoolProfiles {
		if provisioningState(value(value(profile).ProvisioningState)).failed() {
			return !c.reports(c.asked())
		}
	}
	return true
}

func (c *plane) refuse(format string, args ...any) error {
	return providers.Errorf(providers.Refused, "AKS cluster %s "+format, append([]any{c.name}, args...)...)
}

// requireAlone fails for a cluster whose control plane AKS would not upgrade alone, or not with its checks.
func (c *plane) requireAlone(now time.Time) error {
	for _, profile := range c.AgentPoolProfiles {
		if value(value(profile).Type) == armcontainerservice.AgentPoolTypeAvailabilitySet {
			return c.refuse("has pool %s in an availability set, which AKS always rolls with the control plane: migrate it first", value(profile.Name))
		}
	}
	channel := value(value(c.AutoUpgradeProfile).UpgradeChannel)
	until := forcedUntil(c.ManagedClusterProperties, now)
	switch {
	case channel != "" && !strings.EqualFold(string(channel), string(armcontainerservice.UpgradeChannelNone)):
		return c.refuse("has the auto-upgrade channel %s, under which AKS upgrades no control plane without its pools: "+
			"run `az aks update --auto-upgrade-channel none`", channel)
	case value(value(c.NodeProvisioningProfile).Mode) == armcontainerservice.NodeProvisioningModeAuto:
		return c.refuse("has node auto-provisioning, whose nodes AKS replaces by itself after the control plane: upgrade it with `az aks upgrade`")
	case until != "":
		return c.refuse("has forceUpgrade on until %s, so AKS would skip its check of removed APIs and may bypass disruption budgets: "+
			"run `az aks update --disable-force-upgrade`", until)
	case value(value(c.PowerState).Code) == armcontainerservice.CodeStopped:
		return c.refuse("is stopped: run `az aks start`")
	}
	return nil
}
