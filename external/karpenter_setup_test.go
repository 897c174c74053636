package external

import (
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func TestNodePoolsGoFromInitToARollWithTheChartsRole(t *testing.T) {
	t.Parallel()
	k := startBareKarpenter(t, sandboxtest.Cluster{Pools: []sandboxtest.Pool{
		{Name: "apps", Nodes: 1, Karpenter: true}, {Name: "fixed", Nodes: 1, Karpenter: true, Static: true}, {Name: "system", Nodes: 1},
	}})
	_, err := k.kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "poolroll"}}, metav1.CreateOptions{})
	check(t, err)
	install := func(settings string) {
		run(t, program(t, "helm", "kubernetes-helm"), "upgrade", "--install", "poolroll", chart, "--kubeconfig="+k.Kubeconfig("east"), "--namespace=poolroll",
			"--values="+examples+"control.yaml", "--set=keda.enabled=false,worker.localContext=local,worker.nodeSelector.runs=nowhere,webhook.enabled=false,"+settings)
	}
	install("rbac.karpenter=false")
	poolroll := newInstallation(t, k.Env...).with("KUBECONFIG=" + kubeconfigOf(t, k.Sandbox, "poolroll-worker"))
	expect := func(status int, line string, wanted ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), "env", poolroll.line(strings.Fields(line))...)
		printed, err := command.CombinedOutput()
		t.Logf("poolroll %s\n%s", line, printed)
		if command.ProcessState.ExitCode() != status {
			t.Fatalf("want status %d, got %v", status, err)
		}
		for _, want := range wanted {
			if !strings.Contains(string(printed), want) {
				t.Errorf("that lacks %q", want)
			}
		}
		return string(printed)
	}
	asWorker := func(file string) string {
		return writeFile(t, strings.Replace(file, "- name: east\n", "- name: east\n    context: local\n", 1))
	}

	without := expect(0, "init --aws-region us-east-1", "NodePools are left alone: apps, fixed.")
	with := expect(0, "init --aws-region us-east-1 --karpenter", "- name: apps", "- name: fixed", "reasons: [Drifted]")
	state := writeFile(t, `{"resources": [{"type": "aws_eks_cluster", "name": "east", "instances": [
		{"attributes": {"name": "east", "arn": "arn:aws:eks:us-east-1:111122223333:cluster/east"}},
		{"attributes": {"name": "gone", "arn": "arn:aws:eks:us-east-1:111122223333:cluster/gone"}}]}]}`)
	optedIn := expect(0, "init --karpenter --terraform "+state, "\n    karpenter: true", "It now has apps, fixed.", "they could not be read")

	file := asWorker(with)
	expect(0, "doctor -f "+asWorker(without))
	expect(2, "doctor -f "+asWorker(strings.Replace(without, "name: system", "name: sytsem", 1)), `no pool "sytsem"`)
	expect(3, "doctor -f "+file, "resources: [nodeclaims], verbs: [get, list, patch, delete, create]")
	expect(3, "doctor --cluster east -f "+asWorker(optedIn), "resources: [nodepools], verbs: [get, list]")

	install("rbac.karpenter=true")
	expect(0, "doctor -o json -f "+file, `"apps"`, "the API karpenter.sh/v1", "patch nodepools")
	expect(3, "doctor --prove --yes --ignore-blockers --cluster east --pool apps -f "+file, "apps is a Karpenter NodePool", "Nothing was created")
	expect(0, "upgrade --pool apps --pool fixed -f "+file)
	for _, pool := range []string{"apps", "fixed"} {
		expectMachinesUpgraded(t, pool, k.Show().Pools("east")[pool], 1)
	}
}
