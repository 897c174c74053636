// Package httpserver serves HTTP with limits on what a slow caller can hold.
package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/poolroll/poolroll/workers/internal/private"
)

// Port says where a server listens, and for whom.
type Port struct {
	Address string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Private keeps a loopback address from other users and from web pages. Any
	// other address is there to be called from elsewhere.
	Private bool
}

// Server is a running server.
type Server struct {
	// URL reaches it from this machine.
	URL    string
	server *http.Server
}

// Start listens on the port. It calls fail if the server ends before Stop.
func Start(port Port, handler http.Handler, logger *slog.Logger, fail func(error)) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", port.Address)
	if err != nil {
		return nil, err
	}
	bound := listener.Addr().(*net.TCPAddr)
	scheme, host := "http://", bound.IP.String()
	if bound.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if port.Private && bound.IP.IsLoopback() {
		// No path takes an order by GET, so a link may lead to any.
		listener, handler = private.Listener(listener, logger), private.Handler(handler, func(string) bool { return true })
	}
	if port.TLS != nil {
		scheme, listener = "https://", tls.NewListener(listener, port.TLS)
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       15 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(err)
		}
	}()
	return &Server{URL: scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port)) + "/", server: server}, nil
}

// Stop gives requests this long to finish, and then cuts them off.
func (s *Server) Stop(grace time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if s.server.Shutdown(ctx) == nil {
		return nil
	}
	return s.server.Close()
}
