package workers

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/workers/internal/httpserver"
	"github.com/poolroll/poolroll/workers/internal/webhook"
)

// webhookGrace lets a request that has arrived reach NATS.
const webhookGrace = 5 * time.Second

// WebhookConfig says where the incoming webhook listens. Who may call it comes
// from the environment.
type WebhookConfig struct {
	// Listen is a HOST:PORT. Without it, Serve takes a free loopback port beside the
	// built-in servers, and runs no webhook with external ones.
	Listen string
	// CertFile and KeyFile turn TLS on. They are read for each connection, so they
	// can be renewed in place.
	CertFile, KeyFile string
}

// RunWebhook stores the clouds' events in the NATS at NATS_URL, and returns nil
// when ctx ends. It fails if NATS cannot be reached at the start, and waits out
// later outages.
func RunWebhook(ctx context.Context, config Config) error {
	callers, err := requireCallers()
	if err := cmp.Or(err, requireNATS("the webhook")); err != nil {
		return err
	}
	return runOnBus(ctx, config, func(s *Session, bus *events.Bus) error {
		_, err := s.startWebhook(callers, bus, webhookGrace, &s.started)
		return err
	})
}

func callersFromEnvironment() (webhook.Callers, error) {
	callers := webhook.Callers{
		// A secret from a file often ends in a newline, which no header can carry.
		Secret:         strings.TrimSpace(os.Getenv("POOLROLL_WEBHOOK_SECRET")),
		Audience:       os.Getenv("POOLROLL_PUBSUB_AUDIENCE"),
		ServiceAccount: os.Getenv("POOLROLL_PUBSUB_SERVICE_ACCOUNT"),
		KeysURL:        cmp.Or(os.Getenv("POOLROLL_PUBSUB_KEYS_URL"), webhook.GoogleKeys),
	}
	if (callers.Audience == "") != (callers.ServiceAccount == "") {
		return callers, fmt.Errorf("%w: set both POOLROLL_PUBSUB_AUDIENCE and POOLROLL_PUBSUB_SERVICE_ACCOUNT, or neither", ErrSettings)
	}
	if keys, err := url.Parse(callers.KeysURL); err != nil || keys.Host == "" || keys.Scheme != "https" && keys.Scheme != "http" {
		return callers, fmt.Errorf("%w: POOLROLL_PUBSUB_KEYS_URL is not a URL; unset it to use %s", ErrSettings, webhook.GoogleKeys)
	}
	return callers, nil
}

func requireCallers() (webhook.Callers, error) {
	callers, err := callersFromEnvironment()
	if err == nil && callers.Secret == "" && callers.Audience == "" {
		err = fmt.Errorf("%w: the webhook would admit nobody; set POOLROLL_WEBHOOK_SECRET, or POOLROLL_PUBSUB_AUDIENCE and POOLROLL_PUBSUB_SERVICE_ACCOUNT", ErrSettings)
	}
	return callers, err
}

// startWebhook returns the webhook's URL.
func (s *Session) startWebhook(callers webhook.Callers, bus *events.Bus, grace time.Duration, started *teardown) (string, error) {
	secure, err := s.config.Webhook.tls()
	if err != nil {
		return "", err
	}
	handler := webhook.New(callers, bus, s.config.Logger, s.monitor.WebhookCounter())
	// An address that somebody chose is for a proxy or a cloud, which the secret admits.
	port := httpserver.Port{Address: cmp.Or(s.config.Webhook.Listen, "127.0.0.1:0"), TLS: secure, Private: s.config.Webhook.Listen == ""}
	server, err := httpserver.Start(port, handler, s.config.Logger, s.fail)
	if err != nil {
		return "", fmt.Errorf("%w: cannot serve the webhook; give it a free HOST:PORT: %w", ErrSettings, err)
	}
	started.add(func() error { return server.Stop(grace) })
	s.config.Logger.Info("The webhook is ready", "url", server.URL)
	return server.URL, nil
}

func (c WebhookConfig) tls() (*tls.Config, error) {
	if c.CertFile == "" && c.KeyFile == "" {
		return nil, nil
	}
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		return &certificate, err
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("%w: --tls-cert and --tls-key must name a certificate and its key, in PEM: %w", ErrSettings, err)
	}
	return &tls.Config{GetCertificate: load, MinVersion: tls.VersionTLS12}, nil
}

// startOwnWebhook runs the webhook beside the built-in servers. The URL that it
// returns carries the secret if that is the folder's own.
func (h *host) startOwnWebhook(bus *events.Bus) (string, error) {
	callers, err := callersFromEnvironment()
	if err != nil {
		return "", err
	}
	query := ""
	if callers.Secret == "" {
		if callers.Secret, err = h.folder.WebhookSecret(); err != nil {
			return "", fmt.Errorf("keep the webhook's secret: %w", err)
		}
		query = "?" + url.Values{webhook.SecretParameter: {callers.Secret}}.Encode()
	}
	address, err := h.startWebhook(callers, bus, quickGrace, &h.running)
	return address + query, err
}
