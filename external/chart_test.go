package external

import (
	"os/exec"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/workflows"
)

const (
	chart    = "../deploy/chart"
	examples = chart + "/examples/"
)

func TestTheChartLintsAndRefusesWhatCannotWork(t *testing.T) {
	helm := program(t, "helm", "kubernetes-helm")
	control := "--values=" + examples + "control.yaml"
	run(t, helm, "lint", "--strict", chart, "--values="+examples+"target.yaml")
	run(t, helm, "lint", "--strict", chart, control, "--values="+examples+"other-clouds.yaml")

	rendered := run(t, helm, "template", chart, control, "--set=worker.identity.azureClientId=00000000-0000-0000-0000-000000000001,worker.identity.googleServiceAccount=a@example.com")
	for _, want := range []string{
		"minReplicaCount: 0", "taskQueue: " + workflows.TaskQueue + "\n",
		"eks.amazonaws.com/role-arn: arn:", "azure.workload.identity/client-id: 0000", `azure.workload.identity/use: "true"`, "iam.gke.io/gcp-service-account: a@example.com",
	} {
		if !strings.Contains(rendered, want) {
			t.Errorf("the chart lacks %q", want)
		}
	}
	if target := run(t, helm, "template", chart, "--values="+examples+"target.yaml"); strings.Contains(target, "karpenter.sh") {
		t.Error("the role covers Karpenter unasked")
	}
	for setting, want := range map[string]string{
		"nats.url=nats://me:secret@nats": "holds a credential",
		"rbac.forceDelete=true":          "would go to nobody",
		"rbac.karpenter=true":            "would go to nobody",
		"worker.replicas=0":              "keda.enabled needs",
		"worker.replica=3":               "replica",
	} {
		if printed, err := exec.Command(helm, "template", chart, control, "--set="+setting).CombinedOutput(); err == nil || !strings.Contains(string(printed), want) {
			t.Errorf("with %s, want %q; got %v: %.300s", setting, want, err, printed)
		}
	}
}

// stubborn has a lone replica, and a pod that only force can move.
const stubborn = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: lone, namespace: default}, spec: {selector: {matchLabels: {app: lone}},
  template: {metadata: {labels: {app: lone}}, spec: {containers: [{name: app, image: app}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: held, namespace: default}, spec: {selector: {matchLabels: {app: held}},
  template: {metadata: {labels: {app: held}}, spec: {containers: [{name: app, image: app}]}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: held, namespace: default}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: held}}}}
`

func TestARollNeedsNoMoreThanTheChartsRights(t *testing.T) {
	sandbox := sandboxtest.Start(t, groupOf(2, stubborn))
	client := sandbox.Client("east")
	_, err := client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: "poolroll", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}},
	}, metav1.CreateOptions{})
	check(t, err)
	install := func(settings string) {
		run(t, program(t, "helm", "kubernetes-helm"), "upgrade", "--install", "poolroll", chart, "--kubeconfig="+sandbox.Kubeconfig("east"), "--namespace=poolroll", "--wait=legacy",
			"--values="+examples+"control.yaml", "--set=keda.enabled=false,agent.enabled=true,worker.localContext=local,"+settings)
	}
	install("rbac.forceDelete=false")
	poolroll := newInstallation(t, sandbox.Env...).with("KUBECONFIG=" + kubeconfigOf(t, sandbox, "poolroll-worker"))
	deployments, err := client.AppsV1().Deployments("poolroll").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	if len(deployments.Items) != 3 {
		t.Errorf("%d Deployments, want the worker, the webhook and the agent", len(deployments.Items))
	}
	for _, deployment := range deployments.Items {
		// No image runs here, but the binary must know the flags.
		poolroll.run(append(deployment.Spec.Template.Spec.Containers[0].Args, "--help")...)
	}

	host, served := poolroll.serve("--no-agents", "--log-format=text")
	agent := startService(newInstallation(t, "NATS_URL="+served.NATS), "agent", "--kubeconfig", kubeconfigOf(t, sandbox, "poolroll-agent"))
	file := func(target, settings string) string {
		return writeFile(t, `{apiVersion: poolroll/v1, kind: Upgrade, name: rights, target: `+target+`, defaults: `+settings+`,
			clusters: [{name: east, context: local, eks: {region: us-east-1, cluster: east}}]}`)
	}

	budgets := client.PolicyV1().PodDisruptionBudgets("default")
	held, err := budgets.Get(t.Context(), "held", metav1.GetOptions{})
	check(t, err)
	check(t, budgets.Delete(t.Context(), "held", metav1.DeleteOptions{}))
	poolroll.run("upgrade", "-f", file("{image: latest}", "{maxSurge: 2}"))

	held.ResourceVersion, held.UID = "", ""
	_, err = budgets.Create(t.Context(), held, metav1.CreateOptions{})
	check(t, err)
	install("rbac.forceDelete=true,rbac.secondReplica=true,rbac.federatedHpa=true")
	awaitBudgets(t, sandbox)
	poolroll.run("upgrade", "-f", file("{version: controlPlane}", "{maxSurge: 2, secondReplica: true, onDrainTimeout: force, drainTimeout: 10s}"), "--ignore-blockers")
	expectUpgraded(t, sandbox, 2)
	if forced := poolroll.status("rights").Pools[0].Forced; len(forced) == 0 {
		t.Error("no pod was forced")
	}
	if table := poolroll.run("hpa", "apply", "-f", file("{image: latest}", "{}"), writeFile(t, readFile(t, "../examples/federated-hpa.yaml"))); strings.Contains(table, "keeps its share") {
		t.Error(table)
	}
	poolroll.run("hpa", "delete", "default/web")
	if logs := host.printed() + agent.printed(); strings.Contains(strings.ToLower(logs), "forbidden") {
		t.Errorf("a right is missing:\n%s", logs)
	}
}

// kubeconfigOf returns a file whose context, local, has only a ServiceAccount's token.
func kubeconfigOf(t *testing.T, sandbox *sandboxtest.Sandbox, account string) string {
	token, err := sandbox.Client("east").CoreV1().ServiceAccounts("poolroll").CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	admin := sandbox.RESTConfig("east")
	text, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "local",
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "east", AuthInfo: account}},
		Clusters:       map[string]*clientcmdapi.Cluster{"east": {Server: admin.Host, CertificateAuthority: admin.CAFile, CertificateAuthorityData: admin.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{account: {Token: token.Status.Token}},
	})
	check(t, err)
	return writeFile(t, string(text))
}
