// Package cloud is what an emulated cloud implements, and what it is given: clusters, machines
// that turn into Nodes, faults, and a drain for the cloud's own rolls.
//
// Each cloud's package has one constructor:
//
//	func New(ctx context.Context, cfg cloud.Config) (cloud.Emulator, error)
//
// It is always called, also with no clusters, and before any API server is up. It builds the pools
// of each cluster's Spec, launches their machines at its PoolMinor, and writes its credential files
// into Dir. An error from it is reported as a mistake in the sandbox file. ctx ends with the sandbox.
package cloud

import (
	"log/slog"
	"net/http"
	"strconv"
	"time"
)

// The Kubernetes versions of a cluster that names none. Ask a Cluster for its own Minor and PoolMinor.
const (
	// ControlPlaneVersion is that of the API servers' binary.
	ControlPlaneVersion = "1.36.3"
	// ControlPlaneMinor is the minor of ControlPlaneVersion.
	ControlPlaneMinor = "1.36"
	// OldMinor is the minor that pools start at. The patch is the emulator's choice.
	OldMinor = "1.35"
)

// Config is what an emulator is given.
type Config struct {
	// URL is where the emulator is served, like https://127.0.0.1:41234. Each cloud has its own port.
	URL string
	// CAFile is the PEM file of the authority behind URL. It is the same for all clouds.
	CAFile string
	// Dir is the sandbox's folder, as an absolute path. Name files in it after the cloud.
	Dir string
	// Clusters are those on this cloud, in the file's order.
	Clusters []*Cluster
	// Log goes to the sandbox's log file, which also has a line for every request.
	Log *slog.Logger
}

// Emulator is one cloud with all its clusters. Every method may be called concurrently.
type Emulator interface {
	// Handler serves all of the cloud's APIs, sign-in included.
	http.Handler
	// Env returns the variables that lead the cloud's SDK here, and empty values for those that
	// would lead it elsewhere. Clouds that return the same name must agree on its value.
	Env() []Var
	// Location returns what goes under the cluster's aks, gke or eks key in an upgrade file.
	Location(cluster string) map[string]string
	// ZoneName returns what a cluster's Nodes call the zone of this number.
	ZoneName(cluster string, number int) string
	// Pools returns the cluster's pools as they are now, empty ones included.
	Pools(cluster string) []Pool
	// Authenticate says whose bearer token a client showed to the cluster's API server. That user
	// is an administrator. The API server remembers a yes for ten seconds.
	Authenticate(cluster, token string) (user string, ok bool)
}

// Var is an environment variable.
type Var struct{ Name, Value string }

// Pool is a pool as `show` lists it. Terminated machines are left out by the caller.
type Pool struct {
	Name     string
	Machines []*Machine
}

// CallRate returns a variable that gives a client the rate of calls that it would have on the real cloud,
// in proportion to the clock of the slowest cluster. It is never below the real rate.
func (c Config) CallRate(name string, perRealSecond float64) Var {
	second := time.Nanosecond
	for _, cluster := range c.Clusters {
		second = max(second, min(time.Second, cluster.Scale(time.Second)))
	}
	return Var{Name: name, Value: strconv.FormatFloat(perRealSecond/second.Seconds(), 'f', 2, 64)}
}
