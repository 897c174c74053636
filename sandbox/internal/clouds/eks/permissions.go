package eks

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
)

var (
	// launchPermissions are those of the trial launch with which Auto Scaling checks a template.
	launchPermissions = []string{"ec2:RunInstances", "ec2:CreateTags", "iam:PassRole"}
	// nodegroupPermissions are what EKS uses, as the caller, to check a new node group.
	nodegroupPermissions = []string{"iam:PassRole", "iam:GetRole", "iam:ListAttachedRolePolicies", "ec2:DescribeSubnets"}
	// remoteAccessPermissions are what it is presumed to use for an SSH key and its security groups.
	remoteAccessPermissions = []string{"ec2:DescribeKeyPairs", "ec2:DescribeSecurityGroups"}
)

const latticePermission = "vpc-lattice:RegisterTargets"

// queryNeeds returns what a call in the Query protocol needs beside its own action.
func queryNeeds(service, action string, f form) []string {
	if action == "CreateLaunchTemplate" && f.has("TagSpecification.1.ResourceType") {
		return []string{"ec2:CreateTags"}
	}
	if service != "autoscaling" {
		return nil
	}
	var needs []string
	if len(f.under("LaunchTemplate"))+len(f.under("MixedInstancesPolicy")) > 0 {
		needs = append(needs, launchPermissions...)
	}
	if action == "CreateAutoScalingGroup" && len(f.under("Tags")) > 0 {
		needs = append(needs, "autoscaling:CreateOrUpdateTags")
	}
	if f.has("RoleARN") || f.has("ServiceLinkedRoleARN") && path.Base(f.get("ServiceLinkedRoleARN")) != serviceRole {
		needs = append(needs, "iam:PassRole")
	}
	if action == "AttachTrafficSources" {
		needs = append(needs, latticePermission)
	}
	return needs
}

// restNeeds is queryNeeds for EKS's own API.
func restNeeds(action string, body []byte) []string {
	var request struct{ Tags, LaunchTemplate, RemoteAccess, ServiceAccountRoleArn json.RawMessage }
	if json.Unmarshal(body, &request) != nil {
		return nil // the handler refuses it, if it takes a body
	}
	var needs []string
	if action == "CreateNodegroup" {
		needs = append(needs, nodegroupPermissions...)
		if request.Tags != nil {
			needs = append(needs, "eks:TagResource")
		}
	}
	if request.ServiceAccountRoleArn != nil {
		needs = append(needs, "iam:PassRole")
	}
	if request.RemoteAccess != nil {
		needs = append(needs, remoteAccessPermissions...)
	}
	if request.LaunchTemplate != nil {
		needs = slices.Concat(needs, launchPermissions, []string{"ec2:DescribeLaunchTemplateVersions"})
	}
	return needs
}

// checkDenials refuses a name that would deny nothing.
func checkDenials(denied []string) error {
	known := slices.Concat(launchPermissions, nodegroupPermissions, slices.Collect(maps.Keys(queryActions)), []string{"ssm:GetParameter"},
		remoteAccessPermissions, []string{latticePermission}, slices.Collect(maps.Keys(iamActions)))
	for _, route := range restRoutes {
		known = append(known, "eks:"+route.action)
	}
	for _, name := range denied {
		if !slices.Contains(known, name) {
			return fmt.Errorf("faults.deny: no emulated call needs %q: write an IAM action such as eks:CreateNodegroup", name)
		}
	}
	return nil
}

// authorize checks a call against the cluster's denials.
func (e *emulator) authorize(r *region, c call, who identity) *apiError {
	for _, permission := range append([]string{c.service + ":" + c.action}, c.needs...) {
		e.needed.Note(permission)
		switch {
		case !r.cluster.Denies(permission):
		case c.service == "autoscaling" && slices.Contains(c.needs, "ec2:RunInstances") && slices.Contains(launchPermissions, permission):
			return fail(http.StatusForbidden, dialectOf(c.service).denied, "You are not authorized to use launch template")
		default:
			return denial(c, who, permission)
		}
	}
	return nil
}

func denial(c call, who identity, permission string) *apiError {
	return fail(http.StatusForbidden, dialectOf(c.service).denied,
		"User: %s is not authorized to perform: %s because no identity-based policy allows it", who.arn, permission)
}
