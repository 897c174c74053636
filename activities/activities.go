// Package activities holds a roll's side effects. Each is a short pass that
// reads how things stand first, and so is safe to run twice.
package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/activities/internal/shared"
	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/providers"
)

// idleTime is how long a cluster stays watched after its last activity.
const idleTime = 2 * time.Minute

// Config is what the activities need. Planning needs only OpenProvider.
type Config struct {
	OpenProvider func(context.Context, spec.Location) (providers.Provider, error)
	Bus          *events.Bus
	Temporal     client.Client
	// Receivers get the notices. Notifier, if it is set, is one more that takes them all.
	Receivers []events.Receiver
	Notifier  *events.Notifier
	// Link returns a run's page in the Temporal UI, or "". It may be nil.
	Link func(workflowID, runID string) string
	// Archive is nil if no reports are kept.
	Archive Archive
	// Folder tells a state folder from its copies. It is empty with external servers.
	Folder string
}

// Activities are poolroll's activities. They keep connections, and nothing that a restart would miss.
type Activities struct {
	config        Config
	clouds        *shared.Values[spec.Location, providers.Provider]
	clusters      *shared.Values[spec.Location, *kube.Cluster]
	apis          *shared.Values[spec.Location, kube.API]
	installations *shared.Values[string, string]
	sightings     sightings
}

// New returns the activities. Close them when the worker has stopped.
func New(config Config) *Activities {
	a := &Activities{config: config}
	a.clouds = shared.New(idleTime, config.OpenProvider, func(providers.Provider) {})
	a.clusters = shared.New(idleTime, byLocation(a, kube.Connect), (*kube.Cluster).Close)
	a.apis = shared.New(idleTime, byLocation(a, kube.Dial), func(kube.API) {})
	a.installations = shared.New(idleTime, a.installationOf, func(string) {})
	return a
}

// Close stops watching clusters.
func (a *Activities) Close() {
	a.clusters.Close()
	a.apis.Close()
	a.clouds.Close()
	a.installations.Close()
}

// byLocation returns a way to connect to a cluster that gets its access from the cluster's cloud.
func byLocation[T any](
	a *Activities, connect func(context.Context, *rest.Config) (T, error),
) func(context.Context, spec.Location) (T, error) {
	return func(ctx context.Context, location spec.Location) (none T, err error) {
		cloud, err := a.clouds.Get(ctx, location)
		if err != nil {
			return none, err
		}
		access, err := cloud.Kubernetes(ctx)
		if err != nil {
			return none, err
		}
		connection, err := connect(ctx, access)
		if apierrors.IsUnauthorized(err) {
			err = fmt.Errorf("%w; %s", err, signin.Remedy(cloud, location))
		}
		return connection, err
	}
}

// cluster returns the watched copy of a cluster. It starts afresh if a watch has
// failed, since that copy would stand still and nobody would know.
func (a *Activities) cluster(ctx context.Context, location spec.Location) (*kube.Cluster, error) {
	cluster, err := a.clusters.Get(ctx, location)
	if err != nil || !cluster.WatchFailed() {
		return cluster, err
	}
	a.clusters.Forget(location)
	return a.clusters.Get(ctx, location)
}
