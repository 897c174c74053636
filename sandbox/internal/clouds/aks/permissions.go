package aks

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const (
	clusterActions = "Microsoft.ContainerService/managedClusters/"
	poolActions    = clusterActions + "agentPools/"
	pollAction     = "Microsoft.ContainerService/locations/operations/read"
	joinAction     = "Microsoft.Network/virtualNetworks/subnets/join/action"
	versionsAction = "Microsoft.ContainerService/locations/kubernetesVersions/read"
	// permissionsAction is that of the permission test itself, whose path follows a scope.
	permissionsAction = "Microsoft.Authorization/permissions/read"
	permissionsPath   = "/providers/Microsoft.Authorization/permissions"

	// permissionsFile lists the actions that callers have needed so far.
	permissionsFile = "aks.permissions"
)

var subnetProperties = []string{"vnetSubnetID", "podSubnetID"}

func containsFold(actions []string, action string) bool {
	return slices.ContainsFunc(actions, func(other string) bool { return strings.EqualFold(other, action) })
}

// checkDenials refuses a fault that could never bite.
func (c *cluster) checkDenials(known []string) error {
	for _, action := range c.Spec.Faults.Deny {
		if !containsFold(known, action) {
			return fmt.Errorf("faults.deny: no call needs %q: choose from %s", action, strings.Join(slices.Sorted(slices.Values(known)), ", "))
		}
	}
	return nil
}

// allows notes that an action was needed, and reports whether the identity has it.
func (e *emulator) allows(c *cluster, action string) bool {
	e.needed.Note(action)
	return !c.Denies(action)
}

func forbidden(action, scope string) reply {
	return faultf("AuthorizationFailed", "The client '%s' does not have authorization to perform action '%s' over scope '%s' or the scope is invalid.",
		clientID, action, scope).fromARM(http.StatusForbidden)
}

// checkSubnets is Resource Manager's check of the other resources that a PUT names.
func (e *emulator) checkSubnets(c *cluster, p properties) *fault {
	for _, name := range subnetProperties {
		if subnet, set := p.others[name]; set && !e.allows(c, joinAction) {
			return faultf("LinkedAuthorizationFailed", "The client '%s' may write the agent pool, but does not have permission to perform action '%s' on the linked scope %s.",
				clientID, joinAction, subnet)
		}
	}
	return nil
}

// listPermissions answers for a cluster, a subnet of its pools or the subscription, with one role: wide actions, less those that are denied.
func (e *emulator) listPermissions(r *call) reply {
	scope, found := strings.CutSuffix(r.URL.Path, permissionsPath)
	if !found {
		return faultf("InvalidResourceType", "The resource type of '%s' could not be found.", r.URL.Path).fromARM(http.StatusNotFound)
	}
	denied, known := []string{}, false
	for _, c := range e.clusters {
		if !strings.EqualFold(scope, c.id()) && !c.usesSubnet(scope) && !strings.EqualFold(scope, "/subscriptions/"+subscription) {
			continue
		}
		if !e.allows(c, permissionsAction) {
			return forbidden(permissionsAction, scope)
		}
		known = true
		for _, action := range e.actions {
			if c.Denies(action) {
				denied = append(denied, action)
			}
		}
	}
	if !known {
		return faultf("ResourceNotFound", "The Resource '%s' was not found.", scope).fromARM(http.StatusNotFound)
	}
	return ok(object{"value": []object{{
		"actions":    []string{"Microsoft.ContainerService/*", "Microsoft.Authorization/*/read", joinAction},
		"notActions": denied, "dataActions": []string{}, "notDataActions": []string{},
	}}})
}

func (c *cluster) usesSubnet(id string) bool {
	for _, p := range c.pools {
		if slices.ContainsFunc(subnetProperties, func(name string) bool { return id != "" && strings.EqualFold(p.text(name), id) }) {
			return true
		}
	}
	return false
}
