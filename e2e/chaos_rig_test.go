package e2e

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/poolroll/poolroll/e2e/internal/outage"
)

// chaosNamespace is not the one that the host's own worker serves, so that the
// host is a Temporal server and nothing more.
const chaosNamespace = "chaos"

// A rig is one installation, with every way in and out of it ready to be broken.
type rig struct {
	installation
	args    []string
	command *process
	cloud   *outage.Cloud

	// The rest is for external servers.
	host     installation
	temporal *process
	servers  endpoints
	frontend *outage.Link
	nats     *outage.NATS
	worker   *process
}

var cloudVariables = map[string]string{"aks": "POOLROLL_AZURE_ENDPOINT", "gke": "POOLROLL_GOOGLE_CONTAINER_ENDPOINT", "eks": "AWS_ENDPOINT_URL"}

func newRig(w *world, s scenario, onCloudChange func(removesMachines bool)) *rig {
	cluster := s.cluster()
	emulator, authority := w.Variable(cloudVariables[s.flavour.cloud]), filepath.Join(w.Dir, "ca.pem")
	r := &rig{cloud: outage.NewCloud(w.t, outage.CloudConfig{
		URL: emulator, CA: []byte(readFile(w.t, authority)),
		APIServer: strings.TrimPrefix(w.RESTConfig(cluster).Host, "https://"), OnChange: onCloudChange,
	})}
	detour := strings.NewReplacer(emulator, r.cloud.URL, authority, r.cloud.CAFile)
	r.installation = w.installation
	for _, variable := range w.Env {
		r.installation = r.with(detour.Replace(variable))
	}
	if !s.external {
		return r
	}

	r.host, r.frontend, r.nats = r.installation, outage.NewLink(w.t, ""), outage.NewNATS(w.t)
	temporal := r.startTemporal().dial(w.t)
	_, err := temporal.WorkflowService().RegisterNamespace(w.t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: chaosNamespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	check(w.t, err)
	temporal.Close()
	r.installation = r.with("TEMPORAL_ADDRESS="+r.frontend.Address, "TEMPORAL_NAMESPACE="+chaosNamespace, "NATS_URL="+r.nats.URL)
	r.startWorker()
	return r
}

func (r *rig) startTemporal() endpoints {
	r.temporal, r.servers = r.host.serve("--no-agents")
	r.frontend.Point(r.servers.temporalAddress(r.t))
	return r.servers
}

func (r *rig) startWorker() {
	r.worker = r.start("serve")
	r.worker.awaitOutput("Ready.")
}

func (r *rig) startCommand() { r.command = r.start(r.args...) }

// An injury is a fault that has struck.
type injury struct {
	// over is closed when the fault has lasted long enough.
	over <-chan struct{}
	// mend, if there is one, then starts what was stopped.
	mend func()
}

// inflict strikes. nextStep is closed when the roll is next seen to do something.
func (r *rig) inflict(ctx context.Context, f fault, nextStep <-chan struct{}) injury {
	now := atOnce()
	switch f.kind {
	case killHost:
		r.command.kill()
		return injury{now, r.startCommand}
	case killWorker:
		r.worker.kill()
		return injury{now, r.startWorker}
	case killTemporal:
		r.frontend.Point("")
		r.temporal.kill()
		return injury{now, func() { r.startTemporal() }}
	case restartNATS:
		r.nats.Stop()
		return injury{nextStep, func() { check(r.t, r.nats.Start()) }}
	case dropEvents:
		lost, stop, err := r.nats.DropEvents(ctx, f.length)
		check(r.t, err)
		return injury{lost, func() { check(r.t, stop()) }}
	case repeatEvents:
		_, err := r.nats.RepeatEvents(ctx)
		check(r.t, err)
		return injury{over: now}
	case cutAPIServer:
		// A worker has about ten watches, and each tries again.
		return injury{over: r.cloud.APIServer.Cut(10 * f.length)}
	}
	return injury{over: r.cloud.Cut(4 * f.length)}
}
