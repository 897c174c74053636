package sandbox

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// restart is the cluster's cloud.RestartFunc.
func (c *cluster) restart(ctx context.Context, minor string, outage time.Duration) error {
	from := c.machines.Minor()
	if err := c.plane.Restart(ctx, minor, outage); err != nil || c.karpenter == nil {
		return err
	}
	return c.plane.Await(ctx, "the NodeClasses", func(ctx context.Context) error { return c.karpenter.Follow(ctx, from, minor) })
}

// serveRestart answers the command of that name, once the API server serves again.
func (s *sandbox) serveRestart(w http.ResponseWriter, r *http.Request) {
	name, minor := r.FormValue("cluster"), r.FormValue("version")
	at := slices.IndexFunc(s.clusters, func(c *cluster) bool { return c.spec.Name == name })
	outage, err := time.ParseDuration(r.FormValue("outage"))
	switch unserved := spec.CheckMinor(minor); {
	case at < 0:
		http.Error(w, fmt.Sprintf("--cluster: the sandbox has none called %q", name), http.StatusBadRequest)
	case unserved != nil:
		http.Error(w, "--version: "+unserved.Error(), http.StatusBadRequest)
	case err != nil || outage < 0:
		http.Error(w, "--outage: give a duration that is not negative", http.StatusBadRequest)
	default:
		if err := s.clusters[at].machines.RestartAt(minor, outage); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}
