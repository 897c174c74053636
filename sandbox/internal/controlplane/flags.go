package controlplane

import (
	"fmt"
	"strings"
)

// The files in a plane's folder, which is its children's working directory.
const (
	etcdData          = "etcd"
	caFile            = "ca.pem"
	certFile          = "server.pem"
	keyFile           = "server.key"
	accountKeyFile    = "service-accounts.key"
	tokenFile         = "tokens.csv"
	kubeconfigFile    = "admin.kubeconfig"
	webhookConfigFile = "webhook.kubeconfig"
	stagesFile        = "stages.yaml"
)

// controllers are those that workloads, volumes, budgets, clean-up and nodes need.
var controllers = []string{
	"cronjob-controller",
	"daemonset-controller",
	"deployment-controller",
	"horizontal-pod-autoscaler-controller",
	"job-controller",
	"replicaset-controller",
	"replicationcontroller-controller",
	"statefulset-controller",

	"ephemeral-volume-controller",
	"persistentvolume-attach-detach-controller",
	"persistentvolume-binder-controller",
	"persistentvolume-protection-controller",
	"persistentvolumeclaim-protection-controller",

	"disruption-controller",
	"resourcequota-controller",

	"namespace-controller",
	"pod-garbage-collector-controller",
	"ttl-after-finished-controller",

	"node-lifecycle-controller",
	"taint-eviction-controller",

	"clusterrole-aggregation-controller",
	"serviceaccount-controller",
}

func (p *Plane) etcdFlags() []string {
	client, peer := p.etcdPort.url("http"), p.peerPort.url("http")
	return []string{
		"--data-dir=" + etcdData,
		"--listen-client-urls=" + client,
		"--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=default=" + peer,
		"--socket-reuse-port",
		"--unsafe-no-fsync",
		"--enable-grpc-gateway=false",
		// A lone member still waits out an election before it serves.
		"--heartbeat-interval=50",
		"--election-timeout=250",
		"--log-level=error",
	}
}

func (p *Plane) apiServerFlags() []string {
	return []string{
		"--etcd-servers=" + p.etcdPort.url("http"),
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		fmt.Sprint("--secure-port=", p.apiPort.number),
		"--permit-port-sharing",
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + certFile,
		"--tls-private-key-file=" + keyFile,
		"--authorization-mode=RBAC",
		"--token-auth-file=" + tokenFile,
		"--authentication-token-webhook-config-file=" + webhookConfigFile,
		"--authentication-token-webhook-version=v1",
		"--authentication-token-webhook-cache-ttl=1s",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + accountKeyFile,
		"--service-account-signing-key-file=" + accountKeyFile,
		"--allow-privileged",
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
		"--profiling=false",
	}
}

func clientFlags() []string {
	return []string{
		"--kubeconfig=" + kubeconfigFile,
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=2000",
		"--kube-api-burst=4000",
	}
}

func (p *Plane) controllerManagerFlags() []string {
	flags := clientFlags()
	if p.QuickAutoscaling {
		flags = append(flags,
			"--horizontal-pod-autoscaler-sync-period=1s",
			"--horizontal-pod-autoscaler-downscale-stabilization=3s",
			"--horizontal-pod-autoscaler-cpu-initialization-period=0s",
		)
	}
	running := strings.Join(controllers, ",")
	if p.Restore == nil {
		running += ",garbage-collector-controller"
	}
	return append(flags,
		"--controllers="+running,
		"--node-monitor-period="+p.Heartbeat.MonitorPeriod.String(),
		"--node-monitor-grace-period="+p.Heartbeat.MonitorGrace.String(),
		// The default is a folder under /usr, which it would try to create.
		"--flex-volume-plugin-dir=volume-plugins",
	)
}

func (p *Plane) kwokFlags() []string {
	return []string{
		"--kubeconfig=" + kubeconfigFile,
		"--config=" + stagesFile,
		"--manage-all-nodes",
		"--cidr=10.128.0.0/12",
		"--node-ip=10.0.0.1",
		fmt.Sprint("--node-lease-duration-seconds=", int(p.Heartbeat.Lease.Seconds())),
		"--v=WARN",
	}
}
