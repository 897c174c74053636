package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"go.temporal.io/sdk/client"
	"k8s.io/klog/v2"

	"github.com/poolroll/poolroll/workers/internal/monitor"
	"github.com/poolroll/poolroll/workers/internal/state"
)

// Session is a process's part in an installation.
type Session struct {
	// Temporal keeps working across a change of host. Close closes it.
	Temporal client.Client

	config Config
	// folder is "" with external servers.
	folder    state.Folder
	namespace string
	monitor   *monitor.Monitor
	failed    chan error
	started   teardown
	close     func() error
}

// Open returns once Temporal answers and all that the role runs has started.
// ctx bounds only that wait: the session lasts until Close.
func Open(ctx context.Context, config Config) (*Session, error) {
	servers, err := externalServers(config.Role)
	if err != nil {
		return nil, err
	}
	s := newSession(config)
	s.namespace = client.DefaultNamespace
	if servers.temporal.HostPort == "" {
		err = s.openEmbedded(ctx)
	} else {
		s.namespace = cmp.Or(servers.temporal.Namespace, s.namespace)
		err = s.openExternal(ctx, servers)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.monitor.Enter(monitor.Running)
	return s, nil
}

func newSession(config Config) *Session {
	s := &Session{config: config, monitor: monitor.New(), failed: make(chan error, 1)}
	s.close = sync.OnceValue(func() error {
		s.monitor.Enter(monitor.Stopping)
		return s.started.run()
	})
	return s
}

// UI returns the URL of the Temporal UI, or "" if none is known. It changes with the host.
func (s *Session) UI() string {
	if s.folder == "" {
		return ""
	}
	endpoints, err := s.folder.HostNotice().Read()
	if err != nil {
		s.config.Logger.Warn("Cannot read the host's endpoints", "error", err)
	}
	return endpoints.UI
}

// Link returns a run's page in the Temporal UI, or "" if the UI is unknown. POOLROLL_UI_URL says where people reach it.
func (s *Session) Link(workflowID, runID string) string {
	ui := strings.TrimRight(cmp.Or(os.Getenv("POOLROLL_UI_URL"), s.UI()), "/")
	if ui == "" {
		return ""
	}
	return fmt.Sprintf("%s/namespaces/%s/workflows/%s/%s/timeline", ui, url.PathEscape(s.namespace), url.PathEscape(workflowID), runID)
}

// Served reports whether upgrades go on with nobody following them: a serve
// runs on the state folder, or the servers are external.
func (s *Session) Served() bool {
	if s.folder == "" {
		return true
	}
	held, err := s.folder.ServeLock().Held()
	if err != nil {
		s.config.Logger.Warn("Cannot tell whether a serve runs", "error", err)
	}
	return held && err == nil
}

// Failed yields an error if the session can no longer do what its role asks.
func (s *Session) Failed() <-chan error { return s.failed }

// Close stops all that the session runs. Workflows carry on under the next host.
func (s *Session) Close() error { return s.close() }

func (s *Session) fail(err error) {
	select {
	case s.failed <- err:
	default: // The first cause is enough.
	}
}

// adoptLogger returns logger or a silent one, and sends client-go's logs there
// rather than to the terminal.
func adoptLogger(logger *slog.Logger) *slog.Logger {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	klog.SetSlogLogger(logger)
	return logger
}

// teardown is how to stop what has been started.
type teardown []func() error

func (t *teardown) add(stop func() error) { *t = append(*t, stop) }

func (t *teardown) addFunc(stop func()) {
	t.add(func() error {
		stop()
		return nil
	})
}

// spawn runs task until the teardown, which waits for it.
func (t *teardown) spawn(task func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	t.addFunc(func() {
		cancel()
		running.Wait()
	})
}

// run stops everything, the latest first.
func (t *teardown) run() error {
	var failures []error
	for _, stop := range slices.Backward(*t) {
		failures = append(failures, stop())
	}
	*t = nil
	return errors.Join(failures...)
}
