// Package aks emulates Entra sign-in and the part of Azure Resource Manager that serves AKS.
package aks

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// otherTenant knows the application too, and owns no subscription.
const otherTenant = "44444444-4444-4444-8444-444444444444"

const (
	tenant        = "11111111-1111-4111-8111-111111111111"
	clientID      = "22222222-2222-4222-8222-222222222222"
	objectID      = "55555555-5555-4555-8555-555555555555"
	subscription  = "33333333-3333-4333-8333-333333333333"
	resourceGroup = "Sandbox"
	region        = "eastus"

	clusterRoute = "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.ContainerService/managedClusters/{cluster}"
	poolRoute    = clusterRoute + "/agentPools/{pool}"
)

type emulator struct {
	*http.ServeMux
	cfg cloud.Config
	// life ends the operations that are still running when the sandbox stops.
	life context.Context
	// secret is the service principal's, and signingKey signs its tokens.
	secret, signingKey string
	// session counts the sign-outs. A token holds only in the session that issued it.
	session       atomic.Int64
	secretExpired atomic.Bool
	// clusters is keyed by lower-case name, and never changes.
	clusters map[string]*cluster
	// actions are all those that a call can need.
	actions []string
	needed  *cloud.Ledger

	// mu guards the fields below, and every cluster's pools.
	mu         sync.Mutex
	operations map[string]*operation
	// The subscription's two allowances.
	calls, polls bucket
}

var _ cloud.Session = (*emulator)(nil)

type cluster struct {
	*cloud.Cluster
	uid    string
	pools  map[string]*pool
	extras clusterExtras
	// running is the one operation that the cluster has at a time.
	running *operation
	plane   controlPlane
}

// New returns an Azure subscription that holds the clusters.
func New(ctx context.Context, cfg cloud.Config) (cloud.Emulator, error) {
	needed, err := cloud.NewLedger(filepath.Join(cfg.Dir, permissionsFile), cfg.Log)
	if err != nil {
		return nil, err
	}
	e := &emulator{
		ServeMux: http.NewServeMux(), cfg: cfg, life: ctx, secret: rand.Text(), signingKey: rand.Text(),
		clusters: map[string]*cluster{}, operations: map[string]*operation{}, needed: needed,
	}
	e.HandleFunc("GET /{tenant}/v2.0/.well-known/openid-configuration", e.discover)
	e.HandleFunc("POST /{tenant}/oauth2/v2.0/token", e.issueToken)
	e.HandleFunc("GET "+operationsPath+"{id}", e.serve(e.getOperation))
	e.HandleFunc("GET /subscriptions/{subscription}/providers/Microsoft.ContainerService/managedClusters", e.serve(e.listClusters))
	e.HandleFunc("GET "+versionsPath, e.serve(e.listVersions))
	// A pattern cannot end in a fixed part after a scope of any length.
	e.HandleFunc("GET /", e.serve(e.listPermissions))
	e.actions = []string{pollAction, joinAction, permissionsAction, versionsAction}
	for _, route := range []struct {
		pattern, action string
		handle          func(*call) reply
	}{
		{"GET " + clusterRoute, clusterActions + "read", e.getCluster},
		{"PUT " + clusterRoute, clusterActions + "write", e.putCluster},
		{"GET " + clusterRoute + "/upgradeProfiles/default", clusterActions + "upgradeProfiles/read", getPlaneUpgrades},
		{"POST " + clusterRoute + "/listClusterUserCredential", clusterActions + "listClusterUserCredential/action", e.userCredential},
		{"GET " + clusterRoute + "/maintenanceConfigurations", clusterActions + "maintenanceConfigurations/read", e.listMaintenance},
		{"GET " + clusterRoute + "/agentPools", poolActions + "read", e.listPools},
		{"GET " + poolRoute, poolActions + "read", withPool(getPool)},
		{"PUT " + poolRoute, poolActions + "write", e.putPool},
		{"DELETE " + poolRoute, poolActions + "delete", e.deletePool},
		{"GET " + poolRoute + "/machines", poolActions + "machines/read", withPool(e.listMachines)},
		{"GET " + poolRoute + "/upgradeProfiles/default", poolActions + "upgradeProfiles/read", withPool(getUpgradeProfile)},
		{"POST " + poolRoute + "/deleteMachines", poolActions + "deleteMachines/action", withPool(e.deleteMachines)},
		{"POST " + poolRoute + "/upgradeNodeImageVersion", poolActions + "upgradeNodeImageVersion/action", withPool(e.upgradeImage)},
		{"POST " + poolRoute + "/abort", poolActions + "abort/action", withPool(e.abort)},
	} {
		e.HandleFunc(route.pattern, e.serve(e.withCluster(route.action, route.handle)))
		if !slices.Contains(e.actions, route.action) {
			e.actions = append(e.actions, route.action)
		}
	}
	for _, core := range cfg.Clusters {
		key := strings.ToLower(core.Spec.Name)
		if e.clusters[key] != nil {
			return nil, fmt.Errorf("cluster %q: Azure ignores letter case, so this name is used twice: rename one", core.Spec.Name)
		}
		c := &cluster{Cluster: core, uid: newID(), pools: map[string]*pool{}}
		c.plane.eTag = newID()
		e.clusters[key] = c
		if err := cmp.Or(c.checkDenials(e.actions), c.seed()); err != nil {
			return nil, fmt.Errorf("cluster %q: %w", core.Spec.Name, err)
		}
	}
	return e, nil
}

func (e *emulator) Env() []cloud.Var {
	return []cloud.Var{
		{Name: "AZURE_AUTHORITY_HOST", Value: e.cfg.URL},
		{Name: "AZURE_TENANT_ID", Value: tenant},
		{Name: "AZURE_CLIENT_ID", Value: clientID},
		{Name: "AZURE_CLIENT_SECRET", Value: e.secret},
		// This keeps the default chain from probing for a managed identity.
		{Name: "AZURE_TOKEN_CREDENTIALS", Value: "EnvironmentCredential"},
		{Name: "AZURE_REGIONAL_AUTHORITY_NAME"},
		{Name: "MSAL_FORCE_REGION"},
		{Name: "POOLROLL_AZURE_ENDPOINT", Value: e.cfg.URL},
		{Name: "POOLROLL_AZURE_PRIVATE_AUTHORITY", Value: "true"},
		e.cfg.CallRate("POOLROLL_AZURE_CALL_RATE", 0.9),
		{Name: "POOLROLL_CA_FILE", Value: e.cfg.CAFile},
	}
}

func (*emulator) ZoneName(_ string, number int) string { return zoneName(number) }

func zoneName(number int) string { return fmt.Sprintf("%s-%d", region, number) }

func (e *emulator) Location(cluster string) map[string]string {
	return map[string]string{"subscription": subscription, "resourceGroup": resourceGroup, "cluster": cluster}
}

func (e *emulator) Pools(name string) []cloud.Pool {
	e.mu.Lock()
	defer e.mu.Unlock()
	var pools []cloud.Pool
	if c := e.clusters[strings.ToLower(name)]; c != nil {
		for _, p := range c.sortedPools() {
			pools = append(pools, cloud.Pool{Name: p.name, Machines: p.existing()})
		}
	}
	return pools
}

func (c *cluster) id() string {
	return "/subscriptions/" + subscription + "/resourceGroups/" + resourceGroup +
		"/providers/Microsoft.ContainerService/managedClusters/" + c.Spec.Name
}

func (c *cluster) nodeResourceGroup() string {
	return "MC_" + resourceGroup + "_" + c.Spec.Name + "_" + region
}
