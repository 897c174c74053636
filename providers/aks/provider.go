// Package aks is the provider for Azure Kubernetes Service. It makes cluster and agent-pool
// calls only: AKS does not support changes to the scale sets behind them.
package aks

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
	"github.com/poolroll/poolroll/providers/internal/trust"
)

// The settings for which the SDK has no variable of its own.
const (
	envEndpoint         = "POOLROLL_AZURE_ENDPOINT"
	envPrivateAuthority = "POOLROLL_AZURE_PRIVATE_AUTHORITY"
	envCAFile           = trust.Variable
)

const publicEndpoint = "https://management.azure.com"

// readRetries keep a call within a few seconds. The SDK gives up at once on a
// Retry-After above MaxRetryDelay, which then goes back in the error.
var readRetries = policy.RetryOptions{MaxRetries: 3, RetryDelay: 150 * time.Millisecond, MaxRetryDelay: time.Second}

type provider struct {
	at          spec.AKS
	endpoint    string
	credential  azcore.TokenCredential
	clusters    *armcontainerservice.ManagedClustersClient
	pools       *armcontainerservice.AgentPoolsClient
	machines    *armcontainerservice.MachinesClient
	maintenance *armcontainerservice.MaintenanceConfigurationsClient
	// pipeline carries what the typed clients cannot: a pool with fields that
	// they do not know, and a poll of an operation's own address.
	pipeline runtime.Pipeline
	// knownRegion saves a call on each read of a group. A cluster never moves.
	knownRegion atomic.Pointer[string]
	// listing is the cluster's pools. The two memories are by pool, and a list of machines has the pool's count for its stamp.
	listing      *calls.Joint[[]*pool]
	lastPools    calls.Memory[profileStamp, pool]
	lastMachines calls.Memory[int, machineList]
	now          func() time.Time
}

// Open returns the provider for one cluster, which signs in through Azure's
// default credential chain, to the cluster's tenant if it names one. It makes no call.
func Open(_ context.Context, at spec.AKS) (providers.Provider, error) {
	if at.Subscription == "" || at.ResourceGroup == "" || at.Cluster == "" {
		return nil, providers.Errorf(providers.Refused, "aks: set subscription, resourceGroup and cluster")
	}
	p, err := open(at)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func open(at spec.AKS) (*provider, error) {
	settings, err := readSettings()
	if err != nil {
		return nil, err
	}
	options := &azidentity.DefaultAzureCredentialOptions{
		ClientOptions:            azcore.ClientOptions{Transport: settings.transport, Retry: readRetries},
		DisableInstanceDiscovery: settings.privateAuthority,
	}
	if at.Tenant != "" {
		options.AdditionallyAllowedTenants = []string{at.Tenant}
	}
	chain, err := azidentity.NewDefaultAzureCredential(options)
	if err != nil {
		return nil, providers.Errorf(providers.Denied, "sign in to Azure: %s", cloudtext.OneLine(err.Error()))
	}
	return connect(at, settings, explainedCredential{chain, at.Tenant})
}

func connect(at spec.AKS, settings settings, credential azcore.TokenCredential) (*provider, error) {
	rations := rationingOf(at.Subscription, settings)
	options := &arm.ClientOptions{
		ClientOptions: azcore.ClientOptions{
			PerCallPolicies:  []policy.Policy{askOnce{}},
			PerRetryPolicies: []policy.Policy{rations},
			Transport:        settings.transport,
			Retry:            readRetries,
			Cloud: cloud.Configuration{Services: map[cloud.ServiceName]cloud.ServiceConfiguration{
				cloud.ResourceManager: {Endpoint: settings.endpoint, Audience: settings.endpoint},
			}},
		},
		// Registering a resource provider would change the subscription.
		DisableRPRegistration: true,
	}
	factory, err := armcontainerservice.NewClientFactory(at.Subscription, credential, options)
	if err != nil {
		return nil, failure("set up the AKS clients", err)
	}
	core, err := arm.NewClient("poolroll", "v1.0.0", credential, options)
	if err != nil {
		return nil, failure("set up the AKS clients", err)
	}
	p := &provider{
		at: at, endpoint: settings.endpoint, credential: credential, pipeline: core.Pipeline(), now: time.Now,
		clusters:    factory.NewManagedClustersClient(),
		pools:       factory.NewAgentPoolsClient(),
		machines:    factory.NewMachinesClient(),
		maintenance: factory.NewMaintenanceConfigurationsClient(),
	}
	p.listing = calls.NewJoint(p.lookAtPools)
	return p, nil
}

type settings struct {
	endpoint         string
	privateAuthority bool
	transport        policy.Transporter
	limit            calls.Limit
}

func readSettings() (settings, error) {
	s := settings{endpoint: strings.TrimSuffix(cmp.Or(os.Getenv(envEndpoint), publicEndpoint), "/")}
	address, err := url.Parse(s.endpoint)
	if err != nil || address.Host == "" || s.endpoint != "https://"+address.Host {
		return s, providers.Errorf(providers.Refused, "%s must be https:// and a host, like %s", envEndpoint, publicEndpoint)
	}
	private := cmp.Or(os.Getenv(envPrivateAuthority), "false")
	s.privateAuthority, err = strconv.ParseBool(private)
	if err != nil {
		return s, providers.Errorf(providers.Refused, "%s is %q: set it to true or false", envPrivateAuthority, private)
	}
	s.limit, err = defaultLimit.WithRateFrom(envCallRate)
	if err != nil {
		return s, err
	}
	transport, err := trust.Transport()
	s.transport = &http.Client{Transport: transport}
	return s, err
}

// get reads a path and query that the typed clients cannot. A token goes only to the configured endpoint.
func (p *provider) get(ctx context.Context, what, path string, into any) error {
	request, err := runtime.NewRequest(ctx, http.MethodGet, p.endpoint+path)
	if err != nil {
		return failure(what, err)
	}
	response, err := p.pipeline.Do(request) //nolint:bodyclose // The SDK's pipeline has read and closed it.
	if err != nil {
		return failure(what, err)
	}
	if !runtime.HasStatusCode(response, http.StatusOK) {
		return failure(what, runtime.NewResponseError(response))
	}
	if err := runtime.UnmarshalAsJSON(response, into); err != nil {
		return failure(what, err)
	}
	return nil
}
