// Package karpenter rolls Karpenter's NodePools, on any cloud, through the Kubernetes API alone.
// docs/karpenter.md describes what it does to a cluster.
package karpenter

import (
	"context"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Beside returns a cloud's provider with that of its cluster's NodePools as a capability. It makes no call.
func Beside(cloud poolkind.Core) poolkind.Core { return &host{Core: cloud} }

type host struct {
	poolkind.Core

	mu     sync.Mutex
	client kubernetes.Interface
	// likeness is how like its predecessor the next successor of a NodeClaim is to be, once one has failed to launch.
	// A restart that loses it only has that one tried again.
	likeness sync.Map
}

func (h *host) Unwrap() poolkind.Core { return h.Core }

func (h *host) NodePools(like string) poolkind.Core {
	return &provider{host: h, prefix: strings.TrimSuffix(like, nodepool.WithoutPrefix(like))}
}

func (h *host) connect(ctx context.Context) (api, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.client != nil {
		return api{h.client}, nil
	}
	access, err := h.Kubernetes(ctx)
	if err != nil {
		return api{}, err
	}
	access = rest.CopyConfig(access)
	access.UserAgent = "poolroll"
	access.ContentType = runtime.ContentTypeProtobuf
	access.WarningHandler = rest.NoWarnings{}
	// The default of five calls a second would pace the hold of a large pool.
	access.QPS, access.Burst = 200, 400
	client, err := kubernetes.NewForConfig(access)
	if err != nil {
		return api{}, classify(err, "reach the API server")
	}
	h.client = client
	return api{client}, nil
}

// provider has a group for each NodePool, and asks the cloud only where the cluster is.
type provider struct {
	host *host
	// prefix goes before the names of its groups.
	prefix string
}

func (p *provider) ControlPlane(ctx context.Context) (spec.ControlPlane, error) {
	return p.host.ControlPlane(ctx)
}

func (p *provider) Kubernetes(ctx context.Context) (*rest.Config, error) {
	return p.host.Kubernetes(ctx)
}
