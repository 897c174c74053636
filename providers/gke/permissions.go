package gke

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

// rollPermissions are needed on the project by every strategy. Even native withdraws a failed roll's launches.
var rollPermissions = []string{
	"compute.instanceGroupManagers.get", "compute.instanceGroupManagers.update", "compute.instanceTemplates.get",
	"compute.zoneOperations.get", "compute.zoneOperations.list",
	"container.clusters.get", "container.clusters.list", "container.clusters.update",
	"container.operations.get", "container.operations.list",
}

// Identity sends the token alone: with a quota project, Google would want a permission on that too.
func (p *provider) Identity(ctx context.Context) (string, error) {
	const doing = "ask Google Cloud who is signed in"
	client := &http.Client{Transport: p.sign(p.transport), Timeout: requestTimeout}
	reply, err := query(ctx, client, http.MethodGet, p.services.userinfo+"/v1/userinfo", nil)
	if err != nil {
		return "", failure(err, doing, "")
	}
	var user struct {
		Email string `json:"email"`
	}
	if json.Unmarshal(reply, &user) != nil || user.Email == "" {
		return "", providers.Errorf(providers.Refused, "%s: the reply has no email address", doing)
	}
	return user.Email, nil
}

// member names who is signed in as an IAM binding does, or is a placeholder if Google does not say.
func (p *provider) member(ctx context.Context) string {
	email, err := p.Identity(ctx)
	switch {
	case err != nil:
		return "MEMBER"
	case strings.HasSuffix(email, ".gserviceaccount.com"):
		return "serviceAccount:" + email
	default:
		return "user:" + email
	}
}

func (p *provider) TestPermissions(ctx context.Context, group string, strategy spec.Strategy) ([]probe.Permission, error) {
	// The project can be tested even by someone who may not read the cluster.
	cluster, err := p.cluster(ctx)
	var pool *containerpb.NodePool
	if err == nil {
		pool, err = requirePool(cluster, group)
	}
	if err != nil && !failures.LacksPermission(err) {
		return nil, err
	}
	names := slices.Clone(rollPermissions)
	if dnsEndpoint(cluster) != "" {
		names = append(names, connectPermission)
	}
	permissions, err := p.testOnProject(ctx, names...)
	if err != nil {
		return nil, err
	}
	if last := &permissions[len(permissions)-1]; last.Name == connectPermission && hasAddress(cluster) {
		last.Without = "the cluster's DNS endpoint, so its IP address must answer this machine"
	}
	// Neither makes a pool.
	if strategy == spec.Native || strategy == spec.Direct {
		return permissions, nil
	}
	onAccount, err := p.testActAs(ctx, nodesAccount(cluster, pool))
	return append(permissions, onAccount...), err
}

// ControlPlanePermissions tests those that an upgrade of the control plane needs beyond a roll's.
func (p *provider) ControlPlanePermissions(ctx context.Context) ([]probe.Permission, error) {
	return p.testRole(ctx, "gke-control-plane.yaml", listInsights)
}

// projectNumber is in a name like gke-ID-NUMBER.LOCATION.gke.goog. The GKE API has no field for it.
var projectNumber = regexp.MustCompile(`^gke-[0-9a-f]+-(\d+)\.`)

// nodesAccount returns the address of a pool's service account, or "" if that is not known.
func nodesAccount(cluster *containerpb.Cluster, pool *containerpb.NodePool) string {
	if account := pool.GetConfig().GetServiceAccount(); account != "" && account != "default" {
		return account
	}
	if found := projectNumber.FindStringSubmatch(cluster.GetControlPlaneEndpointsConfig().GetDnsEndpointConfig().GetEndpoint()); found != nil {
		return found[1] + "-compute@developer.gserviceaccount.com"
	}
	return ""
}

func (p *provider) testActAs(ctx context.Context, account string) ([]probe.Permission, error) {
	if account != "" {
		grant := func(string) string {
			return fmt.Sprintf("gcloud iam service-accounts add-iam-policy-binding %s --role roles/iam.serviceAccountUser --member %s",
				account, p.member(ctx))
		}
		return p.testOn(ctx, p.services.iam, "projects/-/serviceAccounts/"+url.PathEscape(account), grant, actAs)
	}
	permissions, err := p.testOnProject(ctx, actAs)
	if err == nil && permissions[0].Outcome == probe.Failed {
		permissions[0].Outcome = probe.Untested
		permissions[0].Grant = ""
		permissions[0].Reason = "it is not granted on the project, and may be on the nodes' service account, whose address GKE does not give"
	}
	return permissions, err
}

func (p *provider) testOnProject(ctx context.Context, names ...string) ([]probe.Permission, error) {
	return p.testRole(ctx, "gke.yaml", names...)
}

// testRole tests permissions of one of the published roles on the project.
func (p *provider) testRole(ctx context.Context, file string, names ...string) ([]probe.Permission, error) {
	grant := func(name string) string {
		return fmt.Sprintf("add `- %s` to includedPermissions of a role on project %s, as in deploy/permissions/%s",
			name, p.location.Project, file)
	}
	return p.testOn(ctx, p.services.projects, "projects/"+p.location.Project, grant, names...)
}

// permissionList is the request of testIamPermissions, and its reply with those that are held.
type permissionList struct {
	Permissions []string `json:"permissions"`
}

func (p *provider) testOn(
	ctx context.Context, service, resource string, grant func(name string) string, names ...string,
) ([]probe.Permission, error) {
	held, err := p.heldOn(ctx, service, resource, names)
	if err != nil && !failures.Permanent(err) {
		return nil, err
	}
	permissions := make([]probe.Permission, len(names))
	for i, name := range names {
		permissions[i] = probe.Permission{Name: name, Resource: resource, Outcome: probe.Held}
		permission := &permissions[i]
		switch {
		case err != nil:
			permission.Outcome = probe.Untested
			permission.Reason = err.Error()
		case !slices.Contains(held, name):
			permission.Outcome = probe.Failed
			permission.Grant = grant(name)
		}
	}
	return permissions, nil
}

func (p *provider) heldOn(ctx context.Context, service, resource string, names []string) ([]string, error) {
	var held permissionList
	body, err := json.Marshal(permissionList{names})
	if err == nil {
		body, err = query(ctx, p.client, http.MethodPost, service+"/v1/"+resource+":testIamPermissions", body)
	}
	if err == nil {
		err = json.Unmarshal(body, &held)
	}
	if err != nil {
		return nil, failure(err, "test the permissions on "+resource, "")
	}
	return held.Permissions, nil
}
