package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NATS is a running server with JetStream.
type NATS struct {
	// URL holds the server's only credential, which is new at each start.
	URL    string
	server *server.Server
}

// StartNATS serves the streams in dir, which no other server may be using.
func StartNATS(dir string, logger *slog.Logger) (*NATS, error) {
	gate := &natsGate{user: "poolroll", password: rand.Text(), logger: logger}
	nats, err := server.NewServer(&server.Options{
		ServerName: "poolroll",
		Host:       loopback,
		Port:       server.RANDOM_PORT,
		JetStream:  true,
		StoreDir:   dir,
		NoSigs:     true,
		// On a busy machine, the default of 2 s can pass before a client has said who it is.
		AuthTimeout: startLimit.Seconds(),
		// By default, NATS makes no stream unless the disk has room for all of them at their largest.
		JetStreamMaxStore: 1 << 50,

		CustomClientAuthentication: gate,
	})
	if err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	gate.server = nats
	log := natsLog{logger: logger.With("server", "nats"), fatal: make(chan string, 1)}
	nats.SetLogger(log, false, false)
	nats.Start()

	running := &NATS{server: nats}
	for deadline := time.Now().Add(startLimit); !nats.ReadyForConnections(50 * time.Millisecond); {
		if len(log.fatal) > 0 {
			running.Stop()
			return nil, DamagedStreams(dir, errors.New(<-log.fatal))
		}
		if time.Now().After(deadline) {
			running.Stop()
			return nil, fmt.Errorf("start NATS on %s: not ready after %s", dir, startLimit)
		}
	}
	running.URL = (&url.URL{Scheme: "nats", User: url.UserPassword(gate.user, gate.password), Host: nats.Addr().String()}).String()
	return running, nil
}

// Stop returns once the streams are on disk.
func (n *NATS) Stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

// natsLog passes on warnings and worse, and keeps the first fatal message.
type natsLog struct {
	logger *slog.Logger
	fatal  chan string
}

func (natsLog) Tracef(string, ...any)               {}
func (natsLog) Debugf(string, ...any)               {}
func (natsLog) Noticef(string, ...any)              {}
func (l natsLog) Warnf(format string, args ...any)  { l.logger.Warn(fmt.Sprintf(format, args...)) }
func (l natsLog) Errorf(format string, args ...any) { l.logger.Error(fmt.Sprintf(format, args...)) }

func (l natsLog) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}
