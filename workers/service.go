package workers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/workers/internal/httpserver"
	"github.com/poolroll/poolroll/workers/internal/monitor"
)

// quickGrace is how long a stop waits for work that is safe to cut off.
const quickGrace = 250 * time.Millisecond

// startMonitor serves metrics and probes if that is asked for. It goes before
// all else, so that they answer through a slow start and a slow stop.
func (s *Session) startMonitor() error {
	if s.config.MetricsListen == "" {
		return nil
	}
	server, err := httpserver.Start(httpserver.Port{Address: s.config.MetricsListen}, s.monitor.Handler(), s.config.Logger, s.fail)
	if err != nil {
		return fmt.Errorf("%w: cannot serve metrics; give --metrics-listen a free HOST:PORT: %w", ErrSettings, err)
	}
	s.started.add(func() error { return server.Stop(quickGrace) })
	s.config.Logger.Info("Serving metrics and probes", "url", server.URL)
	return nil
}

// runOnBus is the life of a process that needs NATS and no Temporal. It calls
// start, and returns nil when ctx ends.
func runOnBus(ctx context.Context, config Config, start func(*Session, *events.Bus) error) (err error) {
	s := newSession(config)
	s.config.Logger = adoptLogger(config.Logger)
	defer func() { err = errors.Join(err, s.Close()) }()
	access, err := natsFromEnvironment()
	if err != nil {
		return err
	}
	if err := s.startMonitor(); err != nil {
		return err
	}
	bus, err := openBus(ctx, access, s.config.Logger, s.fail, &s.started)
	if err != nil {
		return err
	}
	s.monitor.Require("NATS", bus.probe)
	if err := start(s, bus.Bus); err != nil {
		return err
	}
	s.monitor.Enter(monitor.Running)
	select {
	case err := <-s.failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

func requireNATS(who string) error {
	if os.Getenv("NATS_URL") == "" {
		return fmt.Errorf("%w: %s needs NATS_URL; set it to the NATS that the workers use", ErrSettings, who)
	}
	return nil
}
