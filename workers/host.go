package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"
	"go.temporal.io/sdk/client"

	"github.com/poolroll/poolroll/workers/internal/embedded"
	"github.com/poolroll/poolroll/workers/internal/state"
	"github.com/poolroll/poolroll/workers/internal/supervise"
	"github.com/poolroll/poolroll/workflows"
)

// host runs the embedded servers whenever it is this process's turn. A serve
// comes before a follower, and a follower before a reader.
type host struct {
	*Session
	logs io.Writer
	// ready is closed once this process is the host, with a worker.
	ready   chan struct{}
	running teardown
	waited  bool
}

// standBy takes its turns until ctx ends, and returns any failure to stop.
func (h *host) standBy(ctx context.Context) error {
	look := h.hostIfVacant
	if h.config.Role == Read {
		look = h.readIfVacant
	}
	for {
		if err := look(ctx); err != nil {
			if !errors.Is(err, ErrSettings) {
				// The servers' own errors seldom name a fault of the disk or the database.
				err = cmp.Or(h.checkStorage(ctx), h.folder.Explain(err))
			}
			stopErr := h.running.run()
			h.fail(err)
			return stopErr
		}
		if supervise.Sleep(ctx, lookInterval) != nil {
			return h.running.run()
		}
	}
}

// hostIfVacant hosts until ctx ends, unless another process has the turn.
func (h *host) hostIfVacant(ctx context.Context) error {
	if h.config.Role == Follow {
		if served, err := h.folder.ServeLock().Held(); served || err != nil {
			return err
		}
	}
	release, err := h.folder.HostLock().Try()
	if err != nil {
		return err
	}
	if release == nil {
		if h.config.Role == Serve && !h.waited {
			h.config.Logger.Info("Another poolroll is the host; waiting to take over when it ends", "folder", h.folder)
		}
		h.waited = true
		return nil
	}
	h.running.add(release)
	if err := h.start(ctx); err != nil {
		return err
	}
	close(h.ready)
	<-ctx.Done()
	return nil
}

func (h *host) start(ctx context.Context) error {
	if err := h.folder.HostNotice().Clear(); err != nil {
		return err
	}
	if err := h.claimDatabase(ctx); err != nil {
		return err
	}
	server, err := h.startTemporal()
	if err != nil {
		return err
	}
	serverLog := slog.New(slog.NewTextHandler(h.logs, nil))
	ui, err := embedded.StartUI(server.Address, serverLog)
	if err != nil {
		return err
	}
	h.running.add(ui.Stop)
	nats, err := embedded.StartNATS(h.folder.Streams(), serverLog)
	if err != nil {
		return err
	}
	h.running.addFunc(nats.Stop)

	temporal, err := client.DialContext(ctx, h.embeddedOptions(server.Address))
	if err != nil {
		return fmt.Errorf("the built-in Temporal does not answer; see %s: %w", h.folder.Log(), err)
	}
	h.running.addFunc(temporal.Close)
	// A database made by an earlier version may lack some.
	if err := registerSearchAttributes(ctx, temporal, embedded.Namespace); err != nil {
		return err
	}
	bus, err := openBus(ctx, natsAccess{urls: nats.URL}, h.config.Logger, h.fail, &h.running)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return embedded.DamagedStreams(h.folder.Streams(), err)
	}
	if err != nil {
		return err
	}
	h.monitor.Require("Temporal", probeTemporal(temporal, embedded.Namespace))
	h.monitor.Require("NATS", bus.probe)
	if err := h.startWork(temporal, bus.Bus, quickGrace, &h.running); err != nil {
		return err
	}
	endpoints := state.Endpoints{Temporal: temporalScheme + server.Address, UI: ui.URL, NATS: nats.URL}
	if h.config.Role == Serve {
		if endpoints.Webhook, err = h.startOwnWebhook(bus.Bus); err != nil {
			return err
		}
	}
	return h.post(ctx, h.folder.HostNotice(), endpoints)
}

// claimDatabase waits for any reader to make way.
func (h *host) claimDatabase(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hostLimit)
	defer cancel()
	release, err := h.folder.DatabaseLock().Wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return h.stuck()
	}
	if err != nil {
		return err
	}
	h.running.add(release)
	return nil
}

// readIfVacant starts Temporal alone if nobody has the database, and stops it
// when a host wants that.
func (h *host) readIfVacant(ctx context.Context) error {
	wanted, err := h.folder.HostLock().Held()
	switch {
	case err != nil:
		return err
	case wanted:
		return h.running.run()
	case len(h.running) > 0:
		return nil
	}
	release, err := h.folder.DatabaseLock().Try()
	if release == nil {
		return err
	}
	h.running.add(release)
	server, err := h.startTemporal()
	if err != nil {
		return err
	}
	return h.post(ctx, h.folder.ReaderNotice(), state.Endpoints{Temporal: temporalScheme + server.Address})
}

func (h *host) startTemporal() (*embedded.Temporal, error) {
	if err := cmp.Or(h.folder.CheckOwner(), h.folder.CheckWritable()); err != nil {
		return nil, err
	}
	server, err := embedded.StartTemporal(h.folder.Database(), workflows.SearchAttributes(), h.logs)
	if err == nil {
		h.running.add(server.Stop)
	}
	return server, err
}

func (h *host) post(ctx context.Context, notice state.Notice, endpoints state.Endpoints) error {
	release, err := notice.Post(ctx, endpoints)
	if err == nil {
		h.running.add(release)
	}
	return err
}
