package spec

import (
	"slices"
	"time"
)

// Policy is the lists that a file gives at the top, for a cluster or for a
// pool. Unlike settings they add up: a pool has those of every level above it.
type Policy struct {
	Waive  []Waiver `json:"waive,omitempty" yaml:"waive"`
	Checks []Check  `json:"checks,omitempty" yaml:"checks"`
}

// PolicyFor returns all that applies to a pool, with the cluster's name and labels filled into its checks.
func (u Upgrade) PolicyFor(cluster Cluster, pool string) Policy {
	own := PoolChoiceOf(cluster, pool)
	return Policy{
		Waive:  slices.Concat(u.Waive, cluster.Waive, own.Waive),
		Checks: fillChecks(slices.Concat(u.Checks, cluster.Checks, own.Checks), cluster),
	}
}

// DefaultCheckTimeout is how long a check may fail, if the file does not say.
const DefaultCheckTimeout = Duration(10 * time.Minute)

// CheckTokenPrefix starts the name of every variable that a check may send. Any
// other would let whoever writes a file read the worker's own credentials.
const CheckTokenPrefix = "POOLROLL_CHECK_"

// Check is a test of health that must pass before a roll advances. It has
// exactly one of HTTP and Prometheus.
type Check struct {
	Name       string           `json:"name" yaml:"name"`
	HTTP       *HTTPCheck       `json:"http,omitempty" yaml:"http"`
	Prometheus *PrometheusCheck `json:"prometheus,omitempty" yaml:"prometheus"`
	// Timeout is how long it may fail before the roll stops.
	Timeout Duration `json:"timeout,omitzero" yaml:"timeout"`
	// TokenFrom names the worker's environment variable that holds a bearer token.
	TokenFrom string `json:"tokenFrom,omitempty" yaml:"tokenFrom"`
}

// HTTPCheck passes if a GET answers with a 2xx status.
type HTTPCheck struct {
	URL string `json:"url" yaml:"url"`
}

// PrometheusCheck passes if a query has a result, all of it within the bounds.
type PrometheusCheck struct {
	URL   string   `json:"url" yaml:"url"`
	Query string   `json:"query" yaml:"query"`
	Min   *float64 `json:"min,omitempty" yaml:"min"`
	Max   *float64 `json:"max,omitempty" yaml:"max"`
}

// Admits reports whether a sample is within the bounds. NaN is not.
func (c PrometheusCheck) Admits(value float64) bool {
	return (c.Min == nil || value >= *c.Min) && (c.Max == nil || value <= *c.Max)
}
