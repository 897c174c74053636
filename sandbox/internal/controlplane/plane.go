// Package controlplane runs one cluster's etcd, API server, controller manager, scheduler and kwok
// as children of this binary.
package controlplane

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/pki"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

var (
	//go:embed node_stages.yaml
	nodeStages []byte
	//go:embed pod_stages.yaml
	podStages []byte
)

// AdminGroup is the group whose members may do anything.
const AdminGroup = "system:masters"

// Config describes a control plane.
type Config struct {
	// Dir is a folder of its own for keys, data and logs.
	Dir       string
	Heartbeat Heartbeat
	// Minor is the one to serve until the first restart.
	Minor string
	// DeprecatedAPIs are in the API server's metrics until then.
	DeprecatedAPIs []spec.DeprecatedAPI
	// QuickAutoscaling has the HPA controller act in seconds, and not minutes.
	QuickAutoscaling bool
	// ReviewURL answers TokenReviews for the tokens that the API server does not know.
	// ReviewCA is the PEM of the authority behind it.
	ReviewURL string
	ReviewCA  []byte
	// Restore is set for the copy of a cluster. It fills the etcd at a URL before anything reads that.
	// Such a plane has no garbage collector, since owners may be missing, and its kwok leaves pods alone.
	Restore func(ctx context.Context, etcdURL string) error
}

// Plane is a control plane whose address and credentials are known before it runs.
type Plane struct {
	Config
	Server cloud.APIServer
	// REST and Client are an administrator's.
	REST   *rest.Config
	Client kubernetes.Interface

	etcdPort, peerPort, apiPort port
	restarts                    chan term
}

// New reserves a plane's ports and writes its files. Close undoes it.
func New(cfg Config) (*Plane, error) {
	p := &Plane{Config: cfg, restarts: make(chan term)}
	identity, err := pki.New(APIServer)
	if err != nil {
		return nil, err
	}
	for _, reserved := range []*port{&p.etcdPort, &p.peerPort, &p.apiPort} {
		if *reserved, err = reservePort(); err != nil {
			return nil, err
		}
	}
	p.Server = cloud.APIServer{URL: p.apiPort.url("https"), CA: identity.CA, AdminToken: rand.Text()}
	p.REST = &rest.Config{
		Host:            p.Server.URL,
		BearerToken:     p.Server.AdminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: identity.CA},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	typed := rest.CopyConfig(p.REST)
	typed.ContentType = runtime.ContentTypeProtobuf
	if p.Client, err = kubernetes.NewForConfig(typed); err != nil {
		return nil, err
	}
	return p, p.writeFiles(identity)
}

func (p *Plane) writeFiles(identity pki.Identity) error {
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	admin, err := p.Server.Kubeconfig("admin", p.Server.AdminToken)
	if err != nil {
		return err
	}
	webhook, err := cloud.APIServer{URL: p.ReviewURL, CA: p.ReviewCA}.Kubeconfig("webhook", "")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return err
	}
	stages := nodeStages
	if p.Restore == nil {
		stages = slices.Concat(nodeStages, []byte("---\n"), podStages)
	}
	statusUpdate := strconv.AppendInt(nil, p.Heartbeat.StatusUpdate.Milliseconds(), 10)
	for name, content := range map[string][]byte{
		caFile:            identity.CA,
		certFile:          identity.Cert,
		keyFile:           identity.Key,
		accountKeyFile:    accountKey,
		tokenFile:         fmt.Appendf(nil, "%s,admin,admin,%s\n", p.Server.AdminToken, AdminGroup),
		kubeconfigFile:    admin,
		webhookConfigFile: webhook,
		stagesFile:        bytes.ReplaceAll(stages, []byte("STATUS_UPDATE_MILLISECONDS"), statusUpdate),
	} {
		if err := os.WriteFile(filepath.Join(p.Dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Run starts the components and calls setUp once the API server serves. It returns when ctx has
// ended, or a component or setUp has failed, and no child is left.
func (p *Plane) Run(ctx context.Context, setUp func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.runChild(ctx, Etcd, p.etcdFlags()) })
	group.Go(func() error {
		// Each client would wait a second or more after finding its server absent.
		if err := p.awaitEtcd(ctx); err != nil {
			return err
		}
		if p.Restore != nil {
			if err := p.Restore(ctx, p.etcdPort.url("http")); err != nil {
				return err
			}
		}
		deprecated, err := p.deprecatedAPIsEnv()
		if err != nil {
			return err
		}
		// Only the first API server has seen the deprecated APIs in use.
		next, err := p.serve(ctx, term{minor: p.Minor, serving: make(chan struct{})}, setUp, deprecated...)
		for err == nil && ctx.Err() == nil && cloud.Sleep(ctx, next.outage) == nil {
			next, err = p.serve(ctx, next, func(context.Context) error { return nil })
		}
		return err
	})
	return group.Wait()
}

func (p *Plane) deprecatedAPIsEnv() ([]string, error) {
	if len(p.DeprecatedAPIs) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(p.DeprecatedAPIs)
	return []string{DeprecatedAPIsVariable + "=" + string(text)}, err
}

// Close frees the ports and deletes etcd's data. The logs stay.
func (p *Plane) Close() error {
	return errors.Join(p.etcdPort.release(), p.peerPort.release(), p.apiPort.release(),
		os.RemoveAll(filepath.Join(p.Dir, etcdData)))
}
