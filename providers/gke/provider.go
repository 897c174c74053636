// Package gke rolls the node pools of Google Kubernetes Engine. It changes
// pools through the GKE API, and single machines through the managed instance
// group that a pool has in each of its zones.
package gke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	compute "cloud.google.com/go/compute/apiv1"
	container "cloud.google.com/go/container/apiv1"
	beta "google.golang.org/api/container/v1beta1"
	"google.golang.org/api/option"

	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/trust"
)

const (
	envContainerEndpoint   = "POOLROLL_GOOGLE_CONTAINER_ENDPOINT"
	envComputeEndpoint     = "POOLROLL_GOOGLE_COMPUTE_ENDPOINT"
	envProjectsEndpoint    = "POOLROLL_GOOGLE_RESOURCE_MANAGER_ENDPOINT"
	envIAMEndpoint         = "POOLROLL_GOOGLE_IAM_ENDPOINT"
	envUserinfoEndpoint    = "POOLROLL_GOOGLE_USERINFO_ENDPOINT"
	envRecommenderEndpoint = "POOLROLL_GOOGLE_RECOMMENDER_ENDPOINT"
	envCAFile              = trust.Variable

	// requestTimeout bounds the SDK's list calls, which ignore their context.
	requestTimeout = 20 * time.Second
)

// Without the email scope, the API server knows a service account only by its
// number, and RBAC bindings to its address do not match.
var scopes = []string{
	"https://www.googleapis.com/auth/cloud-platform",
	"https://www.googleapis.com/auth/userinfo.email",
}

type provider struct {
	location spec.GKE
	tokens   auth.TokenProvider

	// transport signs nothing. client does, and serves the calls that bypass the SDK's types.
	transport http.RoundTripper
	client    *http.Client
	services  services
	// snapshots serve every pool of the cluster.
	snapshots *calls.Joint[snapshot]
	// shapes holds an instance template's shape by its link.
	shapes sync.Map

	clusters          *container.ClusterManagerClient
	beta              *beta.Service
	instanceGroups    *compute.InstanceGroupManagersClient
	zoneOperations    *compute.ZoneOperationsClient
	globalTemplates   *compute.InstanceTemplatesClient
	regionalTemplates *compute.RegionInstanceTemplatesClient
}

// Open returns the provider of one cluster, signed in with Application Default
// Credentials. The provider outlives ctx.
func Open(ctx context.Context, location spec.GKE) (providers.Provider, error) {
	if err := checkLocation(location); err != nil {
		return nil, err
	}
	p, err := open(ctx, location)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func open(ctx context.Context, location spec.GKE) (*provider, error) {
	services, err := findServices()
	if err != nil {
		return nil, err
	}
	transport, err := trust.Transport()
	if err != nil {
		return nil, err
	}
	creds, err := credentials.DetectDefault(&credentials.DetectOptions{
		Scopes: scopes,
		Client: &http.Client{Transport: transport, Timeout: requestTimeout},
	})
	if err != nil {
		return nil, noCredential()
	}
	creds.TokenProvider = classifiedTokens{creds.TokenProvider}
	limit, err := defaultLimit.WithRateFrom(envCallRate)
	if err != nil {
		return nil, err
	}
	rations := rationing{budget: calls.BudgetOf(services.container+"/"+location.Project, limit), next: transport}
	client, err := httptransport.NewClient(&httptransport.Options{Credentials: creds, BaseRoundTripper: rations, DisableTelemetry: true})
	if err != nil {
		return nil, providers.Errorf(providers.Refused, "set up the Google Cloud client: %v", err)
	}
	client.Timeout = requestTimeout

	p := &provider{location: location, tokens: creds, transport: transport, client: client, services: services}
	p.snapshots = calls.NewJoint(p.readSnapshot)
	if err := p.connect(context.WithoutCancel(ctx)); err != nil {
		return nil, providers.Errorf(providers.Refused, "set up the Google Cloud clients: %v", err)
	}
	return p, nil
}

func (p *provider) connect(ctx context.Context) error {
	client := option.WithHTTPClient(p.client)
	onCompute := option.WithEndpoint(p.services.compute)
	var errs [6]error
	p.clusters, errs[0] = container.NewClusterManagerRESTClient(ctx, client, option.WithEndpoint(p.services.container))
	p.instanceGroups, errs[1] = compute.NewInstanceGroupManagersRESTClient(ctx, client, onCompute)
	p.zoneOperations, errs[2] = compute.NewZoneOperationsRESTClient(ctx, client, onCompute)
	p.globalTemplates, errs[3] = compute.NewInstanceTemplatesRESTClient(ctx, client, onCompute)
	p.regionalTemplates, errs[4] = compute.NewRegionInstanceTemplatesRESTClient(ctx, client, onCompute)
	p.beta, errs[5] = beta.NewService(ctx, client, option.WithEndpoint(p.services.container+"/"))
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	// By default the SDK sends a pool's deletion again after a server fault,
	// when our check that the pool is empty is no longer fresh.
	p.clusters.CallOptions.DeleteNodePool = nil
	return nil
}

// The SDK puts names into a URL's path as they are. A project that belongs to
// a domain is spelt example.com:name.
var pathSegment = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]*$`)

func checkLocation(location spec.GKE) error {
	for _, field := range []struct{ key, value string }{
		{"project", location.Project}, {"location", location.Location}, {"cluster", location.Cluster},
	} {
		if !pathSegment.MatchString(field.value) {
			return providers.Errorf(providers.Refused,
				"gke.%s is %q: give the bare name, in lowercase letters, digits and hyphens", field.key, field.value)
		}
	}
	return nil
}

// services are the addresses of Google's APIs. Only the doctor calls projects, iam and userinfo.
type services struct {
	container, compute, projects, iam, userinfo string
	// recommender is empty if only the others are overridden. A token for another host must not go to Google's.
	recommender string
}

func findServices() (found services, err error) {
	var errs [6]error
	found.container, errs[0] = endpoint(envContainerEndpoint, "https://container.googleapis.com")
	found.compute, errs[1] = endpoint(envComputeEndpoint, "https://compute.googleapis.com")
	found.projects, errs[2] = endpoint(envProjectsEndpoint, "https://cloudresourcemanager.googleapis.com")
	found.iam, errs[3] = endpoint(envIAMEndpoint, "https://iam.googleapis.com")
	found.userinfo, errs[4] = endpoint(envUserinfoEndpoint, "https://openidconnect.googleapis.com")
	found.recommender, errs[5] = endpoint(envRecommenderEndpoint, "https://recommender.googleapis.com")
	others := []string{envContainerEndpoint, envComputeEndpoint, envProjectsEndpoint, envIAMEndpoint, envUserinfoEndpoint}
	if isSet := func(variable string) bool { return os.Getenv(variable) != "" }; !isSet(envRecommenderEndpoint) && slices.ContainsFunc(others, isSet) {
		found.recommender = ""
	}
	return found, cmp.Or(errs[:]...)
}

func endpoint(variable, fallback string) (string, error) {
	value := os.Getenv(variable)
	if value == "" {
		return fallback, nil
	}
	if parsed, err := url.Parse(value); err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return "", providers.Errorf(providers.Refused, "%s is not an HTTPS address: set it to one like %s, or unset it", variable, fallback)
	}
	return strings.TrimSuffix(value, "/"), nil
}

func (p *provider) locationPath() string {
	return fmt.Sprintf("projects/%s/locations/%s", p.location.Project, p.location.Location)
}

func (p *provider) clusterPath() string { return p.locationPath() + "/clusters/" + p.location.Cluster }

func (p *provider) poolPath(pool string) string { return p.clusterPath() + "/nodePools/" + pool }

func (p *provider) operationPath(name string) string { return p.locationPath() + "/operations/" + name }

// linkPart returns the name that follows a collection in a resource's URL, or
// "" if the URL has no such collection.
func linkPart(link, collection string) string {
	_, path, _ := strings.Cut(link, "/projects/")
	parts := strings.Split("projects/"+path, "/")
	for i := 0; i+1 < len(parts); i += 2 {
		if parts[i] == collection {
			return parts[i+1]
		}
	}
	return ""
}
