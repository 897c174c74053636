// Package private keeps a loopback server to the user who runs it. It turns away
// the machine's other users, and the pages in that user's own browser.
package private

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/time/rate"
)

// refusals keeps strangers from filling the log.
var refusals = rate.Sometimes{First: 10, Interval: 10 * time.Second}

// Admits reports whether the far end of a connection may use the server, and logs why not.
func Admits(local, remote net.Addr, logger *slog.Logger) bool {
	err := checkPeer(local, remote)
	if err != nil {
		refusals.Do(func() { logger.Warn("Refused a connection", "to", local, "reason", err) })
	}
	return err == nil
}

// Listener closes the connections that Admits refuses, before a byte is read or written.
func Listener(inner net.Listener, logger *slog.Logger) net.Listener { return listener{inner, logger} }

type listener struct {
	net.Listener
	logger *slog.Logger
}

func (l listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || Admits(conn.LocalAddr(), conn.RemoteAddr(), l.logger) {
			return conn, err
		}
		_ = conn.Close() // An error from Accept would end the server.
	}
}

// SelfTest fails on a system where a server would refuse even its own process.
func SelfTest() (err error) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	conn, err := net.Dial("tcp", server.Addr().String())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if err := checkPeer(conn.RemoteAddr(), conn.LocalAddr()); err != nil {
		return fmt.Errorf("this system does not say which user makes a connection, so the built-in servers cannot be kept private; "+
			"mount /proc, or set TEMPORAL_ADDRESS and NATS_URL to use other servers: %w", err)
	}
	return nil
}
