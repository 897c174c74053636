// Package sandbox puts control planes and emulated clouds together, and tells others where they are.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/controlplane"
	"github.com/poolroll/poolroll/sandbox/internal/copied"
	"github.com/poolroll/poolroll/sandbox/internal/karpenter"
	"github.com/poolroll/poolroll/sandbox/internal/manifest"
	"github.com/poolroll/poolroll/sandbox/internal/metrics"
	"github.com/poolroll/poolroll/sandbox/internal/pki"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// Options are the flags of `up`.
type Options struct {
	File, Dir       string
	HeartbeatFactor float64
}

// InputError is a mistake in a flag or a file.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

type sandbox struct {
	file      string
	heartbeat controlplane.Heartbeat
	clusters  []*cluster
	emulators []cloud.Emulator
	// karpenterPath is empty unless a cluster has a NodePool.
	karpenterPath string
	// clock is that of the clusters that are copies.
	clock *clock.Clock

	dir      folder
	identity pki.Identity
	log      *slog.Logger
	// closers are called when all has stopped, last first.
	closers []func() error
}

type cluster struct {
	spec     spec.Cluster
	objects  []manifest.Object
	plane    *controlplane.Plane
	machines *cloud.Cluster
	emulator cloud.Emulator
	// metrics is nil unless the file asks for it.
	metrics *server
	// karpenter is nil unless the cluster has a NodePool.
	karpenter *karpenter.Cloud
	// copy is nil unless the cluster is one.
	copy *clusterCopy
	// started is closed when the first machines have their Nodes.
	started, ready chan struct{}
}

// Up runs a sandbox until ctx ends, which is no error, or until one of its parts fails.
func Up(ctx context.Context, options Options, progress io.Writer) (err error) {
	s, err := load(options)
	if err != nil {
		return InputError{err}
	}
	defer func() {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
	}()
	if err := s.claim(options.Dir); err != nil {
		return InputError{fmt.Errorf("--dir: %w", err)}
	}
	life, end := context.WithCancel(ctx)
	defer end()
	if err := s.assemble(life); err != nil {
		return err
	}
	if err := s.run(life, progress); ctx.Err() == nil {
		return err
	}
	return nil
}

// load reads and checks all that can be checked before anything is written or started.
func load(options Options) (*sandbox, error) {
	heartbeat, err := controlplane.NewHeartbeat(options.HeartbeatFactor)
	if err != nil {
		return nil, fmt.Errorf("--heartbeat-factor: %w", err)
	}
	file, err := spec.Load(options.File)
	if err != nil {
		return nil, err
	}
	s := &sandbox{file: options.File, heartbeat: heartbeat, clock: clock.New(file.Speed)}
	for i, c := range file.Clusters {
		objects, err := manifest.Load(c.Manifests)
		if err != nil {
			return nil, fmt.Errorf("%s: clusters[%d]: manifests: %w", options.File, i, err)
		}
		if c.HasKarpenter() {
			if s.karpenterPath, err = karpenter.FindProgram(); err != nil {
				return nil, fmt.Errorf("%s: clusters[%d] has a Karpenter pool, but %w", options.File, i, err)
			}
		}
		added := &cluster{spec: c, objects: objects, started: make(chan struct{}), ready: make(chan struct{})}
		if err := added.loadCopy(s.clock); err != nil {
			return nil, fmt.Errorf("%s: clusters[%d]: copy: %w", options.File, i, err)
		}
		s.clusters = append(s.clusters, added)
	}
	return s, nil
}

// assemble gives every part its address, starts the clouds, and writes the files that lead to them.
func (s *sandbox) assemble(ctx context.Context) (err error) {
	if s.identity, err = pki.New("poolroll-sandbox"); err != nil {
		return err
	}
	if err := writeFile(s.dir.ca(), s.identity.CA); err != nil {
		return err
	}
	control, err := s.listen()
	if err != nil {
		return err
	}
	for _, c := range s.clusters {
		c.plane, err = controlplane.New(controlplane.Config{
			Dir:              s.dir.cluster(c.spec.Name),
			Heartbeat:        s.heartbeat,
			Minor:            cloud.FirstMinor(c.spec),
			DeprecatedAPIs:   c.spec.DeprecatedAPIs,
			QuickAutoscaling: c.spec.Metrics,
			ReviewURL:        control.url + reviewPath + c.spec.Name,
			ReviewCA:         s.identity.CA,
			Restore:          c.restorer(),
		})
		if err != nil {
			return err
		}
		s.closers = append(s.closers, c.plane.Close)
		c.machines = cloud.NewCluster(ctx, c.spec, c.plane.Server, c.plane.Client, s.log)
		c.machines.Restart = c.restart
		if c.copy != nil {
			c.copy.log = s.log
			c.machines.Copy(c.copy.Copy, s.clock)
		}
		if c.spec.Metrics {
			if c.metrics, err = s.listen(); err != nil {
				return err
			}
			c.metrics.serve(metrics.Handler(c.plane.Client))
		}
	}
	if err := s.startClouds(ctx); err != nil {
		return err
	}
	for _, c := range s.clusters {
		var source *copied.Copy
		if c.copy != nil {
			source = c.copy.Copy
			c.copy.realZones = c.copy.MoveTo(func(number int) string { return c.emulator.ZoneName(c.spec.Name, number) })
		}
		if c.spec.HasKarpenter() {
			if c.karpenter, err = karpenter.NewCloud(c.machines, c.emulator.Location(c.spec.Name)["region"], source); err != nil {
				return err
			}
		}
	}
	control.serve(s.controlHandler())
	return errors.Join(writeFile(s.dir.control(), []byte(control.url)), s.writeAccessFiles())
}

func (s *sandbox) run(ctx context.Context, progress io.Writer) error {
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	if slices.ContainsFunc(s.clusters, func(c *cluster) bool { return c.copy != nil }) {
		go s.clock.Run(ctx)
	}
	for _, c := range s.clusters {
		group.Go(func() error { return c.blame(c.plane.Run(ctx, c.populate)) })
		if c.karpenter != nil {
			group.Go(func() error { return c.blame(c.runKarpenter(ctx, s.karpenterPath)) })
		}
	}
	group.Go(func() error {
		for _, c := range s.clusters {
			select {
			case <-c.ready:
			case <-ctx.Done():
				return nil
			}
		}
		if err := writeFile(s.dir.ready(), nil); err != nil {
			return err
		}
		_, err := fmt.Fprintf(progress, "The sandbox is ready after %s. In another shell:\n  . %s\n  poolroll upgrade -f %s\n",
			time.Since(began).Round(100*time.Millisecond), shellQuote(s.dir.env()), shellQuote(s.dir.fleet()))
		if err == nil {
			<-ctx.Done()
		}
		return errors.Join(err, removeFile(s.dir.ready()))
	})
	return group.Wait()
}

func (c *cluster) blame(err error) error {
	if err != nil {
		return fmt.Errorf("cluster %s: %w", c.spec.Name, err)
	}
	return nil
}

func (c *cluster) runKarpenter(ctx context.Context, path string) error {
	select {
	case <-c.started:
		return c.karpenter.Run(ctx, c.plane, path)
	case <-ctx.Done():
		return nil
	}
}

// populate adds workloads only when all Nodes are there, or the first Node would get every pod.
func (c *cluster) populate(ctx context.Context) error {
	if err := c.machines.Start(ctx); err != nil {
		return err
	}
	close(c.started)
	if c.copy != nil {
		if err := c.bringToLife(ctx); err != nil {
			return err
		}
	}
	if c.karpenter != nil {
		if err := c.karpenter.AwaitClaims(ctx, c.plane); err != nil {
			return err
		}
	}
	if err := c.plane.AwaitNodes(ctx); err != nil {
		return err
	}
	if c.metrics != nil {
		if err := metrics.Register(ctx, c.plane.Client, c.plane.REST, int32(c.metrics.listener.Addr().(*net.TCPAddr).Port)); err != nil {
			return err
		}
	}
	if err := manifest.Apply(ctx, c.plane.REST, c.objects); err != nil {
		return InputError{err}
	}
	// The manifests may hold Nodes of their own.
	if err := c.plane.AwaitNodes(ctx); err != nil {
		return err
	}
	settled := c.plane.AwaitPlacement
	if c.copy != nil {
		settled = c.plane.AwaitStatuses
	}
	if err := settled(ctx); err != nil {
		return err
	}
	close(c.ready)
	return nil
}
