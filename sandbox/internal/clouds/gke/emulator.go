// Package gke emulates Google's sign-in, the GKE API, and the part of Compute
// Engine that holds a node pool's machines. Each cluster has its own project.
package gke

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

var _ cloud.Session = (*emulator)(nil)

type emulator struct {
	config   cloud.Config
	account  *account
	clusters map[string]*cluster // by project
	needed   *cloud.Ledger
	routes   *http.ServeMux
}

// New returns Google Cloud with the clusters of config.
func New(ctx context.Context, config cloud.Config) (cloud.Emulator, error) {
	account, err := newAccount(config)
	if err != nil {
		return nil, fmt.Errorf("make the Google service account: %w", err)
	}
	needed, err := cloud.NewLedger(filepath.Join(config.Dir, "logs", "gke.permissions"), config.Log)
	if err != nil {
		return nil, err
	}
	e := &emulator{config: config, account: account, clusters: map[string]*cluster{}, needed: needed, routes: http.NewServeMux()}
	for i, core := range config.Clusters {
		c, err := newCluster(ctx, core, i, config.URL)
		if err != nil {
			return nil, fmt.Errorf("cluster %q: %w", core.Spec.Name, err)
		}
		e.clusters[c.project] = c
		if c.ways != byIP {
			front, err := e.dnsEndpoint(c)
			if err != nil {
				return nil, fmt.Errorf("cluster %q: %w", core.Spec.Name, err)
			}
			e.routes.Handle("/dns/"+c.project+"/", front)
		}
	}
	e.route()
	return e, nil
}

func (e *emulator) route() {
	const (
		location = "/v1/projects/{project}/locations/{location}"
		named    = location + "/clusters/{cluster}"
		beta     = "/v1beta1/projects/{project}/locations/{location}/clusters/{cluster}"
		pool     = named + "/nodePools/{pool}"
		project  = "/compute/v1/projects/{project}"
		template = project + "/regions/" + region + "/instanceTemplates/{template}"
		zone     = project + "/zones/{zone}"
		group    = zone + "/instanceGroupManagers/{group}"
	)
	const (
		getCluster, updateCluster = "container.clusters.get", "container.clusters.update"
		getGroup, updateGroup     = "compute.instanceGroupManagers.get", "compute.instanceGroupManagers.update"
	)
	for pattern, m := range map[string]method{
		"GET " + location + "/serverConfig":           read((*cluster).serverConfig, "container.clusters.list"),
		"GET " + location + "/operations":             read((*cluster).listOperations, "container.operations.list"),
		"GET " + location + "/operations/{operation}": read((*cluster).getOperation, "container.operations.get"),

		"GET /v1/projects/{project}/locations/-/clusters": read((*cluster).list, "container.clusters.list"),
		"GET " + named:                            read((*cluster).get, getCluster),
		"GET " + beta:                             read((*cluster).get, getCluster),
		"GET " + beta + "/nodePools/{pool}":       read((*cluster).getPool, getCluster),
		"GET " + named + "/nodePools":             read((*cluster).listPools, getCluster),
		"GET " + pool:                             read((*cluster).getPool, getCluster),
		"GET " + group:                            read((*cluster).getGroup, getGroup),
		"POST " + group + "/listManagedInstances": read((*cluster).listInstances, getGroup),
		"GET " + group + "/listErrors":            read((*cluster).listErrors, getGroup),
		"GET " + zone + "/operations":             read((*cluster).listZoneOperations, "compute.zoneOperations.list"),
		"GET " + zone + "/operations/{operation}": read((*cluster).getZoneOperation, "compute.zoneOperations.get"),
		"GET " + template:                         read((*cluster).getTemplate, "compute.instanceTemplates.get"),

		"GET " + named + "/:fetchClusterUpgradeInfo": read((*cluster).clusterUpgradeInfo, getCluster),
		"GET " + pool + "/:fetchNodePoolUpgradeInfo": read((*cluster).poolUpgradeInfo, getCluster),

		"POST /v1/projects/{project}/:testIamPermissions":                           read((*cluster).testPermissions),
		"POST /v1/projects/{project}/serviceAccounts/{account}/:testIamPermissions": read((*cluster).testPermissions),

		"POST " + location + "/operations/{operation}/:cancel": change((*cluster).cancelOperation, updateCluster),

		"POST " + named + "/:updateMaster":         change((*cluster).updateMaster, updateCluster),
		"POST " + named + "/:setMaintenancePolicy": change((*cluster).setMaintenancePolicy, updateCluster),

		"GET " + location + "/insightTypes/google.container.DiagnosisInsight/insights": read((*cluster).listInsights, "recommender.containerDiagnosisInsights.list"),

		"PUT " + beta:                           change((*cluster).updateBeta, updateCluster),
		"POST " + named + "/:setResourceLabels": change((*cluster).setLabels, updateCluster),
		"POST " + named + "/nodePools":          change((*cluster).createPool, updateCluster, actAs),
		"PUT " + pool:                           change((*cluster).updatePool, updateCluster),
		"DELETE " + pool:                        change((*cluster).deletePool, updateCluster),
		"POST " + pool + "/:setAutoscaling":     change((*cluster).setAutoscaling, updateCluster),
		"POST " + pool + "/:setManagement":      change((*cluster).setManagement, updateCluster),
		"POST " + pool + "/:setSize":            change((*cluster).setSize, updateCluster),
		"POST " + pool + "/:completeUpgrade":    change((*cluster).completeUpgrade, updateCluster),
		"POST " + pool + "/:rollback":           change((*cluster).rollBackUpgrade, updateCluster),
		"POST " + group + "/createInstances":    change((*cluster).createInstances, updateGroup),
		"POST " + group + "/deleteInstances":    change((*cluster).deleteInstances, updateGroup),
	} {
		e.routes.Handle(pattern, e.serve(m))
	}
	e.routes.HandleFunc("POST /token", e.account.issueToken)
	e.routes.HandleFunc("GET /v1/userinfo", e.account.describe)
	e.routes.HandleFunc("/guarded/", dropConnection)
	e.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		reply(w, nil, notFound("The sandbox does not emulate %s %s.", r.Method, r.URL.Path))
	})
}

func (e *emulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A pattern cannot split NAME:verb, so the verb gets a segment of its own.
	colon := strings.LastIndex(r.URL.Path, ":")
	if colon > strings.LastIndex(r.URL.Path, "/") && !strings.HasPrefix(r.URL.Path, "/dns/") {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = r.URL.Path[:colon]+"/"+r.URL.Path[colon:], ""
	}
	e.routes.ServeHTTP(w, r)
}

func (e *emulator) Env() []cloud.Var {
	return []cloud.Var{
		{Name: "GOOGLE_APPLICATION_CREDENTIALS", Value: e.account.file},
		{Name: "POOLROLL_GOOGLE_CONTAINER_ENDPOINT", Value: e.config.URL},
		{Name: "POOLROLL_GOOGLE_COMPUTE_ENDPOINT", Value: e.config.URL},
		{Name: "POOLROLL_GOOGLE_RESOURCE_MANAGER_ENDPOINT", Value: e.config.URL},
		{Name: "POOLROLL_GOOGLE_IAM_ENDPOINT", Value: e.config.URL},
		{Name: "POOLROLL_GOOGLE_USERINFO_ENDPOINT", Value: e.config.URL},
		{Name: "POOLROLL_GOOGLE_RECOMMENDER_ENDPOINT", Value: e.config.URL},
		e.config.CallRate("POOLROLL_GOOGLE_CALL_RATE", 10),
		{Name: "POOLROLL_CA_FILE", Value: e.config.CAFile},
		// Even without the credentials file, the SDK then stays on loopback.
		{Name: "GCE_METADATA_HOST", Value: strings.TrimPrefix(e.config.URL, "https://")},
		{Name: "GOOGLE_CLOUD_UNIVERSE_DOMAIN"},
		{Name: "GOOGLE_CLOUD_QUOTA_PROJECT"},
	}
}

func (*emulator) ZoneName(_ string, number int) string { return zones[number-1] }

func (e *emulator) Location(name string) map[string]string {
	c := e.clusters[projectOf(name)]
	if c == nil {
		return nil
	}
	return map[string]string{"project": c.project, "location": c.location, "cluster": name}
}

func (e *emulator) Pools(name string) []cloud.Pool {
	c := e.clusters[projectOf(name)]
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var pools []cloud.Pool
	for _, p := range c.pools {
		pools = append(pools, cloud.Pool{Name: p.Name, Machines: p.machines()})
	}
	return pools
}

// Authenticate wants the email scope: without it a service account is only a
// number, to which no role is bound.
func (e *emulator) Authenticate(_, token string) (string, bool) {
	return accountEmail, e.account.allows(token, scopeCloud) && e.account.allows(token, scopeEmail)
}

// SignOut ends the session, as an organisation's limit on its length does.
func (e *emulator) SignOut() { e.account.expire() }

// SignIn writes a new credential over the file, as gcloud auth application-default login does.
func (e *emulator) SignIn() error { return e.account.renew() }
