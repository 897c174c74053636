package controlplane

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// A term is one life of the API server and of the components that follow it.
type term struct {
	minor string
	// outage is the wait before it begins.
	outage time.Duration
	// serving is closed once its components are started.
	serving chan struct{}
}

// Restart is a cloud.RestartFunc. Before the first start is over, it waits for that.
func (p *Plane) Restart(ctx context.Context, minor string, outage time.Duration) error {
	next := term{minor, outage, make(chan struct{})}
	select {
	case p.restarts <- next:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-next.serving:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// serve runs a term until ctx ends, a component fails or a restart is asked for, and returns the next.
//
// The other components stop with the API server. Left running, their watches would back off for up to
// a minute, and the controller manager would count the outage against each node's grace period.
func (p *Plane) serve(ctx context.Context, t term, setUp func(context.Context) error, apiServerEnv ...string) (next term, err error) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	group, ctx := errgroup.WithContext(ctx)
	start := func(name string, flags []string, env ...string) {
		group.Go(func() error { return p.runChild(ctx, name, flags, env...) })
	}
	start(APIServer, atMinor(t.minor, p.apiServerFlags()), apiServerEnv...)
	group.Go(func() error {
		if err := p.awaitAPIServer(ctx); err != nil {
			return err
		}
		if err := p.freeNodeLeases(ctx); err != nil {
			return err
		}
		start(ControllerManager, atMinor(t.minor, p.controllerManagerFlags()))
		start(Scheduler, atMinor(t.minor, clientFlags()))
		start(Kwok, p.kwokFlags())
		if err := setUp(ctx); err != nil {
			return err
		}
		close(t.serving)
		select {
		case next = <-p.restarts:
			end()
		case <-ctx.Done():
		}
		return nil
	})
	err = group.Wait()
	return next, err
}

// freeNodeLeases lets a new kwok play the Nodes at once. It would wait for the last one's leases to expire.
func (p *Plane) freeNodeLeases(ctx context.Context) error {
	return p.Await(ctx, "the nodes' leases to be deleted", func(ctx context.Context) error {
		return p.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	})
}

func atMinor(minor string, flags []string) []string {
	if minor == cloud.ControlPlaneMinor {
		return flags
	}
	return append(flags, "--emulated-version="+minor)
}
