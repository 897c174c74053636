// Package workers is poolroll's wiring. It gives a process a Temporal client
// and, as its role asks, runs the worker, the event router, the node agents, the
// webhook and the embedded servers.
package workers

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
)

// Role is what a process does for upgrades.
type Role int

// The roles.
const (
	// Read starts no worker. If no host runs, it runs Temporal alone on the state
	// folder, until it closes or a host wants the folder.
	Read Role = iota
	// Follow hosts if nobody does. Otherwise it uses the host, and takes over when
	// that ends. With external servers it is the same as Read.
	Follow
	// Serve hosts, once any follower that does has ended. With external servers it
	// runs the worker, the router and the agents.
	Serve
	// Work runs the worker and the router, and needs external servers.
	Work
)

// Config says how a process takes part. The addresses of external servers come
// from the environment: Temporal's and NATS' usual settings.
type Config struct {
	// StateDir holds the embedded servers' data. The default is DefaultStateDir.
	StateDir string
	Role     Role
	// Logger gets the logs of poolroll, the Temporal SDK and client-go. The default
	// is the log file in the state folder, or none with external servers. The
	// embedded servers always log to that file.
	Logger *slog.Logger
	// NoAgents leaves the node agents out, for clusters that run their own.
	NoAgents bool
	// MetricsListen is the HOST:PORT of /metrics, /healthz and /readyz. The default is none.
	MetricsListen string
	// Webhook is for Serve and RunWebhook.
	Webhook WebhookConfig
}

var (
	// ErrNoState is what Read finds where nothing has run yet.
	ErrNoState = errors.New("no upgrade has run here yet")
	// ErrSettings marks an error that a change to the environment would mend.
	ErrSettings = errors.New("bad settings")
)

// DefaultStateDir returns $POOLROLL_STATE_DIR, or else poolroll under
// $XDG_STATE_HOME or ~/.local/state. It is "" if none of those is set.
func DefaultStateDir() string {
	return cmp.Or(
		os.Getenv("POOLROLL_STATE_DIR"),
		under(os.Getenv("XDG_STATE_HOME"), "poolroll"),
		under(os.Getenv("HOME"), ".local/state/poolroll"),
	)
}

func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}
