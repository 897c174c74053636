package workers

import (
	"context"
	"errors"
	"fmt"

	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/workers/internal/supervise"
)

// ErrNoBus means that no NATS server is running or named.
var ErrNoBus = errors.New("NATS is not at hand")

// WithBus runs use on the installation's NATS, for a role that has no bus of its
// own. The context that use gets ends if the connection is lost for good.
func (s *Session) WithBus(ctx context.Context, use func(context.Context, *events.Bus) error) (err error) {
	access, err := s.natsAccess()
	url := access.urls
	switch {
	case err != nil:
		return err
	case url == "" && s.folder == "":
		return fmt.Errorf("%w: %w; set NATS_URL to the one that the workers use", ErrSettings, ErrNoBus)
	case url == "":
		return fmt.Errorf("%w: %w; start poolroll serve, or an upgrade", ErrSettings, ErrNoBus)
	}

	var started teardown
	defer func() { err = errors.Join(err, started.run()) }()
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	bus, err := openBus(ctx, access, s.config.Logger, fail, &started)
	if err != nil {
		return err
	}
	if s.folder != "" {
		// The next host's NATS has another port and password.
		started.spawn(func(ctx context.Context) {
			for supervise.Sleep(ctx, 10*lookInterval) == nil {
				if now, err := s.folder.HostNotice().Read(); err == nil && now.NATS != url {
					fail(errors.New("the poolroll that hosted NATS has ended"))
				}
			}
		})
	}
	if err := use(running, bus.Bus); running.Err() == nil {
		return err
	}
	return context.Cause(running)
}

func (s *Session) natsAccess() (natsAccess, error) {
	if s.folder == "" {
		return natsFromEnvironment()
	}
	endpoints, err := s.folder.HostNotice().Read()
	return natsAccess{urls: endpoints.NATS}, err
}
