package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/csrf"
	"github.com/temporalio/ui-server/v2/server/headers"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"

	"github.com/poolroll/poolroll/workers/internal/private"
)

// UI is a running Temporal UI.
type UI struct {
	URL    string
	server *http.Server
}

// StartUI serves the UI of the Temporal at this address.
func StartUI(temporalAddress string, logger *slog.Logger) (*UI, error) {
	routes, err := uiRoutes(temporalAddress)
	if err != nil {
		return nil, fmt.Errorf("start the Temporal UI: %w", err)
	}
	listener, err := net.Listen("tcp", address(0))
	if err != nil {
		return nil, fmt.Errorf("start the Temporal UI: %w", err)
	}
	// The pages hold long polls open, so a reply has no time limit.
	server := &http.Server{
		Handler:           private.Handler(routes, isPage),
		ReadHeaderTimeout: startLimit,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := server.Serve(private.Listener(listener, logger)); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("The Temporal UI has stopped", "error", err)
		}
	}()
	return &UI{URL: "http://" + listener.Addr().String(), server: server}, nil
}

// Stop closes the UI's port and connections.
func (u *UI) Stop() error { return u.server.Close() }

// isPage leaves out the API, and the route that shows any text that its URL holds.
func isPage(path string) bool {
	return !strings.HasPrefix(path, "/api/") && !strings.HasPrefix(path, "/render")
}

// uiRoutes stands in for the UI's own server, which opens a port that cannot be
// guarded. It leaves out sign-in and CORS.
func uiRoutes(temporalAddress string) (http.Handler, error) {
	config, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		TemporalGRPCAddress: temporalAddress,
		EnableUI:            true,
		DefaultNamespace:    Namespace,
		DisableNewsFetch:    true,
		// Batches are the work of Temporal's worker service, which is not running.
		BatchActionsDisabled: true,
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}

	const secureCookie = false // The pages come over plain HTTP.
	routes := echo.New()
	routes.Use(middleware.Recover(), middleware.Gzip(), middleware.Secure(),
		csrf.EnsureTokenCookie(secureCookie), middleware.CSRFWithConfig(csrf.MiddlewareConfig(config, secureCookie)))
	route.SetHealthRoute(routes)
	route.SetRenderRoute(routes, "")
	return routes, errors.Join(
		route.SetAPIRoutes(routes, config, []api.Middleware{headers.WithForwardHeaders([]string{"Caller-Type"})}),
		route.SetUIRoutes(routes, "", assets),
	)
}
