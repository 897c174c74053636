package embedded

import (
	"crypto/subtle"
	"log/slog"
	"net"

	"github.com/nats-io/nats-server/v2/server"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/resource"
	"go.uber.org/fx"

	"github.com/poolroll/poolroll/workers/internal/private"
)

// Temporal has no option for its listeners, and its authorizer guards only the
// frontend. But it builds each service from DefaultOptions, so this guards them all.
func init() {
	resource.DefaultOptions = fx.Options(resource.DefaultOptions, fx.Decorate(func(listener net.Listener, logger log.Logger) net.Listener {
		return private.Listener(listener, log.NewSlogLogger(logger))
	}))
}

// natsGate asks for the right user as well as the password, which other users can
// see in the arguments of a program that was given the URL.
type natsGate struct {
	user, password string
	server         *server.Server
	logger         *slog.Logger
}

// Check implements server.Authentication.
func (g *natsGate) Check(client server.ClientAuthentication) bool {
	offered := client.GetOpts()
	return offered.Username == g.user && subtle.ConstantTimeCompare([]byte(offered.Password), []byte(g.password)) == 1 &&
		private.Admits(g.server.Addr(), client.RemoteAddress(), g.logger)
}
