// Package embedded runs Temporal, its UI and NATS in this process, on free
// loopback ports that are private to its user.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/testing/freeport"
	"go.temporal.io/server/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/poolroll/poolroll/workers/internal/private"
)

const (
	// Namespace is the one namespace of the embedded Temporal.
	Namespace = "default"

	loopback    = "127.0.0.1"
	clusterName = "active"
	storeName   = "sqlite"
	startLimit  = 30 * time.Second
)

// neededServices leaves out Temporal's own worker service, which runs nothing that an upgrade needs.
var neededServices = []string{string(primitives.FrontendService), string(primitives.HistoryService), string(primitives.MatchingService)}

// Temporal is a running server.
type Temporal struct {
	// Address is the frontend's host and port.
	Address string
	server  temporal.Server
}

// StartTemporal serves the database at path, which no other server may be using.
// If there is none it makes one, with these Keyword search attributes.
func StartTemporal(path string, keywords []string, logs io.Writer) (*Temporal, error) {
	if err := private.SelfTest(); err != nil {
		return nil, err
	}
	store, err := openDatabase(path, keywords)
	if err != nil {
		return nil, err
	}

	// With fixed members, a start never waits for those of a server that was killed.
	members := map[primitives.ServiceName]static.Hosts{}
	services := map[string]config.Service{}
	for _, name := range temporal.DefaultServices {
		port := freeport.MustGetFreePort()
		members[primitives.ServiceName(name)] = static.SingleLocalHost(address(port))
		services[name] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: loopback}}
	}
	frontend := members[primitives.FrontendService].Self

	server, err := temporal.NewServer(
		temporal.WithConfig(serverConfig(store, frontend, services)),
		temporal.ForServices(neededServices),
		temporal.WithStaticHosts(members),
		temporal.WithDynamicConfigClient(tuning()),
		temporal.WithLogger(serverLogger(logs)),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
	)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	if err := server.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start Temporal on %s: %w", path, err), server.Stop())
	}
	// A service that is stopped before it has begun to serve ends the whole process.
	for _, name := range neededServices {
		if err := awaitServing(members[primitives.ServiceName(name)].Self); err != nil {
			return nil, errors.Join(fmt.Errorf("start Temporal's %s service on %s: %w", name, path, err), server.Stop())
		}
	}
	return &Temporal{Address: frontend, server: server}, nil
}

// awaitServing waits for gRPC's handshake, since the port is open sooner.
func awaitServing(address string) (err error) {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	ctx, cancel := context.WithTimeout(context.Background(), startLimit)
	defer cancel()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		if !conn.WaitForStateChange(ctx, state) {
			return fmt.Errorf("no answer after %s", startLimit)
		}
	}
	return nil
}

// Stop returns once the server has left the database alone.
func (t *Temporal) Stop() error { return t.server.Stop() }

func serverConfig(store *config.SQL, frontend string, services map[string]config.Service) *config.Config {
	return &config.Config{
		Global:       config.Global{Membership: config.Membership{BroadcastAddress: loopback}},
		Services:     services,
		PublicClient: config.PublicClient{HostPort: frontend},
		Persistence: config.Persistence{
			DefaultStore:     storeName,
			VisibilityStore:  storeName,
			NumHistoryShards: 1,
			DataStores:       map[string]config.DataStore{storeName: {SQL: store}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
	}
}

func serverLogger(logs io.Writer) log.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	encoder := zapcore.NewConsoleEncoder(format)
	core := zapcore.NewTee(
		zapcore.NewCore(encoder, zapcore.AddSync(logs), zap.WarnLevel),
		// A fatal error ends the process, which must not go without a word.
		zapcore.NewCore(encoder, os.Stderr, zap.FatalLevel),
	)
	// Stragglers of a stopped server still write after the log is closed.
	return log.NewZapLogger(zap.New(core, zap.ErrorOutput(zapcore.AddSync(io.Discard))))
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
