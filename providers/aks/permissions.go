package aks

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

const (
	clusterActions = "Microsoft.ContainerService/managedClusters/"
	poolActions    = clusterActions + "agentPools/"
	joinAction     = "Microsoft.Network/virtualNetworks/subnets/join/action"
	versionsAction = "Microsoft.ContainerService/locations/kubernetesVersions/read"
)

// actionsOf lists what a strategy calls on the cluster.
func actionsOf(strategy spec.Strategy) []string {
	actions := []string{
		clusterActions + "read", clusterActions + "listClusterUserCredential/action", clusterActions + "maintenanceConfigurations/read",
		poolActions + "read", poolActions + "machines/read", poolActions + "upgradeProfiles/read",
		poolActions + "write", poolActions + "upgradeNodeImageVersion/action", poolActions + "abort/action",
		"Microsoft.ContainerService/locations/operations/read",
	}
	if strategy == spec.Native {
		return actions
	}
	return append(actions, poolActions+"deleteMachines/action", poolActions+"delete")
}

// links are the other resources that a PUT of the pool names. Resource Manager checks the caller's rights on those too.
type links struct {
	NodeSubnet     string `json:"vnetSubnetID"`
	PodSubnet      string `json:"podSubnetID"`
	PublicIPPrefix string `json:"nodePublicIPPrefixID"`
	PlacementGroup string `json:"proximityPlacementGroupID"`
	HostGroup      string `json:"hostGroupID"`
	Reservation    string `json:"capacityReservationGroupID"`
	NetworkProfile struct {
		SecurityGroups []string `json:"applicationSecurityGroups"`
	} `json:"networkProfile"`
}

func distinct(ids ...string) []string {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// Identity reads the name from the token, which only Resource Manager has to verify.
func (p *provider) Identity(ctx context.Context) (string, error) {
	token, err := p.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{p.endpoint + "/.default"}})
	if err != nil {
		return "", err
	}
	var claims struct {
		User        string `json:"unique_name"`
		Application string `json:"appid"`
		Object      string `json:"oid"`
		Tenant      string `json:"tid"`
	}
	_, rest, _ := strings.Cut(token.Token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Object == "" {
		return "an identity that its token does not name", nil
	}
	return fmt.Sprintf("%s (object %s in tenant %s)", cmp.Or(claims.User, "application "+claims.Application), claims.Object, claims.Tenant), nil
}

func (p *provider) TestPermissions(ctx context.Context, group string, strategy spec.Strategy) ([]probe.Permission, error) {
	answers, err := p.testAt(ctx, p.clusterID(), actionsOf(strategy))
	if err != nil {
		return nil, err
	}
	pl, err := p.readPool(ctx, group)
	if failures.LacksPermission(err) {
		return append(answers, probe.Permission{
			Name: joinAction, Resource: "the subnets of pool " + group, Outcome: probe.Untested, Reason: err.Error(),
		}), nil
	}
	if err != nil {
		return nil, err
	}
	for _, subnet := range distinct(pl.NodeSubnet, pl.PodSubnet) {
		more, err := p.testAt(ctx, subnet, []string{joinAction})
		if err != nil {
			return nil, err
		}
		answers = append(answers, more...)
	}
	for _, id := range distinct(append(pl.NetworkProfile.SecurityGroups, pl.PublicIPPrefix, pl.PlacementGroup, pl.HostGroup, pl.Reservation)...) {
		answers = append(answers, probe.Permission{
			Name: "use of a linked resource", Resource: id, Outcome: probe.Untested,
			Reason: "poolroll does not know which action Azure asks for on it; a denied write of the pool names it",
		})
	}
	return answers, nil
}

// ControlPlanePermissions tests what an upgrade of the control plane needs beyond a roll.
func (p *provider) ControlPlanePermissions(ctx context.Context) ([]probe.Permission, error) {
	answers, err := p.testAt(ctx, p.clusterID(), []string{clusterActions + "write", clusterActions + "upgradeProfiles/read"})
	if err != nil {
		return nil, err
	}
	// The region's versions are in no resource group.
	more, err := p.testAt(ctx, "/subscriptions/"+p.at.Subscription, []string{versionsAction})
	return append(answers, more...), err
}

// role is what one role assignment grants.
type role struct {
	Actions    []string `json:"actions"`
	NotActions []string `json:"notActions"`
}

// grants takes notActions from this role alone: another role may still grant them.
func (r role) grants(action string) bool {
	covers := func(pattern string) bool {
		wildcards := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
		matched, err := regexp.MatchString("(?i)^"+wildcards+"$", action)
		return err == nil && matched
	}
	return slices.ContainsFunc(r.Actions, covers) && !slices.ContainsFunc(r.NotActions, covers)
}

func (p *provider) testAt(ctx context.Context, scope string, actions []string) ([]probe.Permission, error) {
	roles, err := p.listRoles(ctx, scope)
	if err != nil && !failures.Permanent(err) {
		return nil, err
	}
	answers := make([]probe.Permission, len(actions))
	for i, action := range actions {
		answer := probe.Permission{Name: action, Resource: scope, Outcome: probe.Held}
		switch {
		case err != nil:
			answer.Outcome = probe.Untested
			answer.Reason = err.Error()
		case !slices.ContainsFunc(roles, func(r role) bool { return r.grants(action) }):
			answer.Outcome = probe.Failed
			answer.Grant = fmt.Sprintf("add %q to the Actions of a role that is assigned at or above %s", action, scope)
		}
		answers[i] = answer
	}
	return answers, nil
}

// listRoles asks what the caller may do at a scope. The answer leaves out deny assignments.
func (p *provider) listRoles(ctx context.Context, scope string) ([]role, error) {
	what := "list the caller's permissions on " + scope
	next := &url.URL{
		Path: "/" + strings.Trim(scope, "/") + "/providers/Microsoft.Authorization/permissions", RawQuery: "api-version=2022-04-01",
	}
	var roles []role
	for {
		var page struct {
			Value    []role `json:"value"`
			NextLink string `json:"nextLink"`
		}
		err := p.get(ctx, what, next.RequestURI(), &page)
		roles = append(roles, page.Value...)
		if err != nil || page.NextLink == "" {
			return roles, err
		}
		next, err = url.Parse(page.NextLink)
		if err != nil {
			return nil, failure(what, err)
		}
	}
}
